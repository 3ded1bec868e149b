"""`bellmark evaluate`."""

from typing import Annotated

import typer

import bellmark as bm
from bellmark.cli.options import EnvArgs, Gamma, Json, Seed, keywords
from bellmark.cli.output import print_json, side_output_to_stderr
from bellmark.cli.sources import Columns, Decimal, Normalize, Start, is_file_argument, load_model


def evaluate(
    policy: Annotated[str, typer.Argument(metavar="RUN|POLICY", help="A run folder, or a policy file.")],
    on: Annotated[str, typer.Option(metavar="ENV|MODEL", help="A Gymnasium id, or a model file.")],
    gamma: Gamma = None,
    start: Start = None,
    horizon: Annotated[int | None, typer.Option(help="On a model, count only this many steps.")] = None,
    otherwise: Annotated[str | None, typer.Option(metavar="POLICY", help="Acts where the first has no advice.")] = None,
    episodes: Annotated[int | None, typer.Option(help="How many to play where there is no exact grade.")] = None,
    seed: Seed = None,
    normalize: Normalize = False,
    column: Columns = None,
    decimal: Decimal = None,
    env_arg: EnvArgs = None,
    as_json: Json = False,
) -> None:
    """Score a policy, and say how far from optimal it is.

    An environment's score is its undiscounted return within the time limit.
    With --gamma, --start or --horizon its table is graded as a model instead.
    """
    with side_output_to_stderr():
        if is_file_argument(on) or any(given is not None for given in (gamma, start, horizon, column, decimal)):
            model = load_model(
                on, gamma=gamma, start=start, normalize=normalize, column=column, env_arg=env_arg, decimal=decimal
            )
            grade = bm.evaluate(policy, model, horizon=horizon, otherwise=otherwise, episodes=episodes, seed=seed)
        else:
            env_args = keywords("--env-arg", env_arg)
            grade = bm.evaluate(policy, on, otherwise=otherwise, episodes=episodes, seed=seed, env_args=env_args)
    values = {} if grade.values is None else dict(zip(grade.states or (), grade.values.tolist(), strict=True))
    if as_json:
        print_json(grade.summary() | ({"values": values} if values else {}))
    else:
        typer.echo(grade)
