"""Pairs as people have them: imported, graded, and exported for other trainers."""

import io
import json
import shlex
import tomllib
import unicodedata
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image, ImageCms

from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.pictures import open_picture, save_picture
from mvalign.evaluation.truth import score
from mvalign.game import GameContrasts
from mvalign.game.generate import generate
from tests.support.drift import compressed, moved, pasted, spoilt

FACTUAL, TRUTH, _ = pasted(1, size=(133, 101))
NAME, CAPTION = "café", "add a thé"


@pytest.fixture(autouse=True)
def clean_pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_picture(FACTUAL, f"set/before/{NAME}.png")
    save_picture(TRUTH, f"set/after/{NAME}.png")
    Path(f"set/after/{NAME}.txt").write_text(CAPTION, encoding="utf-8")


@pytest.fixture
def imported(cli):
    def run(*words, out="out"):
        done = cli("import", "set", "--out", out, *words)
        assert done.code == 0, done.err
        return ContrastFolder.open(out)

    return run


def edit(pixels):
    return lambda: save_picture(pixels, f"set/after/{NAME}.png")


def table(name, text):
    return lambda: Path("set", name).write_text(text, encoding="utf-8")


def linked():
    Path("blobs").mkdir()
    for number, path in enumerate(list(Path("set").rglob("*.*"))):
        path.symlink_to(path.rename(f"blobs/{number}").absolute())


def from_a_mac():
    path = Path(f"set/after/{NAME}.png")
    path.rename(unicodedata.normalize("NFD", str(path)))
    path.with_suffix(".txt").write_text(unicodedata.normalize("NFD", CAPTION), encoding="utf-8")


ROW = f"before/{NAME}.png,after/{NAME}.png,{CAPTION}\n"
COLUMNS = "input_image_file_name", "edited_image_file_name", "edit_prompt"
AS_THEY_COME = {
    "one row": table("metadata.csv", f"file_name,edited_file_name,text\n{ROW}"),
    "one row, by other names": table("metadata.csv", f"Before,After,Instruction\n{ROW}"),
    "one line": table("metadata.jsonl", json.dumps(dict(zip(COLUMNS, ROW.split(","), strict=True)))),
    "trimmed to 16": edit(TRUTH[:96, :128]),
    "trimmed about the centre": edit(TRUTH[2:98, 2:130]),
    "shifted": edit(moved(TRUTH, (-4, 3))),
    "links": linked,
    "decomposed": from_a_mac,
    "UTF-16": lambda: Path(f"set/after/{NAME}.txt").write_text(CAPTION, encoding="utf-16"),
}


@pytest.mark.parametrize("case", AS_THEY_COME)
def test_a_pair_as_it_comes_gives_the_folder_of_a_clean_one(case, imported):
    clean = imported(out="clean").fingerprint
    AS_THEY_COME[case]()
    assert imported().fingerprint == clean


def assert_near_the_clean_pair(folder, psnr):
    before, after = (world.picture for world in folder[0].worlds)
    found = score(before, after, np.where((FACTUAL != TRUTH).any(-1, keepdims=True), TRUTH, before))
    assert not folder.lossy and found.kept > 0.98 and found.psnr > psnr, found


