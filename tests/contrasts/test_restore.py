"""Drift is planted, and found again. The figures of the manual come from benchmarks/restoring.py."""

import json

import numpy as np
import pytest
from PIL import Image, ImageFilter

import mvalign
from mvalign.contrasts.pictures import open_picture, save_picture
from mvalign.contrasts.restoring import UnrelatedError
from mvalign.evaluation.truth import score
from tests.support.drift import compressed, moved, pasted, spoilt, tinted

SIZE = 160, 128
FACTUAL, TRUTH, SHADOW = pasted(1, size=SIZE)


def assert_restored(restored, factual=FACTUAL, truth=TRUTH, psnr=38):
    found = score(factual, np.asarray(restored.image), truth)
    assert found.landed and found.kept > 0.98 and found.psnr > psnr, found
    assert np.array_equal(np.asarray(restored.image)[~restored.mask], factual[~restored.mask])


@pytest.mark.parametrize("seed", range(4))
def test_a_drifted_jpeg_is_restored_with_its_faint_shadow(seed):
    factual, truth, shadow = pasted(seed, size=SIZE)
    restored = mvalign.restore(factual, spoilt(truth, seed, ("shift", "scale", "tint", "JPEG")))
    assert_restored(restored, factual, truth)
    assert score(*(picture[shadow][None] for picture in (factual, np.asarray(restored.image), truth))).landed


@pytest.mark.parametrize(("shift", "scale"), [((0.4, -0.3), (1, 1)), ((-7.6, 5.2), (1.03, 0.97))])
def test_the_drift_is_found_to_a_fraction_of_a_pixel(shift, scale):
    drift = mvalign.restore(FACTUAL, (moved(TRUTH, shift, scale) * 0.9).round().astype(np.uint8)).drift
    assert drift.shift == pytest.approx(np.divide(shift, scale), abs=0.1)
    assert drift.scale == pytest.approx(scale, abs=0.002)
    assert drift.tint == pytest.approx(0.1 * FACTUAL.max(-1).mean(), rel=0.2)


@pytest.mark.parametrize(
    "edited",
    [TRUTH, TRUTH[:-5, :-8], TRUTH[3:-3, 4:-4], moved(TRUTH, (3, -2)), np.pad(TRUTH, [(6, 6), (6, 6), (0, 0)])],
)
def test_whole_pixels_of_drift_are_undone_to_the_bit(edited):
    restored = mvalign.restore(FACTUAL, edited)
    assert np.array_equal(restored.image, TRUTH)
    assert np.array_equal(restored.mask, (FACTUAL != TRUTH).any(-1))
    assert bool(restored.drift) == (edited is not TRUTH)


@pytest.mark.parametrize(
    ("box", "size"), [(None, (320, 256)), (None, (192, 192)), (None, (96, 80)), ((34, 8, 154, 118), (180, 165))]
)
def test_an_edit_of_any_size_or_crop_comes_back_in_the_originals_frame(box, size):
    assert_restored(mvalign.restore(FACTUAL, Image.fromarray(TRUTH).resize(size, box=box)), psnr=35)


def test_an_edit_of_most_of_the_picture_does_not_pull_the_registration():
    truth = FACTUAL.copy()
    truth[:, 60:] = pasted(2, ("brick", "grass"), SIZE).factual[:, 60:]
    restored = mvalign.restore(FACTUAL, tinted(moved(truth, (2.5, 1.5)), np.random.default_rng(0)))
    assert restored.drift.shift == pytest.approx((2.5, 1.5), abs=0.3)
    assert restored.mask[:, 62:].mean() > 0.98 and restored.mask[:, :56].mean() < 0.02


