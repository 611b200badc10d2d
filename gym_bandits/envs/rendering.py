"""Pictures of an env's state, as text or as an RGB image."""

import math
from collections.abc import Sequence

import numpy as np

from gym_bandits.checks import Array

_COLOURS = {"@": (213, 94, 0), "G": (0, 158, 115), "S": (190, 220, 240), "#": (60, 60, 60), " ": (255, 255, 255)}
_FREE, _BAR = (230, 230, 230), (0, 114, 178)


def grid(picture: Sequence[str] | None, states: int, state: int, mode: str) -> str | Array:
    """One cell a state, with `@` at the agent. Without a picture the states fill a square."""
    width = len(picture[0]) if picture else math.ceil(math.sqrt(states))
    cells = np.array(list(("".join(picture or ()) or "." * states) + " " * (-states % width)))
    cells[state] = "@"
    cells = cells.reshape(-1, width)
    if mode == "ansi":
        return "".join("".join(row) + "\n" for row in cells)
    image = np.full((*cells.shape, 3), _FREE, np.uint8)
    for cell, colour in _COLOURS.items():
        image[cells == cell] = colour
    size = min(48, max(1, 768 // max(cells.shape)))
    image = image.repeat(size, 0).repeat(size, 1)
    if size > 4:
        image[::size] = image[:, ::size] = 255
    return image


def bars(means: Array, mode: str) -> str | Array:
    """The true mean of each arm, with the best marked."""
    best = means == means.max()
    if mode == "ansi":
        return "".join(f"arm {arm}: {mean:+.3f}{' *' * int(best[arm])}\n" for arm, mean in enumerate(means))
    levels = np.linspace(1, -1, 240)[:, None] * 1.1 * (np.abs(means).max() or 1)
    filled = (levels >= np.minimum(means, 0)) & (levels <= np.maximum(means, 0))
    image = np.where(filled[..., None], np.where(best[:, None], _COLOURS["G"], _BAR), 255).astype(np.uint8)
    size = max(1, 480 // len(means))
    image = image.repeat(size, 1)
    if size > 4:
        image[:, ::size] = 255
    image[120] = 60
    return image
