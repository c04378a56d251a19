"""How alike pictures are: by their pixels, by their features, and to CLIP and DINOv2."""

import os
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from skimage.metrics import structural_similarity
from torch import Tensor
from torch.nn import functional as F

from mvalign.contrasts.contrast import Pixels
from mvalign.errors import InputError, require
from mvalign.pretrained.hub import Repository, is_hub_id

WINDOW = 11
DINO, DINO_SIDE = "facebook/dinov2-small", 224
FILES = "config.json", "model.safetensors"
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def unit(picture: Pixels) -> Tensor:
    """(1, 3, height, width) in [0, 1]."""
    return torch.from_numpy(np.array(picture)).movedim(-1, 0)[None].contiguous() / 255


def ssim(first: Pixels, second: Pixels) -> float | None:
    """Wang et al.'s, over the windows that lie inside the picture; None if none does."""
    if min(first.shape[:2]) < WINDOW:
        return None
    if np.array_equal(first, second):
        return 1.0
    wang = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255, "channel_axis": -1}
    return float(structural_similarity(first, second, **wang))


def detail(edit: Pixels, truth: Pixels, changed: np.ndarray) -> float | None:
    """How alike their fine detail is in the changed pixels: 1 if equal, and 0 for a blur or for unrelated detail."""
    rows, columns = (np.flatnonzero(changed.any(axis)) for axis in (1, 0))
    box = tuple(slice(max(0, lines[0] - 4), lines[-1] + 5) for lines in (rows, columns))
    parts = (picture[box].astype(np.float32) for picture in (edit, truth))
    ours, true = ((part - ndimage.gaussian_filter(part, (1, 1, 0)))[changed[box]].astype(float) for part in parts)
    power = np.square(ours).sum() + np.square(true).sum()
    return float(np.clip(2 * (ours * true).sum() / power, 0, 1)) if power > 1e-6 else None


def distance(first: Pixels, second: Pixels) -> float:
    """The mean absolute difference, out of 255."""
    return float(np.abs(first.astype(np.int16) - second).mean())


def frechet(first: np.ndarray, second: np.ndarray) -> float:
    """The squared Fréchet distance between the Gaussians of two sets of rows, as in FID."""
    roots = [np.linalg.qr(rows - rows.mean(0), mode="r") / np.sqrt(len(rows) - 1) for rows in (first, second)]
    shared = np.linalg.svd(roots[0] @ roots[1].T, compute_uv=False).sum()
    spread = sum(np.square(root).sum() for root in roots) - 2 * shared
    return max(0.0, float(np.square(first.mean(0) - second.mean(0)).sum() + spread))


def share_nearer(factual: np.ndarray, edit: np.ndarray, others: np.ndarray) -> float:
    """Of the other pictures, those that lie nearer to the factual one than its edit does."""
    return float((np.linalg.norm(others - factual, axis=1) < np.linalg.norm(edit - factual)).mean())


def clip_score(picture: Tensor, caption: Tensor) -> float:
    """Of two unit vectors (Hessel et al., without their factor of 2.5)."""
    return 100 * max(0.0, cosine(picture, caption))


def cosine(first: Tensor, second: Tensor) -> float:
    return max(-1.0, min(1.0, float(first.double() @ second.double())))


class Dino:
    """DINOv2's class token of the whole picture, stretched to 224 x 224."""

    def __init__(self, name: str | None, device: torch.device) -> None:
        """DINOv2-small, or else `name` or `$MVALIGN_DINO`: a folder or hub id in the layout of transformers."""
        require("stable", "DINOv2", "transformers")
        name = name or os.environ.get("MVALIGN_DINO") or DINO
        folder = _locate(name)
        from safetensors import SafetensorError
        from transformers import Dinov2Model
        from transformers.utils import logging

        logging.disable_progress_bar()
        try:
            model, loading = Dinov2Model.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True
            )
        except (OSError, RuntimeError, ValueError, TypeError, SafetensorError) as error:
            raise InputError(f"{name} does not load as DINOv2 ({str(error).splitlines()[0]}).") from None
        if loading["missing_keys"]:  # transformers would leave them random.
            raise InputError(f"{name} lacks {len(loading['missing_keys'])} of the weights of DINOv2.")
        self.model, self.name = model.to(device).eval().requires_grad_(False), name

    def pictures(self, pictures: Tensor) -> Tensor:
        scaled = F.interpolate(pictures.to(self.model.device), DINO_SIDE, mode="bicubic", antialias=True).clamp(0, 1)
        mean, std = (scaled.new_tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
        return F.normalize(self.model((scaled - mean) / std).pooler_output, dim=-1)


def _locate(name: str) -> Path:
    if all((Path(name) / file).is_file() for file in FILES):
        return Path(name)
    advice = f"Download {' and '.join(FILES)} from {DINO} on the hub, and put their folder in MVALIGN_DINO."
    if not is_hub_id(name):
        raise InputError(f"{name} is not a folder with DINOv2's weights. {advice}")
    try:
        repository = Repository(name, FILES[:1])
        if all(map(repository.get, FILES)):
            return repository.folder
    except InputError as error:
        advice = f"{str(error).split(' Check the')[0]} {advice}"
    raise InputError(f"DINOv2's weights are missing. {advice}")
