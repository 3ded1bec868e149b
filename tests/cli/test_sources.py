import pytest

import bellmark as bm
from bellmark.cli.sources import is_file_argument, load_log, load_model


def test_a_file_is_told_from_an_environment():
    assert all(map(is_file_argument, ["modle.csv", "data/model.XLSX", "./model", "a/b/c", r"C:\models\m.csv"]))
    assert not any(map(is_file_argument, ["Taxi-v4", "Taxi", "bellmark/Maze-v0", "my.envs:ALE/Pong-v5"]))


def test_a_missing_file_gets_a_message_about_the_file():
    with pytest.raises(bm.InputError, match=r"no file modle\.csv"):
        load_model("modle.csv", gamma=1)


def test_an_environment_takes_a_start_and_arguments():
    mdp = load_model("FrozenLake-v1", gamma=None, start="14", env_arg=["map_name=8x8"])
    assert (mdp.gamma, len(mdp.states), mdp.start[14]) == (1, 64, 1)


@pytest.mark.parametrize(("bins", "edges"), [("2", (2.5,)), ("x=2", (2.5,)), ("x=2,", (2,)), ("x=-1,3.5", (-1, 3.5))])
def test_bins(tmp_path, bins, edges):
    (tmp_path / "log.csv").write_text("x,action,reward,done\n" + "".join(f"{x},go,0,1\n" for x in (1, 2, 2.5, 4)))
    assert load_log([str(tmp_path / "log.csv")], column=["state=x"], bins=[bins]).edges == {"x": edges}
