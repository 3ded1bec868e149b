"""A comparison as text, as figures and as a page."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.text import aligned, printable
from bellmark.report.figures import ORANGE, Panel, steps_axis
from bellmark.report.verdicts import Card, Verdict, between, number
from bellmark.sweeps.statistics import interquartile_mean, interval
from bellmark.sweeps.trials import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bellmark.report.page import Table
    from bellmark.sweeps.comparison import Comparison, Standing

_ABOUT = "A score is the interquartile mean over seeds, with a bootstrap interval. Steps and seconds are medians."
_MOST_CURVES, _MOST_ROWS, _CURVE_POINTS, _CURVE_RESAMPLES = 8, 30, 60, 400


def as_text(comparison: "Comparison") -> str:
    def cells(row: "Standing", name: str, remark: str) -> tuple[str, ...]:
        ends = "{:.5g} to {:.5g}".format(*row.interval) if row.interval else ""
        return name, f"{row.seeds:,}", f"{row.score:.5g}", ends, f"{row.steps:,.0f}", f"{row.seconds:.2f}", remark

    lines: list[Sequence[str]] = [("variant", "seeds", "score", "95% interval", "steps", "seconds", "")]
    lines += [cells(row, row.variant, "behind" * row.behind) for row in comparison.standings]
    if comparison.fresh:
        lines.append(cells(comparison.fresh, "the leader on fresh seeds", ""))
    optimum = "" if comparison.optimum is None else f", optimum {comparison.optimum:.5g}"
    notes = [printable(note, 400) for note in comparison.notes]
    return "\n".join([printable(comparison.env, 200) + optimum, "", aligned(lines, "<>>>>><"), "", _ABOUT, *notes])


def verdict(comparison: "Comparison") -> Verdict:
    cards = [
        Card(f"Leader: {row.variant}", number(row.score), between(row.interval)) for row in comparison.standings[:1]
    ]
    if fresh := comparison.fresh:
        cards.append(Card(f"The same on {fresh.seeds:,} fresh seeds", number(fresh.score), between(fresh.interval)))
    if comparison.optimum is not None:
        cards.append(Card("Optimum", number(comparison.optimum), "the best of any policy"))
    return Verdict(comparison.env, _ABOUT, cards, comparison.notes)


def tables(comparison: "Comparison") -> list["Table"]:
    from bellmark.report.page import Table

    about = "A variant is behind where the seeds establish that the leader is better."
    return [Table("Variants", comparison.to_frame(), about), Table("Runs", comparison.runs)]


def panels(comparison: "Comparison") -> list[Panel]:
    rows = comparison.standings[:_MOST_ROWS]

    def optimum(line: Callable[..., object]) -> None:
        if comparison.optimum is not None:
            line(comparison.optimum, color=ORANGE, linestyle="--", linewidth=1, label="optimum")

    def scores(axes: "Axes") -> None:
        for position, row in enumerate(rows):
            colour = f"C{position}" if position < _MOST_CURVES else "grey"
            axes.plot(row.interval or [row.score] * 2, [position] * 2, color=colour, linewidth=3)
            axes.plot(row.score, position, "o", color=colour)
        optimum(axes.axvline)
        axes.set_yticks(range(len(rows)), [printable(row.variant, 44) for row in rows])
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.grid(alpha=0.25, axis="x")

    def curves(column: str, axes: "Axes") -> None:
        spans: list[float] = []
        for position, row in enumerate(rows[:_MOST_CURVES]):
            steps, values = _on_common_steps(comparison.trials[row.variant], column)
            axes.plot(steps, interquartile_mean(values), color=f"C{position}", label=printable(row.variant, 44))
            if (band := interval(values, _CURVE_RESAMPLES)) is not None:
                axes.fill_between(steps, *band, color=f"C{position}", alpha=0.18, linewidth=0)
            spans += steps.tolist()
        if column != "regret":
            optimum(axes.axhline)
        axes.legend(frameon=False, fontsize=8)
        steps_axis(axes, [] if column == "regret" else spans)

    def known(column: str) -> bool:
        trials = [trial for row in rows[:_MOST_CURVES] for trial in comparison.trials[row.variant]]
        return bool(trials) and all((~np.isnan(trial.curves[column])).any() for trial in trials)

    found = [Panel("Scores, with 95% intervals", scores, max(3.4, 1 + 0.27 * len(rows)))]
    titles = {"score": "Score while learning", "return": "Return while exploring", "regret": "Cumulative regret"}
    return found + [Panel(title, partial(curves, column)) for column, title in titles.items() if known(column)]


def _on_common_steps(trials: Sequence[Trial], column: str) -> tuple[Floats, Floats]:
    """Steps, and a row of the runs' values at each. A run that has ended keeps its last value."""
    series = [
        (t.curves["steps"][known], t.curves[column][known]) for t in trials for known in [~np.isnan(t.curves[column])]
    ]
    ends = [steps[-1] for steps, _ in series]
    last = min(ends) if column == "regret" else max(ends)  # a total that stops growing would look like none
    grid = np.geomspace(min(max(1, *(steps[0] for steps, _ in series)), max(last, 1)), max(last, 1), _CURVE_POINTS)
    return grid, np.column_stack([np.interp(grid, steps, values) for steps, values in series])
