"""What each figure is called, what it means and how it is rounded, wherever it is shown."""

from decimal import Decimal
from typing import Any, NamedTuple


class Figure(NamedTuple):
    title: str
    """One that ends in % is that of a share."""
    decimals: int
    meaning: str = ""


FIGURES = {
    "psnr": Figure("PSNR, dB", 2),
    "median": Figure("Median PSNR, dB", 2),
    "landed": Figure("Landed, %", 1, "An edit lands if it removes 3/4 of the squared error where the truth changes."),
    "clean": Figure("Clean, %", 1, "Clean is the share of those pixels within 16 of the truth."),
    "kept": Figure("Kept, %", 2, "Kept is the share of the other pixels that come back bit for bit."),
    "flawless": Figure("Flawless, %", 1, "A flawless edit has no pixel off by more than 8."),
    "ssim": Figure("SSIM", 4),
    "detail": Figure("Detail", 3, "Detail is 1 for the true fine structure of the change, and 0 for a blur."),
    "flicker": Figure("Flicker", 3, "Flicker is the mean change of the error from frame to frame, out of 255."),
    "flawless_frames": Figure("Flawless frames, %", 1, "Flawless frames are counted among those that must change."),
    "early": Figure("Kept before the effect, %", 1, "Before the first true change, a frame should keep every bit."),
    "composition": Figure("Composition", 3, "Composition is the mean error, out of 255, after asking for no change."),
    "reversibility": Figure("Reversibility", 3, "Reversibility is that after an edit and its undoing."),
    "effectiveness": Figure("Effectiveness, %", 1, "An edit is effective if the judge sees what was set."),
    "once": Figure("1 cycle", 3, "A cycle redraws the picture with no change and no mask."),
    "ten_times": Figure("10 cycles", 3),
    "realism": Figure("Realism", 4, "Realism is a Fréchet distance, and cannot be compared with a published FID."),
    "minimality": Figure("Minimality", 3, "Minimality is the share of like real pictures nearer to the factual one."),
    "kl": Figure("KL, nats", 4, "KL is from the rules' distribution of a statement's outcome to the drawn one."),
    "obeyed": Figure("Obeyed, %", 1, "Obeyed covers the statements that say always or never."),
    "share": Figure("Share, %", 1),
}


def title(key: str) -> str:
    return FIGURES[key].title


def rounded(key: str, value: float | None) -> Decimal | None:
    """Shares become percentages, which are 0 or 100 only if they are so exactly."""
    if value is None:
        return None
    decimals, shown = FIGURES[key].decimals, value * _scale(key)
    if _scale(key) == 100 and 1e-12 < value < 1 - 1e-12:
        shown = min(max(shown, 10**-decimals), 100 - 10**-decimals)
    return Decimal(f"{shown:z.{decimals}f}")


def percent(value: float, key: str = "share") -> str:
    return f"{rounded(key, value)}%"


def span(key: str, bounds: list[float] | None) -> str | None:
    return "{} to {}".format(*(rounded(key, bound) for bound in bounds)) if bounds else None


def gap(key: str, found: dict[str, Any] | None) -> str | None:
    """A paired difference and its interval, in significant digits, so that a bound near zero keeps its sign."""
    if not found:
        return None
    values = found["difference"], *(found["interval"] or ())
    centre, *bounds = (f"{value * _scale(key):+#.3g}".rstrip(".") if value else "0" for value in values)
    return f"{centre} ({' to '.join(bounds)})" if bounds else centre


def _scale(key: str) -> int:
    return 100 if title(key).endswith("%") else 1
