from bellmark.core.errors import unknown


def test_the_nearest_name_is_offered_for_words_and_not_for_numbers():
    assert 'Did you mean "worn"?' in str(unknown("state", "wron", ["new", "worn"]))
    assert str(unknown("state", 25, range(3, 6))) == "There is no state 25. Choose from 3, 4, 5."
