"""The pocket denoiser's preconditioning, starting from another model, and a second denoiser beside the twin."""

import json
import shutil

import numpy as np
import pytest
import torch

from mvalign import Editor, InputError, Prompt
from mvalign.backbones import builder_for
from mvalign.backbones.pocket.backbone import Pocket
from mvalign.contrasts.training_data import TrainingData
from mvalign.files import WEIGHTS
from mvalign.networks.protocol import Reference
from mvalign.storage.export import export
from mvalign.training.config import Config
from tests.support import duel
from tests.support.miniature_world import contrast
from tests.support.training import UNET, distance, pocket, run, weights

DUELS = duel.Duels(range(4))


def untrained(**options):
    config = Config.model_validate({"pocket": {"palette": 0} | options})
    torch.manual_seed(0)
    backbone = builder_for(config).create(TrainingData(DUELS, DUELS), torch.device("cpu"))
    world = DUELS[0].worlds[0]
    return backbone, backbone.encode(world.picture[None]), backbone.condition([Prompt(world.state)])


@torch.no_grad()
def test_it_returns_its_input_at_low_noise_and_ignores_it_at_high_before_any_training():
    def passed(t, **options):
        backbone, clean, condition = untrained(**options)
        noisy = backbone.schedule.mix(clean, torch.zeros_like(clean), t)
        return float((backbone.network(noisy, torch.tensor([t]), condition).value * clean).sum() / clean.square().sum())

    assert passed(0) > 0.99 > passed(300) > passed(500) > 0.001 > passed(999)
    assert passed(0, preconditioned=False) == 0


@torch.no_grad()
def test_a_twin_draws_the_same_with_preconditioning_as_without():
    outputs = []
    for preconditioned in True, False:
        backbone, clean, condition = untrained(preconditioned=preconditioned)
        for parameter in backbone.network.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
        twin = Reference(clean, 1 - condition, torch.tensor([True]))
        outputs.append(backbone.network(torch.randn_like(clean), torch.tensor([999]), condition, twin)[:2])
    torch.testing.assert_close(*outputs, rtol=0, atol=0)


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    run(pocket(out := tmp_path_factory.mktemp("twin"), "--steps", 3))
    return out


