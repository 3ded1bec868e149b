import numpy as np
import pytest
from PIL import Image, ImageSequence

from bellmark import InputError
from bellmark.formats import animation
from bellmark.formats.animation import write_gif


def test_frames_come_back_in_order_even_from_one_reused_array(tmp_path):
    colours = [(255, 0, 0), (0, 255, 0), (10, 20, 200)]

    def frames():
        frame = np.zeros((4, 6, 3), np.uint8)
        for colour in colours:
            frame[:] = colour
            yield frame

    write_gif(frames(), tmp_path / "a.gif", fps=5)
    with Image.open(tmp_path / "a.gif") as gif:
        read = [
            (frame.convert("RGB").getpixel((0, 0)), frame.info["duration"]) for frame in ImageSequence.Iterator(gif)
        ]
    assert read == list(zip(colours, [200, 200, 1500], strict=True))


@pytest.mark.parametrize(
    ("sides", "name", "message"),
    [
        ([], "a.gif", "no frame"),
        ([2, 3], "a.gif", "Frame 2 has the size"),
        ([0], "a.gif", "no picture"),
        ([5] * 5, "a.gif", "can hold 4 frames"),
        ([2], "missing/a.gif", "cannot be written"),
    ],
)
def test_refusals_leave_no_file(tmp_path, monkeypatch, sides, name, message):
    monkeypatch.setattr(animation, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match=message):
        write_gif([np.zeros((side, side, 3), np.uint8) for side in sides], tmp_path / name)
    assert not list(tmp_path.iterdir())
