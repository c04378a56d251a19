"""Fine-tuning the miniature, and what stock diffusers makes of the result."""

import json
import shlex
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from PIL import Image

from mvalign import Editor
from mvalign.backbones.cache import Cache
from mvalign.contrasts.pictures import save_picture
from mvalign.contrasts.prompt import Prompt
from mvalign.evaluation.truth import score
from mvalign.training import run as training
from tests.support.miniature import changed_checkpoint, miniature_checkpoint, miniature_clip
from tests.support.miniature_world import RECIPE, contrast, taught_base, unseen, write_contrasts
from tests.support.stoves import write_stoves
from tests.support.training import distance, finished, launch, logged, pocket, run, stable, weights

SCHEDULER = "scheduler/scheduler_config.json"


def test_the_miniature_learns_to_edit_through_accelerate_launch(tmp_path):
    base, data = taught_base(), write_contrasts(tmp_path / "data", 200)
    output = finished(launch(["--base", base, "--data", data, *RECIPE], tmp_path))
    assert "mvalign edit --model runs/default" in output
    editor, (factual, truth, before, after) = Editor.load(tmp_path / "runs" / "default"), unseen(16)

    def error(pictures):
        return np.square(pictures.astype(float) - truth)[(factual != truth).any(-1)].mean()

    for method in "replay", "ddim":
        settings = editor.settings(method, 6, raw=True)
        edited, unchanged = (editor.draw(factual, before, target, settings).pictures for target in (after, before))
        assert error(edited) < 0.5 * min(error(factual), error(unchanged))


def test_a_twin_learns_an_instruction_whose_result_depends_on_the_picture(cli, tmp_path):
    """Red becomes blue and blue becomes red, under one caption. The base predicts noise, as OpenJourney does."""
    base = shutil.copytree(taught_base(), tmp_path / "base")
    shutil.copy(miniature_checkpoint() / SCHEDULER, base / SCHEDULER)
    for number in range(0, 240, 2):
        for side, world in zip("ab", contrast(number).worlds, strict=True):
            save_picture(world.picture, tmp_path / side / f"{number}.png")
    folders = "--before", tmp_path / "a", "--after", tmp_path / "b"
    assert cli("import", *folders, "--instruction", "swap the colour", "--out", tmp_path / "data").code == 0
    trained = cli("train", "--base", base, "--data", tmp_path / "data", "--out", tmp_path / "model", *RECIPE)
    line = shlex.split(trained.out.splitlines()[-1])[1:]
    assert line[-2:] == ["--prompt", "swap the colour"] and "--source-prompt" not in line
    assert "method twin" in cli(*line).out

    editor, pairs = Editor.load(tmp_path / "model"), [contrast(number).worlds for number in range(1000, 1032, 2)]
    assert {factual.state["box"] for factual, _ in pairs} == {"red", "blue"}
    edits = [np.asarray(editor.edit_prompt(factual.picture, None, "swap the colour").image) for factual, _ in pairs]
    scores = [score(factual.picture, edit, truth.picture) for (factual, truth), edit in zip(pairs, edits, strict=True)]
    assert sum(one.landed for one in scores) >= 14
    assert np.mean([one.kept for one in scores]) > 0.9

    large = np.asarray(Image.fromarray(pairs[0][0].picture).resize((100, 100), Image.Resampling.BICUBIC))
    edit = editor.edit_prompt(large, None, "swap the colour")
    assert 0.05 < edit.mask.mean() < 0.5 and (np.asarray(edit.image) == large)[~edit.mask].all()


def stock_sample(pipeline, caption, shape):
    noise = torch.randn(1, 4, *shape, generator=torch.Generator().manual_seed(0))
    picture = pipeline(caption, latents=noise, num_inference_steps=5, guidance_scale=3.0).images[0]
    return np.asarray(picture).astype(int)


