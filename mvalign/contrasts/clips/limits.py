"""How long and large a clip may be. It is held in memory whole."""

from mvalign.errors import InputError

MOST_FRAMES, MOST_PIXELS = 1000, 2**27


def check_extent(name: str, frames: int, width: int, height: int) -> None:
    if frames > MOST_FRAMES:
        raise InputError(f"{name} has over {MOST_FRAMES:,} frames, which is the limit. Cut it shorter.")
    if frames * width * height > MOST_PIXELS:
        limit = MOST_PIXELS // 10**6
        raise InputError(f"{name} has over {limit} megapixels in all, which is the limit. Scale it down, or cut it.")