def wide_gamut():
    """sRGB's profile, with the primaries of Display P3."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {b"rXYZ": (0.515, 0.241, -0.001), b"gXYZ": (0.292, 0.692, 0.042), b"bXYZ": (0.157, 0.067, 0.784)}
    for tag, xyz in primaries.items():
        start = int.from_bytes(profile[profile.index(tag) + 4 :][:4]) + 8
        profile[start : start + 12] = np.multiply(xyz, 65536).astype(">i4").tobytes()
    return bytes(profile)


@pytest.mark.parametrize("converted", [True, False], ids=["converted", "only labelled"])
def test_sides_in_two_colour_profiles(converted, imported):
    image = Image.fromarray(TRUTH)
    if converted:
        profiles = ImageCms.createProfile("sRGB"), ImageCms.ImageCmsProfile(io.BytesIO(wide_gamut()))
        image = ImageCms.profileToProfile(image, *profiles)
        assert score(FACTUAL, np.asarray(image), TRUTH).psnr < 40
    image.save(f"set/after/{NAME}.png", icc_profile=wide_gamut())
    assert_near_the_clean_pair(imported(), psnr=52)


def test_a_heic_photograph_and_its_drifted_edit(imported):
    Path(f"set/before/{NAME}.png").unlink()
    Image.fromarray(FACTUAL).save(f"set/before/{NAME}.HEIC", "HEIF", quality=95, chroma=444)
    edit(spoilt(TRUTH, 0))()
    assert_near_the_clean_pair(imported(), psnr=38)


def latin():
    Path(f"set/after/{NAME}.txt").write_text(CAPTION, encoding="cp1252")


def link_to(target, name):
    def make():
        Path("private").write_text("a secret")
        Path(name).unlink()
        Path(name).symlink_to(Path(target).absolute())

    return make


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (latin, f"{NAME}.txt, row 1: the text is not UTF-8"),
        (link_to("private", f"set/after/{NAME}.txt"), f"{NAME}.txt is a symbolic link"),
        (link_to("gone.png", f"set/before/{NAME}.png"), "gone.png, which does not exist"),
    ],
)
def test_what_cannot_be_read_is_named(fault, cause, cli):
    fault()
    done = cli("import", "set", "--out", "out")
    assert done.code == 2 and cause in done.err and not Path("out").exists()


@pytest.mark.parametrize(
    "edited",
    [
        np.rint(FACTUAL * (1, 0.9, 0.8)).astype(np.uint8),
        moved(FACTUAL, (4, 0)),
        moved(TRUTH, (20, 0)),
        255 - TRUTH,
        TRUTH[..., [1, 1, 1]],
        cv2.GaussianBlur(TRUTH, (0, 0), 2.5),
    ],
    ids=["warmer", "nudged", "panned", "another style", "black and white", "blurred"],
)
def test_an_edit_of_the_whole_picture_is_not_taken_for_drift(edited, imported):
    edit(edited)()
    assert np.array_equal(imported()[0].worlds[1].picture, edited)


def test_a_thing_that_moves_on_a_blank_ground_is_not_moved_back(imported):
    for side, left in ("before", 20), ("after", 30):
        picture = Image.new("RGB", (240, 200), "white")
        picture.paste(Image.fromarray(FACTUAL), (left, 50))
        save_picture(compressed(np.asarray(picture), 90), f"set/{side}/{NAME}.png")
    assert np.array_equal(imported()[0].worlds[1].picture, open_picture(f"set/after/{NAME}.png").pixels)


def test_as_is_undoes_nothing(imported):
    edit(spoilt(TRUTH, 0))()
    assert np.array_equal(imported("--as-is")[0].worlds[1].picture, spoilt(TRUTH, 0))


@pytest.fixture
def drifting():
    """A contrast folder with an exact pair, one that drifts a little, and one that drifts much."""
    rows = ["file_name,contrast,intervened,split,has thing,has shadow"]
    for number, shift in enumerate([0, 1.5, 6.5]):
        factual, truth, _ = pasted(number, size=(133, 101))
        save_picture(factual, f"data/{number}a.png")
        save_picture(moved(truth, (shift, 0)), f"data/{number}b.png")
        split = "train" if number else "test"
        rows += [f"{number}a.png,{number},,{split},0,0", f"{number}b.png,{number},has thing,{split},1,1"]
    Path("data/metadata.csv").write_text("\n".join(rows))
    Path("data/graph.json").write_text(json.dumps({"links": [{"source": "has thing", "target": "has shadow"}]}))
    return ContrastFolder.open("data")


def test_check_grades_pairs_and_import_mends_them_with_their_variables(drifting, cli):
    answer = json.loads(cli("check", "data", "--json").out)
    assert [(pair["row"], pair["verdict"]) for pair in answer["pairs"]] == [
        (7, "drifted"),
        (5, "drifted"),
        (3, "aligned"),
    ]
    assert answer["pairs"][0]["drift"]["shift"] == pytest.approx([6.5, 0], abs=0.1)
    assert answer["pairs"][2]["changed"] == np.not_equal(*pasted(0, size=(133, 101))[:2]).any(-1).mean()
    assert [(problem["kind"], problem["row"]) for problem in answer["problems"]] == [("drift", 5), ("drift", 7)]
    assert np.array_equal(open_picture(answer["sheet"]).pixels[16:117, 16:149], drifting[2].worlds[0].picture)

    assert cli("import", "data", "--out", "exact").code == 0
    assert "3 graded pairs: 3 aligned" in cli("check", "exact").out
    exact = ContrastFolder.open("exact")
    assert (exact.states(2), exact.interventions(2)) == (drifting.states(2), drifting.interventions(2))
    assert exact.causal["has_shadow"].parents == ("has_thing",) and len(exact.split("test")) == 1


def test_check_says_how_to_use_a_table_of_pairs(toy, cli):
    toy.add("edited_file_name", lambda _, index: f"edits/{index}.png")
    assert "mvalign import" in cli("check", toy.path).out


def ai_toolkit():
    (dataset,) = yaml.safe_load(Path("out é/datasets.yaml").read_bytes())["datasets"]
    assert Path(dataset["mask_path"], "000000.png").exists()
    return dataset["control_path"], dataset["folder_path"]


def musubi_tuner():
    (dataset,) = tomllib.loads(Path("out é/dataset.toml").read_text(encoding="utf-8"))["datasets"]
    return dataset["control_directory"], dataset["image_directory"]


def simpletuner():
    edits, originals, texts = json.loads(Path("out é/multidatabackend.json").read_bytes())
    assert edits["conditioning_data"] == [originals["id"]] and texts["default"]
    return originals["instance_data_dir"], edits["instance_data_dir"]


@pytest.mark.parametrize(
    ("trainer", "folders"), [("ai-toolkit", ai_toolkit), ("musubi-tuner", musubi_tuner), ("SimpleTuner", simpletuner)]
)
def test_a_trainers_config_leads_to_aligned_pairs_and_their_instructions(trainer, folders, drifting, cli):
    assert cli("export", "--data", "data", "--format", trainer, "--out", "out é").code == 0
    before, after = map(Path, folders())
    assert before.is_absolute() and len(list(before.iterdir())) == 2, "The test split is left out."
    assert (after / "000001.txt").read_text() == "make it so: has thing"
    factual, truth, _ = pasted(2, size=(133, 101))
    pictures = [open_picture(folder / "000001.png").pixels for folder in (before, after, after.with_name("masks"))]
    assert np.array_equal(pictures[0], factual) and score(factual, pictures[1], truth).psnr > 40
    assert np.array_equal(pictures[1][pictures[2] == 0], factual[pictures[2] == 0])


def test_the_games_pairs_load_as_the_instruct_pix2pix_script_loads_them(cli, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    generate(GameContrasts(4), "game")
    assert cli("export", "--data", "game", "--format", "instruct-pix2pix", "--out", "out").code == 0
    place = shlex.split(Path("out/arguments.txt").read_text())[1]
    loaded = datasets.load_dataset("imagefolder", data_files={"train": f"{place}/**"}, cache_dir="hub")["train"]
    assert len(loaded) == 3 and loaded[0]["edit_prompt"].startswith("make it so: ")
    known = {tuple(world.picture.tobytes() for world in contrast.worlds) for contrast in ContrastFolder.open("game")}
    assert all((row["input_image"].tobytes(), row["edited_image"].tobytes()) in known for row in loaded)
    assert cli("import", place, "--out", "again").code == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--data data --format kohya --out out", "Choose from ai-toolkit"),
        ("--data data --format ai-toolkit --out set", "new or empty"),
        ("--data data --format ai-toolkit --out data/out", "outside data"),
        ("--out out", "either a model or"),
    ],
)
def test_a_bad_export_writes_nothing(words, cause, drifting, cli):
    before = sorted(Path().rglob("*"))
    done = cli("export", *words.split())
    assert done.code == 2 and cause in done.err and sorted(Path().rglob("*")) == before
