"""Arguments that name a file or an environment, and the options that say how to read a file."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bellmark.cli.options import assignments, keywords
from bellmark.core.errors import InputError

if TYPE_CHECKING:
    from bellmark.core.mdp import MDP

Start = Annotated[
    str | None, typer.Option(metavar="STATE|FILE", help="Where episodes start: a state, or a table of probabilities.")
]
Normalize = Annotated[bool, typer.Option("--normalize", help="Rescale probabilities that do not add up to 1.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=NAME", help="Your name for a column, as in state=from. Repeat it for more."),
]
Decimal = Annotated[str | None, typer.Option(metavar=".|,", help="The decimal mark, where a file does not show it.")]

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
