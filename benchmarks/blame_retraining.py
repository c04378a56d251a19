"""How much new data closes the gap of the rover example, by where the data is collected.

The new data doubles from round to round, and the network is trained again on the old and the new together. The gap is
closed once its mean size over held-out episodes is a tenth of what it was.
"""

import argparse
import time

import numpy as np

from mvalign.diagnostics.blame import Hybrid, pool
from mvalign.diagnostics.blame.examples import rover

SIZES = [5 * 2**doubling for doubling in range(12)]
HELD_OUT, HORIZON = range(10_000, 10_020), 100
BLAME_EPISODES = 4
CLOSED = 0.1


def blamed_regions(model, count, rng):
    """Uniformly within the regions that `pool` names for the present model, each by its blame."""
    hybrid = Hybrid(rover.Field(), model, rover.steer, HORIZON, seed=int(rng.integers(5000)))
    regions = pool(hybrid, BLAME_EPISODES, tolerance=0, progress=False).regions
    if not regions:
        return anywhere(model, count, rng)
    weights = np.abs([region.blame for region in regions]) + 1e-9
    boxes = np.array([list(region.bounds.values()) for region in regions])
    chosen = boxes[rng.choice(len(regions), count, p=weights / weights.sum())]
    return rng.uniform(chosen[..., 0], chosen[..., 1])


def anywhere(model, count, rng):
    return rover.random_inputs(count, rng)


def the_policys_episodes(model, count, rng):
    """Steps drawn at random from real episodes."""
    rows = []
    while len(rows) < max(count, 500):
        rows += play(int(rng.integers(5000)))
    return rng.permutation(rows)[:count]


def play(seed, model=None):
    """The (x, y, action) of each step of an episode, in reality or in the model."""
    place, rows = rover.Field().reset(seed=seed)[0], []
    while place[0] < rover.FINISH and len(rows) < HORIZON:
        action = rover.steer(place)
        rows.append([*place, *action])
        place = rover.drive(place, action) if model is None else model(place, action, len(rows), None).state
    return rows


def gap(model):
    return np.mean([abs(len(play(seed)) - len(play(seed, model))) for seed in HELD_OUT])


def data_needed(collect, seed):
    """The first of `SIZES` that closes the gap, or infinity."""
    rng, inputs = np.random.default_rng([seed, 1]), rover.training_inputs(seed)
    model = rover.learn(inputs, seed)
    goal = CLOSED * gap(model)
    for size in SIZES:
        inputs = np.vstack([inputs, collect(model, size + rover.TRAINING_STEPS - len(inputs), rng)])
        model = rover.learn(inputs, seed)
        if gap(model) <= goal:
            return size
    return np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    print("| Collected from | Median | By seed | Seconds |\n|---|---|---|---|")
    for collect in blamed_regions, anywhere, the_policys_episodes:
        start, seeds = time.process_time(), range(options.first_seed, options.first_seed + options.seeds)
        needed = [data_needed(collect, seed) for seed in seeds]
        name = collect.__name__.replace("_", " ")
        print(f"| {name} | {np.median(needed):g} | {needed} | {time.process_time() - start:.0f} |", flush=True)


if __name__ == "__main__":
    main()
