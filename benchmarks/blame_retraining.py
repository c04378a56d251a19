"""How much new data closes the gap of the rover example, by where the data is collected.

The new data doubles from round to round, and the network is trained again on the old and the new together. The gap is
closed once its mean size over held-out episodes is a tenth of what it was. Each way of collecting gives the new rows,
and the number of real steps that it played to choose them.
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
    episodes = [hybrid.with_seed(hybrid.seed + offset) for offset in range(BLAME_EPISODES)]
    played = sum(len(one.actions) for one in episodes)
    regions = pool(episodes, tolerance=0).regions
    if not regions:
        return rover.random_inputs(count, rng), played
    weights = np.abs([region.blame for region in regions]) + 1e-9
    boxes = np.array([list(region.bounds.values()) for region in regions])
    chosen = boxes[rng.choice(len(regions), count, p=weights / weights.sum())]
    return rng.uniform(chosen[..., 0], chosen[..., 1]), played


def anywhere(model, count, rng):
    return rover.random_inputs(count, rng), 0


def the_policys_episodes(model, count, rng):
    """Steps drawn at random from real episodes."""
    rows = []
    while len(rows) < max(count, 500):
        rows += play(int(rng.integers(5000)))
    return rng.permutation(rows)[:count], len(rows) - count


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
    """The first of `SIZES` that closes the gap, or infinity, and the real steps played besides."""
    rng, inputs = np.random.default_rng([seed, 1]), rover.training_inputs(seed)
    model = rover.learn(inputs, seed)
    goal, besides = CLOSED * gap(model), 0
    for size in SIZES:
        rows, played = collect(model, size + rover.TRAINING_STEPS - len(inputs), rng)
        inputs, besides = np.vstack([inputs, rows]), besides + played
        model = rover.learn(inputs, seed)
        if gap(model) <= goal:
            return size, besides
    return np.inf, besides


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=9)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    print("| Collected from | Median | By seed | Median with the steps played | Seconds |\n|---|---|---|---|---|")
    for collect in blamed_regions, anywhere, the_policys_episodes:
        start, seeds = time.process_time(), range(options.first_seed, options.first_seed + options.seeds)
        needed, besides = zip(*(data_needed(collect, seed) for seed in seeds), strict=True)
        name, seconds = collect.__name__.replace("_", " "), time.process_time() - start
        in_all = np.median(np.add(needed, besides))
        print(f"| {name} | {np.median(needed):g} | {list(needed)} | {in_all:g} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
