import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from mvalign import InputError
from mvalign.contrasts.pictures import BACKDROP, fit, open_picture, save_picture
from mvalign.contrasts.pictures.scaling import enlarged, upscaling


def art(seed=0, width=24, height=16):
    random = np.random.default_rng(seed)
    return random.integers(0, 256, (12, 3), np.uint8)[random.integers(0, 12, (height, width))]


def photo(width, height):
    return np.array(Image.fromarray(art(1, 7, 5)).resize((width, height), Image.Resampling.BICUBIC))


def patch(pixels, colour=(200, 30, 90)):
    mask = np.zeros(pixels.shape[:2], bool)
    mask[5:9, 6:12] = True
    return np.where(mask[..., None], np.uint8(colour), pixels), mask


def error(one, other):
    return np.sqrt(np.mean((one.astype(float) - other) ** 2))


@given(st.integers(0, 99), st.integers(1, 9))
def test_upscaled_art_goes_down_up_and_back_exactly(seed, factor):
    small = art(seed)
    large = enlarged(small, factor)
    assert upscaling(large) == factor
    assert np.array_equal(fit(large, (24, 16)), small)
    assert np.array_equal(fit(small, (24 * factor, 16 * factor)), large)
    edited, mask = patch(small)
    image, reached = open_picture(large).restored(edited, mask)
    assert np.array_equal(image, enlarged(edited, factor))
    assert np.array_equal(reached, mask.repeat(factor, 0).repeat(factor, 1))


def test_one_stray_pixel_is_not_upscaling_and_a_blank_picture_keeps_a_size():
    large = enlarged(art(), 4)
    large[37, 51] += 1
    assert upscaling(large) == 1
    assert upscaling(np.zeros((64, 64, 3), np.uint8)) == 4


@pytest.mark.parametrize("kernel", ["BILINEAR", "BICUBIC", "LANCZOS", "NEAREST"])
def test_rescaled_art_is_read_far_better_than_by_area(kernel):
    copy = Image.fromarray(enlarged(art(), 8)).resize((150, 100), Image.Resampling[kernel])
    by_area = np.array(copy.resize((24, 16), Image.Resampling.BOX))
    assert error(fit(np.array(copy), (24, 16)), art()) < min(3, error(by_area, art()) / 3)


def test_a_jpeg_of_art_is_read_closely(tmp_path):
    Image.fromarray(enlarged(art(), 8)).save(tmp_path / "x.jpg", quality=90)
    picture = open_picture(tmp_path / "x.jpg")
    assert picture.lossy
    assert error(fit(picture.pixels, (24, 16)), art()) < 3


def test_a_photograph_is_averaged_by_area_and_enlarged_smoothly():
    noisy = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    assert error(fit(noisy, (24, 16)), noisy.reshape(16, 4, 24, 4, 3).mean((1, 3))) < 0.7
    assert error(fit(photo(48, 32), (192, 128)), photo(192, 128)) < 2


def test_parallel_worlds_are_scaled_alike():
    blocky = enlarged(art(), 8)
    blocky[::8] //= 2
    noisy = blocky.copy()
    noisy[:, 96:] = np.random.default_rng(0).integers(0, 256, (128, 96, 3))
    first, second = fit(np.stack([noisy, blocky]), (24, 16))
    assert np.array_equal(first[:, :12], second[:, :12])


def in_mode(mode, width, height):
    image, random = Image.fromarray(photo(width, height)), np.random.default_rng(0)
    if mode == "I;16":
        return Image.fromarray(random.integers(0, 65536, (height, width), np.uint16))
    if mode == "F":
        return Image.fromarray(random.random((height, width), np.float32))
    image = image.convert(mode)
    if "A" in mode:
        image.putalpha(Image.fromarray(random.integers(1, 256, (height, width), np.uint8)))
    return image


@given(
    st.sampled_from(["RGB", "RGBA", "L", "LA", "P", "1", "CMYK", "I;16", "F"]), st.integers(1, 90), st.integers(1, 90)
)
def test_the_original_survives_outside_the_mask_in_any_mode_and_size(mode, width, height):
    original = in_mode(mode, width, height)
    picture = open_picture(original)
    edited, mask = patch(fit(picture.pixels, (24, 16)))
    edited[~mask] = 0
    image, reached = picture.restored(edited, mask)
    assert image.size == (width, height)
    assert image.mode == {"P": "RGB", "1": "L"}.get(mode, mode)
    assert np.array_equal(np.array(image)[~reached], np.array(original.convert(image.mode))[~reached])
    assert reached.any()
    assert min(width, height) < 16 or reached.mean() < 0.2
    if "A" in mode:
        assert image.getchannel("A") == original.getchannel("A")
    assert np.array_equal(picture.restored(edited, mask & False)[0], picture.image)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "CMYK", "I;16", "F"])
