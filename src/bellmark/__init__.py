"""Bellmark finds the best policy for a decision problem and says how far from optimal it is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bellmark.core.errors import InputError as InputError
    from bellmark.core.mdp import MDP as MDP
    from bellmark.core.policy import Policy as Policy
    from bellmark.formats.models import read_model as read_model
    from bellmark.formats.policies import read_policy as read_policy
    from bellmark.grading.grade import Grade as Grade
    from bellmark.verbs.evaluate import evaluate as evaluate
    from bellmark.verbs.run import Run as Run
    from bellmark.verbs.solve import Solution as Solution
    from bellmark.verbs.solve import solve as solve
    from bellmark.verbs.train import train as train

# Names load on first use, so that `bellmark --help` does not wait for Numba, nor `solve` for PyTorch.
_HOMES = {
    "InputError": "core.errors",
    "MDP": "core.mdp",
    "Policy": "core.policy",
    "read_model": "formats.models",
    "read_policy": "formats.policies",
    "Grade": "grading.grade",
    "evaluate": "verbs.evaluate",
    "Run": "verbs.run",
    "train": "verbs.train",
    "Solution": "verbs.solve",
    "solve": "verbs.solve",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'bellmark' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"bellmark.{_HOMES[name]}"), name)
        return value


# Last, because Gymnasium must know the worlds as soon as the package is imported.
import_module("bellmark.worlds").register()
