import os
import pickle
import shutil
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from mvalign import InputError
from mvalign.causal import counterfactuals
from mvalign.contrasts import store
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.pictures.digests import contrast_digest
from mvalign.contrasts.pictures.scaling import enlarged, fit

SPLITS = ("train", "validation", "test")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MVALIGN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "pictures"


def stack(contrast):
    return np.stack([world.picture for world in contrast.worlds])


def redraw(toy, change):
    for path in (toy.path / "images").iterdir():
        Image.fromarray(change(np.array(Image.open(path)))).save(path)


def test_worlds_come_together_factual_first_whatever_the_order_of_rows(toy):
    toy.rows = toy.rows[1::2] + toy.rows[::2]
    folder = ContrastFolder.open(toy.save().path)
    factual, other = folder[2].worlds
    assert (factual.state, factual.intervened) == ({"hat": "007", "shield": "1"}, ())
    assert (other.state, other.intervened) == ({"hat": "007", "shield": "0"}, ("shield",))
    assert np.array_equal(stack(folder[2]), [toy.picture(2, 0), toy.picture(2, 1)])
    assert (folder.file_names(2), folder.rows(2)) == (("images/2_0.png", "images/2_1.png"), (16, 4))
    assert (len(list(folder)), folder.size, folder.paired, folder.lossy) == (12, (12, 8), True, False)


def test_errors_are_raised_and_warnings_logged(toy, caplog):
    shutil.copy(toy.path / "images/0_0.png", toy.path / "spare.png")
    ContrastFolder.open(toy.path)
    assert "spare.png" in caplog.text
    (toy.path / "images/0_0.png").unlink()
    with pytest.raises(InputError, match=r"Row 2: 'images/0_0\.png' is missing"):
        ContrastFolder.open(toy.path)


@pytest.mark.parametrize(("count", "sizes"), [(2, [1, 1, 1]), (3, [1, 1, 1]), (12, [10, 1, 1]), (60, [52, 2, 6])])
def test_without_the_column_a_tenth_is_held_out(make_toy, count, sizes):
    folder = ContrastFolder.open(make_toy(count=count).path)
    train, validation, test = (set(folder.split(name).digests()) for name in SPLITS)
    assert [len(train), len(validation), len(test)] == sizes
    assert not test & (train | validation)
    assert count == 2 or not train & validation
    assert not folder.has_split_column


def test_a_single_contrast_trains(make_toy):
    folder = ContrastFolder.open(make_toy(count=1).path)
    assert [len(folder.split(name)) for name in SPLITS] == [1, 1, 0]
    assert folder.split("test").values_seen == {"hat": (), "shield": ()}


def test_the_held_out_tenth_ignores_names_and_order(make_toy):
    toy = make_toy(count=40)
    before = set(ContrastFolder.open(toy.path).split("test").digests())
    toy.rows.reverse()
    toy.add("contrast", lambda row, _: f"other {row['contrast']}")
    assert set(ContrastFolder.open(toy.path).split("test").digests()) == before


def test_validation_is_carved_from_train_unless_the_table_has_one(toy):
    folder = ContrastFolder.open(toy.add("split", lambda _, index: "Test" if index < 8 else "train").path)
    assert [contrast.id for contrast in folder.split("test")] == ["000", "001", "002", "003"]
    assert [len(folder.split(name)) for name in SPLITS] == [7, 1, 4]
    folder = ContrastFolder.open(toy.change(2, split="val").change(3, split="val").path)
    assert [len(folder.split(name)) for name in SPLITS] == [8, 1, 3]
    assert folder.split("test").subset([2, 0]).id(0) == "003"
    assert folder.subset([0]).values_seen == {"hat": ("none",), "shield": ("0", "1")}


def test_the_fingerprint_follows_content_and_not_names(toy):
    def fingerprint():
        return ContrastFolder.open(toy.path).fingerprint

    seen = [fingerprint()]
    toy.path = Path(shutil.move(toy.path, toy.path.with_name("moved")))
    Image.open(toy.path / "images/0_0.png").save(toy.path / "first.bmp")
    toy.change(2, file_name="first.bmp").add("_note", lambda _, index: index)
    assert fingerprint() == seen[0]
    for change in (
        lambda: Image.fromarray(toy.picture(99, 0)).save(toy.path / "first.bmp"),
        lambda: toy.change(2, hat="red").change(3, hat="red"),
        lambda: toy.add("caption", lambda *_: "a hat"),
        lambda: toy.add("split", lambda _, index: "test" if index < 8 else "train"),
        lambda: toy.graph(("shield", "hat")),
    ):
        change()
        seen.append(fingerprint())
    seen += [ContrastFolder.open(toy.path).split("train").fingerprint]
    assert len(set(seen)) == len(seen)


def test_upscaled_art_has_its_native_size_and_the_same_digests(toy, cache):
    redraw(toy, lambda pixels: np.tile(pixels, (2, 2, 1)))
    small = ContrastFolder.open(toy.path)
    pictures = stack(small[3])
    redraw(toy, lambda pixels: enlarged(pixels, 4))
    large = ContrastFolder.open(toy.path)
    assert (large.size, large.native_size) == ((96, 64), (24, 16))
    assert large.digests() == small.digests() == [contrast_digest(contrast) for contrast in large]
    for factor in 1, 3, 4:
        assert np.array_equal(stack(large.resized((24 * factor, 16 * factor))[3]), enlarged(pictures, factor))
    assert len(list(cache.glob("*.rgb"))) == 1


