"""Summaries over seeds that one lucky or failed run cannot sway (after Agarwal and others, 2021)."""

from typing import Any

import numpy as np

from bellmark.core.arrays import Floats

RESAMPLES = 2000
LEVEL = 0.05
FEWEST_FOR_AN_INTERVAL = 3


def interquartile_mean(scores: Floats) -> Floats:
    """The mean of the middle half, along the last axis."""
    n = scores.shape[-1]
    return np.sort(scores, axis=-1)[..., n // 4 : n - n // 4].mean(axis=-1)


def bootstrap(scores: Floats, resamples: int = RESAMPLES, seed: int = 0) -> Floats:
    """The interquartile mean of each resample of the seeds, which are the last axis."""
    n, rng = scores.shape[-1], np.random.default_rng(seed)
    ordered = np.sort(scores, axis=-1)  # so that the order of the runs changes nothing
    middles = (np.sort(rng.integers(n, size=n))[n // 4 : n - n // 4] for _ in range(resamples))
    return np.stack([ordered[..., middle].mean(axis=-1) for middle in middles], axis=-1)


def interval(scores: Floats, resamples: int = RESAMPLES) -> Floats | None:
    """A 95% interval of the interquartile mean, as (low, high) along the first axis.

    Plain percentiles are too narrow for few seeds, so they are moved out as Student's t would (Hesterberg, 2015).
    """
    from scipy.special import ndtr, stdtrit

    n = scores.shape[-1]
    if n < FEWEST_FOR_AN_INTERVAL:
        return None
    tail = ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, LEVEL / 2))
    return np.quantile(bootstrap(scores, resamples), [tail, 1 - tail], axis=-1, method="nearest")


def beats(ahead: Floats, behind: Floats, n_variants: int) -> bool:
    """Whether the seeds establish the gap. Both the ranks and the interquartile means must show it.

    The leader was picked after looking, so the level is shared among all the pairs that might have been compared.
    """
    from scipy.stats import PermutationMethod, mannwhitneyu

    if min(len(ahead), len(behind)) < 2:
        return False
    level = LEVEL / (n_variants * (n_variants - 1))  # one side of each pair
    few: Any = PermutationMethod(n_resamples=20_000, rng=0) if max(len(ahead), len(behind)) <= 8 else "asymptotic"
    ranks = (np.unique(np.r_[ahead, behind], return_inverse=True)[1]).astype(float)  # which makes −∞ a number
    if not mannwhitneyu(ranks[: len(ahead)], ranks[len(ahead) :], alternative="greater", method=few).pvalue <= level:
        return False
    return bool((bootstrap(ahead, seed=1) <= bootstrap(behind, seed=2)).mean() <= LEVEL / 2)
