from bellmark.lessons import features
from bellmark.lessons.catalogue import lesson


def test_the_table_fails_where_features_succeed(monkeypatch):
    monkeypatch.setattr(features, "_TABLE_GAMES", 500)
    monkeypatch.setattr(features, "_TEST_GAMES", 20)
    wins = lesson("features").results["wins"]
    assert wins.pop("table, medium maze") == 0 and min(wins.values()) >= 0.8
