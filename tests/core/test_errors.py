import numpy as np
import pytest

from bellmark.core.errors import InputError, number, unknown, whole_number


def test_the_nearest_name_is_offered_for_words_and_not_for_numbers():
    assert 'Did you mean "worn"?' in str(unknown("state", "wron", ["new", "worn"]))
    assert str(unknown("state", 25, range(3, 6))) == "There is no state 25. Choose from 3, 4, 5."


@pytest.mark.parametrize("check", [number, whole_number])
def test_only_finite_numbers_pass(check):
    assert [check("steps", value) for value in (1e6, np.int64(3), np.float32(2))] == [1_000_000, 3, 2]
    for value in (10**400, np.inf, np.nan, True, "3", None):
        with pytest.raises(InputError, match="steps must be"):
            check("steps", value)
