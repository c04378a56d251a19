"""What would this picture look like if...?"""

import importlib
from typing import TYPE_CHECKING, Any

from mvalign.errors import InputError

if TYPE_CHECKING:
    from mvalign.contrasts.prompt import Prompt
    from mvalign.contrasts.restoring import restore
    from mvalign.contrasts.training_data import TrainingData
    from mvalign.editing.editor import Editor
    from mvalign.editing.methods import Settings
    from mvalign.editing.result import Edit
    from mvalign.training.config_file import load_config
    from mvalign.training.run import train

__version__ = "0.2.0"
__all__ = ["Edit", "Editor", "InputError", "Prompt", "Settings", "TrainingData", "load_config", "restore", "train"]

_MODULES = {
    "Edit": "editing.result",
    "Editor": "editing.editor",
    "Prompt": "contrasts.prompt",
    "Settings": "editing.methods",
    "TrainingData": "contrasts.training_data",
    "load_config": "training.config_file",
    "restore": "contrasts.restoring",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    # Most of these need torch, which takes seconds to import and which most commands never use.
    if name in _MODULES:
        return getattr(importlib.import_module(f"mvalign.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'mvalign' has no attribute {name!r}")
