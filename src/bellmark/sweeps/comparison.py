"""Variants side by side, and whether their seeds show a winner."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import InputError
from bellmark.core.paths import user_path
from bellmark.sweeps.statistics import beats, interquartile_mean, interval
from bellmark.sweeps.trials import Trial

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


class Standing(NamedTuple):
    variant: str
    seeds: int
    score: float
    """The interquartile mean over the seeds."""
    interval: tuple[float, float] | None
    steps: float
    seconds: float
    behind: bool = False
    """Whether the seeds establish that it is worse than the leader."""


class Failure(NamedTuple):
    variant: str
    seed: int
    error: str


def scores_of(trials: Sequence[Trial]) -> Floats:
    return np.array([trial.score for trial in trials if trial.score is not None], dtype=float)


def standing(variant: str, trials: Sequence[Trial]) -> Standing:
    scores = scores_of(trials)
    ends = interval(scores)
    steps, seconds = np.median([(trial.steps, trial.seconds) for trial in trials], axis=0).tolist()
    return Standing(
        variant,
        len(scores),
        float(interquartile_mean(scores)),
        ends if ends is None else (*ends.tolist(),),
        steps,
        seconds,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Variants side by side, best first, and whether their seeds show a winner."""

    env: str
    trials: Mapping[str, Sequence[Trial]]
    """The runs of each variant."""
    failures: Sequence[Failure] = ()
    fresh_trials: Mapping[str, Sequence[Trial]] = field(default_factory=dict)
    """Runs on seeds that played no part in picking the leader."""
    interrupted: bool = False

    @cached_property
    def standings(self) -> list[Standing]:
        """Best first."""
        scores = {variant: scores_of(trials) for variant, trials in self.trials.items()}
        scored = [standing(variant, self.trials[variant]) for variant in scores if len(scores[variant])]
        ranked = sorted(scored, key=lambda row: (-row.score, row.variant))
        return ranked[:1] + [
            row._replace(behind=beats(scores[ranked[0].variant], scores[row.variant], len(ranked)))
            for row in ranked[1:]
        ]

    @property
    def leader(self) -> str | None:
        return self.standings[0].variant if self.standings else None

    @property
    def winner(self) -> str | None:
        """The leader, if the seeds establish that it is better than every other variant."""
        return self.leader if len(self.standings) > 1 and all(row.behind for row in self.standings[1:]) else None

    @cached_property
    def fresh(self) -> Standing | None:
        """The leader again, on fresh seeds. Its place in `standings` flatters it, since it was picked for that."""
        trials = self.fresh_trials.get(self.leader or "", ())
        return standing(self.leader, trials) if self.leader and len(scores_of(trials)) else None

    @property
    def optimum(self) -> float | None:
        return next((trial.optimum for trials in self.trials.values() for trial in trials), None)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = ["The sweep was interrupted, and these are the runs that had finished."] * self.interrupted
        if self.winner:
            notes.append(f"The winner is {self.winner}.")
        elif level := [row.variant for row in self.standings[1:] if not row.behind]:
            others = level[0] if len(level) == 1 else f"{len(level)} others"
            notes.append(f"No winner: these seeds cannot tell {self.leader} from {others}.")
        if unscored := sum(trial.score is None for trials in self.trials.values() for trial in trials):
            notes.append(f"{unscored:,} of the runs have no score and are left out: they are unfinished or too short.")
        for error in list(dict.fromkeys(failure.error for failure in self.failures))[:10]:
            first, *more = [failure for failure in self.failures if failure.error == error]
            notes.append(
                f"Failed: {first.variant}, seed {first.seed}{f', and {len(more):,} more' * bool(more)}: {error}"
            )
        return tuple(notes)

    def to_frame(self) -> "pl.DataFrame":
        """A row for each variant, best first."""
        import polars as pl

        rows = [(*row[:3], *(row.interval or (None, None)), *row[4:]) for row in self.standings]
        numbers = dict.fromkeys(("score", "low", "high", "steps", "seconds"), pl.Float64)
        schema: Any = {"variant": pl.String, "seeds": pl.Int64} | numbers | {"behind": pl.Boolean}
        return pl.DataFrame(rows, schema, orient="row")

    @property
    def runs(self) -> "pl.DataFrame":
        """A row for each run."""
        import polars as pl

        rows = [(name, t.seed, t.score, t.steps, t.seconds) for name, trials in self.trials.items() for t in trials]
        schema: Any = {"variant": str, "seed": int, "score": float, "steps": int, "seconds": float}
        return pl.DataFrame(rows, schema, orient="row")

    def summary(self) -> dict[str, Any]:
        """The figures that `--json` prints."""
        lists = {"variants": self.standings, "failures": self.failures}
        found = {name: [row._asdict() for row in rows] for name, rows in lists.items()}  # type: ignore[attr-defined]
        named = {name: getattr(self, name) for name in ("env", "optimum", "leader", "winner", "interrupted", "notes")}
        return named | found | {"fresh": self.fresh and self.fresh._asdict(), "runs": self.runs.to_dicts()}

    def plot(self) -> "Figure":
        """Scores and learning curves, as interquartile means with their intervals."""
        from matplotlib import pyplot

        from bellmark.report.figures import drawn
        from bellmark.sweeps.display import panels

        return drawn(panels(self), pyplot.figure)

    def write(self, path: str | os.PathLike[str]) -> Path:
        """Write the figures as an image, or with the ending .html as a page that has the tables too."""
        from matplotlib.figure import Figure

        from bellmark.report.figures import drawn
        from bellmark.report.page import page, write_page
        from bellmark.sweeps.display import panels, tables, verdict

        path = user_path(path)
        if path.suffix.lower() != ".html":
            try:
                drawn(panels(self), Figure).savefig(path, dpi=130)
            except OSError as error:
                raise InputError(f"{path} cannot be written ({error.strerror}).") from None
            return path
        settings = {variant: trials[0].settings for variant, trials in self.trials.items()}
        return write_page(page(verdict(self), panels(self), tables(self), settings), path)

    def __repr__(self) -> str:
        from bellmark.sweeps.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from bellmark.report.page import notebook
        from bellmark.sweeps.display import tables, verdict

        return notebook(verdict(self), tables(self), rows=50)
