"""CLIP through open_clip, for the text term and for scores. It never runs on random weights."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional as F

from mvalign.errors import InputError, require
from mvalign.files import read_json
from mvalign.pretrained.hub import Repository, is_hub_id

OPENAI = "timm/vit_base_patch32_clip_224.openai"
ARCHITECTURE = "ViT-B-32-quickgelu"
"""OpenAI's weights need it. Plain ViT-B-32 loads them too, and scores wrongly."""
CONFIG, WEIGHTS = "open_clip_config.json", "open_clip_model.safetensors"


class Clip:
    """Both towers give unit vectors, (batch, width), so a product is a cosine."""

    def __init__(self, model: Any, tokenizer: Any, name: str) -> None:
        self.model, self.tokenizer, self.name = model.eval().requires_grad_(False), tokenizer, name
        self.device = next(model.parameters()).device
        preprocess = model.visual.preprocess_cfg
        self.side = int(torch.tensor(preprocess["size"]).min())
        self.mean, self.std = (torch.tensor(preprocess[k], device=self.device)[:, None, None] for k in ("mean", "std"))

    def pictures(self, pictures: Tensor) -> Tensor:
        """From (batch, 3, height, width) in [0, 1], scaled and cropped as CLIP expects. Gradients pass through."""
        size = [int(side * self.side / min(pictures.shape[-2:])) for side in pictures.shape[-2:]]
        scaled = F.interpolate(pictures.to(self.device).float(), size, mode="bicubic", antialias=True).clamp(0, 1)
        top, left = (round((side - self.side) / 2) for side in size)
        cropped = scaled[..., top : top + self.side, left : left + self.side]
        return F.normalize(self.model.encode_image((cropped - self.mean) / self.std).float(), dim=-1)

    @torch.no_grad()
    def captions(self, captions: Sequence[str]) -> Tensor:
        return F.normalize(self.model.encode_text(self.tokenizer(list(captions)).to(self.device)).float(), dim=-1)


def locate_clip(name: str | Path | None = None) -> Path:
    """The weights' file or folder, downloaded if need be. It imports no model, so a refusal is quick."""
    name = str(name or os.environ.get("MVALIGN_CLIP") or OPENAI)
    if (Path(name).is_file() and name.endswith(".safetensors")) or (Path(name) / WEIGHTS).is_file():
        return Path(name)
    advice = f"Download {WEIGHTS} from {OPENAI} on the Hugging Face hub, and put its path in MVALIGN_CLIP."
    if not is_hub_id(name):
        raise InputError(f"{name} is not a .safetensors file, or a folder with {CONFIG} and {WEIGHTS}. {advice}")
    try:
        repository = Repository(name, (WEIGHTS,))
    except InputError as error:
        raise InputError(f"CLIP's weights are missing: {str(error).split(' Check the')[0]} {advice}") from None
    return repository.folder if name != OPENAI and repository.get(CONFIG) else repository.folder / WEIGHTS


def load_clip(name: str | Path | None = None, device: torch.device | str = "cpu") -> Clip:
    """OpenAI's ViT-B/32, or else `name` or `$MVALIGN_CLIP`: its weights' file, or an open_clip folder or hub id."""
    require("stable", "CLIP", "open_clip")
    path = locate_clip(name)
    if path.is_dir() and "hf_" in str(read_json(path / CONFIG).get("model_cfg")):
        raise InputError(f"{path} needs a text model or a tokenizer from elsewhere. Use a CLIP that has its own.")
    import open_clip

    model, weights = (f"local-dir:{path}", None) if path.is_dir() else (ARCHITECTURE, str(path))
    try:
        network = open_clip.create_model(model, weights, require_pretrained=True)
    except (RuntimeError, ValueError, TypeError, KeyError, SafetensorError) as error:
        wanted = f"its {CONFIG}" if path.is_dir() else ARCHITECTURE
        raise InputError(f"The weights in {path} do not fit {wanted} ({str(error).splitlines()[0]}).") from None
    name = str(name or os.environ.get("MVALIGN_CLIP") or OPENAI)
    return Clip(network.to(device), open_clip.get_tokenizer(model), name)
