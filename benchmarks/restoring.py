"""Spoil true counterfactuals as outside editors do, and score `restore` against thresholding the difference.

    python -m benchmarks.restoring TABLETOP [--count 100] [--vae-count 20] [--tuning]

TABLETOP is a contrast folder with a test split. --tuning takes other pictures and seeds, on which the constants of
the method were chosen. Round trips through the real VAE are slow, and are kept in the cache.
"""

import argparse
import functools
import hashlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from mvalign import files
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.pictures import open_picture
from mvalign.contrasts.restoring import register
from mvalign.evaluation.truth import score, summary
from tests.support.drift import Scene, pasted, spoilt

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


def edits(factual: np.ndarray, edited: np.ndarray) -> dict[tuple[str, int], np.ndarray]:
    """By method and threshold. Where `restore` refuses, the user is left with the original."""
    found = register(open_picture(factual), open_picture(edited))
    results = {("`restore`", 0): factual if found.fault else found.restored}
    for name, picture in ("threshold", edited), ("align, then threshold", found.aligned):
        for threshold in THRESHOLDS:
            changed = changed_pixels((factual, picture), threshold)
            results[name, threshold] = np.where(changed[..., None], picture, factual)
    return results


def show_row(kind: str, chosen: dict[int, Scene], faults: tuple[str, ...]) -> None:
    """Each baseline gets the threshold with the best PSNR on these very pictures."""
    scores, shadows = defaultdict(list), defaultdict(list)
    for seed, (factual, truth, shadow) in chosen.items():
        for key, edit in edits(factual, spoilt(truth, seed, faults, round_trip)).items():
            scores[key].append(score(factual, edit, truth))
            if shadow is not None:
                shadows[key].append(score(*(picture[shadow][None] for picture in (factual, edit, truth))).landed)
    means, cells = {key: summary(found) for key, found in scores.items()}, []
    for method in dict.fromkeys(name for name, _ in means):
        best = max((key for key in means if key[0] == method), key=lambda key: means[key]["psnr"])
        shadow = f" ({np.mean(shadows[best]):.0%})" if shadows else ""
        cells.append("{psnr:.1f}, {landed:.0%}{shadow}, {kept:.2%}".format(shadow=shadow, **means[best]))
    print(f"| {kind} | {', '.join(faults)} | {len(chosen)} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tabletop", type=Path)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--vae-count", type=int, default=20)
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    print("| Scenes | Faults | Edits | `restore` | Threshold | Align, then threshold |\n|---|---|---|---|---|---|")
    for faults, count in (FAULTS[:3], arguments.count), (FAULTS[:4], arguments.count), (FAULTS, arguments.vae_count):
        for kind, chosen in scenes(arguments.tabletop, count, arguments.tuning).items():
            if chosen:
                show_row(kind, chosen, faults)


if __name__ == "__main__":
    main()