@pytest.mark.parametrize(("rank", "prediction"), [(0, "epsilon"), (0, "v_prediction"), (4, "epsilon")])
def test_stock_diffusers_opens_what_we_write_and_samples_what_we_sample(rank, prediction, tmp_path):
    from diffusers import DDIMScheduler, StableDiffusionPipeline

    base, out = changed_checkpoint(tmp_path / "base", SCHEDULER, prediction_type=prediction), tmp_path / "out"
    run(stable(out, "--base", base, "--steps", 3, f"stable.lora_rank={rank}", "lr=0.01", "optimizer.ema=0.5"))
    editor = Editor.load(out, "cpu")
    if rank:
        pipeline = StableDiffusionPipeline.from_pretrained(base, dtype=torch.float32)
        ours = {"clip_sample": False, "set_alpha_to_one": True, "timestep_spacing": "trailing"}
        pipeline.scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, **ours)
        pipeline.load_lora_weights(out)
    else:
        pipeline = StableDiffusionPipeline.from_pretrained(out)
    ours, untuned = (
        one.sample([Prompt(caption="box red")], 0, 5, 3.0)[0] for one in (editor, Editor.load(base, "cpu"))
    )
    stock = stock_sample(pipeline, "box red", (8, 8))
    assert np.abs(stock - ours).max() <= 1 < np.abs(stock - untuned).mean()
    assert editor.backbone.schedule.prediction == {"epsilon": "noise", "v_prediction": "v"}[prediction]


@pytest.mark.parametrize("rank", [0, 2])
def test_all_terms_are_logged_in_bf16_and_a_review_leaves_the_weights_alone(rank, tmp_path):
    loss = "loss={seed: 0.2, seed_steps: 1, text: 0.5, subspace: 0.1, structure_noisiest: 1, min_snr: 5}"
    words = "--steps", 2, "precision=bf16", loss, f"stable.clip={miniature_clip()}", f"stable.lora_rank={rank}"
    run(stable(tmp_path / "plain", *words))
    run(stable(tmp_path / "out", *words, "log.review_every=1", "edit.replay_steps=1"))
    found = weights(tmp_path / "out")
    assert {value.dtype for value in found.values()} == {torch.float32}
    assert distance(found, weights(tmp_path / "plain")) == 0
    weighed = {"denoising": 1, "seed": 0.2, "structure": 1, "text": 0.5, "subspace": 0.1, "cross_world": 1}
    terms = [weight * logged(tmp_path / "out", f"denoiser/{name}")[1] for name, weight in weighed.items()]
    assert min(terms) > 0 and sum(terms) == pytest.approx(logged(tmp_path / "out", "denoiser/loss")[1])
    assert len(list((tmp_path / "out" / "previews").iterdir())) == 2


def test_fp16_skips_an_overflow_scales_down_and_resumes_with_its_scale(tmp_path, monkeypatch):
    """On the processor, with the scaler that accelerate makes for a GPU."""
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    scales = []

    @contextmanager
    def launched(_config):
        accelerator = Accelerator(mixed_precision="fp16", cpu=True)
        accelerator.native_amp, accelerator.scaler = True, torch.amp.GradScaler("cpu", 2.0**34, backoff_factor=2**-10)
        try:
            yield accelerator
        finally:
            scales.append(accelerator.scaler.get_scale())
            AcceleratorState._reset_state(True)

    monkeypatch.setattr(training, "launched", launched)
    words = "precision=fp16", "stable.lora_rank=2", "optimizer.schedule=constant", "batch=1"
    for name, steps in ("whole", 4), ("parts", 1), ("parts", 4):
        run(stable(tmp_path / name, "--steps", steps, *words))
        moved = any(value.any() for key, value in weights(tmp_path / name).items() if "lora_B" in key)
        assert moved == (steps == 4)
    assert scales[2] == scales[0] < scales[1] < 2**34
    assert distance(weights(tmp_path / "whole"), weights(tmp_path / "parts")) == 0


def test_the_cache_is_keyed_on_content_and_mends_itself(tmp_path):
    cache = Cache(tmp_path)
    assert cache.get(b"a", lambda: torch.ones(1)) == cache.get(b"a", lambda: torch.zeros(1)) == 1
    (entry,) = tmp_path.rglob("*.npy")
    assert cache.get(b"b", lambda: torch.zeros(1)) == 0
    entry.write_bytes(entry.read_bytes()[:-2])
    assert cache.get(b"a", lambda: torch.ones(1)) == 1


def test_a_folder_with_captions_alone_trains_and_is_edited_by_prompts(cli, tmp_path):
    def bare(row):
        kept = {key: row[key] for key in ("file_name", "contrast", "caption")}
        return kept | {"intervened": row["intervened"] and "caption"}

    data = write_contrasts(tmp_path / "data", 12, bare)
    assert "Give --base" in cli(*pocket(tmp_path / "pocket", "--data", data)).err
    result = cli(*stable(tmp_path / "out", "--data", data, "--steps", 2, "reader.steps=null", "draw.causes_only=1"))
    edit = shlex.split(result.out.splitlines()[-1])[1:]
    assert "--source-prompt" in edit and cli(*edit, "--steps", 2).code == 0


