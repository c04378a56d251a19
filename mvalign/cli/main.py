"""The `mvalign` program. Command NAME is the function `command` of the module `mvalign.cli.NAME`."""

import atexit
import gc
import importlib
import keyword
import logging
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

import mvalign
from mvalign import terminal

PANELS = {
    "Edit": ("demo", "edit", "restore", "describe", "sample", "serve"),
    "Train and score": ("check", "import", "train", "eval", "export"),
    "The game": ("generate", "graphs", "play"),
    "Diagnose": ("blame", "audit"),
}

atexit.register(gc.freeze)  # Else the exit spends a second or two on collecting the libraries' objects.


class _Command(TyperCommand):
    """Refuses a second value for an option that takes one. Click would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and given.count(option) > 1:
                raise mvalign.InputError(f"{option.opts[0]} is given twice, and takes one value. Keep one.")
        return super().parse_args(ctx, args)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mvalign {mvalign.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """What would this picture look like if...? The cause set, its effects following, every other pixel untouched."""


def _application(first_word: str) -> typer.Typer:
    """The program, with one command if the first word names one, and else with all."""
    application = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    application.callback()(_root)
    commands = {name: panel for panel, names in PANELS.items() for name in names}
    for name in [first_word] if first_word in commands else commands:
        module = importlib.import_module(f"mvalign.cli.{name}{'_' * keyword.iskeyword(name)}")
        application.command(name, cls=_Command, rich_help_panel=commands[name])(module.command)
    return application


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 2 and a message on bad input, never with a traceback."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    logger = logging.getLogger("mvalign")
    logger.handlers = [terminal.LogHandler()]
    logger.setLevel(logging.INFO)
    try:
        _application(arguments[0] if arguments else "")(arguments, prog_name="mvalign")
    except (mvalign.InputError, OSError) as error:
        terminal.err.print(f"Error: {error}", style="red")
        sys.exit(2)
