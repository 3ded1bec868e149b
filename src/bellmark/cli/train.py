"""`bellmark train`."""

from typing import Annotated

import typer

import bellmark as bm
from bellmark.cli.options import EnvArgs, Json, Seed, keywords, settings
from bellmark.cli.output import print_json, side_output_to_stderr


def train(
    context: typer.Context,
    env: Annotated[str, typer.Argument(help="A Gymnasium id, or module:Id to import the module that registers it.")],
    agent: Annotated[str, typer.Option(help="auto, q-learning, sarsa, model-based, linear or dqn.")] = "auto",
    steps: Annotated[float | None, typer.Option(metavar="N", help="Learn from this many steps, such as 1e6.")] = None,
    episodes: Annotated[float | None, typer.Option(metavar="N", help="Learn from this many episodes.")] = None,
    seconds: Annotated[float | None, typer.Option(help="Learn for this long.")] = None,
    gamma: Annotated[float | None, typer.Option(help="The discount. By default it follows the time limit.")] = None,
    seed: Seed = None,
    pixels: Annotated[bool, typer.Option("--pixels", help="Learn from rendered frames alone.")] = False,
    masks: Annotated[bool, typer.Option(help="Use the environment's action masks.")] = True,
    env_arg: EnvArgs = None,
    eval_env: Annotated[str | None, typer.Option(help="Choose and grade the policy on this environment.")] = None,
    as_json: Json = False,
) -> None:
    """Learn a policy from an environment.

    With no budget it stops by itself, and Ctrl-C keeps what was learned.
    Any further option is a setting of the agent, such as --alpha 0.1.
    """
    given = {"steps": steps, "episodes": episodes, "seconds": seconds, "gamma": gamma, "seed": seed}
    given |= settings(context.args)
    with side_output_to_stderr():
        env_args = keywords("--env-arg", env_arg)
        run = bm.train(env, agent=agent, pixels=pixels, masks=masks, env_args=env_args, eval_env=eval_env, **given)  # type: ignore[arg-type]
    if as_json:
        print_json(run.summary())
    else:
        typer.echo(run)
