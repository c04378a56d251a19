"""Blame on random and learned models, with default settings: how often it is right, over many seeds."""

import argparse
import time

import blame_worlds as worlds
import numpy as np

from mvalign.diagnostics.blame import pool


def is_blamed(hybrid):
    return bool(hybrid.attribute().phi)


def is_only(step, hybrid):
    return list(hybrid.attribute().phi) == [step]


def step_of(seed, last):
    return int(np.random.default_rng(seed).integers(last))


def finds_thin_ice(seed):
    regions = pool(worlds.lake(seed, thin_ice=True)).regions
    return bool(regions) and regions[0].bounds["cell"] == (worlds.THIN_ICE, worlds.THIN_ICE)


def squall(size):
    return lambda seed: is_only(step_of(seed, 30), worlds.boat(seed, step_of(seed, 30), size))


COUNTS = {
    "right: FrozenLake's table, a uniform choice of entry": lambda seed: is_blamed(worlds.lake(seed)),
    "right: FrozenLake's table, a weighted choice of cell": lambda seed: is_blamed(worlds.lake(seed, weighted=True)),
    "right: FrozenLake's table, 20 episodes": lambda seed: pool(worlds.lake(20 * seed)).significant,
    "right: boat": lambda seed: is_blamed(worlds.boat(seed)),
    "planted: boat, a squall of 6": squall(6.0),
    "planted: boat, a squall of 3": squall(3.0),
    "planted: FrozenLake, thin ice, 20 episodes": lambda seed: finds_thin_ice(20 * seed),
    "planted: CartPole, a gust at step 50": lambda seed: is_only(50, worlds.cartpole(seed, {50: 3.0})),
}


def counts(seeds):
    print("| Model | Blamed if right, found if planted | Seconds, at most |\n|---|---|---|")
    for name, trial in COUNTS.items():
        outcomes, seconds = [], []
        for seed in range(seeds):
            start = time.process_time()
            outcomes.append(trial(seed))
            seconds.append(time.process_time() - start)
        print(f"| {name} | {sum(outcomes)} of {seeds} | {max(seconds):.1f} |", flush=True)


def mountain_car(seeds):
    """Two search seeds on each network."""
    for seed in range(seeds):
        start, hybrid = time.process_time(), worlds.mountain_car(seed)
        first, second = (hybrid.attribute(seed=search) for search in (0, 1))
        shared = len(set(first.ranked()[:5]) & set(second.ranked()[:5]))
        largest = max(first.standard_errors.values(), default=0)
        print(
            f"MountainCar {seed}: gap {first.gap:g}, tolerance {first.tolerance:.3g}, {len(first.phi)} blamed, "
            f"same steps {first.phi.keys() == second.phi.keys()}, same phi {first.phi == second.phi}, "
            f"{shared} of the top five shared, standard errors up to {largest:.2g}, "
            f"{first.rollouts} rollouts, {time.process_time() - start:.1f} s"
        )


def pendulum(seeds):
    for seed in range(seeds):
        start = time.process_time()
        result = worlds.pendulum(seed).attribute()
        print(
            f"Pendulum {seed}: gap {result.gap:.3g} ({result.gap / abs(result.real):.2%}), {len(result.phi)} blamed, "
            f"{time.process_time() - start:.1f} s"
        )


PARTS = {"counts": (counts, 40), "mountain-car": (mountain_car, 10), "pendulum": (pendulum, 10)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    run, seeds = PARTS[arguments.part]
    run(arguments.seeds or seeds)
