"""Models and logs of other kinds than those in problems.py and fitting.py, on which the methods were tuned."""

from pathlib import Path

import numpy as np
import polars as pl
from problems import Problem, assemble

import bellmark as bm
from jobs import stored


def fishery(stocks: int, gamma: float = 0.95) -> Problem:
    """Ten quotas and seven kinds of season. Growth multiplies, so moves are long but not random."""
    stock, share = np.arange(stocks)[:, None] / stocks, np.arange(10) / 15
    left, seasons = (stock * (1 - share))[:, :, None], np.exp(0.1 * np.arange(-3, 4))
    grown = np.clip((left + 0.6 * left * (1 - left)) * seasons * stocks + 1, 0, stocks - 1).astype(int)
    return assemble(grown, np.array([1, 6, 15, 20, 15, 6, 1]) / 64, 10 * np.sqrt(stock * share) - 3 * share, gamma)


def ward(beds: int, gamma: float = 0.99) -> Problem:
    """Two kinds of patient, each admitted or turned away, who leave in proportion to their number."""
    first, second = np.divmod(here := np.arange(beds * beds), beds)
    admit = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * np.c_[first < beds - 1, second < beds - 1][:, None]
    leaving = np.repeat(0.3 * np.c_[first, second][:, None] / beds, 4, axis=1)
    chances = np.concatenate([admit * [0.2, 0.15], leaving], axis=2)
    chances = np.concatenate([chances, 1 - chances.sum(axis=2, keepdims=True)], axis=2)
    successors = np.clip(here[:, None, None] + np.tile([beds, 1, -beds, -1, 0], (4, 1)), 0, beds * beds - 1)
    return assemble(successors, chances, admit @ [1.0, 1.5] - ((first + second) / beds)[:, None] ** 2 * 8, gamma)


def helpdesk(places: int, gamma: float = 0.9999) -> Problem:
    """One long queue with three speeds of service: a random walk along a line."""
    waiting = np.arange(places)[:, None]
    successors = np.repeat(np.clip(waiting + np.array([1, -1, 0]), 0, places - 1)[:, None], 3, axis=1)
    chances = np.array([(0.31, served, 0.69 - served) for served in (0.29, 0.32, 0.37)])
    return assemble(successors, chances, -np.sqrt(waiting) / 100 - [0, 0.05, 0.2], gamma)


def voyage(ports: int) -> Problem:
    """Four routes from each port, on which storms may set a ship back. It ends at port 0."""
    rng = np.random.default_rng(0)
    successors = np.arange(ports)[:, None, None] * rng.uniform([0.8, 0.9, 0.9], [1, 1, 1.2], (ports, 4, 3))
    costs = rng.uniform(1, 3, (ports, 4)) * (np.arange(ports) > 0)[:, None]
    return assemble(np.minimum(successors, ports - 1), rng.dirichlet([4, 2, 1], (ports, 4)), -costs, 1.0)


def flight(seats: int, days: int = 30) -> Problem:
    """Five fares for the seats that are left. The day is part of the state, so no state comes twice."""
    day, left = np.divmod(np.arange((days + 1) * seats), seats)
    fare = 1 + np.arange(5) / 2
    sold = np.minimum(left[:, None, None], np.arange(4) * np.ceil(seats / days / fare**2)[:, None]).astype(int)
    sold[day == days] = 0
    successors = (np.minimum(day + 1, days) * seats + left)[:, None, None] - sold
    return assemble(successors, np.full(4, 0.25), fare * sold.mean(axis=2) * (1 + day / days)[:, None] / seats, 1.0)


def exchange(prices: int) -> Problem:
    """When to swap one asset for another, whose log prices walk on a grid. The last state is after the swap."""
    first, second = np.divmod(np.arange(n := prices * prices), prices)
    successors, R = np.full((n + 1, 2, 4), n), np.zeros((n + 1, 2))
    for outcome, (up, across) in enumerate([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        successors[:n, 0, outcome] = (first + up).clip(0, prices - 1) * prices + (second + across).clip(0, prices - 1)
    R[:n, 1] = np.exp(first / prices) - np.exp(second / prices)
    return assemble(successors, np.full(4, 0.25), R, 1 - 4 / n)


def model_of(problem: Problem) -> bm.MDP:
    return bm.MDP.from_arrays(problem.P, problem.R, gamma=problem.gamma)


def model_file(family, size: int, suffix: str = "parquet") -> Path:
    def write(path: Path) -> None:
        P, R, _ = family(size)
        state, action = np.divmod(pair := P.tocoo().row, R.shape[1])
        columns = {"state": state, "action": action, "next_state": P.indices, "probability": P.data}
        write_frame(pl.DataFrame(columns | {"reward": R.ravel()[pair].round(4)}), path)

    return stored(f"{family.__name__}-{size}.{suffix}", write)


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    {".csv": frame.write_csv, ".parquet": frame.write_parquet, ".xlsx": frame.write_excel}[path.suffix](path)


def read_frame(path: Path) -> pl.DataFrame:
    return {".csv": pl.read_csv, ".parquet": pl.read_parquet, ".xlsx": pl.read_excel}[path.suffix](path)


def log_file(rows: int, suffix: str = "csv", levels: int = 0) -> Path:
    """Offers made to customers week by week, so that episodes are interleaved. States and actions have names."""

    name, levels = f"log-{rows}{f'-{levels}' * bool(levels)}.{suffix}", levels or 3 + int(rows**0.5)

    def write(path: Path) -> None:
        rng, weeks = np.random.default_rng(0), []
        customer, level = np.arange(rows // 10), rng.integers(levels, size=rows // 10)
        for week in range(100):
            offer, gone = rng.integers(3, size=len(level)), rng.random(len(level)) < 0.15 - 0.1 * level / levels
            after = np.clip(level + offer - 1 + rng.integers(-3, 4, len(level)), 0, levels - 1)
            reward = (10 * level / levels - offer / 5 + rng.normal(size=len(level))).round(2)
            step = {"episode": customer, "step": week, "state": level, "action": offer, "reward": reward}
            weeks.append(pl.DataFrame(step | {"next_state": after, "terminated": gone}))
            customer, level = customer[~gone], after[~gone]
        names = {"state": "tier {}", "next_state": "tier {}", "action": "offer {}"}
        write_frame(pl.concat(weeks).with_columns(**{key: pl.format(text, key) for key, text in names.items()}), path)

    return stored(name, write)