def test_a_glow_fades_out_without_a_seam_also_where_the_edit_was_cut_off():
    y, x = np.mgrid[: SIZE[1], : SIZE[0]]
    grey = FACTUAL // 3 + np.uint8(80)
    light = 1 + 0.4 * np.exp(-(x**2 + (y - 64) ** 2) / 30**2)
    truth = np.rint(grey * light[..., None]).astype(np.uint8)
    error = np.asarray(mvalign.restore(grey, spoilt(moved(truth, (-9, 0)), 3, ["tint"])).image) - truth.astype(float)
    assert np.abs(error[:, 9:]).max() < 4
    assert np.abs(error[:, :9]).mean() < (truth - grey)[:, :9].mean() / 3


def test_with_no_edit_the_result_is_the_original():
    assert not mvalign.restore(FACTUAL, spoilt(FACTUAL, 0)).mask.any()


def test_a_thing_on_a_plain_ground_may_change_its_colour():
    red, blue = (np.full((64, 64, 3), 200, np.uint8) for _ in range(2))
    red[20:40, 20:40], blue[20:40, 20:40] = (220, 0, 0), (0, 0, 220)
    assert np.array_equal(mvalign.restore(red, blue).image, blue)


@pytest.mark.parametrize(
    "other",
    [
        pasted(5, ("brick", "grass"), SIZE).factual,
        TRUTH[::-1, ::-1],
        TRUTH // 5,
        TRUTH[..., ::-1],
        np.zeros_like(TRUTH),
        TRUTH[:3, :3],
    ],
    ids=["another picture", "upside down", "night", "other colours", "blank", "tiny"],
)
def test_pictures_that_share_too_little_are_refused(other):
    with pytest.raises(UnrelatedError, match="cannot be restored"):
        mvalign.restore(FACTUAL, other)


def test_the_originals_alpha_stays_and_a_grey_one_takes_a_colour():
    grey = Image.fromarray(FACTUAL).convert("L")
    edited = grey.convert("RGB").filter(ImageFilter.GaussianBlur(0.5))
    edited.paste("red", (40, 40, 70, 70))
    grey.putalpha(254)
    assert mvalign.restore(grey, edited).image.getpixel((55, 55)) == pytest.approx((255, 0, 0, 254), abs=12)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_picture(FACTUAL, "originals/a.png")
    save_picture(compressed(moved(TRUTH, (3.5, 0)), 95), "edits/a.webp")
    return tmp_path


def test_the_command_says_the_drift_and_writes_the_mask(files, cli):
    done = cli("restore", "--image", "originals/a.png", "--edited", "edits/a.webp", "--out", "r.png", "--mask", "m.png")
    assert done.code == 0 and "shifted by (+3.5, " in done.out
    kept = np.asarray(Image.open("m.png")) == 0
    assert 0.8 < kept.mean() < 1 and np.array_equal(open_picture("r.png").pixels[kept], FACTUAL[kept])


def test_folders_go_on_past_what_is_refused(files, cli):
    for name, picture in ("originals/b.png", FACTUAL), ("edits/b.png", TRUTH[::-1, ::-1]), ("edits/c.png", TRUTH):
        save_picture(picture, name)
    done = cli("restore", "--image", "originals", "--edited", "edits", "--out", "out", "--mask", "masks", "--json")
    assert done.code == 2 and "b.png cannot be restored" in done.err and "c has no original" in done.err
    (restored,) = json.loads(done.out)["restored"]
    assert restored["drift"]["shift"] == pytest.approx([3.5, 0], abs=0.1)
    assert [path.name for folder in ("out", "masks") for path in (files / folder).iterdir()] == ["a.png"] * 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--image originals --edited edits --out originals --force", "never overwritten"),
        ("--image originals --edited edits/a.webp --out r.png", "only one is a folder"),
        ("--image originals/a.png --edited edits/a.webp --out r.png --mask r.png", "each its own"),
        ("--image originals/a.png --edited absent.png --out r.png", "absent.png does not exist"),
    ],
)
def test_bad_input_writes_nothing(files, cli, words, cause):
    before = {path: path.read_bytes() for path in files.rglob("*.*")}
    done = cli("restore", *words.split())
    assert done.code == 2 and cause in done.err
    assert {path: path.read_bytes() for path in files.rglob("*.*")} == before
