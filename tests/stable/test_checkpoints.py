"""Which checkpoints are taken, from a folder or the hub, and how the others are refused."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from mvalign import Editor, InputError, load_config
from mvalign.backbones.stable.config import OPENJOURNEY
from mvalign.contrasts.prompt import Prompt
from mvalign.pretrained import kohya
from mvalign.pretrained.base import Base
from mvalign.pretrained.hub import Repository
from mvalign.pretrained.single_file import FIRST_KERNEL
from mvalign.training.runtime.launch import launched
from tests.support.gaussian import SD
from tests.support.miniature import VAE, changed_checkpoint, miniature_checkpoint, write_checkpoint, write_json
from tests.support.miniature_world import contrast
from tests.support.training import UNET, contrasts, distance, run, stable, weights

INDEX, SCHEDULER = "model_index.json", "scheduler/scheduler_config.json"
XL = {"_class_name": "StableDiffusionXLImg2ImgPipeline", "text_encoder": [None, None]}


def drawn(model):
    return Editor.load(model, "cpu").sample([Prompt(caption="a red box")], steps=2)


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        (INDEX, XL, "is SDXL's refiner"),
        (INDEX, {"_class_name": "FluxPipeline", "unet": None}, "is Flux"),
        (INDEX, {"unet": ["my_module", "MyUNet"]}, "does not support"),
        ("unet/config.json", {"in_channels": 9}, "inpainting"),
        ("unet/config.json", {"cross_attention_dim": 1024}, "does not fit its UNet"),
        ("unet/config.json", {"layers_per_block": 2}, "The unet of"),
        (SCHEDULER, {"prediction_type": "sample"}, "not noise or v"),
        (SCHEDULER, {"rescale_betas_zero_snr": True}, "v-prediction"),
        (SCHEDULER, {"_class_name": "EDMEulerScheduler"}, "noise schedule of EDM"),
        (SCHEDULER, {"edm_sigma_max": 80}, "noise schedule of EDM"),
        ("vae/config.json", {"latents_mean": [1, 0, 0, 0]}, "shifts its latents"),
        ("vae/config.json", {"latents_std": [2, 2, 2, 2]}, "shifts its latents"),
    ],
)
def test_an_unsupported_checkpoint_is_explained(file, changes, message, cli, tmp_path):
    result = cli(*stable(tmp_path / "out", "--base", changed_checkpoint(tmp_path / "base", file, **changes)))
    assert result.code == 2 and message in result.err


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda base: (base / "tokenizer/vocab.json").unlink(), "no vocabulary"),
        (lambda base: (base / UNET).rename(base / "unet/diffusion_pytorch_model.bin"), "does not read .bin"),
        (lambda base: (base / UNET).write_bytes((base / UNET).read_bytes()[:-9]), "damaged or incomplete"),
        (lambda base: write_json(base / SCHEDULER, {}), "needs beta_start"),
    ],
)
def test_what_the_libraries_would_make_up_or_unpickle_is_refused(harm, message, tmp_path):
    harm(base := changed_checkpoint(tmp_path / "base"))
    with pytest.raises(InputError, match=message):
        Base.find(str(base))


def test_refusals_come_before_torch_is_imported_or_data_is_drawn(tmp_path):
    changed_checkpoint(tmp_path / "xl", INDEX, **XL)
    script = """
