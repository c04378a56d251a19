"""Checkpoints of Stable Diffusion and of CLIP in the real layouts, with random weights and no download."""

import json
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers

from mvalign.networks.weights import save_tensors
from mvalign.pretrained.architectures import Architecture
from mvalign.pretrained.stable_layout import XL_CLASSES


def random_part(part: str, config: dict[str, Any], device: torch.device) -> Any:
    with device:
        if part.startswith("text"):
            return getattr(transformers, XL_CLASSES[part])(transformers.CLIPTextConfig.from_dict(dict(config)))
        return getattr(diffusers, XL_CLASSES[part]).from_config(config)


def write_random(architecture: Architecture, folder: Path, device: torch.device, dtype: torch.dtype) -> Path:
    torch.manual_seed(0)
    architecture.write(folder)
    for part, config in architecture.parts.items():
        torch.nn.Module.to(random_part(part, config, device), "cpu", dtype).save_pretrained(folder / part)
    return folder


def write_random_clip(folder: Path) -> Path:
    """OpenAI's ViT-B/32, as an open_clip folder."""
    import open_clip

    config = open_clip.get_model_config("ViT-B-32-quickgelu")
    save_tensors(folder / "open_clip_model.safetensors", open_clip.CLIP(**config).half().state_dict())
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}), encoding="utf-8")
    return folder