def test_training_starts_from_another_models_weights_and_knows_if_they_change(twin, cli, tmp_path):
    start, still = shutil.copytree(twin, tmp_path / "start"), ("lr=1e-20", "optimizer.matrix_lr=1e-20")
    words = pocket(tmp_path / "out", "--steps", 1, "--seed", 1, "reader.steps=0", f"pocket.start={start}", *still)
    assert cli(*words).code == 0
    found = weights(tmp_path / "out")
    assert distance(found, {name: weights(twin)[name] for name in found}) < 1e-12
    shutil.copy(tmp_path / "out" / "checkpoints" / "denoiser-000000001.safetensors", start / UNET)
    assert "another base" in cli(*words).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["pocket.start=shipped"], "other variables or values"),
        (["pocket.start=nowhere"], "is not a model folder"),
        (["pocket.start={}", "data.resolution=8"], "16 x 16 pixels, not 8 x 8"),
        (["pocket.start={}", "pocket.architecture.context=16"], "its own architecture"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(words, message, twin, cli, tmp_path):
    result = cli(*pocket(tmp_path / "out", "--steps", 1, *(word.format(twin) for word in words)))
    assert result.code == 2 and message in result.err


def test_a_sampler_inside_a_model_serves_every_method_but_twin_with_no_help_from_it(twin, tmp_path):
    model, (factual, truth) = tmp_path / "model", contrast(0).worlds
    run(pocket(tmp_path / "second", "--steps", 3, "reader.steps=0", "draw.twin=0", "edit.ddim_steps=3"))
    run(["export", twin, "--format", "model", "--sampler", tmp_path / "second", "--out", model])
    assert not [*model.rglob("checkpoints"), *model.rglob("run.json")]
    both, apart = Editor.load(model), {"twin": Editor.load(twin), "sampler": Editor.load(model / "sampler")}
    passes = []
    both.backbone.network.register_forward_hook(lambda *_: passes.append(1))
    for method in "ddim", "offset", "replay", "twin":
        alone = apart["twin" if method == "twin" else "sampler"]
        edits = [one.edit(factual.picture, truth.state, factual.state, method, raw=True) for one in (both, alone)]
        both.edit(factual.picture, truth.state, factual.state, method)
        assert np.array_equal(*(edit.image for edit in edits))
        assert len(passes) == 2 * (method == "twin")
    assert np.array_equal(*(one.sample([Prompt(truth.state)]) for one in (both, apart["sampler"])))
    assert (both.settings("ddim").steps, both.settings().method) == (3, "twin")

    shutil.rmtree(model / "sampler")
    run(pocket(model / "sampler", "--steps", 1, "reader.steps=0", "draw.twin=0", "data.resolution=8"))
    with pytest.raises(InputError, match="another size"):
        Editor.load(model).settings("ddim")


def test_a_model_without_a_reader_is_given_that_of_another(twin, tmp_path):
    blind, model, picture = tmp_path / "blind", tmp_path / "model", contrast(0).worlds[0].picture
    run(pocket(blind, "--steps", 1, "reader.steps=0"))
    with pytest.raises(InputError, match="has no reader"):
        export(twin, model, "model", reader=blind)
    with pytest.raises(InputError, match="one edits pictures and the other clips"):
        export("shipped", model, "model", reader="shipped-clips")
    run(["export", blind, "--format", "model", "--reader", twin, "--out", model])
    both, giver = Editor.load(model), Editor.load(twin)
    assert both.read(picture) == giver.read(picture)
    assert both.model.record.calibration == giver.model.record.calibration
    assert (model / "unet" / WEIGHTS).read_bytes() == (blind / "unet" / WEIGHTS).read_bytes()


def test_weights_in_int8_take_less_room_and_come_back_within_their_rounding(twin, tmp_path):
    exact = Editor.load(twin).backbone
    exact.half = exact.int8 = True
    exact.save(tmp_path)
    assert (tmp_path / "unet" / WEIGHTS).stat().st_size < 0.35 * (twin / "unet" / WEIGHTS).stat().st_size
    rounded = Pocket.load(tmp_path, Editor.load(twin).causal, torch.device("cpu")).network.state_dict()
    for name, weight in exact.network.state_dict().items():
        assert (rounded[name] - weight).abs().max() <= 0.005 * weight.abs().max() + 1e-5


@pytest.mark.parametrize(
    ("words", "method"),
    [([], "replay"), (["loss.unrolled=1"], "offset"), (["loss.unrolled=1", "edit.without_twin=ddim"], "ddim")],
)
def test_the_default_method_without_a_twin_follows_the_loss(words, method, tmp_path, monkeypatch):
    monkeypatch.setattr("mvalign.training.run.best_method", lambda *_: pytest.fail("It is for unpaired data."))
    run(pocket(tmp_path / "out", "--steps", 1, "reader.steps=1", "draw.twin=0", "loss.unrolled_steps=2", *words))
    assert Editor.load(tmp_path / "out").settings().method == method


@pytest.fixture(scope="module")
def proofread(twin, tmp_path_factory):
    out = tmp_path_factory.mktemp("proofread")
    run(pocket(out, "--steps", 2, f"pocket.start={twin}", "pocket.proofreader=true", "reader.steps=0"))
    return out


def test_a_run_from_the_shipped_model_resumes_after_a_release_retrains_it(twin, proofread, tmp_path, monkeypatch):
    def proofreader(out, steps, shipped):
        monkeypatch.setattr("mvalign.backbones.starting.SHIPPED", shipped)
        run(pocket(out, "--steps", steps, "pocket.start=shipped", "reader.steps=0"))
        return Editor.load(out).model.head.painter.proofreader

    assert not proofreader(tmp_path / "old", 1, twin)
    record = tmp_path / "old" / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"base": "the hash that earlier releases stored"}))
    assert not proofreader(tmp_path / "old", 2, proofread)
    assert proofreader(tmp_path / "new", 1, proofread)


def test_a_proofreader_trains_beside_an_older_painter_and_is_stored(twin, proofread):
    editor = Editor.load(proofread)
    assert editor.model.head.painter.proofreader.head.weight.any()
    assert not Editor.load(twin).model.head.painter.proofreader
    picture = np.zeros((1, *editor.size[::-1], 3), np.uint8)
    assert editor.draw(picture, [Prompt()], [Prompt()], editor.settings(raw=True)).pictures.shape == picture.shape
