"""A proof for γ = 1 that needs no further solve, where every step either costs or may end the episode.

Give each pair the toll c = K P(end | s, a) − R(s, a), for a K that makes all tolls positive. Then W = K − V is the
total of the tolls to come. That limits the number of steps, and so how far a residual can add up.

With W = 0 in terminal states, W − P W = c + (Q − V). So if no residual exceeds ρ < c, then δ = ρ / (c − ρ) gives
T (V + δ W) ≤ V + δ W and T_π (V − δ W) ≥ V − δ W. Hence V − δ W ≤ V^π ≤ V* ≤ V + δ W.
"""

from typing import NamedTuple

import numpy as np

from bellmark.planning.backups import Bellman, Iterate, action_values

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
    rows = bellman.rows
    ending = action_values(rows._replace(reward=np.zeros(len(rows.reward))), 1.0, rows.terminal().astype(float))
    least = -float(rows.reward.max(where=ending == 0, initial=-scale))
    too_good = rows.reward > -least
    ceiling = float(((rows.reward[too_good] + least) / ending[too_good]).max(initial=0))
    if not least > _SMALLEST * max(ceiling, scale):
        return None
    return Toll(least - 4 * bellman.rounding * (ceiling + least), ceiling)
