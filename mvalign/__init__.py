"""What would this picture look like if...?"""

import importlib
from typing import TYPE_CHECKING, Any

from mvalign import moved
from mvalign.errors import InputError

if TYPE_CHECKING:
    from mvalign.diffusion.editing.editor import Edit, Editor, Prompt, Settings

__version__ = "0.1.0"
__all__ = ["Edit", "Editor", "InputError", "Prompt", "Settings"]

moved.install()


def __getattr__(name: str) -> Any:
    # These need torch, which takes seconds to import and which most commands never use.
    if name in __all__:
        return getattr(importlib.import_module("mvalign.diffusion.editing.editor"), name)
    raise AttributeError(f"module 'mvalign' has no attribute {name!r}")
