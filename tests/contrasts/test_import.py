import io
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image, ImageOps

from mvalign.contrasts.checking.check import check
from mvalign.contrasts.contrast import UNEDITED
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.pictures import save_picture


def encoded(seed, size=(12, 8), format_="PNG"):
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    Image.fromarray(pixels).save(content := io.BytesIO(), format_)
    return content.getvalue()


def pair(seed, **changes):
    texts = {"original_prompt": f"a dog {seed}", "edit_prompt": "make it snow", "edited_prompt": f"=a snowy dog {seed}"}
    pictures = {"original_image": encoded(2 * seed), "edited_image": encoded(2 * seed + 1)}
    row = texts | pictures | changes
    return {name: {"bytes": cell, "path": None} if name.endswith("image") else cell for name, cell in row.items()}


def parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


def put(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.fixture
def imported(cli, tmp_path):
    def run(source, *words):
        result = cli("import", source, "--out", tmp_path / "out", *words)
        assert result.code == 0, result.err
        return ContrastFolder.open(tmp_path / "out"), result

    return run


def test_instruct_pix2pix_shards_become_pairs_with_their_splits(tmp_path, imported):
    parquet(tmp_path / "set/data/train-00000-of-00001.parquet", [pair(seed) for seed in range(20)])
    parquet(tmp_path / "set/data/test-00000-of-00001.parquet", [pair(20)])
    folder, _ = imported(tmp_path / "set")
    test = folder.split("test")
    assert (len(folder), len(test), folder.causal.names) == (21, 1, ())
    assert [(w.caption, w.intervened, w.state) for w in test[0].worlds] == [
        ("a dog 20", (), {}),
        ("=a snowy dog 20", ("caption",), {}),
    ]
    assert [(folder.path / name).read_bytes() for name in test.file_names(0)] == [encoded(40), encoded(41)]
    assert check(folder.path).problems == []


def test_an_instruction_alone_and_columns_named_by_the_user(tmp_path, imported, cli):
    path = parquet(tmp_path / "x.parquet", [{"a": encoded(0), "b": encoded(1), "instruction": "make it snow"}] * 3)
    refused = cli("import", path, "--out", tmp_path / "out")
    assert (refused.code, "a, b, instruction" in refused.err, "--before" in refused.err) == (2, True, True)
    folder, _ = imported(path, "--before", "a", "--after", "b", "--limit", 2)
    assert (len(folder), folder.captions(0)) == (2, (UNEDITED, "make it snow"))


def test_bad_rows_are_skipped_by_name_and_other_sizes_cropped(tmp_path, imported):
    rows = [pair(0), pair(1, edited_image=b"junk"), pair(2, edited_prompt=None), pair(3, original_image=None)]
    rows.append(pair(4, original_image=encoded(8, (40, 40), "JPEG"), edited_image=encoded(9, (30, 30), "WEBP")))
    folder, result = imported(parquet(tmp_path / "x.parquet", rows), "--size", "12x8")
    assert (len(folder), folder.size, folder.lossy) == (2, (12, 8), True)
    assert all(f"row {row} " in result.err for row in (2, 3, 4))
    assert "cropped: 2" in result.out


def test_pictures_with_a_text_file_each(tmp_path, imported):
    contents = {
        "a.png": encoded(0),
        "a.txt": "a cat\r\n",
        "b/test.jpg": encoded(1, format_="JPEG"),
        "c.png": encoded(2),
    }
    folder, result = imported(put(tmp_path / "set", contents | {"b/test.txt": "un thé".encode("utf-16")}), "--size", 6)
    assert ([folder.captions(i) for i in (0, 1)], folder.size) == ([("a cat",), ("un thé",)], (6, 6))
    assert "c.png lacks a caption" in result.err


def test_an_imagefolder_with_a_text_column(tmp_path, imported):
    table = "file_name;text\na.png;None\nb.png;007\n"
    folder, _ = imported(put(tmp_path / "set", {"a.png": encoded(0), "b.png": encoded(1), "metadata.csv": table}))
    assert ([folder.captions(i) for i in (0, 1)], folder.paired) == ([("None",), ("007",)], False)


def test_before_and_after_folders(tmp_path, imported):
    contents = {"before/x.png": encoded(0), "after/x.png": encoded(1), "before/x.txt": "day", "after/x.txt": "night"}
    folder, _ = imported(put(tmp_path / "set", contents))
    assert folder.captions(0) == ("day", "night")
    assert (folder.path / folder.file_names(0)[0]).read_bytes() == encoded(0)


def scene(size, seed=0):
    """Smooth, as a photograph is."""
    return Image.open(io.BytesIO(encoded(seed, (6, 6)))).resize(size, Image.Resampling.BICUBIC)


def with_hat(picture):
    edited = picture.copy()
    edited.paste("white", (picture.width // 3, 2, picture.width // 2, picture.height // 8))
    return edited


def pair_folders(folder, pairs):
    for number, pictures in enumerate(pairs):
        for side, picture in zip(("before", "after"), pictures, strict=True):
            save_picture(picture, folder / side / f"{number}.png")
    return folder


def changed(contrast):
    before, after = contrast.worlds
    return (before.picture != after.picture).any(-1)


@pytest.mark.parametrize("first", [(300, 200), (48, 32)], ids=["a landscape", "a thumbnail"])
def test_the_first_picture_does_not_set_the_size_of_the_others(first, tmp_path, imported):
    originals = [scene(first), scene((200, 300), 1), scene((200, 300), 2)]
    pairs = [(picture, with_hat(picture)) for picture in originals]
    folder, result = imported(pair_folders(tmp_path / "set", pairs), "--instruction", "add a hat")
    assert folder.sizes == [first, (200, 300), (200, 300)] and "2 sizes" in result.out
    for index, pictures in enumerate(pairs):
        assert all(map(np.array_equal, (world.picture for world in folder[index].worlds), pictures))
        assert folder.captions(index) == (UNEDITED, "add a hat")
    assert [(problem.severity, problem.kind) for problem in check(folder.path).problems] == [
        ("warning", "several sizes")
    ]


def test_a_size_that_crops_the_edits_off_is_reported(tmp_path, imported):
    pairs = [(picture, with_hat(picture)) for picture in (scene((300, 200)), scene((200, 300), 1))]
    _, result = imported(pair_folders(tmp_path / "set", pairs), "--instruction", "add a hat", "--size", "150x100")
    assert "takes off most of the edit in 1 pair, such as 1." in result.err


@pytest.mark.parametrize(
    ("square", "how", "size"),
    [
        (lambda picture: picture.resize((256, 256)), "scaled by 1.28", (200, 300)),
        (lambda picture: ImageOps.fit(picture, (128, 128), Image.Resampling.LANCZOS), "cropped by 33", (128, 128)),
    ],
)
def test_an_edit_that_came_back_as_a_square_is_laid_over_its_original(square, how, size, tmp_path, imported):
    before = scene((200, 300))
    folder, result = imported(
        pair_folders(tmp_path / "set", [(before, with_hat(square(before)))]), "--instruction", "x"
    )
    assert folder.size == size and not folder.lossy and how in result.out
    assert 0.01 < changed(folder[0]).mean() < 0.04 and not changed(folder[0])[size[1] // 5 :].any()


def test_two_folders_by_any_name_and_pictures_that_lack_a_partner(tmp_path, cli):
    contents = {"raw/x.jpg": encoded(0, format_="JPEG"), "done/x.png": encoded(1), "done/x.txt": "dusk"}
    contents |= {
        "raw/alone.png": encoded(2),
        "raw/y.png": encoded(3),
        "done/y.png": encoded(4),
        "done/y.jpg": encoded(5),
    }
    put(tmp_path, contents)
    folders = "--before", tmp_path / "raw", "--after", tmp_path / "done"
    assert "is inside" in cli("import", *folders, "--out", tmp_path / "raw/out").err
    result = cli("import", *folders, "--out", tmp_path / "out")
    folder = ContrastFolder.open(tmp_path / "out")
    assert (len(folder), folder.captions(0)) == (1, (UNEDITED, "dusk"))
    assert "alone lacks a picture" in result.err and "y is the name of several pictures" in result.err


def test_rows_with_an_empty_contrast_are_counted(tmp_path, imported):
    table = "file_name,contrast,text\n0.png,a,day\n1.png,a,night\n2.png,,day\n3.png,,night\n"
    folder, result = imported(
        put(tmp_path / "set", {f"{n}.png": encoded(n) for n in range(4)} | {"metadata.csv": table})
    )
    assert len(folder) == 1 and "contrast: 2." in result.out
    assert all(f"row {row} has an empty contrast" in result.err for row in (4, 5))


def test_kohyas_repeats_are_reported(tmp_path, imported):
    contents = {"10_cat/a.png": encoded(0), "10_cat/a.txt": "a cat", "1_dog/b.png": encoded(1), "1_dog/b.txt": "a dog"}
    folder, result = imported(put(tmp_path / "set", contents))
    assert len(folder) == 2 and "repeats (10_cat) are not applied" in result.err


def test_prompt_folders(tmp_path, imported):
    prompt = json.dumps({"input": "day", "edit": "darken", "output": "night"})
    contents = {"0001/prompt.json": prompt, "0001/77_0.png": encoded(0), "0001/77_1.png": encoded(1)}
    folder, _ = imported(put(tmp_path / "set", contents))
    assert (len(folder), folder.captions(0)) == (1, ("day", "night"))


@pytest.mark.parametrize(
    ("contents", "words", "cause"),
    [
        ({"x.parquet": "junk"}, [], "x.parquet is not a readable parquet"),
        ({"x.png": "junk"}, [], "no captions"),
        ({"x.png": "junk", "x.txt": "a cat"}, [], "Nothing in"),
        ({"metadata.csv": "file_name,text\n../x.png,a\n"}, [], "leaves the folder"),
        (
            {"a.png": encoded(0), "metadata.csv": "file_name,text,split\na.png,x,holdout\n"},
            [],
            "Row 2: split is 'holdout'",
        ),
        ({"a/x.png": encoded(0)}, ["--before", "a"], "both --before and --after"),
        ({"a/x.png": encoded(0)}, ["--before", "a", "--after", "absent"], "--after needs a folder"),
        ({"a/x.png": encoded(0)}, ["--before", "a", "--after", "a"], "are both"),
        ({"x.png": encoded(0)}, ["--instruction", " "], "--instruction is empty"),
        ({"x.png": encoded(0), "x.txt": "a cat"}, ["--size", "big"], "--size takes"),
        ({"x.png": encoded(0), "x.txt": "a cat"}, ["--size", "100000"], "megapixels"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, cli, contents, words, cause):
    result = cli("import", put(tmp_path / "set", contents), "--out", tmp_path / "out", *words)
    assert (result.code, cause in result.err) == (2, True), result.err
    assert not (tmp_path / "out").exists()
