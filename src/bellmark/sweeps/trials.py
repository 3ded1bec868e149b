"""The little of a run that a comparison needs."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, State
from bellmark.core.errors import InputError
from bellmark.store import folder

_CURVES = ("steps", "score", "return", "regret")


class Trial(NamedTuple):
    env: str
    settings: dict[str, Any]
    """Everything but the seed that may differ between runs, as flat names."""
    seed: int
    score: float | None
    optimum: float | None
    steps: int
    seconds: float
    curves: dict[str, Floats]


def trial_of(manifest: State, reviews: list[dict[str, Any]]) -> Trial:
    saved, figures, grade = manifest["settings"], manifest["figures"], manifest["grade"]
    agent = dict(saved["agent"])
    settings = {"agent": agent.pop("name")} | agent | saved["budget"]
    settings |= {name: saved.get(name) for name in ("pixels", "masks", "actions")}
    settings |= {name: "own" for name in saved["own"] if not name.endswith("env")}
    arguments = ", ".join(f"{name}={value}" for name, value in sorted(saved["env_args"].items()))
    env = saved["env"] + f" ({arguments})" * bool(arguments)
    curves = {name: np.array([review.get(name) for review in reviews], dtype=float) for name in _CURVES}
    counts = (figures["steps"], figures["seconds"])
    return Trial(saved["eval_env"] or env, settings, saved["seed"], grade["score"], grade["optimum"], *counts, curves)


def read_trial(path: Path) -> Trial:
    manifest, result = folder.read(path, "result")
    with folder.reading(path):
        if manifest["kind"] != "run":
            raise InputError(f"{path} holds a {manifest['kind']}, and only training runs can be compared.")
        return trial_of(manifest, result["reviews"])
