"""`mvalign restore`."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from mvalign import outputs, terminal
from mvalign.cli.options import AS_JSON, FORCE
from mvalign.errors import InputError, counted

logger = logging.getLogger(__name__)


def command(
    image: Annotated[Path, typer.Option(help="The original picture, or a folder of them.")],
    edited: Annotated[Path, typer.Option(help="Any editor's output, or a folder of them under the originals' names.")],
    out: Annotated[Path, typer.Option(help="The result, or a folder for them.")],
    mask: Annotated[Path | None, typer.Option(help="Also write the mask of the edit, or a folder of them.")] = None,
    as_json: AS_JSON = False,
    force: FORCE = False,
) -> None:
    """Undo another editor's shift, scale and tint, and give every pixel outside its edit back. Needs no model."""
    from mvalign.contrasts.restoring.bulk import plan, restore_file

    jobs, refused = plan(image, edited, out, mask)
    outputs.check_replaceable([path for job in jobs for path in job.outputs], force=force)
    results = []
    for job in jobs:
        try:
            restored = restore_file(job, force=force)
        except InputError as error:
            refused.append(str(error))
            continue
        changed = float(restored.mask.mean())
        if not changed:
            logger.warning("Nothing but drift tells %s from its original, so the result is the original.", job.edited)
        if not as_json:
            terminal.out.print(f"{job.edited} was {restored.drift}. Wrote {job.out}, {changed:.1%} of it edited.")
        results.append({"out": str(job.out), "changed": changed, "drift": vars(restored.drift)})
    if as_json:
        print(json.dumps({"restored": results, "refused": refused}))
    if refused:
        count = f"{counted(len(refused), 'picture')} not restored.\n" * image.is_dir()
        raise InputError(count + "\n".join(refused))
