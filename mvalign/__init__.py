"""What would this picture look like if...?"""

from typing import TYPE_CHECKING, Any

from mvalign import moved
from mvalign.errors import InputError

if TYPE_CHECKING:
    from mvalign.diffusion.editor import Edit, Editor

__version__ = "0.1.0"
__all__ = ["Edit", "Editor", "InputError"]

moved.install()


def __getattr__(name: str) -> Any:
    # These need torch, which takes seconds to import and which most commands never use.
    if name in ("Edit", "Editor"):
        from mvalign.diffusion import editor

        return getattr(editor, name)
    raise AttributeError(f"module 'mvalign' has no attribute {name!r}")
