"""`bellmark evaluate`."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

import bellmark as bm
from bellmark.cli import sources
from bellmark.cli.options import EnvArgs, Gamma, Json, Seed, environment, keywords, settings
from bellmark.cli.output import print_json, side_output_to_stderr
from bellmark.core.errors import InputError
from bellmark.core.text import aligned

_SHOWN = 20


def evaluate(
    context: typer.Context,
    policy: Annotated[str, typer.Argument(metavar="RUN|POLICY", help="A run folder, or a policy file.")],
    on: Annotated[str, typer.Option(metavar="ENV|MODEL|LOG", help="A Gymnasium id, a model file or a log.")],
    gamma: Gamma = None,
    otherwise: Annotated[str | None, typer.Option(metavar="POLICY", help="Acts where the first has no advice.")] = None,
    episodes: Annotated[
        float | None, typer.Option(metavar="N", help="How many to play where there is no exact grade.")
    ] = None,
    seed: Seed = None,
    env_arg: EnvArgs = None,
    start: sources.Start = None,
    horizon: Annotated[float | None, typer.Option(metavar="N", help="On a model, count only this many steps.")] = None,
    average: Annotated[
        bool, typer.Option("--average", help="On a model, score the long-run reward for each step.")
    ] = False,
    minimize: Annotated[bool, typer.Option("--minimize", help="The model's rewards are costs.")] = False,
    normalize: sources.Normalize = False,
    column: sources.Columns = None,
    decimal: sources.Decimal = None,
    bins: sources.Bins = None,
    shifted: sources.Shifted = False,
    terminal: sources.Terminal = None,
    loose_ends: sources.LooseEnds = None,
    as_json: Json = False,
) -> None:
    """Score a policy, and say how far from optimal it is.

    An environment's score is its undiscounted return within the time limit.
    With --gamma, --start, --horizon or --average, its table is graded as a model instead.
    A run that used your own features or network needs them again, as in --features MODULE:NAME.
    """
    for_log: dict[str, Any] = {"bins": bins, "shifted": shifted, "terminal": terminal, "loose_ends": loose_ends}
    for_model: dict[str, Any] = {"start": start, "normalize": normalize, "env_arg": env_arg}
    arguments: dict[str, Any] = {"otherwise": otherwise, "episodes": episodes, "seed": seed, "horizon": horizon}
    gamma = 1 if average and gamma is None else gamma
    is_file = sources.is_file_argument(on)
    with side_output_to_stderr():
        from bellmark.formats.logs import is_log

        log = is_file and is_log(on, sources.column_names(column))
        for name in (name for name, value in (for_model if log else for_log).items() if value):
            raise InputError(f"--{name.replace('_', '-')} does not apply, since {on} is {'a' if log else 'not a'} log.")
        if log:
            target: Any = sources.load_log([on], column=column, decimal=decimal, **for_log)
        elif is_file or any(given is not None for given in (gamma, start, horizon, column, decimal)):
            target = sources.load_model(on, gamma=gamma, column=column, decimal=decimal, **for_model)
        else:
            target, arguments["env_args"] = environment(on), keywords("--env-arg", env_arg)
        objects = settings(context.args)
        if objects and not Path(policy).is_dir():
            raise InputError(f"There is no option --{next(iter(objects))} for a policy file. See --help.")
        grade = bm.evaluate(
            bm.load(policy, **objects) if objects else policy,
            target,
            gamma=gamma,
            average=average,
            minimize=minimize,
            **arguments,
        )
    values = {} if grade.values is None else dict(zip(grade.states or (), grade.values.tolist(), strict=True))
    if as_json:
        print_json(grade.summary() | ({"values": values} if values else {}))
        return
    typer.echo(grade)
    if values and (grade.score is None or len(values) <= _SHOWN):
        shown = [(state, f"{value:.7g}") for state, value in islice(values.items(), _SHOWN)]
        typer.echo("\n" + aligned([("state", "average" if average else "value"), *shown], "<>"))
        if len(values) > _SHOWN:
            typer.echo(f"and {len(values) - _SHOWN:,} more, which --json lists")
