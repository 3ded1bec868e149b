"""`bellmark solve`."""

from typing import Annotated

import typer

from bellmark.cli.options import Gamma, Json
from bellmark.cli.output import print_json


def solve(
    model: Annotated[str, typer.Argument(metavar="MODEL|ENV", help="A model file, or a Gymnasium id.")],
    gamma: Gamma = None,
    horizon: int | None = None,
    json: Json = False,
) -> None:
    """Find the optimal values and policy of a model."""
    from bellmark.cli.sources import load_model
    from bellmark.verbs.solve import solve

    solution = solve(load_model(model, gamma=gamma), horizon=horizon)
    print_json({"values": dict(zip(solution.mdp.states, solution.values, strict=True))})
