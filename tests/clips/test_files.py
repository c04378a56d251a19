"""Clips as people save them."""

import csv
import shutil
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mvalign import InputError
from mvalign.contrasts.checking.check import check
from mvalign.contrasts.clips import is_clip, open_clip, save_clip
from mvalign.contrasts.clips.timing import commonest, repeats
from mvalign.contrasts.contrast import Timing
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.simulation import Simulator
from tests.support import slides
from tests.support.films import animation, frames, sound_of, video

TIMING = Timing(8, 10)
LOSSLESS = {
    "a PNG that merges its repeats": lambda path, clip: animation(path / "a.png", clip),
    "a PNG with a poster": lambda path, clip: animation(path / "a.png", [0 * clip[0], *clip], default_image=True),
    "a GIF": lambda path, clip: animation(path / "a.gif", clip),
    "a GIF with no durations": lambda path, clip: animation(path / "a.GIF", clip[1:], [200] + [0] * 6),
    "a WebP": lambda path, clip: animation(path / "a.webp", clip, lossless=True),
    "uneven durations": lambda path, clip: animation(path / "a.png", clip, [70, 130, 110, 90, 130, 70, 100, 100]),
    "FFV1": lambda path, clip: video(path / "a.mkv", clip, codec="ffv1", pixels="bgr0"),
    "a folder of frames": lambda path, clip: frames(path / "a", clip),
}
LOSSY = {
    "H.264": lambda path, clip: video(path / "a.mp4", clip),
    "a phone's rotation": lambda path, clip: video(path / "a.MOV", np.rot90(clip, 1, (1, 2)), rotation=-90),
    "NTSC's rate": lambda path, clip: video(path / "a.mp4", clip, Fraction(10_000, 1001)),
    "VP9": lambda path, clip: video(path / "a.webm", clip, codec="libvpx-vp9"),
    "a lossy WebP": lambda path, clip: animation(path / "a.webp", clip, quality=95),
}


def read(source):
    return open_clip(source).on(TIMING, "ours", 1)


@pytest.mark.parametrize("kind", LOSSLESS | LOSSY)
def test_a_clip_as_it_is_saved_has_the_frames_of_a_clean_one(kind, clip, tmp_path):
    path = (LOSSLESS | LOSSY)[kind](tmp_path, clip)
    found = read(path)
    assert is_clip(path)
    assert found.lossy == (kind in LOSSY)
    assert np.abs(found.pixels - clip.astype(int)).mean() <= (3 if kind in LOSSY else 0)
    assert sum(found.durations) == pytest.approx(0.8, abs=0.002)


def test_arrays_lists_and_open_images_are_clips(clip, tmp_path):
    for source in clip, clip / 255, list(map(Image.fromarray, clip)), Image.open(animation(tmp_path / "a.png", clip)):
        assert np.array_equal(read(source).pixels, clip)
    assert not any(map(is_clip, [clip[0], Image.fromarray(clip[0]), tmp_path / "absent.png", None]))


@pytest.mark.parametrize("suffix", [".png", ".webp", ".gif", ".mkv", ".mp4", ".mov", ".webm"])
def test_a_saved_clip_keeps_its_odd_size_and_uneven_timing(suffix, clip, tmp_path):
    clip, durations = clip[1:, :23, :21], [0.07, 0.13, 0.11, 0.09, 0.13, 0.07, 0.1]
    save_clip(clip, durations, tmp_path / f"a{suffix}")
    found = open_clip(tmp_path / f"a{suffix}")
    assert found.durations == pytest.approx(durations, abs=0.001)
    assert found.lossy == (suffix in (".mp4", ".mov", ".webm"))
    assert np.abs(found.pixels - clip.astype(int)).mean() <= (2 if found.lossy else 0)


def test_a_gif_of_thirty_frames_a_second_does_not_run_fast(tmp_path):
    save_clip(np.arange(30, dtype=np.uint8).repeat(48).reshape(30, 4, 4, 3), [1 / 30] * 30, tmp_path / "a.gif")
    assert commonest([open_clip(tmp_path / "a.gif").durations]) == Timing(30, 30)


def test_the_sound_is_copied_and_its_loss_is_told(clip, tmp_path, caplog):
    source = video(tmp_path / "in.mp4", clip, sound=True)
    save_clip(clip, TIMING.durations, tmp_path / "out.mp4", source)
    assert sound_of(tmp_path / "out.mp4") == sound_of(source)
    assert not caplog.text
    save_clip(clip, TIMING.durations, tmp_path / "out.png", source)
    assert "cannot hold sound" in caplog.text
    with pytest.raises(InputError, match=r"Cannot write .*aac"):
        save_clip(clip, TIMING.durations, tmp_path / "out.webm", source)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mp4", "out.mp4", "out.png"]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=30), st.sampled_from([8, 12.5, 25, 29.97, 50]))