import sys
from dataclasses import replace
from mvalign.cli.main import main
for words in ["--base", "xl"], ["--base", "./absent"], ["--config", "paper", "loss.sed=1"]:
    try:
        main(["train", *words])
    except SystemExit as stop:
        print(stop.code, "torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "2 False\n" * 3 and not (tmp_path / "runs").exists()


@pytest.mark.parametrize(("version", "cells"), [("0.2.2", 64), ("0.8.0.dev0", 64), ("0.9.0", 32), ("0.43.0", 32)])
def test_an_early_checkpoint_has_the_size_that_diffusers_gives_it(version, cells, tmp_path):
    base = changed_checkpoint(tmp_path / "base", "unet/config.json", sample_size=32, _diffusers_version=version)
    layout = Base.find(str(base)).layout
    assert layout.size == (cells * layout.factor,) * 2


@pytest.mark.parametrize("layer", ["quant_conv", "decoder.conv_out"])
def test_a_vae_that_returns_nan_is_named_before_the_first_step(layer, cli, tmp_path):
    base, file = changed_checkpoint(tmp_path / "base"), "vae/diffusion_pytorch_model.safetensors"
    tensors = load_file(miniature_checkpoint() / file)
    save_file(tensors | {f"{layer}.bias": tensors[f"{layer}.bias"] * torch.nan}, base / file)
    result = cli(*stable(tmp_path / "out", "--base", base, "--steps", 1))
    assert result.code == 2 and "The VAE of" in result.err and not (tmp_path / "out" / "log.jsonl").exists()


@pytest.mark.parametrize(
    ("width", "prediction", "version"),
    [(768, "epsilon", "sd_v1"), (1024, "epsilon", "sd_v2"), (1024, "v_prediction", "sd_v2_v")],
)
def test_the_kohya_file_names_its_base(width, prediction, version, tmp_path):
    layout = Base.find(str(miniature_checkpoint())).layout
    layout = replace(layout, unet={"cross_attention_dim": width}, scheduler={"prediction_type": prediction})
    kohya.save({}, layout, tmp_path / "lora.safetensors")
    with safe_open(tmp_path / "lora.safetensors", "pt") as file:
        assert file.metadata()["ss_base_model_version"] == version


def test_a_single_file_with_edm_keys_is_refused(tmp_path):
    save_file({"edm_mean": torch.zeros(4), FIRST_KERNEL: torch.zeros(1, 4, 1, 1)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="noise schedule of EDM"):
        Base.find(str(tmp_path / "model.safetensors"))


def test_training_allows_tf32_and_leaves_the_setting_as_it_was():
    with launched(load_config()):
        assert torch.backends.cuda.matmul.allow_tf32
    assert not torch.backends.cuda.matmul.allow_tf32


def test_out_may_not_lie_in_the_base(cli):
    assert "overlaps the base" in cli(*stable(miniature_checkpoint() / "tuned")).err


def test_the_schedule_is_the_checkpoints_and_everything_computes_in_fp32():
    backbone = Editor.load(miniature_checkpoint(), "cpu").backbone
    torch.testing.assert_close(backbone.schedule.levels[:-1], SD.float())
    assert (
        len(backbone.conditioner.encoder.tokenizer) == 49_408
        and backbone.conditioner.encoder.model.dtype == torch.float32
    )


def test_a_checkpoint_in_the_spelling_of_2022_draws_the_same_and_exports(tmp_path):
    """The published ones have `text_model.`, `position_ids`, old names in the VAE, no scale, and a safety checker."""
    from diffusers import StableDiffusionPipeline

    base = write_checkpoint(tmp_path / "base", vae=VAE | {"mid_block_add_attention": True})
    expected = drawn(base)
    text = {f"text_model.{k}": v for k, v in load_file(base / "text_encoder/model.safetensors").items()}
    text["text_model.embeddings.position_ids"] = torch.arange(77)[None]
    names = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}
    vae = load_file(base / "vae/diffusion_pytorch_model.safetensors")
    vae = {re.sub("|".join(names), lambda new: names[new[0]], k): v for k, v in vae.items()}
    for file, tensors in {"text_encoder/model": text, "vae/diffusion_pytorch_model": vae}.items():
        (base / f"{file}.safetensors").unlink()
        save_file(tensors, base / f"{file}.fp16.safetensors", {"format": "pt"})
    config = json.loads((base / "vae/config.json").read_text())
    assert config.pop("scaling_factor") == 0.18215
    write_json(base / "vae/config.json", config)
    checker = {"safety_checker": ["stable_diffusion", "StableDiffusionSafetyChecker"]}
    write_json(base / INDEX, json.loads((base / INDEX).read_text()) | checker)
    assert (drawn(base) == expected).all()
    run(stable(tmp_path / "out", "--base", base, "--steps", 1, "lr=1e-20", "edit.guidance=3"))
    assert (drawn(tmp_path / "out") == expected).all()
    pipeline = StableDiffusionPipeline.from_pretrained(tmp_path / "out")
    assert pipeline.safety_checker is None and pipeline.text_encoder.dtype == torch.float32


def test_weights_that_give_nan_are_an_error_and_no_black_picture(cli, tmp_path):
    base = changed_checkpoint(tmp_path / "base")
    save_file(load_file(miniature_checkpoint() / UNET) | {"conv_out.bias": torch.full([4], torch.nan)}, base / UNET)
    result = cli("sample", "--model", base, "--prompt", "a box", "--steps", 1, "--out", tmp_path / "x.png")
    assert result.code == 2 and "not finite" in result.err and not (tmp_path / "x.png").exists()


def test_a_hub_id_trains_as_its_folder_does_and_then_needs_no_hub(hub, tmp_path):
    hub.folders["someone/miniature"] = base = changed_checkpoint(tmp_path / "base")
    (base / "unet/diffusion_pytorch_model.bin").write_text("a pickle")
    for out, name in ("by id", "someone/miniature"), ("by path", base):
        run(stable(tmp_path / out, "--base", name, "--steps", 1, "stable.lora_rank=2"))
    assert distance(weights(tmp_path / "by id"), weights(tmp_path / "by path")) == 0
    assert UNET in hub.sent and not [name for name in hub.sent if name.endswith(".bin")]
    hub.folders["someone/tuned"] = tmp_path / "by id"
    expected = drawn("someone/tuned")
    hub.failure = 503
    assert (drawn("someone/tuned") == expected).all() and (drawn(tmp_path / "by path") == expected).all()


@pytest.mark.parametrize("request_", ["HEAD", "GET"])
@pytest.mark.parametrize("status", [503, 429, None])
def test_one_bad_or_slow_answer_of_the_hub_is_tried_again(request_, status, hub, monkeypatch, tmp_path):
    if not status:
        for name in "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT":
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", 0.5)
    (tmp_path / "config.json").write_text("{}")
    hub.folders["someone/model"], hub.hiccups[request_] = tmp_path, status
    assert Repository("someone/model", ("config.json",)).get("config.json").read_text() == "{}"
    assert not hub.hiccups


@pytest.mark.parametrize(("failure", "message"), [(None, "no such public model"), (403, "403"), (503, "503")])
def test_an_unreachable_model_is_explained(failure, message, hub, cli, tmp_path):
    hub.failure = failure
    result = cli("train", "--config", "paper", "--out", tmp_path / "out")
    assert result.code == 2 and f"Cannot reach {OPENJOURNEY}" in result.err and message in result.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("changes", "message"), [(XL, "is SDXL's refiner"), ({}, "loss.text=0")])
