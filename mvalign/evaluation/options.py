"""What an evaluation may be asked, checked before any long work. It imports nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass

from mvalign.errors import InputError

FILES = METRICS, EDITS, TABLES, REPORT = "metrics.json", "edits.csv", "tables.tex", "report.html"
OFF = "off"
_LEAST = {"steps": 1, "limit": 1, "batch": 1, "sample": 0, "judge_steps": 0, "seed": 0, "seeds": 1}


@dataclass(frozen=True)
class Options:
    methods: Sequence[str] = ()
    """Of each model: by default its best, and with "all" every one that it has."""
    steps: int | None = None
    guidance: float | None = None
    raw: bool = False
    limit: int | None = None
    """Score the first so many contrasts."""
    variable: str | None = None
    """Score only edits that set this variable alone, and visibly."""
    sample: int = 10
    """Table 4 and the cycles of composition are slow, and take the first so many edits."""
    judge_steps: int | None = None
    """0 does without a judge. The default trains a quick one."""
    clip: str | None = None
    dino: str | None = None
    """Weights other than the usual ones, or "off"."""
    batch: int | None = None
    seed: int = 0
    seeds: int = 1
    """Each model and function edits so many times, with the noise of `seed`, `seed + 1` and so on."""
    device: str = "auto"
    """Of the judge, CLIP and DINOv2. By default that of the first model."""
    restore: bool = False
    """Score each function and folder of edits a second time, after `restore`."""

    def __post_init__(self) -> None:
        words = [self.methods] if isinstance(self.methods, str) else self.methods
        methods = (method.strip() for word in words for method in word.split(","))
        object.__setattr__(self, "methods", tuple(dict.fromkeys(methods)))
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None and not least <= value < 2**31:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} takes a number from {least} to {2**31 - 1:,}, not {value}.")
