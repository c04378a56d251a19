"""Do edits look like the data, and stay near their pictures? Both are measured in the judge's features."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvalign.causal import State
from mvalign.contrasts.contrast import ContrastSource
from mvalign.evaluation.contenders import COPY
from mvalign.evaluation.effectiveness import AT_ONCE, Exhibits, agrees
from mvalign.evaluation.judge import Judge

FEWEST_REAL, MOST_REAL = 32, 1000
Features = NDArray[np.float64]


def frechet(first: Features, second: Features) -> float:
    """The squared Fréchet distance between the Gaussians of two sets of rows, as in FID."""
    roots = [np.linalg.qr(rows - rows.mean(0), mode="r") / np.sqrt(len(rows) - 1) for rows in (first, second)]
    shared = np.linalg.svd(roots[0] @ roots[1].T, compute_uv=False).sum()
    spread = sum(np.square(root).sum() for root in roots) - 2 * shared
    return max(0.0, float(np.square(first.mean(0) - second.mean(0)).sum() + spread))


def share_nearer(factual: Features, edit: Features, others: Features) -> float:
    """Of the other pictures, those that lie nearer to the factual one than its edit does."""
    return float((np.linalg.norm(others - factual, axis=1) < np.linalg.norm(edit - factual)).mean())


def measured(exhibits: Exhibits, judge: Judge, source: ContrastSource) -> dict[str, Any]:
    """`source` has real pictures that were not scored, so the row of `copy` shows what real ones get."""
    edits, dos = defaultdict(list), []
    for listed, pictures in exhibits.batches():
        for exhibit, features in zip(listed, judge.features(pictures), strict=True):
            if exhibit.editor:
                edits[exhibit.editor].append(features)
            if exhibit.editor == COPY:
                dos.append(exhibit.do)
    if len(dos) < 2:
        return {}
    real, states = _real(judge, source, min(max(FEWEST_REAL, 2 * len(dos)), MOST_REAL))
    alike = [real[[agrees(exhibits.causal, state, do) for state in states]] for do in dos]
    scores = {}
    for name, features in edits.items():
        shares = [share_nearer(*one) for one in zip(edits[COPY], features, alike, strict=True) if len(one[2])]
        minimality = float(np.mean(shares)) if shares else None
        scores[name] = {"realism": frechet(np.array(features), real), "minimality": minimality}
    return {"features": "the judge's", "real_pictures": len(real), "scores": scores}


def _real(judge: Judge, source: ContrastSource, most: int) -> tuple[Features, list[State]]:
    count, features, states = min(most, len(source)), [], []
    for start in range(0, count, AT_ONCE):
        places = range(start, min(start + AT_ONCE, count))
        worlds = [source[place * len(source) // count].worlds[0] for place in places]
        features.append(judge.features([world.picture for world in worlds]))
        states += [world.state for world in worlds]
    return np.concatenate(features), states
