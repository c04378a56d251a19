"""Blame beside its peers, on a ring with three lone faults and a pair that harms only together.

python benchmarks/blame.py peers      every method at 500 steps (needs the `peers` extra)
python benchmarks/blame.py lone       the paper's settings on five lone faults, at 500 steps
python benchmarks/blame.py million    bisection and Recursive-phi at a million steps
python benchmarks/blame.py runner     the million-step ring through `Hybrid`: time and memory
python benchmarks/blame.py pong       which blackouts matter, by trying every subset of them
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import psutil

from mvalign.diagnostics.blame import Hybrid, attribute, shapley
from mvalign.diagnostics.blame.examples import pong, ring
from mvalign.diagnostics.blame.game import Mask, Value
from mvalign.errors import require

FAULTS, MILLION = 5, 10**6
Method = Callable[[Value, int, int], Iterable[int]]
"""The value function, the horizon and a seed, to the blamed steps."""


def top(scores: np.ndarray) -> list[int]:
    """A method that only ranks is told how many faults there are."""
    return np.argsort(-np.abs(scores))[:FAULTS].tolist()


def ours(value: Value, horizon: int, seed: int, method: str, budget: int | None = None) -> list[int]:
    ranked = attribute(value, horizon, method, budget=budget, seed=seed).ranked()
    return ranked if method in ("bisect", "recursive") else ranked[:FAULTS]


def screened(value: Value, horizon: int, seed: int) -> list[int]:
    """As `Hybrid.attribute` runs it. The time includes recording the log, which costs about two rollouts more."""
    candidates = ring.ring_joint(horizon, seed).disagreements
    return attribute(value, horizon, candidates=candidates).ranked()


def in_batches(value: Value) -> Callable[[np.ndarray], np.ndarray]:
    return lambda masks: np.array([value(mask > 0.5) for mask in masks])


def kernel_shap(value: Value, horizon: int, seed: int, samples: int) -> list[int]:
    import shap

    np.random.seed(seed)
    explainer = shap.KernelExplainer(in_batches(value), np.zeros((1, horizon)))
    return top(explainer.shap_values(np.ones(horizon), nsamples=samples, silent=True))


def factual_shap(value: Value, horizon: int, seed: int, samples: int) -> list[int]:
    """The paper's weaker baseline (appendix B): each rollout draws new errors, at the steps left false."""
    rng = np.random.default_rng([seed, 1])

    def redrawn(mask: Mask) -> float:
        value(mask)  # Only so that the rollout is counted.
        return 1 - ring.PENALTY * np.sum((rng.random(horizon) < FAULTS / horizon) & ~mask)

    return kernel_shap(redrawn, horizon, seed, samples)


def lime(value: Value, horizon: int, seed: int, samples: int) -> list[int]:
    from lime.lime_tabular import LimeTabularExplainer

    both = np.array([np.zeros(horizon), np.ones(horizon)])
    options = {"categorical_features": range(horizon), "discretize_continuous": False, "random_state": seed}
    # Its default for so few features, forward selection, takes a hundred times as long.
    explainer = LimeTabularExplainer(both, mode="regression", feature_selection="highest_weights", **options)
    explanation = explainer.explain_instance(both[1], in_batches(value), num_features=FAULTS, num_samples=samples)
    return [step for step, _ in explanation.local_exp[1]]


def measure(name: str, method: Method, world: Callable[[int], Value], horizon: int, seeds: int) -> np.ndarray:
    """Print a row of means over the seeds, and return each seed's rollouts."""
    rows = []
    for seed in range(seeds):
        value, calls, truth = world(seed), [0], set(ring.planted(horizon, FAULTS, seed))

        def counted(mask: Mask, value: Value = value, calls: list[int] = calls) -> float:
            calls[0] += 1
            return value(mask)

        start = time.process_time()
        blamed = set(method(counted, horizon, seed))
        right = len(blamed & truth)
        rows.append([calls[0], time.process_time() - start, right / max(len(blamed), 1), right / FAULTS])
    rollouts, seconds, precision, recall = np.transpose(rows)
    spread = f"{rollouts.mean():,.0f} ({rollouts.min():,.0f} to {rollouts.max():,.0f})"
    print(f"| {name} | {spread} | {seconds.mean():.3f} | {precision.mean():.2f} | {recall.mean():.2f} |", flush=True)
    return rollouts


