"""`--mask`, as the tools that people draw one with save it."""

import numpy as np
import pytest
from PIL import Image

from mvalign import InputError
from mvalign.contrasts.pictures import open_picture
from mvalign.editing import user_mask

REGION = np.zeros((64, 64), bool)
REGION[16:48, 36:56] = True


def layer(colours, alpha):
    return np.dstack([np.broadcast_to(colours, (64, 64, 3)), alpha]).astype(np.uint8)


MASKS = {
    "white on black": lambda picture: layer(255 * REGION[..., None], np.full((64, 64), 255)),
    "a white brush": lambda picture: layer(255, 255 * REGION),
    "a black brush": lambda picture: layer(0, 255 * REGION),
    "a red brush, half opaque": lambda picture: layer((255, 0, 0), 100 * REGION),
    "ComfyUI": lambda picture: layer(picture, 255 * ~REGION),
    "ComfyUI, half opaque": lambda picture: layer(picture, 255 - 100 * REGION),
    "an eraser, which also blackens": lambda picture: layer(picture * ~REGION[..., None], 255 * ~REGION),
    "a hole in black": lambda picture: layer(0, 255 * ~REGION),
}


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("kind", MASKS)
def test_each_tools_mask_gives_the_region(kind, scale, shieldless, tmp_path):
    Image.fromarray(MASKS[kind](shieldless.picture)).save(tmp_path / "mask.png")
    picture = open_picture(shieldless.picture.repeat(scale, 0).repeat(scale, 1))
    assert np.array_equal(user_mask.opened(tmp_path / "mask.png", picture)[::scale, ::scale], REGION)


def test_a_hole_that_takes_all_of_an_object_on_white_is_still_the_region():
    picture = np.full((64, 64, 3), 255, np.uint8)
    picture[REGION] = 200, 0, 0
    assert np.array_equal(user_mask.opened(layer(picture, 255 * ~REGION), open_picture(picture)), REGION)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (layer(0, 255 * np.tri(64)), "Either the transparent or the opaque"),
        (layer((255, 0, 0), 255 * ~REGION), "Either the transparent or the opaque"),
        (layer(255, np.zeros((64, 64))), "transparent all over"),
    ],
)
def test_a_mask_that_could_mean_either_part_or_none_is_refused(mask, message, shieldless):
    with pytest.raises(InputError, match=message):
        user_mask.opened(mask, open_picture(shieldless.picture))


def test_an_edit_stays_in_comfyuis_hole(editor, shieldless):
    mask = MASKS["ComfyUI"](shieldless.picture)
    assert np.array_equal(
        editor.edit(shieldless.picture, {"shield": 1}, mask=mask).mask,
        editor.edit(shieldless.picture, {"shield": 1}).mask & REGION,
    )
