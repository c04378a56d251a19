"""Calibrate a model's reader on the data of its config, as training does at its end, and store that in mvalign.json.

    python benchmarks/calibrate.py [FOLDER]

By default the shipped model, whose limits come from the game's validation stream. No weight changes.
"""

import sys
from dataclasses import replace

from mvalign import Editor
from mvalign.contrasts.training_data import SURVEYED_CONTRASTS
from mvalign.examples.battle_data import training_data
from mvalign.training.calibration import calibrate, unshown
from mvalign.training.config import Config


def main() -> None:
    model = Editor.load(sys.argv[1] if sys.argv[1:] else None, "cpu").model
    if not model.reader:
        sys.exit(f"{model.folder} has no reader.")
    config = Config.model_validate(model.record.config)
    data = training_data(config)
    found = calibrate(model.reader, data, new_backdrops=config.reads_new_backdrops)
    hidden = unshown(data.at(model.reader.size), SURVEYED_CONTRASTS)
    replace(model.record, calibration=found, unshown=hidden).write(model.folder)
    print(f"No picture shows: {', '.join(hidden) or 'none'}.")
    print(f"Distance up to {found.most_distance}. Doubt usually {found.usual_doubt}, and up to {found.most_doubt}.")


if __name__ == "__main__":
    main()
