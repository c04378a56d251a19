"""The best that Stable Diffusion can score: its real VAE, with an oracle in place of the UNet.

    python -m benchmarks.vae_ceiling --side 512 --count 4 [--data FOLDER]

Without --data, the contrasts are the game's.
"""

import argparse
from collections import defaultdict

import numpy as np

from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.pictures import fit
from mvalign.evaluation.truth import score, summary
from mvalign.game import GameContrasts
from tests.support.oracle import oracle_edits, real_codec


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", help="A contrast folder of square pictures.")
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--count", type=int, default=4)
    arguments = parser.parse_args()
    source = ContrastFolder.open(arguments.data) if arguments.data else GameContrasts(arguments.count)
    codec = real_codec()
    scores = defaultdict(list)
    for index in range(arguments.count):
        pair = np.stack([fit(world.picture, (arguments.side,) * 2) for world in source[index].worlds[:2]])
        edits = {name: drawn.pictures[0] for name, drawn in oracle_edits(codec, pair).items()}
        for name, edit in ({"copy": pair[0]} | edits).items():
            scores[name].append(score(pair[0], edit, pair[1]))
    print("| | PSNR | landed | kept |\n|---|---|---|---|")
    for name, found in scores.items():
        print("| {name} | {psnr:.1f} | {landed:.0%} | {kept:.1%} |".format(name=name, **summary(found)))


if __name__ == "__main__":
    main()
