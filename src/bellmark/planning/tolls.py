"""Bounds for γ = 1 from what each step costs. Where every step costs or may end, they need no further solve.

Give each pair the toll c = K P(end | s, a) − R(s, a), for a K that makes all tolls positive. Then W = K − V is the
total of the tolls to come. That limits the number of steps, and so how far a residual can add up.

With W = 0 in terminal states, W − P W = c + (Q − V). So if no residual exceeds ρ < c, then δ = ρ / (c − ρ) gives
T (V + δ W) ≤ V + δ W and T_π (V − δ W) ≥ V − δ W. Hence V − δ W ≤ V^π ≤ V* ≤ V + δ W.
"""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.rows import Rows
from bellmark.planning.backups import Bellman, Iterate, expectations

_SMALLEST = 1e-7  # of K and the rewards; a smaller toll allows too many steps to prove anything


class Toll(NamedTuple):
    least: float  # c, less its rounding error
    ceiling: float  # K

    def bound(self, current: Iterate) -> float:
        """On |V − V*| and |V − V^π|. V must be 0 in terminal states."""
        residual = current.size + current.noise
        if not residual < self.least / 2:
            return np.inf
        return residual / (self.least - residual) * (self.ceiling - float(current.values.min()))


def toll(bellman: Bellman, scale: float) -> Toll | None:
    """None if some step neither costs nor may end, or nearly so. `scale` is the size of an ordinary reward."""
    rows, ending = bellman.rows, _ending(bellman.rows)
    least = -float(rows.reward.max(where=ending == 0, initial=-scale))
    too_good = rows.reward > -least
    ceiling = float(((rows.reward[too_good] + least) / ending[too_good]).max(initial=0))
    if not least > _SMALLEST * max(ceiling, scale):
        return None
    return Toll(least - 4 * bellman.rounding * (ceiling + least), ceiling)


def ending_at_the_top(rows: Rows, values: Floats, width: float) -> Rows:
    """The model in which states within `width` of the most that any episode can earn end at once, with that.

    That is the least K for which no toll is negative, so no optimal value falls. Where a prize is all but certain, a
    policy can then no longer dither for 10¹⁰⁰ steps, each of which a bound would have to allow for.
    """
    ending = _ending(rows)
    if (rows.reward[ending == 0] > 0).any():
        return rows
    top = float((rows.reward[ending > 0] / ending[ending > 0]).max())
    top += 4 * Bellman(rows, 1.0).rounding * abs(top)
    if not (sure := np.repeat(values >= top - width, np.diff(rows.first_pair))).any():
        return rows
    next_state = rows.next_state.copy()
    next_state[np.repeat(sure, np.diff(rows.first_outcome))] = rows.terminal().argmax()
    return rows._replace(reward=np.where(sure, top, rows.reward), next_state=next_state)


def _ending(rows: Rows) -> Floats:
    """P(end | s, a)."""
    return expectations(rows, rows.terminal().astype(float))
