"""Restoring files, and folders of them."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mvalign import outputs
from mvalign.contrasts.importing.sources import paired_folders
from mvalign.contrasts.pictures import check_picture_path, save_picture
from mvalign.contrasts.restoring.registration import Restored, restore
from mvalign.errors import InputError

logger = logging.getLogger(__name__)


class Job(NamedTuple):
    original: Path
    edited: Path
    out: Path
    mask: Path | None

    @property
    def outputs(self) -> list[Path]:
        return [self.out, self.mask] if self.mask else [self.out]


def plan(original: Path, edited: Path, out: Path, mask: Path | None) -> tuple[list[Job], list[str]]:
    """The work for two files or two folders, and why some edits cannot be restored."""
    jobs, refused = [], []
    if original.is_dir() and edited.is_dir():
        for name, (before, after), _, _, fault, _ in paired_folders(original, edited, captions=False):
            if isinstance(before, Path) and isinstance(after, Path) and not fault:
                jobs.append(Job(before, after, out / f"{name}.png", mask and mask / f"{name}.png"))
            elif after:
                refused.append(f"{name} {fault or f'has no original in {original}'}.")
        if not (jobs or refused):
            raise InputError(f"There is no picture in {edited}.")
    elif original.is_dir() or edited.is_dir():
        raise InputError(f"Of {original} and {edited}, only one is a folder. Give two pictures, or two folders.")
    else:
        jobs.append(Job(original, edited, out, mask))
    if mask and mask.resolve() == out.resolve():
        raise InputError(f"--out and --mask are both {out}. Give each its own.")
    inputs = {path.resolve() for job in jobs for path in (job.original, job.edited)}
    for path in (path for job in jobs for path in job.outputs):
        check_picture_path(path)
        if path.resolve() in inputs:
            raise InputError(f"{path} is an input, and inputs are never overwritten. Write elsewhere.")
    return jobs, refused


def restore_file(job: Job, *, force: bool = False) -> Restored:
    restored = restore(job.original, job.edited)
    if job.out.suffix.lower() in (".jpg", ".jpeg", ".avif", ".gif"):
        logger.warning("%s cannot keep every pixel exactly. Write a .png for that.", job.out)
    with outputs.replacing(job.outputs, force=force):
        save_picture(restored.image, job.out)
        if job.mask:
            save_picture(restored.mask * np.uint8(255), job.mask)
    return restored
