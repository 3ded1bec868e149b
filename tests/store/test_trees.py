import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from bellmark.store.trees import decoder, encode, is_plain

LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.just("$array")
LABELS = st.recursive(LEAVES, lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3), max_leaves=5)
TREES = st.recursive(LABELS, lambda inner: st.lists(inner) | st.dictionaries(LABELS, inner), max_leaves=8)


def there_and_back(value, arrays):
    return json.loads(json.dumps(encode(value, arrays), allow_nan=False), object_hook=decoder(arrays or {}))


@given(TREES)
def test_plain_values_come_back_equal(tree):
    assert there_and_back(tree, {}) == tree


@pytest.mark.parametrize("arrays", [None, {}])
def test_spaces_and_arrays_come_back_equal(arrays):
    inner = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary([2, 2]), spaces.MultiDiscrete([2, 5])])
    space = spaces.Dict([("z", spaces.Box(-np.inf, 1, (2, 3))), ("a", inner)])
    again, letters = there_and_back([space, np.array([[b"S", b"G"]])], arrays)
    assert (again, list(again), letters.tolist()) == (space, list(space), [[b"S", b"G"]])


def test_code_and_objects_are_not_plain():
    assert not any(map(is_plain, [len, [object()], np.array([{}]), {"a": lambda: 0}]))