@pytest.mark.parametrize("size", [(24, 16), (100, 70), (12, 8)])
def test_the_edit_shows_in_the_result(mode, size):
    original = in_mode(mode, *size)
    if mode == "RGBA":
        original.putalpha(200)
    picture = open_picture(original)
    image, _ = picture.restored(*patch(fit(picture.pixels, (24, 16)), (60, 60, 60)))
    centre = open_picture(image).pixels[size[1] * 7 // 16, size[0] * 9 // 24]
    assert np.abs(centre.astype(int) - 60).max() <= 12


def test_hidden_pixels_do_not_show_and_come_back():
    cutout = np.dstack([art(), np.full((16, 24), 255, np.uint8)])
    cutout[:, :4, 3] = 0
    picture = open_picture(cutout)
    assert (picture.pixels[:, :4] == BACKDROP).all()
    assert np.array_equal(np.array(picture.restored(*patch(picture.pixels))[0])[:, :4], cutout[:, :4])


def test_a_cutout_gains_what_is_drawn_and_loses_what_is_erased():
    cutout = np.zeros((16, 24, 4), np.uint8)
    cutout[4:12, 8:20] = 250, 0, 0, 255
    picture = open_picture(cutout)
    edited = picture.pixels.copy()
    edited[0:2, 0:2], edited[4:12, 8:11], edited[7, 15] = (0, 0, 250), BACKDROP, BACKDROP
    alpha = np.array(picture.restored(edited, (edited != picture.pixels).any(-1))[0])[..., 3]
    assert (alpha[0:2, 0:2] == 255).all()
    assert (alpha[4:12, 8:11] == 0).all()
    assert alpha[7, 15] == 255, "Grey paint inside the figure is not a hole."


def test_a_palette_with_a_transparent_entry_keeps_it(tmp_path):
    indexed = Image.fromarray(art()).quantize(12)
    indexed.save(tmp_path / "x.png", transparency=0)
    picture = open_picture(tmp_path / "x.png")
    assert np.array_equal(np.array(picture.image)[..., 3] == 0, np.array(indexed) == 0)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(art())).save(tmp_path / f"x{suffix}", exif=exif, lossless=True)
    picture = open_picture(tmp_path / f"x{suffix}")
    assert np.array_equal(picture.pixels, art())
    save_picture(picture.restored(*patch(art()))[0], tmp_path / f"y{suffix}")
    assert np.array_equal(open_picture(tmp_path / f"y{suffix}").pixels, patch(art())[0])


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
def test_sixteen_bits_are_scaled_not_clipped_and_saved_whole(tmp_path, suffix):
    deep = np.array([[0, 257 * 100 + 3, 65535]], np.uint16)
    save_picture(deep, tmp_path / f"x{suffix}")
    picture = open_picture(tmp_path / f"x{suffix}")
    assert picture.pixels[0, :, 0].tolist() == [0, 100, 255]
    assert np.array_equal(picture.image, deep)


def test_sixteen_bit_colour_is_read_at_eight_and_says_so(tmp_path, caplog):
    lines = b"".join(b"\0" + (row.astype(">u2") * 257).astype(">u2").tobytes() for row in art())
    (tmp_path / "x.png").write_bytes(png(24, 16, 16, lines))
    picture = open_picture(tmp_path / "x.png")
    assert np.array_equal(picture.pixels, art())
    picture.restored(*patch(art()))
    assert "8 bits" in caplog.text


@pytest.mark.parametrize("suffix", [".png", ".webp", ".tif", ".bmp", ".gif", ".tga", ".ppm", ".jpg", ".avif"])
def test_formats_round_trip_and_tell_whether_they_are_lossy(tmp_path, suffix):
    save_picture(art(), tmp_path / f"x{suffix}")
    picture = open_picture(tmp_path / f"x{suffix}")
    assert picture.lossy == (suffix in (".jpg", ".avif"))
    assert error(picture.pixels, art()) <= 6 * picture.lossy


@pytest.mark.parametrize("mode", ["RGBA", "LA", "CMYK", "I;16", "F", "P"])
def test_every_mode_can_be_saved_in_every_format(tmp_path, mode):
    image = in_mode(mode, 24, 16)
    for suffix in ".png", ".jpg", ".webp", ".tif", ".bmp":
        save_picture(image, tmp_path / f"x{suffix}")
        assert error(open_picture(tmp_path / f"x{suffix}").pixels, open_picture(image).pixels) < 6


