import numpy as np
import pytest
from scipy.stats import trim_mean

from bellmark.sweeps.statistics import beats, interquartile_mean, interval


@pytest.mark.parametrize("n", [1, 3, 4, 7, 10, 101])
def test_the_interquartile_mean_is_scipys_trimmed_mean(n):
    scores = np.random.default_rng(n).normal(size=n)
    assert interquartile_mean(scores) == pytest.approx(trim_mean(scores, 0.25))


@pytest.mark.parametrize("n", [5, 20])
def test_intervals_cover_the_centre(n):
    low, high = interval(np.random.default_rng(0).normal(size=(1000, n)))
    assert 0.89 <= ((low < 0) & (high > 0)).mean() <= 0.98


def test_equal_variants_seldom_have_a_winner():
    rng = np.random.default_rng(0)
    pairs = [sorted(rng.normal(size=(2, 10)), key=interquartile_mean, reverse=True) for _ in range(300)]
    assert sum(beats(*pair, 2) for pair in pairs) <= 21


def test_a_gap_needs_enough_seeds():
    assert [beats(np.full(n, 1.0), np.zeros(n), 2) for n in (1, 3, 5, 30)] == [False, False, True, True]
    assert not beats(np.ones(30), np.ones(30), 2)
    assert beats(np.full(6, -13.0), np.full(6, -np.inf), 2)
