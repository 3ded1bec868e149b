"""Keeping and showing"""

import io
import itertools
import json
import os
import shutil
from copy import deepcopy
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import polars as pl

import bellmark as bm
from jobs import Job, case, stored
from jobs.inputs import log_file, model_file, model_of, ward
from jobs.simulators import CATCH, LARGE_LAKE, SMALL_LAKE

SAVING = "the same arrays, JSON and tables, written and flushed"
LOADING = "the same read back, and put in a network if there is one"
RESULTS = {  # for the small input and the large: its size, and the command that makes it
    "solution": lambda large: (
        "250,000 states",
        lambda: bm.solve(model_of(ward(500 if large else 5, 0.5))),
        f"solve {model_file(ward, 500 if large else 5)} --gamma 0.5",
    ),
    "table": lambda large: (
        "10,000 states",
        lambda: bm.train(LARGE_LAKE if large else SMALL_LAKE, steps=10**6, seed=0),
        f"train {LARGE_LAKE if large else SMALL_LAKE} --steps 1e6 --seed 0",
    ),
    "DQN": lambda large: (
        "500 images",
        lambda: bm.train(CATCH, steps=500 if large else 100, seed=0),
        None,
    ),
    "estimate": lambda large: (
        "3,000,000 rows",
        lambda: bm.fit(log_file(3_000_000 if large else 1000), gamma=0.95),
        f"fit {log_file(3_000_000 if large else 1000)} --gamma 0.95",
    ),
}


def folder(kind, large):
    return stored(f"{kind}-{large}", lambda path: RESULTS[kind](large)[1]().save(path))


def arrays(path, part="*"):
    return [dict(np.load(file)) for file in path.glob(f"{part}-*.npz")]


@case("save an estimate", SAVING, "estimate")
@case("save a DQN run", SAVING, "DQN")
@case("save a tabular run", SAVING, "table")
@case("save a solution", SAVING, "solution")
def save(large, kind):
    (size, make, command), path = RESULTS[kind](large), folder(kind, large)
    result, parts, frame = make(), arrays(path), pl.read_csv(next(path.glob("*.csv")))
    trees = [json.loads(part.pop("tree").tobytes()) for part in parts]
    manifest = json.loads((path / "manifest.json").read_bytes())

    def flushed(name, write):
        with Path(name).open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())

    def yardstick():
        if kind == "estimate":  # whose table is among the arrays, as Parquet
            frame.write_parquet(io.BytesIO())
        for number, (part, tree) in enumerate(zip(parts, trees, strict=True)):
            text = np.frombuffer(json.dumps(tree).encode(), np.uint8)
            flushed(f"plain-{number}.npz", partial(np.savez, tree=text, **part))
        flushed("plain.json", lambda file: file.write(json.dumps(manifest).encode()))
        frame.write_csv("plain.csv")

    command = command and f"{command} --out saved --overwrite"
    return Job(size, lambda: result.save("saved", overwrite=True), yardstick, command)


@case("load an estimate", LOADING, "estimate")
@case("load a DQN run", LOADING, "DQN")
@case("load a tabular run", LOADING, "table")
@case("load a solution", LOADING, "solution")
def load(large, kind):
    path = folder(kind, large)
    blank = bm.load(path).policy.network if kind == "DQN" else None

    def yardstick():
        json.loads((path / "manifest.json").read_bytes())
        [part] = arrays(path, "result")
        tree = json.loads(part["tree"].tobytes())
        if kind == "estimate":
            pl.read_parquet(part[tree["table"]["$frame"]["$array"]].tobytes())
        if kind == "DQN":
            import torch

            weights = tree["policy"]["weights"].items()
            deepcopy(blank).load_state_dict({name: torch.from_numpy(part[entry["$array"]]) for name, entry in weights})

    return Job(RESULTS[kind](large)[0], lambda: bm.load(path), yardstick)


@case("resume for one more step", "training for one step, with `out=`")
def resume(large):
    env = LARGE_LAKE if large else SMALL_LAKE
    path, steps = folder("table", large), itertools.count(10**6 + 1)
    growing = shutil.copytree(path, f"growing-{large}", dirs_exist_ok=True)
    return Job(
        "10,000 states",
        lambda: bm.resume(growing, steps=next(steps), import_modules=True),
        lambda: bm.train(env, steps=1, out="begun", overwrite=True),
        f"resume {path}.copy --steps 1000001 --import-modules",
    )


def plot(panels):
    from matplotlib.figure import Figure

    for _ in range(panels):
        figure = Figure()
        figure.subplots().plot(np.arange(50))
        figure.savefig(io.BytesIO(), format="svg")


@case("report on an estimate", "loading, gzipped JSON, and as many bare plots", "estimate")
@case("report on a run", "loading, gzipped JSON, and as many bare plots", "table")
@case("report on a solution", "loading, gzipped JSON, and as many bare plots", "solution")
def show(large, kind):
    import gzip

    path = folder(kind, large)

    def yardstick():
        Path("plain.html").write_bytes(gzip.compress(bm.load(path).to_frame().write_json().encode(), 1))
        plot((path / "report.html").read_text().count("<img"))

    return Job(RESULTS[kind](large)[0], lambda: bm.show(path), yardstick, f"show {path}")


@case("play", "drawing the frames and saving them with Pillow")
def play(large):
    from PIL import Image

    env, steps = "CliffWalking-v1", 100 if large else 10
    path = stored("cliff", lambda path: bm.train(env, steps=10, seed=0, out=path))  # so short that it never arrives

    def yardstick():
        cliff, policy, frames = gym.make(env, render_mode="rgb_array"), bm.load(path).policy, []
        observation, _ = cliff.reset()
        for _ in range(steps):
            frames.append(Image.fromarray(cliff.render()))
            observation = cliff.step(policy(observation))[0]
        frames[0].save("plain.gif", save_all=True, append_images=frames[1:])

    return Job(f"{steps} frames", lambda: bm.play(path, steps=steps), yardstick, f"play {path} --steps {steps}")


@case("sweep", "a loop over `train`")
def sweep(large):
    seeds, alphas = 50 if large else 3, [0.05, 0.5]

    def yardstick():  # the leader is trained again on fresh seeds
        return [
            bm.train(SMALL_LAKE, alpha=alpha, seed=k, steps=200_000) for alpha in (*alphas, 0.5) for k in range(seeds)
        ]

    return Job(
        f"{3 * seeds} runs",
        lambda: bm.sweep(SMALL_LAKE, alpha=alphas, seeds=seeds, steps=200_000, workers=1),
        yardstick,
        f"sweep {SMALL_LAKE} --alpha 0.05,0.5 --seeds {seeds} --steps 2e5 --workers 1",
    )


@case("compare", "loading each run, and SciPy's bootstrap")
def compare(large):
    from scipy.stats import bootstrap, trim_mean

    settings = {"alpha": [0.05, 0.5], "seeds": 100 if large else 3, "steps": 2000, "workers": 1}
    path = stored(f"sweep-{large}", lambda path: bm.sweep(SMALL_LAKE, **settings, out=path))

    def yardstick():
        for variant in filter(Path.is_dir, path.iterdir()):
            scores = [bm.load(run).grade.score for run in variant.iterdir()]
            bootstrap([scores], lambda drawn, axis: trim_mean(drawn, 0.25, axis), n_resamples=2000, method="basic")

    return Job(f"{2 * settings['seeds']} runs", lambda: bm.compare(path), yardstick, f"compare {path}")
