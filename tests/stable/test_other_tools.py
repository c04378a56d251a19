"""Twins, SDXL, single files and kohya's format: stock diffusers opens what we write, and draws what we draw."""

import re
import shutil
from functools import cache

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from mvalign import Editor, InputError
from mvalign.contrasts.prompt import Prompt
from mvalign.files import cache_folder
from mvalign.pretrained import architectures
from mvalign.pretrained.base import Base
from tests.support.miniature import MINIATURE_SD1, MINIATURE_XL, miniature_checkpoint, miniature_xl
from tests.support.miniature_world import contrast
from tests.support.single_file import write_single_file
from tests.support.training import run, stable

BASES = {"sd": miniature_checkpoint, "xl": miniature_xl}
PICTURE = contrast(0).worlds[0].picture


@cache
def trained(family, rank, twin=0):
    """Three steps, with a checkpoint of each. Change only a copy of it."""
    out = cache_folder("miniature", "runs") / f"{family}-{rank}-{twin}"
    words = f"stable.lora_rank={rank}", f"draw.twin={twin}", "lr=0.01", "log.checkpoint_every=1", "log.keep=3"
    run(stable(out, "--base", BASES[family](), "--steps", 3, *words))
    return out


def noise():
    return torch.randn(1, 4, 8, 8, generator=torch.Generator().manual_seed(0))


def ours(model, **options):
    return Editor.load(model, "cpu", **options).sample([Prompt(caption="box red")], 0, 2, 3.0)[0].astype(int)


def stock(pipeline):
    return np.asarray(pipeline("box red", latents=noise(), num_inference_steps=2, guidance_scale=3.0).images[0])


def opened(folder):
    from diffusers import DDIMScheduler, DiffusionPipeline

    pipeline = DiffusionPipeline.from_pretrained(folder, dtype=torch.float32)
    steps = {"clip_sample": False, "set_alpha_to_one": True, "timestep_spacing": "trailing"}
    pipeline.scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, **steps)
    return pipeline


def with_a_louder_picture(model, copy):
    """A random VAE tells pictures apart so faintly that wrong input channels would draw the same."""
    shutil.copytree(model, copy)
    kernels = {"twin.safetensors": "factual.weight", "unet/diffusion_pytorch_model.safetensors": "conv_in.weight"}
    for name, key in kernels.items():
        tensors = load_file(model / name)
        tensors[key][:, -4:] *= 300
        save_file(tensors, copy / name, {"format": "pt"})
    return copy


@pytest.mark.parametrize("family", BASES)
def test_instruct_pix2pix_opens_a_whole_twin(family, tmp_path):
    import diffusers

    kind = {"sd": "StableDiffusionInstructPix2PixPipeline", "xl": "StableDiffusionXLInstructPix2PixPipeline"}[family]
    model = with_a_louder_picture(trained(family, 0, 1), tmp_path / "twin")
    pipeline, editor = getattr(diffusers, kind).from_pretrained(model), Editor.load(model, "cpu")

    def drawn(picture, steps, latents):
        options = {"num_inference_steps": steps, "latents": latents, "guidance_scale": 1, "image_guidance_scale": 1}
        return np.asarray(pipeline("box blue", image=Image.fromarray(picture), **options).images[0]).astype(int)

    for steps, latents in (1, 0 * noise()), (2, noise()):
        edit = np.asarray(editor.edit_prompt(PICTURE, None, "box blue", editor.settings("twin", steps, raw=True)).image)
        assert np.abs(drawn(PICTURE, steps, latents) - edit).max() <= 1
        assert np.abs(drawn(255 - PICTURE, steps, latents) - edit).max() > 10


def test_a_new_twin_denoises_as_its_base_does(tmp_path):
    run(stable(tmp_path, "--steps", 1, "draw.twin=0.5", "stable.lora_rank=2", "lr=1e-20"))
    assert "twin" in Editor.load(tmp_path).methods
    assert (ours(tmp_path) == ours(miniature_checkpoint())).all()


def test_the_sdxl_pipeline_opens_a_run():
    from diffusers import StableDiffusionXLPipeline

    drawn = stock(StableDiffusionXLPipeline.from_pretrained(trained("xl", 0)))
    assert np.abs(drawn - ours(trained("xl", 0))).max() <= 1 < np.abs(drawn - ours(miniature_xl())).mean()


