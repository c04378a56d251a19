"""How clearly each variable shows: the contrasting pixels between a frame and its nearest other value."""

import argparse
from collections import defaultdict

import numpy as np

from mvalign.game import BATTLE, GameContrasts, Turn

CONTRAST = 48
CLEAR = 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=150, help="default contrasts; both worlds are measured")
    source = GameContrasts(parser.parse_args().count, stream="validation")
    cues = defaultdict(list)
    for index in range(len(source)):
        for world in source[index].worlds:
            for name, variable in BATTLE.variables.items():
                turns = [Turn(world.state | {name: value}, source.scene_seed(index)) for value in variable.values]
                del turns[variable.codes[world.state[name]]]
                gaps = np.abs(np.stack([turn.frame(turn.impact) for turn in turns]).astype(int) - world.picture)
                cue = (gaps.max(-1) >= CONTRAST).sum((1, 2)).min() if gaps.any() else -1
                cues[name.removeprefix("player_").removeprefix("opponent_")].append(cue)
    print(f"{'variable':22}{'shows':>8}{f'{CLEAR}+ pixels':>11}{'median':>8}{'least':>7}")
    for name, found in cues.items():
        shown = np.array([cue for cue in found if cue >= 0])
        figures = f"{(shown >= CLEAR).mean():11.1%}{np.median(shown):8.0f}{shown.min():7}" if len(shown) else ""
        print(f"{name:22}{len(shown) / len(found):8.1%}{figures}")


if __name__ == "__main__":
    main()
