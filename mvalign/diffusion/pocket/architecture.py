"""The shapes of the small networks. Plain data, so that a config is checked without importing torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least, most = (0, 32) if name == "reach" else (1, 2048)
            if not all(least <= number <= most for number in (value if isinstance(value, tuple | list) else [value])):
                raise ValueError(f"{name} takes numbers from {least} to {most}")


@dataclass(frozen=True)
class Architecture(Shape):
    """`patch` x `patch` pixels make a cell. Cells have `channels[0]`; at half their resolution, `channels[1]`."""

    patch: int = 4
    channels: tuple[int, int] = (64, 112)
    blocks: tuple[int, int, int] = (1, 3, 2)
    """On the way down, at the bottom, and on the way up."""
    context: int = 192
    detail: int = 16
    """Channels that each pixel gets from its cell."""
    reach: tuple[int, int] = (6, 6)
    """How far across, and up or down, a pixel may copy its colour from."""


@dataclass(frozen=True)
class ReaderArchitecture(Shape):
    patch: int = 4
    channels: tuple[int, int] = (48, 96)
    blocks: tuple[int, int] = (1, 2)


def patch_for(size: tuple[int, int]) -> int:
    """About 16 cells a side, whatever the picture."""
    return 2 if max(size) <= 40 else 4 if max(size) <= 96 else 8 if max(size) <= 256 else 16
