import io
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from mvalign.contrasts.checking.check import check
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.importing.sources import UNEDITED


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
    folder, result = imported(parquet(tmp_path / "x.parquet", rows))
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
        ({"x.png": encoded(0), "x.txt": "a cat"}, ["--size", "big"], "--size takes"),
        ({"x.png": encoded(0), "x.txt": "a cat"}, ["--size", "100000"], "megapixels"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, cli, contents, words, cause):
    result = cli("import", put(tmp_path / "set", contents), "--out", tmp_path / "out", *words)
    assert (result.code, cause in result.err) == (2, True), result.err
    assert not (tmp_path / "out").exists()