def test_a_cut_caption_is_reported_with_its_row_and_a_state_speaks_the_tables_language(cli, tmp_path):
    def lengthen(row):
        long = {"caption": "very " * 75 + "long indeed"} if row["file_name"].endswith("003_1.png") else {}
        return row | long | {"split": "validation" if row["contrast"] == "0" else "train"}

    data = write_contrasts(tmp_path / "data", 12, lengthen)
    result = cli(*stable(tmp_path / "out", "--data", data, "--steps", 1, "stable.captions=column"))
    assert "1 of 22 captions are cut" in result.err and "row 9 loses 'long indeed'" in result.err
    world = contrast(1).worlds[0]
    assert Editor.load(tmp_path / "out").backbone.conditioner.captions(Prompt(world.state)) == world.caption


@pytest.mark.parametrize(("style", "cut"), [("terse", False), ("key_value", False), ("prose", True)])
def test_the_papers_config_trains_on_the_game_in_each_style(style, cut, cli, tmp_path):
    small = "data={contrasts: 4, resolution: 32}", "loss.seed_steps=1", "batch=1", "reader.steps=0", "wandb=off"
    words = "--config", "paper", "--base", miniature_checkpoint(), "--out", tmp_path, "--steps", 1, *small
    result = cli("train", *words, "log.review_every=0", f"stable.captions={style}")
    assert result.code == 0 and ("captions are cut" in result.err) == cut


@pytest.mark.parametrize("method", ["ddim", "replay"])
def test_a_stock_checkpoint_edits_by_prompts_at_the_pictures_own_size(method, cli, tmp_path):
    Image.fromarray(contrast(0).worlds[0].picture).resize((45, 37)).save(tmp_path / "x.png")

    def edit(prompt, *words):
        prompts = "--source-prompt", "a red box", "--prompt", prompt, "--method", method, "--steps", 2
        assert cli("edit", "--model", miniature_checkpoint(), "--image", tmp_path / "x.png", *prompts, *words).code == 0
        return np.asarray(Image.open(tmp_path / "x.edited.png"))

    assert (edit("a red box") == np.asarray(Image.open(tmp_path / "x.png"))).all()
    weak, strong = (edit("a blue box", "--raw", "--guidance", guidance) for guidance in (1, 7.5))
    assert weak.shape == (37, 45, 3) and (weak != strong).any()


@pytest.mark.parametrize("backbone", [pocket, stable])
def test_sample_draws_parallel_worlds_from_one_seed(backbone, cli, tmp_path):
    run(backbone(tmp_path / "model", "--steps", 4, "lr=0.05", "optimizer.matrix_lr=0.2"))

    def sample(name, *words):
        result = cli("sample", "--model", tmp_path / "model", "--steps", 2, "--out", tmp_path / name, "--json", *words)
        pictures = [path.read_bytes() for path in sorted((tmp_path / name).glob("images/*"))]
        return json.loads(result.out)["samples"][0]["worlds"], pictures

    states, (first, second) = sample("set", "--given", "box=red", "--set", "box=blue")
    assert states[0]["box"] == "red" and states[1] == states[0] | {"box": "blue"} and first != second
    assert sample("holds", "--given", "box=red", "--set", "box=red")[1] == [first, first]
    assert sample("other", "--given", "box=red", "--seed", 1)[1][0] != first
    sample("sheet.png", "--count", 2)
    assert Image.open(tmp_path / "sheet.png").width > 64


def test_numbers_reach_the_unet_smoothly_and_round_ones_as_plain_captions(tmp_path):
    data = write_stoves(tmp_path / "data", 30, paired=True)
    run(stable(tmp_path / "out", "--data", data, "--steps", 2, "data.resolution=16"))
    editor, state = Editor.load(tmp_path / "out"), {"heat": 30.0, "paint": "red", "brand": "0"}
    prompts = [Prompt(caption="no brand, heat 30, paint red, power 4")]
    prompts += [Prompt(state | {"power": power}) for power in (4.0, 4.25, 5.0)]
    plain, low, between, high = editor.backbone.condition(prompts)
    assert torch.equal(plain, low)
    assert not torch.allclose(low, high, atol=0.01)
    assert torch.allclose(between, 0.75 * low + 0.25 * high, atol=1e-5)
    edit = editor.edit(data / "0.png", {"power": 6.5}, state | {"power": 4.1}, steps=2, raw=True)
    assert edit.counterfactual["heat"] > 33
