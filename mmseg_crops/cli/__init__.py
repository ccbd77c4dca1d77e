"""The ``mmseg-crops`` command. Each module here holds one command of its own name, and no logic."""

from importlib import import_module
from typing import Annotated

import typer

from mmseg_crops import __version__
from mmseg_crops.core.console import show_notices
from mmseg_crops.core.errors import exit_on_mistake

COMMANDS = (
    "demo",
    "fetch",
    "prepare",
    "tiles",
    "check",
    "train",
    "eval",
    "predict",
    "measure",
    "marker",
    "export",
    "table",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"mmseg-crops {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    """Collect the commands, in the order of the workflow."""
    app = typer.Typer(
        help="Segment field crops: from labelled photos to per-plant measurements.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    for name in COMMANDS:
        app.command(name)(import_module(f"{__name__}.{name}").command)
    return app


def main(args: list[str] | None = None) -> None:
    """Run one command and exit with its code."""
    show_notices()
    with exit_on_mistake():
        build_app()(args, prog_name="mmseg-crops")
