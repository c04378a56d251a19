import shutil

import numpy as np
import pytest

from mvalign import InputError
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.writer import FolderWriter, save_contrast


def write(source, out, **options):
    with FolderWriter(out, source.causal, **options) as writer:
        for number, contrast in enumerate(source):
            writer.add(save_contrast(out, number, contrast))
            assert not list(out.glob("metadata.*"))
    return writer


@pytest.mark.parametrize("table", ["metadata.csv", "metadata.jsonl"])
def test_what_is_written_reads_back_and_opens_as_an_imagefolder(toy, tmp_path, monkeypatch, table):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    toy.with_wounds().graph(("shield", "hurt")).add("caption", lambda _, index: f'a "{index}", é\nb')
    source = ContrastFolder.open(toy.add("contrast", lambda row, _: f"test-{row['contrast']}").path)
    writer = write(source, out := tmp_path / "out", table=table)
    assert writer.contrasts == 12
    assert sorted(path.name for path in out.iterdir()) == ["causal.json", "images", table]
    assert ContrastFolder.open(out).fingerprint == source.fingerprint
    stock = datasets.load_dataset("imagefolder", data_dir=str(out), cache_dir=str(tmp_path / "hub"))
    assert {name: len(split) for name, split in stock.items()} == {"train": 24}
    assert stock["train"][3]["intervened"] == "hat"
    assert np.array_equal(stock["train"][3]["image"], toy.picture(1, 1))


def test_a_folder_with_content_is_refused_and_untouched(toy):
    (toy.path / "metadata.csv").unlink()
    before = sorted(toy.path.rglob("*"))
    for out in toy.path, toy.path / "images/0_0.png":
        with pytest.raises(InputError, match="new or empty"), FolderWriter(out):
            pass
    assert sorted(toy.path.rglob("*")) == before


@pytest.mark.parametrize("existed", [False, True])
def test_a_failure_leaves_nothing(toy, tmp_path, existed):
    out = tmp_path / "out"
    if existed:
        out.mkdir()
    with pytest.raises(KeyboardInterrupt), FolderWriter(out) as writer:
        writer.add(save_contrast(out, 0, ContrastFolder.open(toy.path)[0]))
        raise KeyboardInterrupt
    assert list(out.iterdir()) == [] if existed else not out.exists()


def test_a_second_writer_is_refused_and_what_a_killed_one_left_is_replaced(toy, tmp_path):
    source, out = ContrastFolder.open(toy.path), tmp_path / "out"
    with FolderWriter(out) as writer:
        writer.add(save_contrast(out, 99, source[0]))
        with pytest.raises(InputError, match="Another process"), FolderWriter(out):
            pass
        killed = shutil.copytree(out, tmp_path / "killed")
    assert len(ContrastFolder.open(out)) == 1
    write(source, killed)
    assert len(list((killed / "images").iterdir())) == 24
