"""Arguments that name a file or an environment, and the options that say how to read a file."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bellmark.cli.options import assignments, keywords
from bellmark.core.errors import InputError

if TYPE_CHECKING:
    from bellmark.core.mdp import MDP
    from bellmark.formats.logs import Log

Start = Annotated[
    str | None, typer.Option(metavar="STATE|FILE", help="Where episodes start: a state, or a table of probabilities.")
]
Normalize = Annotated[bool, typer.Option("--normalize", help="Rescale probabilities that do not add up to 1.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=NAME", help="Your name for a column, as in state=from. Repeat it for more."),
]
Decimal = Annotated[str | None, typer.Option(metavar=".|,", help="The decimal mark, where a file does not show it.")]
Bins = Annotated[
    list[str] | None,
    typer.Option(metavar="[NAME=]N|EDGES", help="Cut a log's numeric columns: 5 for all, or age=5, or age=18,65."),
]
Shifted = Annotated[bool, typer.Option("--shifted", help="A row's action and reward belong to the row before.")]
Terminal = Annotated[list[str] | None, typer.Option(metavar="STATE", help="Ends an episode. Repeat it for more.")]
LooseEnds = Annotated[
    str | None, typer.Option(metavar="terminal|cut-off", help="What a next state is that the log never acts in.")
]

_ENVIRONMENT = re.compile(r"([\w.]+:)?([\w-]+/)?([\w.-]+-v\d+|[\w-]+)")


def is_file_argument(text: str) -> bool:
    """Whether `text` names a file, be it there or not, and not an environment such as `module:space/Name-v0`."""
    path = Path(text).expanduser()
    return (path.exists() and not path.is_dir()) or not _ENVIRONMENT.fullmatch(text)


def load_model(
    text: str,
    *,
    gamma: float | None,
    start: str | None = None,
    normalize: bool = False,
    column: list[str] | None = None,
    env_arg: list[str] | None = None,
    decimal: str | None = None,
) -> "MDP":
    """The model in a file, or the table of an environment."""
    from bellmark.core.mdp import MDP
    from bellmark.formats.models import read_model, with_start

    if is_file_argument(text):
        if env_arg:
            raise InputError(f"--env-arg is for an environment, and {text} is a file.")
        columns = assignments("--column", column)
        return read_model(text, gamma=gamma, start=start, normalize=normalize, columns=columns, decimal=decimal)
    if column or decimal:
        raise InputError(f"--column and --decimal are for a file, and there is no file {text}.")
    mdp = MDP.from_env(text, gamma=1 if gamma is None else gamma, **keywords("--env-arg", env_arg))
    return mdp if start is None else with_start(mdp, start, normalize=normalize)


def load_log(
    files: list[str],
    *,
    column: list[str] | None = None,
    bins: list[str] | None = None,
    shifted: bool = False,
    terminal: list[str] | None = None,
    loose_ends: str | None = None,
    decimal: str | None = None,
) -> "Log":
    from bellmark.formats.logs import read_log

    columns = assignments("--column", column)
    return read_log(
        files,
        columns=columns,
        bins=_bins(bins),
        shifted=shifted,
        terminal=terminal,
        loose_ends=loose_ends,
        decimal=decimal,
    )


def _bins(texts: list[str] | None) -> Any:
    """A count for all columns, or for each named one a count or edges. One edge is written with a comma after it."""
    if not texts:
        return None
    if len(texts) == 1 and texts[0].isdecimal():
        return int(texts[0])
    try:
        return {
            name: int(text) if text.isdecimal() else [float(edge) for edge in text.removesuffix(",").split(",")]
            for name, text in assignments("--bins", texts).items()
        }
    except ValueError:
        raise InputError(f"--bins takes 5, or age=5, or edges such as age=18,65, not {' '.join(texts)}.") from None