def test_no_weights_are_fetched_for_a_run_that_cannot_start(changes, message, hub, cli, tmp_path):
    hub.folders[OPENJOURNEY] = changed_checkpoint(tmp_path / "base", INDEX, **changes)
    result = cli("train", "--config", "paper-full", "--out", tmp_path / "out")
    assert result.code == 2 and message in result.err
    assert INDEX in hub.sent and not [name for name in hub.sent if name.endswith(".safetensors")]


@pytest.mark.parametrize("preset", ["paper", "paper-full", "lora", "openjourney"])
def test_a_dry_run_estimates_and_fetches_no_weights(preset, hub, cli):
    hub.folders[OPENJOURNEY] = miniature_checkpoint()
    result = cli("train", "--config", preset, "--dry-run", "--data", contrasts())
    assert yaml.safe_load(result.out)["base"] == OPENJOURNEY
    assert re.search(r"# Memory: about [\d.]+ GiB.*# Time: about [\d.,]+ hours", result.out, re.DOTALL)
    assert INDEX in hub.sent and not [name for name in hub.sent if name.endswith(".safetensors")]


def test_a_lora_needs_the_base_that_it_was_trained_on(cli, tmp_path):
    base = changed_checkpoint(tmp_path / "base")
    words = stable(tmp_path / "out", "--base", base, "--steps", 1, "stable.lora_rank=2")
    run(words)
    save_file(load_file(miniature_checkpoint() / UNET) | {"conv_out.bias": torch.zeros(4)}, base / UNET)
    assert "another base" in cli(*words).err
    with pytest.raises(InputError, match="is not the checkpoint that the LoRA"):
        Editor.load(tmp_path / "out")


def test_a_latent_does_not_depend_on_its_batch():
    backbone = Editor.load(miniature_checkpoint(), "cpu").backbone
    pictures = np.stack([world.picture for world in contrast(0).worlds])
    assert torch.equal(backbone.encode(pictures)[1:], backbone.encode(pictures[1:]))
