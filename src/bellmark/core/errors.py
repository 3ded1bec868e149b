"""The one exception for bad input, and the checks and phrases that its messages share."""

import difflib
import math
import numbers
import secrets
from collections.abc import Iterable, Sequence
from typing import TypeGuard


class InputError(ValueError):
    """Input that Bellmark cannot use. The message says where, what, and what to do."""


def quoted(label: object) -> str:
    """A label as messages show it: text in quotes, anything else as it prints."""
    return f'"{label}"' if isinstance(label, str) else str(label)


def listed(labels: Sequence[object], most: int = 5) -> str:
    """The first few labels, and how many more there are."""
    shown = ", ".join(quoted(label) for label in labels[:most])
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def unknown(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """The error for a name that does not exist. It offers the nearest one that does, unless it is a number."""
    names = list(valid)
    folded = {str(known).casefold(): known for known in names[:10_000]}
    text = str(name).casefold()
    nearest = difflib.get_close_matches(text, folded, n=1, cutoff=0.5) if any(map(str.isalpha, text)) else []
    advice = f"Did you mean {quoted(folded[nearest[0]])}?" if nearest else f"Choose from {listed(names, 12)}."
    return InputError(f"There is no {kind} {quoted(name)}. {advice}")


def _is_finite(value: object) -> TypeGuard[float]:
    try:
        return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    except OverflowError:  # a whole number too large for a float
        return False


def whole_number(name: str, value: object, least: int = 1) -> int:
    """`value` as an int. Whole floats pass, because people write `steps=1e6`."""
    if not _is_finite(value) or value % 1 != 0 or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {quoted(value)}.")
    return int(value)


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf, *, above: bool = False) -> float:
    """`value` as a finite float from `low` to `high`. With `above`, `low` itself is refused."""
    if _is_finite(value) and (value > low if above else value >= low) and value <= high:
        return float(value)
    limits = [f"{'above' if above else 'at least'} {low:g}"] * (low > -math.inf)
    limits += [f"at most {high:g}"] * (high < math.inf)
    wanted = f"a number {' and '.join(limits)}" if limits else "a finite number"
    raise InputError(f"{name} must be {wanted}, not {quoted(value)}.")


def seed_or_drawn(seed: object) -> int:
    """The user's seed, or a new one that a result can report."""
    return secrets.randbelow(2**31) if seed is None else whole_number("seed", seed, least=0)


def discount(gamma: object) -> float:
    """γ, which has no default where it changes the answer."""
    if gamma is None:
        raise InputError(
            "gamma is missing, and it changes the answer. Give the weight of the next step's reward, "
            "such as 0.95, or 1 for the plain total."
        )
    return number("gamma", gamma, 0, 1, above=True)
