"""Audits on stock Gymnasium environments with a proxy added.

python benchmarks/audit_learned.py defaults    CartPole and Taxi, with every setting left alone
python benchmarks/audit_learned.py counts      a copycat and a sound agent on CartPole, over 40 seeds
python benchmarks/audit_learned.py example     the Stable-Baselines3 example (needs the `agents` extra)
"""

import argparse
import logging
import time
from collections import Counter

import audit_worlds as worlds

from mvalign.diagnostics.audit import audit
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
        print(f"  {result.validation.account(result.spurious)}")


def defaults(seeds):
    show("CartPole, copycat", lambda: worlds.coached(worlds.copycat))
    show("CartPole, copycat, horizon 25", lambda: worlds.coached(worlds.copycat, horizon=25))
    show("CartPole, copycat, horizon 3", lambda: worlds.coached(worlds.copycat, horizon=3))
    show("Taxi, following the sign", worlds.guided_taxi)


def counts(seeds):
    for name, agent in ("copycat", lambda seed: worlds.copycat), ("sound", worlds.balancer):
        outcomes, seconds = Counter(), []
        for seed in range(seeds or 40):
            start = time.process_time()
            result = audit(worlds.coached(agent(seed), **LIGHT), seed=seed)
            seconds.append(time.process_time() - start)
            holds = "" if result.validation is None else f", fix holds: {result.validation.holds}"
            outcomes[f"{result.verdict} {result.spurious}{holds}"] += 1
        print(f"{name}: {dict(outcomes)}, {max(seconds):.1f} s at most", flush=True)


def example(seeds):
    for seed in range(seeds or 3):
        for confused in True, False:
            name = f"PPO {'beside' if confused else 'without'} the coach, seed {seed}"
            show(name, lambda seed=seed, confused=confused: cartpole.case(seed, confused=confused), seed)


PARTS = {"defaults": defaults, "counts": counts, "example": example}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    PARTS[arguments.part](arguments.seeds)