@pytest.mark.parametrize(
    ("family", "block"), [("sd", "down_blocks_0_attentions_0"), ("xl", "input_blocks_3_1")], ids=BASES
)
def test_load_lora_weights_opens_the_kohya_file_of_a_run_and_of_a_checkpoint(family, block, cli, tmp_path):
    model, pipeline = trained(family, 2), opened(BASES[family]())
    early, drawings = model / "checkpoints/denoiser-000000002.safetensors", [stock(pipeline)]
    for name, source in {"last": model, "early": early}.items():
        file = tmp_path / f"{name}.safetensors"
        file.write_text("mine")
        for words in ["--force"], []:
            assert cli("export", source, "--format", "kohya", "--out", file, *words).code == 0
        keys = load_file(file).keys()
        assert f"lora_unet_{block}_transformer_blocks_0_attn1_to_out_0.lora_up.weight" in keys
        assert all(re.fullmatch(r"lora_unet_\w+\.(alpha|lora_(up|down)\.weight)", key) for key in keys)
        pipeline.unload_lora_weights()
        pipeline.load_lora_weights(file, adapter_name=name)
        drawn = stock(pipeline)
        assert np.abs(drawn - ours(source)).max() <= 1
        assert all(np.abs(drawn.astype(int) - other).max() > 2 for other in drawings)
        drawings.append(drawn)
    pipeline.set_adapters("early", 0.5)
    assert np.abs(stock(pipeline) - ours(early, lora_scale=0.5)).max() <= 1
    assert (ours(early, lora_scale=0) == ours(BASES[family]())).all()


@pytest.mark.parametrize(
    ("model", "words", "message"),
    [
        (lambda: trained("sd", 0, 1), [], "this is a whole UNet"),
        (lambda: trained("sd", 2, 1), [], "This is a twin"),
        (lambda: trained("sd", 2), ["--format", "koyha"], "Did you mean kohya"),
        (lambda: trained("sd", 2), ["--out", "x.ckpt"], "names a .safetensors file"),
        (lambda: trained("sd", 2), ["--out", "mine.safetensors"], "never overwritten"),
        (lambda: trained("sd", 2) / "stable.json", [], "is a file"),
    ],
)
def test_what_cannot_be_exported_is_explained(model, words, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.safetensors").write_text("mine")
    result = cli("export", model(), *words, *([] if "--out" in words else ["--out", "x.safetensors"]))
    assert result.code == 2 and message in result.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("rank", [0, 2])
def test_a_twins_last_checkpoint_edits_as_its_model_does(rank):
    def edit(model):
        editor = Editor.load(model, "cpu")
        return np.asarray(editor.edit_prompt(PICTURE, None, "box blue", editor.settings(raw=True)).image)

    model = trained("sd", rank, 1)
    early, _, last = sorted(model.glob("checkpoints/*"))
    assert (edit(last) == edit(model)).all() and (edit(early) != edit(model)).any()


@pytest.mark.parametrize(("name", "architecture"), [("SD1", MINIATURE_SD1), ("SDXL", MINIATURE_XL)])
def test_a_single_file_draws_and_trains_as_its_folder_does(name, architecture, tmp_path, monkeypatch):
    from benchmarks.random_checkpoint import write_random

    monkeypatch.setattr(architectures, name, architecture)
    folder = write_random(architecture, tmp_path / "folder", torch.device("cpu"), torch.float16)
    file = write_single_file(folder, tmp_path / "base.safetensors")
    run(stable(tmp_path / "out", "--base", file, "--steps", 1, "stable.lora_rank=2", "lr=1e-20"))
    assert (ours(tmp_path / "out") == ours(folder)).all()


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("x.ckpt", ["a"], "can run code"),
        ("x.safetensors", ["lora_unet_x.alpha"], "holds a LoRA"),
        ("x.safetensors", ["double_blocks.0.weight"], "without a UNet"),
        ("x.safetensors", ["model.diffusion_model.input_blocks.0.0.weight"], "has no VAE"),
    ],
)
def test_another_single_file_is_explained(name, keys, message, tmp_path):
    save_file({key: torch.zeros(1, 4) for key in keys}, tmp_path / name)
    with pytest.raises(InputError, match=message):
        Base.find(str(tmp_path / name))


@pytest.mark.parametrize("architecture", [architectures.SD1, architectures.SDXL], ids=BASES)
def test_the_configs_for_single_files_have_the_published_number_of_weights(architecture):
    from benchmarks.random_checkpoint import random_part

    counts = {}
    for part, config in architecture.parts.items():
        counts[part] = sum(weight.numel() for weight in random_part(part, config, torch.device("meta")).parameters())
    assert (counts.pop("unet"), sum(counts.values())) == (architecture.unet, architecture.frozen)
