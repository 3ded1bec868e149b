"""The list of commands, and how a failure ends."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bellmark import __version__
from bellmark.cli.evaluate import evaluate
from bellmark.cli.fit import fit
from bellmark.cli.lesson import lesson
from bellmark.cli.options import TAKES_SETTINGS
from bellmark.cli.predict import predict
from bellmark.cli.show import play, show
from bellmark.cli.solve import solve
from bellmark.cli.sweep import compare, sweep
from bellmark.cli.train import resume, train
from bellmark.core.errors import InputError

app = typer.Typer(
    help="Find the best policy for a decision problem, and how far from optimal it is.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"terminal_width": 100},
)
for command in (solve, train, fit, evaluate, predict, resume, show, play, sweep, compare, lesson):
    app.command(context_settings=TAKES_SETTINGS if command in (train, evaluate, resume, play, sweep) else None)(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"bellmark {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # for `module:Id`, as with `python -m`, but never ahead of a library
    try:
        app(arguments, prog_name="bellmark")
    except InputError as error:
        if (unsaved := getattr(error, "result", None)) is not None:
            print(unsaved, file=sys.stderr)
        print(error, file=sys.stderr)
        sys.exit(2)
