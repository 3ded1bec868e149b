import json
import shlex
from pathlib import Path

import polars as pl
import pytest

import bellmark as bm

EXPECTED = json.loads((Path(__file__).parents[1] / "cases" / "expected.json").read_text(encoding="utf-8"))
CASES = [case for case in EXPECTED if case["args"].startswith("solve ")]
HEADER = "state,action,next_state,probability,reward\n"


@pytest.mark.parametrize("method", ["auto", "value-iteration", "policy-iteration", "q-iteration"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["args"])
def test_expected_cases(case, method, command, cases, monkeypatch):
    monkeypatch.chdir(cases)
    arguments = shlex.split(case["args"])
    if "--horizon" in arguments and method == "policy-iteration":
        case = {"refusal_names": ["backward induction"]}
    finished = command(*arguments, "--method", method, "--json")
    if "refusal_names" in case:
        assert (finished.code, finished.out) == (2, "")
        message = finished.err.replace(Path(arguments[1]).name, "")
        assert all(word in message for word in case["refusal_names"]), message
        return
    result = finished.json
    for state, value in case.get("values", {}).items():
        assert result["values"][state] == (None if value is None else pytest.approx(value, abs=1e-5, rel=1e-6))
    assert case.get("policy", {}).items() <= result["policy"].items()
    assert result["start_value"] is None


def test_sepsis(command, data):
    folder = data / "icu-sepsis"
    result = command("solve", folder / "model.parquet", "--gamma", 1, "--start", folder / "start.csv", "--json").json
    assert result["start_value"] == pytest.approx(0.8751417, abs=5e-8)
    assert result["error_bound"] <= 1e-6


def test_summary_lists_terminal_and_doomed_states(command, cases):
    out = command("solve", cases / "models/dead-end.csv", "--gamma", 1, "--start", "a").out
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert {'Terminal "end"', 'Endless cost "pit"', "Start value -5", "a -5 detour inf", "pit -inf struggle"} <= set(
        lines
    )


def test_labels_stay_text(command, tmp_path):
    (tmp_path / "m.csv").write_text(HEADER + "=1+1,[red]go\x1b[2J,end,1,2\n=1+1,stay,end,1,0.5\n")
    out = command("solve", tmp_path / "m.csv", "--gamma", 1, "--table", tmp_path / "out.csv").out
    assert "[red]go\\x1b[2J" in out
    state, value, _, margin = pl.read_csv(tmp_path / "out.csv").row(0)
    assert (state, value, margin) == ("'=1+1", pytest.approx(2), pytest.approx(1.5))


def test_written_table_is_a_policy_that_earns_its_values(command, tmp_path):
    table = tmp_path / "lake.csv"
    solved = command("solve", "FrozenLake-v1", "--horizon", 100, "--table", table, "--json").json
    assert solved["start_value"] == pytest.approx(0.744190, abs=1e-6)
    assert bm.evaluate(bm.read_policy(table), "FrozenLake-v1").score == pytest.approx(solved["start_value"])


def test_costs_a_model_for_each_step_and_closing_values(command, tmp_path):
    header = HEADER.replace("reward", "cost")
    (tmp_path / "0.csv").write_text(header + "old,keep,old,1,2\nold,swap,new,1,5\nnew,keep,new,1,0\n")
    (tmp_path / "1.csv").write_text(header + "new,keep,new,1,0\nold,swap,new,1,1\nold,keep,old,1,2\n")
    (tmp_path / "last.csv").write_text("state,value\nold,10\nnew,0.5\n")
    options = ["--gamma", 1, "--minimize", "--column", "reward=cost", "--closing", tmp_path / "last.csv", "--json"]
    result = command("solve", tmp_path / "0.csv", tmp_path / "1.csv", *options).json
    assert result["values"] == {"old": 3.5, "new": 0.5}
    assert result["policy"]["old"] == "keep"


def test_average_needs_no_gamma(command, tmp_path):
    (tmp_path / "m.csv").write_text(HEADER + "a,go,b,1,1\nb,go,a,1,2\nb,stay,b,1,1.4\n")
    result = command("solve", tmp_path / "m.csv", "--average", "--json").json
    low, high = result["gain_bounds"]
    assert low <= 1.5 <= high <= low + 2e-6
    assert result["policy"] == {"a": "go", "b": "go"}


@pytest.mark.parametrize("options", [[], ["--horizon", 3]])
def test_a_run_folder_gives_the_solution_back(options, command, cases, tmp_path):
    arguments = ["solve", cases / "models/uneven-actions.csv", "--gamma", 0.5, "--out", tmp_path / "run", *options]
    values = command(*arguments, "--json").json["values"]
    loaded = bm.load(tmp_path / "run")
    assert dict(zip(loaded.mdp.states, loaded.q.max(axis=1), strict=True)) == pytest.approx(values)
    assert command(*arguments).code == 2
    assert command(*arguments, "--overwrite").code == 0


def test_the_table_never_replaces_the_model(command, tmp_path):
    model, text = tmp_path / "model.csv", "state,action,next_state,probability,reward\na,go,,1,1\n"
    model.write_text(text)
    assert command("solve", model, "--gamma", 1, "--table", model).code == 2
    assert model.read_text() == text


def test_a_function_that_makes_the_environment(command):
    solved = command("solve", "gymnasium.envs.toy_text:CliffWalkingEnv", "--json").json
    assert solved["start_value"] == pytest.approx(-13)