def test_the_colour_profile_is_kept_and_other_metadata_is_not(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(art()).save(tmp_path / "x.jpg", icc_profile=profile, comment="shield=0")
    save_picture(open_picture(tmp_path / "x.jpg").restored(*patch(art()))[0], tmp_path / "y.jpg")
    with Image.open(tmp_path / "y.jpg") as saved:
        assert saved.info["icc_profile"] == profile
        assert "comment" not in saved.info


def test_the_callers_image_is_left_alone():
    image = Image.fromarray(art())
    image.info["note"] = "mine"
    picture = open_picture(image)
    picture.restored(*patch(art()))
    assert image.info == {"note": "mine"}
    assert np.array_equal(image, art())


def test_arrays_of_floats_and_other_integers():
    assert np.array_equal(open_picture(art() / 255).pixels, art())
    assert np.array_equal(open_picture(art().astype(int)).pixels, art())
    for wrong in art() * 1.0, art().transpose(2, 0, 1), np.full((4, 4), np.nan), np.zeros((0, 4)), 7:
        with pytest.raises(InputError):
            open_picture(wrong)


def png(width, height, depth, lines):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")


@pytest.mark.parametrize("side", [9000, 12_000, 50_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "huge.png").write_bytes(png(side, side, 8, b""))
    with pytest.raises(InputError, match=r"huge\.png is too large.*64 megapixels"):
        open_picture(tmp_path / "huge.png")


@pytest.mark.parametrize("format_", ["PNG", "JPEG", "WEBP", "TIFF", "GIF", "BMP"])
def test_a_file_cut_short_is_named(tmp_path, format_):
    Image.fromarray(art()).save(whole := io.BytesIO(), format_)
    for length in 0, 5, 20, 60, whole.tell() // 2:
        (tmp_path / "cut.png").write_bytes(whole.getvalue()[:length])
        with pytest.raises(InputError, match=r"cut\.png"):
            open_picture(tmp_path / "cut.png")


def test_bad_paths_are_named_and_a_failed_save_keeps_the_old_file(tmp_path):
    for path in tmp_path, tmp_path / "absent.png":
        with pytest.raises(InputError, match=path.name):
            open_picture(path)
    (tmp_path / "old.webp").write_text("old")
    for path in tmp_path, tmp_path / "x.txt", tmp_path / "old.webp" / "x.png", tmp_path / "old.webp":
        with pytest.raises(InputError, match=path.name):
            save_picture(Image.new("RGB", (20_000, 1)), path)  # Too wide for WebP.
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old.webp", "old")]


def test_pictures_and_folders_import_nothing_heavy():
    heavy = "{'torch', 'datasets', 'pyarrow', 'networkx'}"
    code = f"import sys, mvalign.contrasts.folder; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


GREYS = np.arange(256).reshape(16, 16)


@pytest.mark.parametrize(("white", "kind"), [(255, "int32"), (65535, "int32"), (255, "float32")])
def test_a_32_bit_grey_tiff_shows_its_greys_and_keeps_them_through_an_edit(tmp_path, white, kind):
    values = (GREYS * white // 255).astype(kind)
    Image.fromarray(values).save(tmp_path / "x.tif")
    picture = open_picture(tmp_path / "x.tif")
    assert np.array_equal(picture.pixels[..., 0], GREYS)
    mask = GREYS < 16
    edited, _ = picture.restored(np.where(mask[..., None], 255, picture.pixels).astype(np.uint8), mask)
    save_picture(edited, tmp_path / "y.tif")
    save_picture(edited, tmp_path / "y.png")
    assert np.array_equal(np.asarray(open_picture(tmp_path / "y.tif").image)[~mask], values[~mask])
    for name in "y.tif", "y.png":
        assert np.array_equal(open_picture(tmp_path / name).pixels[..., 0], np.where(mask, 255, GREYS))


@pytest.mark.parametrize("value", [np.int32(2**24), np.int32(-(2**31) + 9), np.float32(1e6)])
def test_a_32_bit_tiff_whose_white_is_unknown_is_refused(tmp_path, value):
    Image.fromarray(np.full((4, 4), value)).save(tmp_path / "x.tif")
    with pytest.raises(InputError, match=r"x\.tif.*white is unknown"):
        open_picture(tmp_path / "x.tif")


def test_a_dark_16_bit_picture_stays_dark(tmp_path):
    Image.fromarray(GREYS.astype(np.uint16)).save(tmp_path / "x.pgm")
    assert open_picture(tmp_path / "x.pgm").pixels.max() == 1


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp", ".avif", ".tif"])
def test_a_file_of_several_frames_is_refused(suffix, tmp_path):
    path = tmp_path / f"clip{suffix}"
    Image.new("RGB", (16, 16), "red").save(path, save_all=True, append_images=[Image.new("RGB", (16, 16), "blue")])
    with Image.open(path) as opened:
        for source in path, opened:
            with pytest.raises(InputError, match=f"clip{suffix} is an animation"):
                open_picture(source)


@pytest.mark.parametrize("format_", ["MPO", "TIFF"])
def test_a_phones_gain_map_and_a_tiffs_thumbnail_are_no_frames(format_, tmp_path):
    small = Image.new("RGB", (4, 4), "blue")
    small.encoderinfo = {"tiffinfo": {254: 1}}
    Image.new("RGB", (16, 16), "red").save(tmp_path / "photo", format_, save_all=True, append_images=[small])
    with Image.open(tmp_path / "photo") as opened:
        assert opened.n_frames == 2
    pixels = open_picture(tmp_path / "photo").pixels
    assert pixels.shape == (16, 16, 3)
    assert pixels[..., 0].min() > 250
