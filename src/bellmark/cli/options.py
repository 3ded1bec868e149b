"""Options that several commands take."""

import ast
from typing import Annotated, Any

import typer

from bellmark.core.errors import InputError

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of the summary.")]
Gamma = Annotated[float | None, typer.Option(help="The discount, above 0 and at most 1.")]
Seed = Annotated[int | None, typer.Option(help="Fixes everything that is random.")]
EnvArgs = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Goes to gym.make. Repeat it for more.")]

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def assignments(option: str, texts: list[str] | None) -> dict[str, str]:
    """The KEY=VALUE pairs of a repeated option."""
    pairs = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise InputError(f'{option} takes KEY=VALUE, not "{text}".')
        pairs[key.strip()] = value.strip()
    return pairs


def keywords(option: str, texts: list[str] | None) -> dict[str, Any]:
    """KEY=VALUE pairs as Python arguments. A value is a number, a truth value or a list if it reads as one."""
    return {key: _literal(value) for key, value in assignments(option, texts).items()}


def _literal(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
