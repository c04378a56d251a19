import pytest

import mvalign
from mvalign.contrasts.simulation import Simulator
from tests.support import slides


@pytest.fixture
def clip():
    """Its first two frames are equal."""
    return slides.render(1000, {"speed": 1.0, "lamp": "off"})[0]


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("slides") / "data"
    Simulator(slides.render).generate(path, 120)
    return path


@pytest.fixture(scope="session")
def model(folder, tmp_path_factory):
    keys = ["steps=260", "reader.steps=120", "wandb=off", "clip.architecture={landmarks: 2, blocks: [1, 1, 1]}"]
    config = mvalign.load_config(None, [f"data={folder}", "backbone=clip", "precision=fp32", *keys])
    return mvalign.train(config, tmp_path_factory.mktemp("run") / "model")


@pytest.fixture(scope="session")
def editor(model):
    return mvalign.Editor.load(model, "cpu")
