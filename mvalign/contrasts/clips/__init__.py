"""Clips as people have them, into a model and back. See docs/clips.md."""

from mvalign.contrasts.clips.reading import CLIP_SUFFIXES, Clip, ClipSource, is_clip, open_clip
from mvalign.contrasts.clips.writing import check_clip_path, save_clip
