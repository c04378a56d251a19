"""A pixel-space checkpoint of diffusers as `--base`: miniatures in each layout, and a few steps on a real one."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from mvalign import Editor, InputError, Prompt
from mvalign.contrasts.simulation import Simulator
from mvalign.evaluation import evaluate
from mvalign.examples import balloon
from tests.support import duel
from tests.support.ddpm import real_ddpm, write_ddpm
from tests.support.miniature import write_json
from tests.support.training import UNET, distance, logged, run, train_words, weights

QUIET = "precision=fp32", "wandb=off", "reader.steps=0", "log.review_every=0", "log.every=1"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return duel.write(tmp_path_factory.mktemp("duels"), duel.Duels(range(60)))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_ddpm(tmp_path_factory.mktemp("ddpm"))


@pytest.fixture
def words(base, data, tmp_path):
    return lambda *more, out="out": train_words(
        {"--base": base, "--data": data, "--out": tmp_path / out}, [*QUIET, *more]
    )


def edited(model, method=None, *, allow_unfamiliar=False, **options):
    factual, truth = duel.contrast(1000).worlds
    editor = Editor.load(model, "cpu", **options)
    edit = editor.edit(factual.picture, truth.state, factual.state, method, raw=True, allow_unfamiliar=allow_unfamiliar)
    return np.asarray(edit.image)


def test_it_learns_the_variables_and_edits_by_every_method_at_any_size(words, tmp_path):
    run(words("--steps", 250))
    editor, (factual, truth) = Editor.load(tmp_path / "out"), duel.contrast(1000).worlds
    assert (editor.describe()["backbone"], editor.methods[0]) == ("pixel", "twin")
    options = {"methods": ["all"], "sample": 2, "judge_steps": 0, "clip": "off", "dino": "off"}
    scores = evaluate(editor, duel.Duels(range(1000, 1008)), **options).metrics["scores"]
    assert {"twin", "ddim", "offset", "replay"} <= scores.keys()
    assert scores["twin"]["landed"] == 1
    drawn = editor.sample([Prompt(truth.state)])
    assert drawn.shape[1:3] == editor.size[::-1]
    assert np.array_equal(drawn, editor.sample([Prompt(truth.state)], steps=20))

    large = factual.picture.repeat(3, 0).repeat(3, 1)
    edit = editor.edit(large, truth.state, factual.state)
    assert edit.mask.any() and np.array_equal(np.asarray(edit.image)[~edit.mask], large[~edit.mask])


@pytest.mark.parametrize("rank", [0, 2])
def test_stock_diffusers_opens_the_trained_unet_and_a_checkpoint_is_the_same_model(rank, words, base, tmp_path):
    from diffusers import DDPMPipeline, UNet2DModel

    run(words("--steps", 4, "optimizer.warmup=1", "lr=0.01", "pixel.twin_dropout=0.5", f"pixel.lora_rank={rank}"))
    out = tmp_path / "out"
    stock, ours = UNet2DModel.from_pretrained(out / "unet"), Editor.load(out, "cpu").backbone.network.unet
    x = torch.randn(1, 3, 16, 16)
    torch.testing.assert_close(stock(x, 5).sample, ours(x, 5, torch.zeros(1, 32)).sample)
    assert DDPMPipeline.from_pretrained(out)(num_inference_steps=1).images
    before, after = load_file(base / UNET), load_file(out / UNET)
    assert before.keys() == after.keys() and distance(before, after) > 0
    assert before["conv_in.weight"].equal(after["conv_in.weight"]) == bool(rank)
    from_checkpoint = edited(out / "checkpoints" / "denoiser-000000004.safetensors", "ddim")
    assert np.abs(from_checkpoint.astype(int) - edited(out, "ddim")).max() <= 1
    if rank:
        unscaled = Editor.load(out, "cpu", lora_scale=0).backbone.network.unet.state_dict()
        assert distance(unscaled, before) < 1e-5


def test_a_run_that_is_stopped_opens_and_resumes_to_the_same_weights(words, cli, tmp_path, monkeypatch):
    run(words("--steps", 3, out="whole"))
    with monkeypatch.context() as patch:
        patch.setattr("mvalign.training.runtime.interrupts.Interrupts.asked", True)
        assert cli(*words("--steps", 3)).code == 130
    assert edited(tmp_path / "out").shape == duel.contrast(0).worlds[0].picture.shape
    assert "resuming from step 1" in cli(*words("--steps", 3)).err
    assert distance(weights(tmp_path / "out"), weights(tmp_path / "whole")) == 0


def test_which_pairs_skip_the_unet_does_not_depend_on_how_a_step_is_shared_out(words, tmp_path):
    half = "--steps", 1, "pixel.twin_dropout=0.5"
    run(words(*half, out="whole"))
    run(words(*half, "batch=1", "accumulation=4"))
    assert logged(tmp_path / "out", "denoiser/loss")[1] == pytest.approx(logged(tmp_path / "whole", "denoiser/loss")[1])


@pytest.mark.parametrize(
    "options",
    [
        {"flat": True},
        {"unet": {"out_channels": 6}},
        {"unet": {"num_class_embeds": 3}},
        {"scheduler": {"prediction_type": "v_prediction", "beta_schedule": "squaredcos_cap_v2"}},
        {"scheduler": {"prediction_type": "sample", "beta_schedule": "sigmoid", "num_train_timesteps": 200}},
    ],
    ids=str,
)
def test_other_checkpoints_train_with_their_own_schedules(options, words, tmp_path):
    from diffusers import DDPMScheduler, UNet2DModel

    run(words("--steps", 1, "--base", write_ddpm(tmp_path / "base", **options)))
    schedule = Editor.load(tmp_path / "out").backbone.schedule
    assert schedule.levels[:-1].equal(DDPMScheduler(**options.get("scheduler", {})).alphas_cumprod)
    assert edited(tmp_path / "out", "ddim").any()
    assert UNet2DModel.from_pretrained(tmp_path / "out" / "unet")(torch.zeros(1, 3, 16, 16), 0).sample.isfinite().all()


def test_a_grey_checkpoint_takes_grey_pictures_alone(words, cli, tmp_path):
    from PIL import Image

    grey = write_ddpm(tmp_path / "base", unet={"in_channels": 1, "out_channels": 1})
    assert "these have colours" in cli(*words("--steps", 1, "--base", grey)).err
    data = duel.write(tmp_path / "data", duel.Duels(range(12)))
    for path in data.rglob("*.png"):
        Image.open(path).convert("L").save(path)
    run(words("--steps", 1, "--base", grey, "--data", data))
    assert not np.ptp(edited(tmp_path / "out", allow_unfamiliar=True), axis=-1).any()


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("model_index.json", {"_class_name": "LDMPipeline", "vqvae": ["diffusers", "VQModel"]}, "is a LDMPipeline"),
        ("unet/config.json", {"in_channels": 4}, "4 channels in"),
        ("unet/config.json", {"time_embedding_type": "fourier"}, "needs more than a timestep"),
        ("scheduler/scheduler_config.json", {"_class_name": "EDMEulerScheduler"}, "noise schedule of EDM"),
    ],
)
def test_a_base_that_we_cannot_use_is_told_what_it_is_and_what_works(
    file, changes, message, base, words, cli, tmp_path
):
    other = shutil.copytree(base, tmp_path / "base")
    write_json(other / file, json.loads((other / file).read_text()) | changes)
    result = cli(*words("--base", other))
    assert result.code == 2 and message in result.err and "google/ddpm-cifar10-32" in result.err


def test_keys_and_commands_that_do_not_apply_are_explained(base, words, cli):
    assert "a lone UNet2DModel" in cli(*words("--base", base / "unet")).err
    assert "The stable keys do not apply to the pixel backbone" in cli(*words("stable.lora_rank=4")).err
    assert "no checkpoint for the stable backbone" in cli(*words("backbone=stable")).err
    with pytest.raises(InputError, match="Fine-tune it first"):
        Editor.load(base)


@pytest.mark.parametrize("mirror", [False, True])
def test_a_hub_id_trains_and_its_result_opens_from_the_hub(mirror, hub, words, tmp_path):
    hub.mirror = mirror
    hub.folders["someone/ddpm"] = write_ddpm(tmp_path / "base", flat=True)
    run(words("--steps", 1, "--base", "someone/ddpm"))
    hub.folders["someone/tuned"] = tmp_path / "out"
    assert np.array_equal(edited("someone/tuned"), edited(tmp_path / "out"))


def test_a_few_steps_on_the_real_checkpoint(cli, tmp_path):
    Simulator(balloon.render).generate(tmp_path / "data", count=12)
    words = "--base", real_ddpm(), "--data", tmp_path / "data", "--out", tmp_path / "out", "--steps", 2, *QUIET
    result = cli(*train_words({}, [*words, "batch=1", "draw={twin: 0, cross_world: 0, log_noise: [-1, 0.1]}"]))
    assert result.code == 0, result.err
    # Random weights are off by about 1.
    assert max(logged(tmp_path / "out", "denoiser/denoising").values()) < 0.6
    picture, state = balloon.render(0, {})
    edit = Editor.load(tmp_path / "out").edit(picture, {}, state, "ddim", raw=True)
    assert np.abs(np.asarray(edit.image).astype(int) - picture).mean() < 16
