"""Pictures of an env's state, as text or as an RGB image."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
lazy import matplotlib
lazy from PIL import Image, ImageDraw, ImageFont

from gym_bandits.checks import Array

# What a picture's characters mean, and their colours. Any other is drawn as it is, on a free cell.
CELLS = {
    "S": ("start", (190, 220, 240)),
    "G": ("goal", (110, 205, 170)),
    "#": ("wall", (60, 60, 60)),
    "H": ("hole", (120, 120, 150)),
    "C": ("cliff", (120, 120, 150)),
    "↑": ("wind of 1", (240, 232, 200)),
    "⇈": ("wind of 2", (236, 214, 140)),
    "⇄": ("left and right are swapped", (236, 214, 140)),
}
_AGENT = (213, 94, 0)
_FREE = (232, 232, 232)
_BAR = (0, 114, 178)
_INK = (40, 40, 40)
_LEAST_WIDTH = 320
_LINE = 20


def grid(picture: Sequence[str] | None, states: int, state: int, mode: str) -> str | Array:
    """One cell a state, with `@` or a disc at the agent. Without a picture the states fill a square."""
    width = len(picture[0]) if picture else math.ceil(math.sqrt(states))
    cells = "".join(picture) if picture else "." * states + " " * (-states % width)
    if mode == "ansi":
        cells = f"{cells[:state]}@{cells[state + 1 :]}"
        return "".join(cells[first : first + width] + "\n" for first in range(0, len(cells), width))
    size = min(64, max(1, 768 // max(width, len(cells) // width)))
    image, pen = _opened(_board(cells, width, size, is_numbered=not picture))
    row, column = divmod(state, width)
    centre = ((column + 0.5) * size, (row + 0.5) * size)
    radius = max(2, 0.26 * size)
    pen.ellipse([centre[0] - radius, centre[1] - radius, centre[0] + radius, centre[1] + radius], fill=_AGENT)
    return np.array(image)


def bars(means: Array, pulled: int, mode: str) -> str | Array:
    """The true mean of each arm, with the best and the last one pulled marked. Before any pull, `pulled` is −1."""
    best = means == means.max()
    if mode == "ansi":
        marks = [(" *" if best[arm] else "") + (" <- pulled" if arm == pulled else "") for arm in range(len(means))]
        return "".join(f"arm {arm}: {mean:+.3f}{marks[arm]}\n" for arm, mean in enumerate(means))
    image, pen = _opened(np.full((300, 480, 3), 255, np.uint8))
    size = 480 / len(means)
    scale = 100 / (np.abs(means).max() or 1)
    axis = 124
    for arm in [*range(0, len(means), 1 + len(means) // 480), int(means.argmax())]:
        left = arm * size
        top = axis - means[arm] * scale
        box = left + 0.1 * size, min(top, axis), left + 0.9 * size, max(top, axis)
        pen.rectangle(box, fill=CELLS["G"][1] if best[arm] else _BAR)
        if size >= 40:
            place = left + size / 2, top + (-10 if means[arm] >= 0 else 10)
            pen.text(place, f"{means[arm]:.2f}", _INK, _font(12), anchor="mm")
    pen.line((0, axis, 480, axis), _INK)
    if pulled >= 0:
        pen.circle(((pulled + 0.5) * size, 260), 11, fill=_AGENT)
    for arm in range(len(means)) if size >= 20 else ():
        pen.text(((arm + 0.5) * size, 260), str(arm), "white" if arm == pulled else _INK, _font(13), anchor="mm")
    pen.text((4, 290), "true means; green: the best arm; orange: just pulled", _INK, _font(13), anchor="lm")
    return np.array(image)


@functools.lru_cache(maxsize=4)
def _board(cells: str, width: int, size: int, is_numbered: bool) -> Array:
    """All but the agent, with a key below."""
    characters = np.array(list(cells)).reshape(-1, width)
    colours = np.where((characters == " ")[..., None], 255, np.array(_FREE, np.uint8))
    for character, (_, colour) in CELLS.items():
        colours[characters == character] = colour
    board = colours.repeat(size, 0).repeat(size, 1)
    if size > 4:
        board[::size] = board[:, ::size] = 255
    key = [("●", "agent", _AGENT)] + [(one, name, colour) for one, (name, colour) in CELLS.items() if one in cells]
    margins = (0, _LINE * (len(key) // 2 + len(key) % 2) + 8), (0, max(0, _LEAST_WIDTH - board.shape[1])), (0, 0)
    image, pen = _opened(np.pad(board, margins, constant_values=255))
    for place, character in enumerate(cells if size >= 16 else ""):
        if (label := str(place) if is_numbered and character == "." else character) not in ". #":
            corner = (place % width + 0.08) * size, (place // width + 0.04) * size
            pen.text(corner, label, _INK, _font(max(8, size // (4 if is_numbered else 3))))
    for place, (character, name, colour) in enumerate(key):
        left = 4 + 90 * (place % 2)
        top = len(board) + 6 + _LINE * (place // 2)
        pen.rectangle((left, top, left + 14, top + 14), fill=colour)
        pen.text((left + 7, top + 7), character.strip("●#"), _INK, _font(11), anchor="mm")
        pen.text((left + 20, top + 7), name, _INK, _font(13), anchor="lm")
    return np.array(image)


def _opened(pixels: Array) -> tuple[Any, Any]:
    image = Image.fromarray(pixels.copy())
    return image, ImageDraw.Draw(image)


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf", size)
