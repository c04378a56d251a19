"""Miniatures of Stable Diffusion and of CLIP, with random weights, in the real layouts and with the real vocabulary."""

import json
import shutil
from dataclasses import replace
from functools import cache

import torch

from mvalign.files import cache_folder
from mvalign.pretrained.architectures import SD1, SDXL, write_tokenizer

UNET = {
    "sample_size": 8,
    "block_out_channels": (32, 32),
    "layers_per_block": 1,
    "attention_head_dim": 2,
    "cross_attention_dim": 32,
    "norm_num_groups": 8,
    "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
    "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
}
VAE = {
    "sample_size": 32,
    "block_out_channels": (8, 16, 16),
    "layers_per_block": 1,
    "norm_num_groups": 2,
    "mid_block_add_attention": False,
    "down_block_types": ("DownEncoderBlock2D",) * 3,
    "up_block_types": ("UpDecoderBlock2D",) * 3,
}
TEXT = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
SCHEDULER = {
    "_class_name": "PNDMScheduler",
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "beta_schedule": "scaled_linear",
    "num_train_timesteps": 1000,
    "set_alpha_to_one": False,
    "skip_prk_steps": True,
    "steps_offset": 1,
}
"""As one published revision has it, with no `clip_sample`."""
INDEX = {
    "_class_name": "StableDiffusionPipeline",
    "_diffusers_version": "0.11.1",
    "unet": ["diffusers", "UNet2DConditionModel"],
    "vae": ["diffusers", "AutoencoderKL"],
    "scheduler": ["diffusers", "PNDMScheduler"],
    "text_encoder": ["transformers", "CLIPTextModel"],
    "tokenizer": ["transformers", "CLIPTokenizer"],
    "safety_checker": [None, None],
    "feature_extractor": [None, None],
    "requires_safety_checker": False,
}
MINIATURE_SD1 = replace(
    SD1,
    parts={
        "unet": SD1.parts["unet"] | UNET,
        "vae": SD1.parts["vae"] | VAE | {"mid_block_add_attention": True},
        "text_encoder": SD1.parts["text_encoder"] | TEXT,
    },
)
MINIATURE_XL = replace(
    SDXL,
    parts={
        "unet": SDXL.parts["unet"]
        | UNET
        | {
            "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D"),
            "up_block_types": ("CrossAttnUpBlock2D", "UpBlock2D"),
            "transformer_layers_per_block": (1, 2),
            "cross_attention_dim": 48,
            "addition_time_embed_dim": 4,
            "projection_class_embeddings_input_dim": 6 * 4 + 16,
        },
        "vae": SDXL.parts["vae"] | VAE | {"mid_block_add_attention": True},
        "text_encoder": SDXL.parts["text_encoder"] | TEXT | {"num_hidden_layers": 2},
        "text_encoder_2": SDXL.parts["text_encoder_2"]
        | TEXT
        | {"num_hidden_layers": 2, "hidden_size": 16, "projection_dim": 16},
    },
)


def write_json(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data), encoding="utf-8")


def write_checkpoint(folder, unet=UNET, vae=VAE, text=TEXT):
    """The text encoder is stored as fp16, as in many real checkpoints."""
    from diffusers import AutoencoderKL, UNet2DConditionModel
    from transformers import CLIPTextConfig, CLIPTextModel

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        UNet2DConditionModel(**unet).save_pretrained(folder / "unet")
        AutoencoderKL(**vae).save_pretrained(folder / "vae")
        CLIPTextModel(CLIPTextConfig(**text)).half().save_pretrained(folder / "text_encoder")
    write_tokenizer(folder / "tokenizer")
    write_json(folder / "scheduler" / "scheduler_config.json", SCHEDULER)
    write_json(folder / "model_index.json", INDEX)
    return folder


@cache
def miniature_checkpoint():
    """A checkpoint for 32 x 32 pictures, built once. Change only a copy of it."""
    return write_checkpoint(cache_folder("miniature", "checkpoint"))


@cache
def miniature_xl():
    """Likewise, of SDXL."""
    from benchmarks.random_checkpoint import write_random

    with torch.random.fork_rng(devices=[]):
        return write_random(MINIATURE_XL, cache_folder("miniature", "xl"), torch.device("cpu"), torch.float32)


def changed_checkpoint(folder, file=None, **changes):
    """A copy of the miniature, with other values in one of its configs."""
    shutil.copytree(miniature_checkpoint(), folder)
    if file:
        write_json(folder / file, json.loads((folder / file).read_text(encoding="utf-8")) | changes)
    return folder


@cache
def miniature_clip():
    """An open_clip folder, built once."""
    from open_clip import CLIP
    from safetensors.torch import save_file

    folder = cache_folder("miniature", "clip")
    config = {
        "embed_dim": 16,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 32, "patch_size": 8, "width": 16, "head_width": 8, "layers": 1},
        "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 1},
    }
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        save_file(CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    write_json(folder / "open_clip_config.json", {"model_cfg": config})
    return folder
