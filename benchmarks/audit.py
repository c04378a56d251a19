"""Audits of the tabular examples over many seeds: the verdicts, what the fix is worth, and the time that it takes.

Each agent is also scored in the example's unconfounded world, which the audit never sees.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from pkgutil import resolve_name
from statistics import mean
from typing import Any

import gymnasium as gym

from mvalign.cli.audit import EXAMPLES
from mvalign.diagnostics.audit import audit
from mvalign.diagnostics.audit.policies import as_policy
from mvalign.diagnostics.audit.world import World

TABULAR = ["taxi", "traffic", "battle"]


def unconfounded_return(env: gym.Env, agent: Any) -> float:
    world = World(type(env)(confounded=False))  # type: ignore[call-arg]
    return float(world.returns(as_policy(agent, world), range(200)).mean())


def measure(example: str, confused: bool, seeds: int, settings: dict[str, Any]) -> None:
    verdicts: Counter[str] = Counter()
    seconds, before, after = [], [], []
    for seed in range(seeds):
        start = time.process_time()
        case = replace(resolve_name(EXAMPLES[example])(seed, confused=confused), **settings)
        result = audit(case, seed=seed)
        seconds.append(time.process_time() - start)
        verdicts[repr(result)] += 1
        before.append(unconfounded_return(case.env, case.policy))
        after.append(unconfounded_return(case.env, result.corrected) if result.flagged else before[-1])
    print(f"{example}, trained {'with' if confused else 'without'} the confounding")
    for verdict, count in verdicts.most_common():
        print(f"  {count} of {seeds} seeds: {verdict}")
    print(f"  return in the unconfounded world: {mean(before):.2f}, and {mean(after):.2f} with the fix")
    print(f"  CPU seconds to train and audit: {mean(seconds):.1f} on average, {max(seconds):.1f} at most", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", nargs="+", choices=TABULAR, default=TABULAR)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--learner", choices=["tabular", "dqn"])
    parser.add_argument("--max-hidden", type=int)
    parser.add_argument("--confused-only", action="store_true")
    options = parser.parse_args()
    settings = {"learner": options.learner, "max_hidden": options.max_hidden}
    for example in options.examples:
        for confused in [True] if options.confused_only else [True, False]:
            measure(example, confused, options.seeds, settings)


if __name__ == "__main__":
    main()
