"""How long the likeliest counterfactual takes where many effects are in doubt."""

import itertools
import time

import numpy as np

from mvalign.causal import CausalModel, Variable, counterfactuals

BIT = ("0", "1")
FOLLOWS = np.array([[0.9, 0.1], [0.36, 0.64]])
"""An effect that was 0 follows its cause to 1 three times in five."""


def chains(count: int, length: int) -> CausalModel:
    variables = [Variable("cause", BIT, (), np.array([0.5, 0.5]))]
    for chain in range(count):
        names = ["cause", *(f"effect_{chain}_{link}" for link in range(length))]
        variables += [Variable(effect, BIT, (cause,), FOLLOWS) for cause, effect in itertools.pairwise(names)]
    return CausalModel(variables)


def main() -> None:
    print("| One cause with | Seconds of processor time |\n|---|---|")
    for count, length in (100, 1), (30, 4), (30, 10):
        model, started = chains(count, length), time.process_time()
        next(counterfactuals(model, dict.fromkeys(model.names, "0"), {"cause": 1}))
        name = f"{count} noisy effects" if length == 1 else f"{count} chains of {length}"
        print(f"| {name} | {time.process_time() - started:.2f} |")


if __name__ == "__main__":
    main()
