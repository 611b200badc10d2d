"""Grids drawn in text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gym_bandits import checks
from gym_bandits.checks import Array

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1), (-1, 1), (1, 1), (1, -1), (-1, -1))  # Up, right, down, left; diagonals.


def read(layout: str | Sequence[str]) -> list[str]:
    """The rows of a map, without the white space around them."""
    if isinstance(layout, Sequence) and not isinstance(layout, str) and all(isinstance(row, str) for row in layout):
        layout = "\n".join(layout)
    if not isinstance(layout, str):
        raise ValueError(f"layout must be text or a list of rows, not {layout!r}")
    rows = [row.strip() for row in layout.removeprefix("\ufeff").strip().splitlines()]
    for number, row in enumerate(rows, 1):
        if strangers := set(row) - set("SG#."):
            raise ValueError(f"row {number} of the layout has {min(strangers)!r}; a cell is one of S, G, # and .")
        if len(row) != len(rows[0]):
            raise ValueError(f"row {number} of the layout has {len(row)} cells, but row 1 has {len(rows[0])}")
    for cell, meaning in (("S", "start"), ("G", "goal")):
        if not any(cell in row for row in rows):
            raise ValueError(f"the layout has no {meaning}: no row has {cell!r}")
    return rows


def grid(rows: list[str], moves: Array, chances: Array) -> dict[str, Any]:
    """The arguments of a `FiniteMDP` in which a step costs 1. Cell (row, column) is state row × width + column.

    `moves[state, action, outcome]` is a (down, right) displacement, which happens with `chances[outcome]`.
    """
    height = len(rows)
    width = len(rows[0])
    checks.fits("the layout's number of outcomes", height, width, *moves.shape[1:3])
    cells = np.array(list("".join(rows)))
    state, action, outcome = np.indices((height * width, *moves.shape[1:3]))
    row = np.clip(state // width + moves[..., 0], 0, height - 1)
    column = np.clip(state % width + moves[..., 1], 0, width - 1)
    outside = np.isin(cells, ["G", "#"])[state]  # Never occupied during an episode.
    next_state = np.where(outside | (cells[row * width + column] == "#"), state, row * width + column)
    outcomes = {
        "state": state,
        "action": action,
        "probability": chances[outcome],
        "next_state": next_state,
        "reward": np.where(outside, 0.0, -1.0),
        "terminated": outside | (cells[next_state] == "G"),
    }
    start = (cells == "S") / np.sum(cells == "S")
    return {name: column.ravel() for name, column in outcomes.items()} | {"start": start, "picture": tuple(rows)}
