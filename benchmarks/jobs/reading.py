"""Reading"""

import gymnasium as gym
import numpy as np
import polars as pl

import bellmark as bm
from jobs import Job, case, plain, stored
from jobs.inputs import fishery, log_file, model_file, model_of, read_frame, write_frame
from jobs.simulators import LARGE_LAKE, SMALL_LAKE


@case("model, workbook", "Polars, then a SciPy matrix", "xlsx", 1500)
@case("model, Parquet", "Polars, then a SciPy matrix", "parquet", 70_000)
@case("model, CSV", "Polars, then a SciPy matrix", "csv", 70_000)
def model(large, suffix, stocks):
    path = model_file(fishery, stocks if large else 20, suffix)
    size, command = f"{70 * stocks:,} rows", f"solve {path} --gamma 0.1"
    return Job(size, lambda: bm.read_model(path, gamma=0.95), lambda: plain.model(path), command)


@case("model, decimal commas", "Polars, then a SciPy matrix")
def commas(large):
    source, style = model_file(fishery, 70_000 if large else 20), {"separator": ";", "decimal_comma": True}
    path = stored(f"{source.stem}-commas.csv", lambda path: read_frame(source).write_csv(path, **style))
    return Job(
        "4,900,000 rows",
        lambda: bm.read_model(path, gamma=0.95),
        lambda: plain.model_in(pl.read_csv(path, **style)),
        f"solve {path} --gamma 0.1",
    )


@case("model, arrays", "checking that rows add up to 1 and nothing is negative or NaN")
def arrays(large):
    P, R, _ = problem = fishery(140_000 if large else 20)

    def check():
        return np.allclose(P @ np.ones(len(R)), 1), P.data.min() >= 0, np.isfinite(R).all()

    return Job(f"{P.nnz:,} transitions", lambda: model_of(problem), check)


@case("model, functions", "a search that calls them and numbers the states")
def functions(large):
    most = 200 if large else 5

    def rent(cars, moved):
        here, there = cars[0] - moved, cars[1] + moved
        for chance, change in ((0.3, -1), (0.4, 0), (0.3, 2)):
            yield chance, (min(max(here + change, 0), most), min(max(there - change, 0), most)), -2.0 * abs(moved)

    def search():
        states, numbers, outcomes = [(0, 0)], {(0, 0): 0}, []
        for number, state in enumerate(states):
            for action in range(-2, 3):
                for chance, after, reward in rent(state, action):
                    if after not in numbers:
                        numbers[after] = len(states)
                        states.append(after)
                    outcomes += number, action, numbers[after], chance, reward
        return np.array(outcomes)

    size = f"{(most + 1) ** 2:,} states"
    return Job(size, lambda: bm.MDP.from_function((0, 0), range(-2, 3), rent, gamma=0.9), search)


@case("model, environment", "making it and flattening `P`")
def table(large):
    env = LARGE_LAKE if large else SMALL_LAKE
    command = f"solve {env} --gamma 0.1"
    return Job("10,000 states", lambda: bm.MDP.from_env(env), lambda: plain.table(gym.make(env)), command)


@case("policy, CSV", "Polars, then a dict")
def policy(large):
    states = pl.int_range(1_000_000 if large else 20, eager=True)
    path = stored(
        f"policy-{len(states)}.csv",
        lambda path: write_frame(pl.DataFrame({"state": "lot " + states.cast(str), "action": states % 7}), path),
    )

    def as_dict():
        return dict(zip(*(column.to_list() for column in read_frame(path)), strict=True))["lot 3"]

    return Job(f"{len(states):,} rows", lambda: bm.read_policy(path)("lot 3"), as_dict)


@case("model and start, CSV", "Polars, then a SciPy matrix, an array and a list of labels")
def start(large):
    n = 500_000 if large else 20
    cycle = {"state": np.arange(n), "action": 0, "next_state": np.arange(1, n + 1) % n, "probability": 1.0, "reward": 1}
    path = stored(f"cycle-{n}.csv", pl.DataFrame(cycle).write_csv)
    starts = stored(f"start-{n}.csv", pl.DataFrame({"state": np.arange(n), "probability": 1 / n}).write_csv)

    def yardstick():
        state, probability = read_frame(starts)
        return plain.model(path), np.bincount(state, probability), state.cast(str).to_list()

    return Job(
        f"{n:,} rows each",
        lambda: bm.read_model(path, gamma=0.9, start=starts),
        yardstick,
        f"solve {path} --gamma 0.1 --start {starts}",
    )


@case("log, workbook", "Polars, numbering labels and sorting", "xlsx", 50_000)
@case("log, Parquet", "Polars, numbering labels and sorting", "parquet", 3_000_000)
@case("log, CSV", "Polars, numbering labels and sorting", "csv", 3_000_000)
def log(large, suffix, rows):
    path = log_file(rows if large else 1000, suffix)
    return Job(f"{rows:,} rows", lambda: bm.read_log(path), lambda: plain.log(path))
