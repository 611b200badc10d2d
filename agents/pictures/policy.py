"""A policy as arrows on a grid, as bars beside a bandit's means, or as a heat map."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.ticker import MaxNLocator, PercentFormatter

from agents.core import making
from agents.core.base import Agent
from agents.policies.softmax import table_of
from agents.report import plots
from gym_bandits import exact, inspection, maps
from gym_bandits.checks import Array
from gym_bandits.envs import BanditEnv
from gym_bandits.envs.rendering import CELLS
from gym_bandits.inspection import Env
from gym_bandits.mdp import FiniteMDP

_MOST_LABELLED = 150  # Cells that have room for a number.
_VALUE_COLOURS = ListedColormap(colormaps["YlGnBu"](np.linspace(0, 0.62, 128))).with_extremes(bad="0.88", under="0.88")


def plot_policy(agent: Any, env: Env | str | None = None, ax: Any = None) -> Any:
    """Draw what an agent has learned, and return the Axes. With `env`, it may be an [observation, action] table."""
    if isinstance(agent, Agent):
        env = agent.env if env is None else making.as_env(env)
        policy = agent.policy_table(learned=True)
    elif env is None:
        raise ValueError("agent must be an Agent, or else a table of probabilities with its env")
    else:
        env = making.as_env(env)
        policy = agent
    policy = table_of(policy, *(getattr(space, "n", 0) for space in (env.observation_space, env.action_space)))
    return Painter(env).draw(plots.new_axes(ax), policy)


class Painter:
    """Draws policies of one env."""

    def __init__(self, env: Env) -> None:
        core = env.unwrapped
        self._mdp = None if inspection.why_no_model(env) else exact.model(env)
        self._moves = moves_of(self._mdp) if self._mdp else None
        self._bandit = core if self._mdp and isinstance(core, BanditEnv) and core.observation_count == 1 else None

    def limits(self, policies: Array) -> tuple[float, float] | None:
        """One colour scale for several policies."""
        return _range(np.array([self._values(policy) for policy in policies])) if self._moves is not None else None

    def draw(self, ax: Any, policy: Array, limits: tuple[float, float] | None = None, means: Any = None) -> Any:
        if self._mdp and self._moves is not None:
            _draw_grid(ax, self._mdp, self._moves, policy, self._values(policy), limits)
        elif self._bandit:
            _draw_arms(ax, policy[0], self._bandit.means if means is None else np.ravel(means))
        else:
            _draw_heat_map(ax, policy)
        return ax

    def _values(self, policy: Array) -> Array:
        assert self._mdp
        return np.where(self._mdp.reachable, exact.state_values(self._mdp, policy), np.nan)


def moves_of(mdp: FiniteMDP) -> Array | None:
    """[action, 2]: the (down, right) that each action stands for, read from the model. None if it is no grid.

    Wind moves every action alike, so each action's mean move is measured from the mean of all.
    """
    if not mdp.picture or mdp.aliased or len(mdp.picture) * len(mdp.picture[0]) != mdp.state_count:
        return None
    places = np.column_stack(np.divmod(np.arange(mdp.state_count), len(mdp.picture[0])))
    moved = places[mdp.next_state] - places[mdp.state]
    weights = mdp.probability * mdp.reachable[mdp.state] * (np.abs(moved).max(1) <= 4)  # Not a fall back to the start.
    means = np.column_stack([np.bincount(mdp.action, weights * part) for part in moved.T])
    means -= means.mean(0)
    compass = np.array(maps.MOVES[: 8 if mdp.action_count > 4 else 4])
    nearest = (means @ (compass / np.linalg.norm(compass, axis=1, keepdims=True)).T).argmax(1)
    has_no_room = np.abs(compass) @ places.max(0) == 0  # As "up" has in a single row.
    if mdp.action_count == 4 and (has_no_room | (nearest == range(4))).all():
        return compass
    return compass[nearest] if len(set(nearest)) == mdp.action_count and np.abs(means).max(1).min() > 1e-9 else None


def _draw_grid(
    ax: Any, mdp: FiniteMDP, moves: Array, policy: Array, values: Array, limits: tuple[float, float] | None
) -> None:
    cells = np.array([list(row) for row in mdp.picture or ()])
    low, high = limits or _range(values)
    image = ax.imshow(values.reshape(cells.shape), _VALUE_COLOURS, vmin=low, vmax=high)
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label="state value")
    tint = np.zeros((*cells.shape, 4))
    for character in "#HC":
        tint[cells == character] = *np.divide(CELLS[character][1], 255), 1
    tint[cells == "G"] = to_rgba(plots.COLOURS[4])
    ax.imshow(tint)

    states, actions = np.nonzero(mdp.reachable[:, None] & (policy > 0.02))
    rows, columns = np.divmod(states, cells.shape[1])
    down, right = (0.44 * policy[states, actions] ** 0.5 * moves[actions].T) / np.linalg.norm(moves[actions], axis=1)
    look = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy", "headlength": 4, "headaxislength": 3.5}
    ax.quiver(columns, rows, right, down, width=0.035, headwidth=4, color="0.1", **look)
    size = min(13, 90 / max(cells.shape))
    for (row, column), cell in np.ndenumerate(cells) if cells.size <= 1000 else ():
        if cell in "GHC":
            ax.text(column, row, cell, ha="center", va="center", size=1.4 * size, weight="bold", color="white")
        elif cell not in ".#" and not (cell == "S" and np.count_nonzero(mdp.start) > 3):
            ax.text(column - 0.45, row - 0.45, plots.plain(cell), va="top", size=size, weight="bold", color="0.25")
        if cells.size <= _MOST_LABELLED and not np.isnan(value := values[row * cells.shape[1] + column]):
            label = f"{value:.2f}" if abs(value) < 1 else f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
            ax.text(column + 0.46, row + 0.47, label.replace("inf", "∞"), ha="right", va="bottom", size=0.8 * size)
    if cells.size <= 1000:
        ax.hlines(np.arange(len(cells) + 1) - 0.5, -0.5, cells.shape[1] - 0.5, "white", linewidth=1)
        ax.vlines(np.arange(cells.shape[1] + 1) - 0.5, -0.5, len(cells) - 0.5, "white", linewidth=1)
    ax.set(xticks=[], yticks=[], xlim=(-0.5, cells.shape[1] - 0.5), ylim=(len(cells) - 0.5, -0.5))


def _draw_arms(ax: Any, policy: Array, means: Array) -> None:
    arms = np.arange(len(policy))
    if len(arms) <= _MOST_LABELLED:
        ax.bar(arms, policy, color=plots.COLOURS[5])
    else:
        ax.stairs(policy, np.arange(len(arms) + 1) - 0.5, fill=True, color=plots.COLOURS[5], linewidth=1)
    ax.set(xlabel="arm", ylim=(0, 1.02))
    ax.set_ylabel("chance of being pulled (bars)", color=plots.COLOURS[0])
    ax.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    # The means share the frame, scaled into it, with an axis of their own.
    span = 1.1 * max(np.ptp(means) or 1, 1e-9 * np.abs(means).max())
    bottom = (means.min() + means.max() - span) / 2
    ax.plot(arms, (means - bottom) / span, "D", color=plots.COLOURS[1], markersize=7 if len(arms) < 50 else 2)
    there_and_back = (lambda share: bottom + share * span, lambda mean: (mean - bottom) / span)
    right_axis = ax.secondary_yaxis("right", functions=there_and_back)
    right_axis.set_ylabel("true mean (diamonds)", color=plots.COLOURS[1])


def _draw_heat_map(ax: Any, policy: Array) -> None:
    image = ax.imshow(policy.T, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label="probability")
    for (observation, action), chance in np.ndenumerate(policy) if len(policy) <= 12 and policy.size <= 150 else ():
        ax.text(observation, action, f"{chance:.2f}", ha="center", va="center", color="w" if chance > 0.6 else "k")
    ax.set(xlabel="observation", ylabel="action")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _range(values: Array) -> tuple[float, float]:
    """Without cells far below the rest, such as those in which a policy circles until the time limit."""
    finite = values[np.isfinite(values)]
    finite = finite[finite >= -20 * np.median(np.abs(finite))] if finite.size else finite
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    return (low, high) if high - low > 1e-9 * abs(high) else (low - 0.5, high + 0.5)
