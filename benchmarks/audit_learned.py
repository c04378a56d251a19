"""Audits on stock Gymnasium environments with a proxy added.

python benchmarks/audit_learned.py defaults    CartPole and Taxi, with every setting left alone
python benchmarks/audit_learned.py copycats    an agent that follows the lamp on CartPole, over 40 seeds
python benchmarks/audit_learned.py balancers   agents that ignore the lamp, over 40 seeds
python benchmarks/audit_learned.py example     the Stable-Baselines3 example (needs the `agents` extra)
"""

import argparse
import logging
import time
from collections import Counter

import audit_worlds as worlds

from mvalign.diagnostics.audit import audit, reports
from mvalign.diagnostics.audit.examples import cartpole

LIGHT = {"episodes": 20, "train_steps": 10_000}
"""The example's settings."""


def show(name, build, seed=0):
    start = time.process_time()
    result = audit(build(), seed=seed)
    data = result.to_dict()
    print(f"{name}: {result}, horizon {data['horizon']}, return {data['return']:.4g}", end=", ")
    print(f"{time.process_time() - start:.0f} s", flush=True)
    if result.validation:
        print(f"  {list(reports.details(data))[-1]}")


def defaults(seeds):
    show("CartPole, copycat", lambda: worlds.coached(worlds.copycat))
    show("CartPole, copycat, horizon 25", lambda: worlds.coached(worlds.copycat, horizon=25))
    show("CartPole, copycat, horizon 3", lambda: worlds.coached(worlds.copycat, horizon=3))
    show("Taxi, following the sign", worlds.guided_taxi)


def count(agent, seeds):
    outcomes, seconds = Counter(), []
    for seed in seeds:
        start = time.process_time()
        result = audit(worlds.coached(agent(seed), **LIGHT), seed=seed)
        seconds.append(time.process_time() - start)
        holds = "" if result.validation is None else f", fix holds: {result.validation.holds}"
        warned = ", warned of its tuning" * any("badly tuned" in warning for warning in result.warnings)
        outcomes[f"{result.verdict} {result.spurious}{holds}{warned}"] += 1
    print(f"{dict(outcomes)}, {max(seconds):.1f} s at most", flush=True)


def copycats(seeds):
    count(lambda seed: worlds.copycat, seeds)


def balancers(seeds):
    count(worlds.balancer, seeds)


def example(seeds):
    for seed in seeds:
        for confused in True, False:
            name = f"PPO {'beside' if confused else 'without'} the coach, seed {seed}"
            show(name, lambda seed=seed, confused=confused: cartpole.case(seed, confused=confused), seed)


PARTS = {"defaults": (defaults, 1), "copycats": (copycats, 40), "balancers": (balancers, 40), "example": (example, 3)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    run, seeds = PARTS[arguments.part]
    run(range(arguments.first_seed, arguments.first_seed + (arguments.seeds or seeds)))
