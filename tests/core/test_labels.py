import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bellmark.core.labels import Positions, spelled

PARTS = st.integers() | st.floats(allow_nan=False) | st.booleans() | st.text()
VALUES = st.integers() | st.floats(allow_nan=False) | st.lists(PARTS, min_size=1, max_size=3).map(tuple)


@given(VALUES)
def test_a_value_and_its_text_find_each_other(value):
    for text in (spelled(value), str(value)):
        assert Positions(["other", text]).find(value) == 1
        assert Positions(["other", value]).find(text) == 1


@pytest.mark.parametrize("given", [[1, 0], np.array([1.0, 0.0]), (np.int64(1), np.int64(0)), (True, np.False_)])
def test_an_observation_finds_its_label(given):
    assert Positions([(0, 1), (1, 0)]).find(given) == Positions(["(0, 1)", "(1, 0)"]).find(given) == 1


def test_an_equal_label_comes_first_and_other_text_is_another_label():
    positions = Positions(["1", 1, "1.0", "02"])
    assert [positions.find(label) for label in ("1", 1, "1.0", 2, "2", {"a": 1}, [{}])] == [0, 1, 2, *[None] * 4]


def test_both_ways_of_storing_an_accent_are_one_label():
    joined, apart = "l\u00e4uft", "la\u0308uft"
    assert Positions(["x", joined]).find(apart) == Positions(["x", apart]).find(joined) == 1
    assert Positions(["x", f"({apart}, 1)"]).find((joined, 1)) == 1
