"""Does the shipped model know when it does not know?

    python benchmarks/familiarity.py [--whole 400] [--spoilt 60] [--stream public]

It reads scikit-image's samples, true frames, and frames with a border or a crop. A reading is right if every visible
variable is. A frame is unnoticed if it is misread and not doubted.
"""

import argparse
import sys
import time
from pathlib import Path

from mvalign import Editor
from mvalign.game import GameContrasts

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import strangers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--whole", type=int, default=400, help="Frames of each kind that is whole.")
    parser.add_argument("--spoilt", type=int, default=60, help="Frames of each kind with a border or a crop.")
    parser.add_argument("--stream", default="public")
    arguments = parser.parse_args()
    editor, photographs = Editor.load(device="cpu"), strangers.photographs()
    passed = [name for name, path in photographs.items() if editor.read(path).familiar]
    print(f"{len(passed)} of {len(photographs)} samples of scikit-image pass as frames.", *passed)
    source = GameContrasts(max(arguments.whole, arguments.spoilt), 17, size=512, stream=arguments.stream)
    worlds = [source[index].worlds[index % 2] for index in range(len(source))]
    print("| Frames | Count | Read rightly | Doubted | Unnoticed | Processor time |\n|---|---|---|---|---|---|")
    for kinds, count in (strangers.WHOLE, arguments.whole), (strangers.BORDERED | strangers.CROPPED, arguments.spoilt):
        for name, spoil in kinds.items():
            start = time.process_time()
            right, doubted = strangers.verdicts(editor, worlds[:count], spoil)
            shares = " | ".join(f"{found.mean():.1%}" for found in (right, doubted, ~right & ~doubted))
            print(
                f"| {name} | {count} | {shares} | {1000 * (time.process_time() - start) / count:.0f} ms |", flush=True
            )


if __name__ == "__main__":
    main()
