"""Which states lead to which, by SciPy's graph searches."""

from typing import Any

import numpy as np

from bellmark.core.arrays import Floats, Ints


def graph(source: Ints, target: Ints, n_states: int) -> Any:
    """A sparse matrix with a link from each of `source` to the same entry of `target`."""
    from scipy.sparse import coo_array

    links = source.astype(np.int32), target.astype(np.int32)
    return coo_array((np.ones(len(source)), links), shape=(n_states, n_states)).tocsr()


def steps_from(origins: Ints, links: Any) -> Floats:
    """The fewest links from any of `origins` to each state, and ∞ where there is no way."""
    from scipy.sparse.csgraph import dijkstra

    return dijkstra(links, indices=origins, unweighted=True, min_only=True)
