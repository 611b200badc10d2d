"""The whole of J, where a policy is only two or three probabilities, with runs climbing it."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from agents.core import making
from agents.core.base import Agent
from agents.core.budget import Budget
from agents.core.names import SB3_NAMES, name_of
from agents.pictures.learning import trace
from agents.report import colours, plots
from gym_bandits import checks, exact
from gym_bandits.checks import Array
from gym_bandits.mdp import FiniteMDP
from gym_bandits.streams import run_seeds

_CORNERS = np.array([[0.5, np.sqrt(3) / 2], [0, 0], [1, 0]])  # Where each action is certain.


def plot_landscape(
    subject: Any, steps: int | None = None, *, episodes: int | None = None, runs: int = 8, ax: Any = None
) -> Any:
    """Draw J for an env with one observation: over a line for two actions, and over a triangle for three.

    `subject` is the env; or an agent, or a dict of labelled agents. With a budget, `runs` copies of each agent learn
    from its present policy, and their paths are drawn. The agent itself is left as it is.
    """
    agents = dict(subject) if isinstance(subject, Mapping) else {"": subject} if isinstance(subject, Agent) else {}
    if not all(isinstance(agent, Agent) and agent.gives_probabilities for agent in agents.values()):
        raise ValueError("subject must be an env, an agent that gives its probabilities, or a dict of such agents")
    mdp = exact.model(next(iter(agents.values())).env if agents else making.as_env(subject))
    if mdp.observation_count > 1 or mdp.action_count not in (2, 3):
        sizes = f"{mdp.observation_count} and {mdp.action_count}"
        raise ValueError(f"a landscape needs one observation and two or three actions, not {sizes}; try plot_policy")
    budget = None if steps is None and episodes is None else Budget.of(steps, episodes)
    if budget and not agents:
        raise ValueError("paths need an agent to learn, not only an env")
    runs = checks.integer("runs", runs, 1, 1000)
    ax = plots.new_axes(ax)
    paths = {str(label): _paths(agent, budget, runs) for label, agent in agents.items()}
    gamma = getattr(next(iter(agents.values()), None), "gamma", 1.0)
    palette = colours.of_agents([_name_of(agent) for agent in agents.values()])
    (_draw_line if mdp.action_count == 2 else _draw_triangle)(ax, mdp, paths, palette, gamma)
    if any(paths):
        ax.legend(frameon=False, loc="lower center" if mdp.action_count == 2 else "upper left")
    return ax


def _name_of(agent: Any) -> str:
    name = name_of(type(agent))
    return str(agent.algorithm) if name in SB3_NAMES else name


def _paths(agent: Any, budget: Budget | None, runs: int) -> Array:
    """[run, point, action]"""
    if budget is None:
        return np.asarray(agent.policy_table()[None])
    paths = []
    for seed in run_seeds(agent.seed, range(runs)).tolist():
        double = type(agent)(copy.deepcopy(agent.env), **agent.hyperparameters, seed=seed)
        for name in ("preferences", "parameters"):
            if isinstance(getattr(agent, name, None), np.ndarray):
                getattr(double, name)[...] = getattr(agent, name)
        paths.append(trace(double, budget, 200, double.policy_table).policies[:, 0])
    return np.array(paths)


def _draw_line(ax: Any, mdp: FiniteMDP, paths: dict[str, Array], palette: list[str], gamma: float) -> None:
    def value(chances: Any) -> Any:
        return exact.value(mdp, np.stack([1 - chances, chances], -1)[..., None, :], gamma)

    chances = np.linspace(0.001, 0.999, 999)
    values = value(chances)
    ax.plot(chances, values, color="0.15", linewidth=2)
    best = chances[values.argmax()]
    top = values.max()
    ax.plot(best, top, "*", color=plots.COLOURS[2], markersize=15, zorder=4)
    ax.annotate(f"{top:.4g} at {best:.2f}", (best, top), (0, 10), textcoords="offset points", ha="center")
    for colour, (label, runs) in zip(palette, paths.items(), strict=True):
        ends = runs[:, -1, 1]
        ax.plot(runs[0, 0, 1], value(runs[0, 0, 1]), "o", color=colour, markerfacecolor="white", markersize=9)
        ax.plot(ends, value(ends), "o", color=colour, alpha=0.6, label=plots.plain(label))
    low = np.quantile(values[np.isfinite(values)], 0.04)  # The corridor's ends are a thousand steps deep.
    ax.set(xlim=(0, 1), xlabel="chance of action 1", ylabel="expected return J")
    if top > low:
        ax.set_ylim(low - 0.05 * (top - low), top + 0.12 * (top - low))
    ax.grid(alpha=0.25)


def _draw_triangle(ax: Any, mdp: FiniteMDP, paths: dict[str, Array], palette: list[str], gamma: float) -> None:
    """An arrow is the way that exact ascent on the preferences moves the policy. Its length is √speed."""
    dense = _lattice(40, 1e-6)
    sparse = _lattice(13, 0.25)
    values = exact.value(mdp, dense[:, None], gamma)
    if np.ptp(values) > 0:
        filled = ax.tricontourf(*(dense @ _CORNERS).T, values, 14, cmap="YlGnBu", alpha=0.45)
        ax.figure.colorbar(filled, cax=ax.inset_axes((1.0, 0.25, 0.035, 0.65)), label="expected return J")
    gradient = exact.gradient(mdp, np.log(sparse)[:, None], gamma)[:, 0]
    velocity = (sparse * (gradient - (sparse * gradient).sum(1, keepdims=True))) @ _CORNERS
    speed = np.linalg.norm(velocity, axis=1, keepdims=True)
    arrows = 0.07 * velocity / np.maximum(np.sqrt(speed * speed.max()), 1e-300)
    ax.quiver(*(sparse @ _CORNERS).T, *arrows.T, angles="xy", scale_units="xy", scale=1, color="0.3", width=0.004)
    ax.plot(*_CORNERS[[0, 1, 2, 0]].T, color="0.3", linewidth=1)
    for action, (corner, value) in enumerate(zip(_CORNERS, exact.value(mdp, np.eye(3)[:, None], gamma), strict=True)):
        place = corner[0], corner[1] + (0.045 if action == 0 else -0.05)
        ax.text(*place, f"action {action}: {value:.3g}", ha="center", va="center", size=11)
    for colour, (label, runs) in zip(palette, paths.items(), strict=True):
        places = runs @ _CORNERS
        lines = ax.plot(*places.T, color=colour, linewidth=2.2 if len(runs) == 1 else 0.9, alpha=0.85)
        lines[0].set_label(plots.plain(label))
        ax.plot(*places[0, 0], "o", color=colour, markerfacecolor="white", markersize=8)
        ax.plot(*places[:, -1].T, "o", color=colour, markersize=5)
    ax.set(aspect="equal", xlim=(-0.14, 1.14), ylim=(-0.09, 0.95))
    ax.set_axis_off()


def _lattice(parts: int, inset: float) -> Array:
    """Evenly spread policies, each kept a little way from the edges."""
    counts = np.array([(a, b, parts - a - b) for a in range(parts + 1) for b in range(parts + 1 - a)]) + inset
    return np.asarray(counts / counts.sum(1, keepdims=True))
