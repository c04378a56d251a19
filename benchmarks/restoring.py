"""Spoil true counterfactuals as outside editors do, and score `restore` against thresholding the difference.

    python -m benchmarks.restoring TABLETOP [--count 100] [--vae-count 25] [--tuning]

TABLETOP is a contrast folder with a test split. --tuning takes other pictures and seeds, on which the constants of
the method were chosen. Round trips through the real VAE are slow, and are kept in the cache.
"""

import functools
import hashlib
from pathlib import Path

import numpy as np

from mvalign import files
from mvalign.contrasts.folder import ContrastFolder
from tests.support.drift import Scene, pasted

FAULTS = ("shift", "scale", "tint", "JPEG", "VAE")
THRESHOLDS = (4, 8, 16, 24, 32, 48, 64)
PHOTOGRAPHS = ("chelsea", "coffee", "stereo_motorcycle", "coins", "moon")
TUNING_PHOTOGRAPHS = ("astronaut", "rocket", "immunohistochemistry", "camera", "brick")
TUNING_SEEDS = 10_000


@functools.cache
def real_vae():
    from mvalign.networks.winograd import use_winograd
    from tests.support.oracle import real_codec

    codec = real_codec()
    use_winograd(codec.vae)
    return codec


def round_trip(pixels: np.ndarray) -> np.ndarray:
    path = files.cache_folder("round-trips") / f"{hashlib.sha256(pixels.tobytes()).hexdigest()[:32]}.npy"
    if not path.exists():
        decoded = real_vae().decode(real_vae().encode(pixels[None], real_vae().vae.device))[0]
        np.save(path, (127.5 * (decoded.clamp(-1, 1) + 1)).round().byte().permute(1, 2, 0).contiguous().numpy())
    return np.load(path)


def scenes(tabletop: Path, count: int, tuning: bool) -> dict[str, dict[int, Scene]]:
    """Of each kind, by their seed."""
    seeds = range(TUNING_SEEDS * tuning, TUNING_SEEDS * tuning + count)
    folder = ContrastFolder.open(tabletop).split("train" if tuning else "test")
    return {
        "tabletop": {seed: Scene(*(world.picture for world in folder[n].worlds)) for n, seed in enumerate(seeds)},
        "pasted": {seed: pasted(seed, TUNING_PHOTOGRAPHS if tuning else PHOTOGRAPHS) for seed in seeds},
    }
