"""What an edit returns."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mvalign.causal import State
from mvalign.causal.changes import Change
from mvalign.contrasts.clips import save_clip
from mvalign.contrasts.pictures import save_picture


@dataclass(frozen=True)
class Edit:
    image: Image.Image
    """Of a clip, the first frame."""
    mask: NDArray[np.bool_]
    """(height, width), or (frame, height, width): outside it, the result has the input's pixels."""
    factual: State = field(default_factory=dict)
    counterfactual: State = field(default_factory=dict)
    probability: float = 1.0
    """That the factual categories were read rightly, and that this is their counterfactual."""
    changes: tuple[Change, ...] = ()
    """Causes before their effects."""
    inferred: tuple[str, ...] = ()
    """Factual variables that the picture did not settle."""
    notes: tuple[str, ...] = ()
    familiar: bool = True
    """False for a picture that is unlike the training data. The factual state is then a guess."""
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Of each factual number that was read. Nine in ten hold the truth."""
    frames: tuple[Image.Image, ...] = ()
    """Of a clip. A picture has none."""
    durations: tuple[float, ...] = ()
    """Of the frames, in seconds."""
    video: Path | None = None
    """The video that was edited, which has the sound."""

    def save(self, path: str | Path) -> None:
        """In the format that the suffix names."""
        if self.frames:
            save_clip(self.frames, self.durations, path, self.video)
        else:
            save_picture(self.image, path)
