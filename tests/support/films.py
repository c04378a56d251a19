"""Clips as other programs write them."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image


def animation(path, clip, duration=100, **options):
    first, *rest = map(Image.fromarray, clip)
    first.save(path, save_all=True, append_images=rest, duration=duration, **options)
    return path


def video(path, clip, fps=10, codec="libx264", pixels="yuv444p", rotation=0, sound=False, **options):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, Fraction(fps), {"crf": "4"} if codec == "libx264" else {}, **options)
        stream.height, stream.width, stream.pix_fmt = *clip.shape[1:3], pixels
        if rotation:
            stream.set_display_rotation(rotation)
        if sound:
            track = container.add_stream("aac", 8000, layout="mono")
            tone = np.sin(np.arange(8000 * len(clip) // fps, dtype=np.float32)[None] / 3) / 2
            samples = av.AudioFrame.from_ndarray(tone, "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, 0
            container.mux([*track.encode(samples), *track.encode()])
        for frame in clip:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
        container.mux(stream.encode())
    return path


def sound_of(path):
    with av.open(path) as container:
        return [(packet.pts * packet.time_base, bytes(packet)) for packet in container.demux(audio=0) if packet.size]


def frames(path, clip):
    """Numbered from 5, without leading zeros."""
    path.mkdir()
    for number, frame in enumerate(clip, 5):
        Image.fromarray(frame).save(path / f"frame{number}.png")
    (path / ".DS_Store").write_text("")
    return path
