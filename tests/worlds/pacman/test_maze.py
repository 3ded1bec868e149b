import pytest
from hypothesis import given
from hypothesis import strategies as st

from bellmark import InputError
from bellmark.worlds.pacman.maze import parse_maze, read_maze

GOOD = "%%%%%\n%P.G%\n%%%%%"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%%%%%\n%P.x%\n%%%%%", "line 2, column 4: 'x'"),
        ("\n\n%%%%%\n%P\t.%\n%%%%%", r"line 4, column 3: a tab"),
        ("%%%%%\n%P.%\n%%%%%", "line 2, column 5: this line is 4 wide"),
        ("%%%%%\n%P. %%\n%%%%%", "line 2, column 6: this line is 6 wide"),
        ("%%%%%\n%P...\n%%%%%", "line 2, column 5: the outer wall"),
        ("%%%%%\n%P.P%\n%%%%%", "line 2, column 4: this is a second"),
        ("%%%%%\n%P%.%\n%%%%%", "line 2, column 4: Pacman cannot reach"),
        ("%%%%%\n% .G%\n%%%%%", "line 1, column 1: .* no Pacman"),
        ("%%%%%\n%P G%\n%%%%%", "line 1, column 1: .* no dot"),
        ("", "line 1, column 1: .* no Pacman"),
        ("%" * 300, "line 1, column 201: a maze has at most"),
    ],
)
def test_a_malformed_maze_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        parse_maze(text)


@pytest.mark.parametrize("text", [GOOD + "\n\n", "\n" + GOOD, "\ufeff" + GOOD, GOOD.replace("\n", "  \r\n")])
def test_files_as_editors_save_them(tmp_path, text):
    (tmp_path / "m").write_bytes(text.encode())
    assert read_maze(str(tmp_path / "m")) == parse_maze(GOOD)


def test_files_that_are_no_maze(tmp_path):
    (tmp_path / "m").write_bytes(b"%%%%%\n%P.\xe9%\n%%%%%")
    for layout, message in [(tmp_path / "m", "line 2, column 4"), (tmp_path, "cannot be read"), (3, "cannot be 3")]:
        with pytest.raises(InputError, match=message):
            read_maze(layout)
    with pytest.raises(InputError, match='"large", "medium", "tiny"'):
        read_maze("medum")


def test_shipped_mazes():
    sizes = {name: (maze := read_maze(name)).width * 100 + maze.height for name in ("tiny", "medium", "large")}
    assert sizes == {"tiny": 707, "medium": 2011, "large": 2713} and len(maze.find("G")) == 3


@given(st.integers(0, len(GOOD)), st.integers(0, 2), st.text("% .oPG\nx", max_size=2))
def test_any_edit_is_refused_or_playable(at, cut, new):
    try:
        maze = parse_maze(GOOD[:at] + new + GOOD[at + cut :])
    except InputError as error:
        assert "line" in str(error) and "column" in str(error)
    else:
        assert maze.exits[maze.find("P")[0]]


def test_a_maze_may_be_given_as_indented_text():
    assert read_maze("\r\n    %%%%\r\n    %P.%\r\n    %%%%\r\n") == parse_maze("%%%%\n%P.%\n%%%%")
    with pytest.raises(InputError, match="line 2, column 5"):
        read_maze("  %%%%\n  %Px%\n  %%%%")
