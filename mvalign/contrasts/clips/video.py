"""Video files, through PyAV."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from mvalign.contrasts.clips.limits import check_extent
from mvalign.contrasts.clips.timing import Durations
from mvalign.contrasts.contrast import Pixels
from mvalign.errors import InputError, require

FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm", ".avi": "avi"}
LOSSLESS = ("ffv1", "png", "rawvideo", "huffyuv", "utvideo", "qtrle")
TICK = Fraction(1, 60_000)
_BT601, _LIMITED_RANGE = 6, 1


def read(path: Path, name: str) -> tuple[list[Pixels], Durations, bool]:
    """The upright frames, their durations, and whether the codec is lossy."""
    with _opened(path, name) as container:
        if not container.streams.video:
            raise InputError(f"{name} has no picture in it.")
        stream = container.streams.video[0]
        check_extent(name, stream.frames, stream.width, stream.height)
        frames: list[Pixels] = []
        starts = []
        for frame in container.decode(stream):
            check_extent(name, len(frames) + 1, frame.width, frame.height)
            frames.append(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))
            starts.append(float(frame.pts * stream.time_base))
        lossy = stream.codec_context.name not in LOSSLESS
        if len(frames) < 2:
            return frames, [], lossy
        gaps = np.diff(sorted(starts)).tolist()
        last = max(float(frame.duration * stream.time_base), min(gaps))
        return frames, [*gaps, last], lossy


def write(frames: Sequence[Pixels], durations: Durations, path: Path, suffix: str, source: Path | None) -> None:
    """With the sound of the video `source`, as it is."""
    import av

    with ExitStack() as stack:
        original = stack.enter_context(_opened(source, str(source))) if source else None
        container = stack.enter_context(av.open(stack.enter_context(path.open("wb")), "w", format=FORMATS[suffix]))
        stream = _video_stream(container, frames[0], suffix, len(durations) / sum(durations))
        sounds, delay = {}, 0.0
        if original:
            sounds = {sound.index: container.add_stream_from_template(sound) for sound in original.streams.audio}
            own = original.streams.video[0]
            delay = float((own.start_time or 0) * own.time_base)
            for tag in "color_primaries", "color_trc":  # Or a phone's HDR would turn pale.
                setattr(stream.codec_context, tag, getattr(own.codec_context, tag))

        tick = stream.codec_context.time_base
        ticks = np.rint(np.cumsum([delay, *durations]) / float(tick)).astype(int).tolist()
        packets = []
        for pixels, start in zip(frames, ticks, strict=False):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = start, tick
            packets += stream.encode(frame)
        lengths = dict(zip(ticks, np.diff(ticks).tolist(), strict=False))
        for packet in packets + stream.encode():
            packet.duration = lengths[packet.pts]
            container.mux(packet)
        for packet in original.demux() if original else ():
            if packet.stream.index in sounds and packet.size:
                packet.stream = sounds[packet.stream.index]
                container.mux(packet)


def _video_stream(container: Any, first: Pixels, suffix: str, fps: float) -> Any:
    """Matroska and AVI are lossless. H.264 halves its colours only where both sides are even."""
    height, width = first.shape[:2]
    rate = Fraction(fps).limit_denominator(1001)
    if suffix in (".mkv", ".avi"):
        stream = container.add_stream("ffv1", rate)
        stream.pix_fmt = "bgr0"
    else:
        codec = "libvpx-vp9" if suffix == ".webm" else "libx264"
        stream = container.add_stream(codec, rate, {"crf": "10", "b": "0", "bf": "0"})
        stream.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        stream.codec_context.colorspace, stream.codec_context.color_range = _BT601, _LIMITED_RANGE
    stream.width, stream.height = width, height
    stream.codec_context.time_base = 1 / rate if suffix == ".avi" else TICK
    return stream


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    """Only as one of `FORMATS`: a playlist under such a name would open other files and addresses."""
    require("clips", "A video", "av")
    import av

    try:
        with path.open("rb") as file, av.open(file, options={"format_whitelist": "mov,matroska,avi"}) as container:
            yield container
    except av.FFmpegError as error:
        raise InputError(f"{name} is damaged, or is no MP4, MOV, MKV, WebM or AVI video: {error.strerror}.") from None