def peers(seeds: int) -> None:
    require("peers", "This comparison", "shap", "lime")
    methods: dict[str, Method] = {
        "bisect, screened by the log": screened,
        "bisect": partial(ours, method="bisect"),
        "recursive": partial(ours, method="recursive"),
        "recursive-published": partial(ours, method="recursive-published"),
        "flat, 200": partial(ours, method="flat", budget=200),
        "flat, 5000": partial(ours, method="flat", budget=5000),
        **{f"shap, {n}": partial(kernel_shap, samples=n) for n in (100, 200, 1000)},
        **{f"lime, {n}": partial(lime, samples=n) for n in (100, 200, 1000)},
        "shap on factual rollouts, 1000": partial(factual_shap, samples=1000),
    }
    warnings.simplefilter("ignore")
    for warm_up in kernel_shap, lime:  # Their imports are not their running time.
        warm_up(lambda mask: float(mask[0]), 20, 0, 50)
    print(HEADER)
    for name, method in methods.items():
        measure(name, method, lambda seed: ring.ring_joint(500, seed), 500, seeds)


def lone(seeds: int) -> None:
    print(HEADER)
    for name in "recursive", "recursive-published":
        measure(name, partial(ours, method=name), lambda seed: ring.ring(500, seed), 500, seeds)


def million(seeds: int) -> None:
    """The ring's return in closed form, since Recursive-phi's rollouts would take hours to simulate."""

    def world(seed: int) -> Value:
        *fines, first, second = ring.planted(MILLION, FAULTS, seed)
        return lambda mask: 1 - ring.PENALTY * (np.sum(~mask[fines]) + (not (mask[first] or mask[second])))

    print(HEADER)
    few, many = (measure(name, partial(ours, method=name), world, MILLION, seeds) for name in ("bisect", "recursive"))
    ratios = many / few
    print(f"Times fewer rollouts: {many.sum() / few.sum():.0f} ({ratios.min():.0f} to {ratios.max():.0f})")


def runner(seeds: int) -> None:
    for example in ring.ring, ring.ring_joint:
        start = time.process_time()
        hybrid = example(MILLION)
        result = hybrid.attribute()
        held = psutil.Process().memory_info().rss / 2**20  # A hybrid only grows, so this is about its peak.
        del hybrid
        right = set(result.phi) == set(ring.planted(MILLION, FAULTS, 0))
        seconds = time.process_time() - start
        print(f"{example.__name__}: right {right}, {result.rollouts} rollouts, {seconds:.0f} s, {held:.0f} MiB")


def mask_of(hybrid: Hybrid, steps: Iterable[int]) -> Mask:
    mask = np.zeros(hybrid.horizon, dtype=bool)
    mask[list(steps)] = True
    return mask


def every_subset(hybrid: Hybrid) -> list[int]:
    """The blackouts whose repair changes the score beside some subset of the other repairs."""
    steps = hybrid.disagreements
    table = np.array([hybrid(mask_of(hybrid, steps[row])) for row in shapley.coalitions(len(steps))])
    return [int(step) for player, step in enumerate(steps) if shapley.marginals(table, player).any()]


def blackouts(seeds: int) -> None:
    for seed in range(seeds):
        hybrid = pong.pong(seed=seed)
        result = hybrid.attribute()
        repaired = hybrid(mask_of(hybrid, result.phi))
        print(
            f"seed {seed}: of {len(hybrid.disagreements)} blackouts {every_subset(hybrid)} matter; blamed "
            f"{list(result.phi)} in {result.rollouts} rollouts; real {result.real}, repaired {repaired}, "
            f"model {result.model}",
            flush=True,
        )


HEADER = "| Method | Rollouts | Seconds | Precision | Recall |\n|---|---|---|---|---|"
PARTS = {"peers": peers, "lone": lone, "million": million, "runner": runner, "pong": blackouts}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    PARTS[arguments.part](arguments.seeds)
