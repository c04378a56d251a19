import pytest
from PIL import Image

from mvalign import Editor
from mvalign.game import GameContrasts


@pytest.fixture(scope="session")
def editor():
    return Editor.load(device="cpu")


@pytest.fixture(scope="session")
def shieldless():
    """A world in which the opponent could hold a shield, and has none."""
    worlds = (contrast.worlds[0] for contrast in iter(GameContrasts(100, seed=5, level=1)))
    wanted = {"opponent_has_shield": "0", "opponent_weapon_class": "light", "opponent_form": "normal"}
    return next(world for world in worlds if wanted.items() <= world.state.items())


@pytest.fixture
def frame(shieldless, tmp_path):
    Image.fromarray(shieldless.picture).save(tmp_path / "x.png")
    return tmp_path / "x.png"