def test_the_cache_serves_what_the_files_hold(toy, cache):
    toy.change(4, contrast="000", intervened="hat")
    folder = ContrastFolder.open(toy.path)
    for size in (12, 8), (6, 4), (20, 20):
        view = folder.resized(size)
        assert view.size == size
        assert all(np.array_equal(stack(view[i]), fit(stack(folder[i]), size)) for i in range(len(folder)))
    assert [len(contrast.worlds) for contrast in view.subset([0, 1, 2])] == [3, 1, 2]
    assert np.array_equal(stack(pickle.loads(pickle.dumps(view))[-1]), stack(view[-1]))
    assert view[0].worlds[0].picture.tobytes() not in pickle.dumps(view)


def test_the_cache_is_found_by_content_and_mends_itself(toy, cache, monkeypatch):
    ContrastFolder.open(toy.path).resized((12, 8))[0]
    (path,) = cache.glob("*.rgb")
    copy = shutil.copytree(toy.path, toy.path.with_name("copy"))
    with monkeypatch.context() as patch:
        patch.setattr(store, "decoded", None)
        assert np.array_equal(ContrastFolder.open(copy).resized((12, 8))[0].worlds[0].picture, toy.picture(0, 0))
    os.truncate(path, path.stat().st_size // 2)
    assert np.array_equal(ContrastFolder.open(copy).resized((12, 8))[11].worlds[1].picture, toy.picture(11, 1))
    Image.fromarray(toy.picture(99, 0)).save(copy / "images/0_0.png")
    assert np.array_equal(ContrastFolder.open(copy).resized((12, 8))[0].worlds[0].picture, toy.picture(99, 0))


def test_a_picture_that_changes_after_the_check_never_enters_the_cache(toy, cache):
    folder = ContrastFolder.open(toy.path)
    Image.fromarray(toy.picture(99, 0)).save(toy.path / "images/5_0.png")
    with pytest.raises(InputError, match=r"5_0\.png changed"):
        folder.resized((12, 8))[0]
    assert not list(cache.glob("*.rgb"))


def test_cached_pictures_are_mapped_and_not_loaded(toy, cache):
    ContrastFolder.open(toy.path).resized((400, 400))[0]
    tracemalloc.start()
    pictures = [contrast.worlds[0].picture for contrast in ContrastFolder.open(toy.path).resized((400, 400))]
    allocated, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated < pictures[0].nbytes
    assert not any(picture.flags.owndata or picture.flags.writeable for picture in pictures)


def test_with_a_graph_effects_follow_and_without_one_they_do_not(toy):
    def hurt_after_a_shield():
        model = ContrastFolder.open(toy.path).causal
        best = next(counterfactuals(model, {"hat": "red", "shield": "0", "hurt": "1"}, {"shield": "1"}))
        return best.state["hurt"], best.probability

    toy.with_wounds()
    assert hurt_after_a_shield() == ("1", 1)
    toy.graph(("Shield", "Hurt")).change(5, intervened="hurt", hat="red", hurt="0")
    assert hurt_after_a_shield() == ("0", 1)


def test_kernels_never_see_the_test_rows(toy):
    toy.add("split", lambda _, index: "test" if index < 8 else "train")
    folder = ContrastFolder.open(toy.add("rain", lambda row, _: int(row["split"] == "test")).path)
    assert folder.causal["rain"].table.tolist() == [1, 0]
    assert folder.split("train").values_seen["rain"] == ("0",)


def test_unpaired_grey_jpegs_need_only_a_name_and_a_label(tmp_path):
    for digit in range(5):
        Image.new("L", (28, 28), 50 * digit).save(tmp_path / f"{digit}.jpg")
    (tmp_path / "metadata.csv").write_text("file_name,digit\n" + "".join(f"{n}.jpg,{n}\n" for n in range(5)))
    folder = ContrastFolder.open(tmp_path)
    assert (len(folder), folder.paired, folder.lossy, folder.native_size) == (5, False, True, (28, 28))
    assert folder[3].worlds[0].picture.shape == (28, 28, 3)


def test_captioned_tensors_keep_pairs_together(toy):
    from torch.utils.data import DataLoader

    from mvalign.contrasts.dataset import captioned_tensors

    folder = ContrastFolder.open(toy.add("caption", lambda _, index: f"picture {index}").path)
    dataset = captioned_tensors(folder.subset(range(2, 12)))
    assert dataset[0]["captions"] == ["hat 007, shield", "hat 007, no shield"]
    batch = next(iter(DataLoader(dataset.shuffle(seed=0), batch_size=4)))
    assert batch["pixel_values"].shape == (4, 2, 3, 8, 12)
    for name, pair in zip(batch["contrast"], batch["pixel_values"], strict=True):
        pixels = ((pair + 1) * 127.5).round().permute(0, 2, 3, 1).numpy()
        assert np.array_equal(pixels, [toy.picture(int(name), world) for world in (0, 1)])
    assert captioned_tensors(folder, "column")[1]["captions"] == ["picture 2", "picture 3"]


@pytest.mark.parametrize("fault", ["a file", "read-only"])
def test_an_unwritable_cache_is_refused_with_advice_before_any_picture_is_decoded(toy, tmp_path, monkeypatch, fault):
    folder = ContrastFolder.open(toy.path)
    monkeypatch.setenv("MVALIGN_CACHE", str(tmp_path / "cache"))
    if fault == "a file":
        (tmp_path / "cache").touch()
    else:  # Permissions do not bind an administrator.
        monkeypatch.setattr("tempfile.TemporaryFile", mock.Mock(side_effect=OSError(30, "Read-only file system")))
    with pytest.raises(InputError, match=r"Cannot write the cache in .*cache.*MVALIGN_CACHE"):
        folder.resized((6, 4))