def test_merged_frames_come_apart_again(counts, fps):
    milliseconds = np.diff(np.rint(np.cumsum([0, *counts]) * 1000 / fps))
    assert repeats(list(milliseconds / 1000), Timing(sum(counts), fps), "", "").tolist() == counts


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path, clip: animation(path / "a.png", clip[:5]), "lasts 0.5 seconds, and ours are 8 frames in 0.8"),
        (lambda path, clip: video(path / "a.mp4", clip.repeat(2, 0), 20), "up to 20 frames a second, and ours have 10"),
        (lambda path, clip: video(path / "a.mp4", clip[::2], 5), "up to 5 frames a second"),
        (lambda path, clip: animation(path / "a.gif", clip[::2], 200), "up to 5 frames a second"),
        (lambda path, clip: clip[:7], "has 7 frames, and ours have 8"),
        (lambda path, clip: [clip[0], clip[1, :20]], "Frame 2 of The clip is 24 x 20"),
        (lambda path, clip: frames(path / "a", clip[:1]), "two frames or more"),
        (lambda path, clip: np.broadcast_to(clip[0], (1001, 24, 24, 3)), "over 1,000 frames"),
        (lambda path, clip: np.broadcast_to(np.uint8(0), (900, 400, 400, 3)), "over 134 megapixels"),
        (lambda path, clip: path / "absent.mp4", "does not exist"),
    ],
)
def test_what_cannot_be_taken_is_told_why(make, words, clip, tmp_path):
    with pytest.raises(InputError, match=words):
        read(make(tmp_path, clip))


@pytest.mark.parametrize("kind", ["a PNG that merges its repeats", "a GIF", "H.264", "FFV1"])
def test_a_file_that_was_cut_short_is_refused(kind, clip, tmp_path):
    path = (LOSSLESS | LOSSY)[kind](tmp_path, clip)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=r"a\.\w+ (is damaged|lasts)"):
        read(path)


def test_a_playlist_that_is_called_a_video_opens_no_other_file(clip, tmp_path):
    video(tmp_path / "other.mp4", clip)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="is no MP4"):
        open_clip(tmp_path / "a.mp4")


@pytest.fixture
def small(folder, tmp_path):
    """Six contrasts, and a function that saves a row's clip in another way."""
    rows = list(csv.reader((folder / "metadata.csv").read_text().splitlines()))[:13]
    (tmp_path / "data/images").mkdir(parents=True)
    for row in rows[1:]:
        shutil.copy(folder / row[0], tmp_path / "data" / row[0])

    def resave(number=0, make=None):
        if make:
            old, place = tmp_path / "data" / rows[number][0], tmp_path / "data" / str(number)
            place.mkdir()
            rows[number][0] = make(place, read(old).pixels).relative_to(tmp_path / "data").as_posix()
            old.unlink()
        (tmp_path / "data/metadata.csv").write_text("".join(",".join(row) + "\n" for row in rows))
        return tmp_path / "data"

    return resave


def test_a_folder_of_clips_of_every_kind_is_the_clean_folder(small):
    clean = ContrastFolder.open(small())
    fingerprint, pictures = clean.fingerprint, [[world.picture for world in one.worlds] for one in clean]
    for number, make in enumerate(LOSSLESS.values(), 1):
        path = small(number, make)
    assert not [problem for problem in check(path).problems if "file" in problem.kind]
    mixed = ContrastFolder.open(path)
    assert (mixed.timing, mixed.fingerprint) == (TIMING, fingerprint)
    for source in mixed, mixed.resized(mixed.size):
        assert np.array_equal([[world.picture for world in one.worlds] for one in source], pictures)


def test_check_names_the_clips_that_differ_from_the_rest(small, cli):
    small(1, lambda path, clip: animation(path / "short.png", clip[:6]))
    small(3, lambda path, clip: video(path / "slow.mp4", clip[::2], 5))
    result = cli("check", small(5, lambda path, clip: animation(path / "still.png", clip[:2])))
    said = " ".join(result.out.split())
    assert result.code == 2
    for words in "12 clips of 24 x 24, 8 frames in 0.8 seconds", "short.png' lasts 0.6", "slow.mp4' has up to 5":
        assert words in said
    assert "still.png' is one picture among clips" in said


def test_a_frame_that_links_out_of_the_folder_is_not_read(small, tmp_path):
    path = small(1, LOSSLESS["a folder of frames"])
    (path / "1/a/frame5.png").rename(tmp_path / "private.png")
    (path / "1/a/frame5.png").symlink_to(tmp_path / "private.png")
    assert [problem.kind for problem in check(path).problems.errors] == ["outside"]


def test_a_simulator_must_keep_to_one_length_and_a_sane_frame_rate():
    def uneven(seed, do):
        clip, state = slides.render(seed, do)
        return clip[: 8 - bool(seed)], state

    with pytest.raises(InputError, match=r"draws 7 frames in 0\.7 seconds, and seed 0 draws 8"):
        Simulator(uneven)
    with pytest.raises(InputError, match="_fps=0"):
        Simulator(lambda seed, do: (slides.render(seed, do)[0], {"_fps": 0}))
