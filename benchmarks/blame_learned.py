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


def finds_squall(seed, size):
    step = step_of(seed, 30)
    return is_only(step, worlds.boat(seed, step, size))


def finds_squall_over_episodes(seed, size):
    """The squall comes at the same step of each episode, and that step must get most blame."""
    step = step_of(seed, 30)
    result = pool(worlds.boat(seed, step, size))
    return result.significant and result.blame.reshape(result.episodes, -1).sum(axis=0).argmin() == step


COUNTS = {
    "right: FrozenLake's table, a uniform choice of entry": lambda seed: is_blamed(worlds.lake(seed)),
    "right: FrozenLake's table, a weighted choice of cell": lambda seed: is_blamed(worlds.lake(seed, weighted=True)),
    "right: FrozenLake's table, 20 episodes": lambda seed: pool(worlds.lake(20 * seed)).significant,
    "right: boat": lambda seed: is_blamed(worlds.boat(seed)),
    "planted: boat, a squall of 6": lambda seed: finds_squall(seed, 6.0),
    "planted: boat, a squall of 3": lambda seed: finds_squall(seed, 3.0),
    "planted: boat, a squall of 3, 20 episodes": lambda seed: finds_squall_over_episodes(20 * seed, 3.0),
    "planted: FrozenLake, thin ice, 20 episodes": lambda seed: finds_thin_ice(20 * seed),
    "planted: CartPole, a gust at step 50": lambda seed: is_only(50, worlds.cartpole(seed, {50: 3.0})),
}


def counts(seeds):
    print("| Model | Blamed if right, found if planted | Seconds, at most |\n|---|---|---|")
    for name, trial in COUNTS.items():
        outcomes, seconds = [], []
        for seed in seeds:
            start = time.process_time()
            outcomes.append(trial(seed))
            seconds.append(time.process_time() - start)
        print(f"| {name} | {sum(outcomes)} of {len(seeds)} | {max(seconds):.1f} |", flush=True)


def mountain_car(seeds):
    """Two search seeds on each network."""
    for seed in seeds:
        start, hybrid = time.process_time(), worlds.mountain_car(seed)
        first, second = (hybrid.attribute(seed=search) for search in (0, 1))
        print(
            f"MountainCar {seed}: gap {first.gap:g}, tolerance {first.tolerance:.3g}, {len(first.phi)} blamed, "
            f"same steps {first.phi.keys() == second.phi.keys()}, same phi {first.phi == second.phi}, "
            f"{first.rollouts} rollouts, {time.process_time() - start:.1f} s"
        )


def cartpole(seeds):
    for seed in seeds:
        start = time.process_time()
        result = worlds.cartpole(seed, {50: 3.0}).attribute()
        print(
            f"CartPole {seed}: gap {result.gap:g}, blamed {result.ranked()[:5]}, "
            f"{result.test_rollouts} + {result.rollouts} rollouts, {time.process_time() - start:.1f} s"
        )


def pendulum(seeds):
    for seed in seeds:
        start = time.process_time()
        result = worlds.pendulum(seed).attribute()
        print(
            f"Pendulum {seed}: gap {result.gap:.3g} ({result.gap / abs(result.real):.2%}), {len(result.phi)} blamed, "
            f"{time.process_time() - start:.1f} s"
        )


PARTS = {
    "counts": (counts, 40),
    "cartpole": (cartpole, 10),
    "mountain-car": (mountain_car, 10),
    "pendulum": (pendulum, 10),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    run, seeds = PARTS[arguments.part]
    run(range(arguments.first_seed, arguments.first_seed + (arguments.seeds or seeds)))
