"""Does a model know when it does not know?

    python benchmarks/familiarity.py [--whole 400] [--spoilt 60] [--chains 100] [--stream public]
    python benchmarks/familiarity.py --model MODEL --data FOLDER

It counts the refusals among scikit-image's samples, held-out pictures, and chains of five random edits. Held out are
the folder's test split, or else frames of the game, which are also tried with a border or a crop. A reading is right if
every visible variable is. A frame is unnoticed if it is misread and not doubted.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from mvalign import Editor
from mvalign.contrasts.contrast import World
from mvalign.contrasts.folder import ContrastFolder
from mvalign.game import GameContrasts

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import strangers


def refusals(editor: Editor, worlds: list[World], chains: int) -> None:
    random = np.random.default_rng(0)
    edits = []
    for world in worlds[:chains]:
        edits += strangers.edited_again(editor, world.picture, random, 5)
    readings = {
        "Held out": [editor.read(world.picture) for world in worlds],
        "Its own edits": edits,
        "scikit-image's samples": [
            editor.read(Image.open(path).convert("RGB")) for path in strangers.photographs().values()
        ],
    }
    print("| Pictures | Count | Doubted | Refused |\n|---|---|---|---|")
    for name, found in readings.items():
        doubted = sum(reading.doubted for reading in found)
        refused = sum(not reading.familiar for reading in found)
        print(f"| {name} | {len(found)} | {doubted} | {refused} |", flush=True)


def spoilt_frames(editor: Editor, worlds: list[World], whole: int, spoilt: int) -> None:
    print("\n| Frames | Count | Read rightly | Doubted | Unnoticed | Processor time |\n|---|---|---|---|---|---|")
    for kinds, count in (strangers.WHOLE, whole), (strangers.BORDERED | strangers.CROPPED, spoilt):
        for name, spoil in kinds.items():
            start = time.process_time()
            right, doubted = strangers.verdicts(editor, worlds[:count], spoil)
            milliseconds = 1000 * (time.process_time() - start) / count
            shares = " | ".join(f"{found.mean():.1%}" for found in (right, doubted, ~right & ~doubted))
            print(f"| {name} | {count} | {shares} | {milliseconds:.0f} ms |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="By default the shipped one.")
    parser.add_argument("--data", help="A contrast folder with a test split. By default the game.")
    parser.add_argument("--whole", type=int, default=400, help="Frames of each kind that is whole.")
    parser.add_argument("--spoilt", type=int, default=60, help="Frames of each kind with a border or a crop.")
    parser.add_argument("--chains", type=int, default=100, help="Pictures that are edited five times over.")
    parser.add_argument("--stream", default="public")
    arguments = parser.parse_args()
    editor = Editor.load(arguments.model, "cpu")
    if arguments.data:
        test = ContrastFolder.open(arguments.data).split("test")
        refusals(editor, [world for index in range(len(test)) for world in test[index].worlds], arguments.chains)
        return
    source = GameContrasts(max(arguments.whole, arguments.spoilt), 17, size=512, stream=arguments.stream)
    worlds = [source[index].worlds[index % 2] for index in range(len(source))]
    refusals(editor, worlds, arguments.chains)
    spoilt_frames(editor, worlds, arguments.whole, arguments.spoilt)


if __name__ == "__main__":
    main()
