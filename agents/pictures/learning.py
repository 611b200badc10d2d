"""An agent's policy as it learns: as curves, and as a film."""

import base64
import io
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from agents.core import spaces
from agents.core.base import Agent
from agents.core.budget import Budget
from agents.core.files import write_atomically
from agents.core.kernel_agent import compiled_source
from agents.pictures.policy import Painter
from agents.report import colours, plots
from agents.twins.agent import Twin
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.envs import BanditEnv

_MOST_LINES = 10


class Trace(NamedTuple):
    clocks: list[int]
    policies: Array  # [point, ...]
    means: list[Any]  # A bandit's, which may drift.


class Gif(NamedTuple):
    """A notebook plays it."""

    content: bytes

    def _repr_html_(self) -> str:
        return (
            f'<img alt="A policy as it learns" src="data:image/gif;base64,{base64.b64encode(self.content).decode()}">'
        )

    def __repr__(self) -> str:
        return f"Gif({len(self.content):,} bytes)"


def plot_learning(
    agent: Agent, steps: int | None = None, *, episodes: int | None = None, observation: Any = None, ax: Any = None
) -> Any:
    """Train the agent, and draw its chance of each action at one observation, by default the first start."""
    budget = Budget.of(steps, episodes)
    agent = _checked(agent)
    if observation is None:
        observation = _first_start(agent)
    if spaces.unbatch(agent.observation_space, observation) is not None:
        raise ValueError(f"observation must be a single one, not {observation!r}")
    ax = plots.new_axes(ax)
    clocks, chances, means = trace(agent, budget, 200, lambda: agent.action_probabilities(observation))
    lines = []
    actions = sorted(np.argsort(-chances.max(0), kind="stable")[:_MOST_LINES])
    for colour, action in zip(colours.distinct(len(actions)), actions, strict=True):
        label = f"action {action + agent.action_space.start}"
        if means[-1] is not None:
            label = f"arm {action}, mean {np.atleast_2d(means[-1])[observation, action]:.2f}"
        lines.append(plots.Line(label, colour, np.array(clocks), chances[:, action], None))
    plots.draw(ax, plots.Panel(lines, budget.unit, "chance of each action", is_share=True, top=1.02))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def animate_policy(
    agent: Agent,
    steps: int | None = None,
    *,
    episodes: int | None = None,
    path: str | PathLike[str] | None = None,
    frames: int = 25,
    ax: Any = None,
) -> Gif:
    """Train the agent, and film `plot_policy` as it goes. The GIF is written to `path`, if you give one."""
    budget = Budget.of(steps, episodes)
    agent = _checked(agent)
    frames = checks.integer("frames", frames, 2, 1000)
    ax = Figure((6, 4.4), 80, layout="constrained").subplots() if ax is None else plots.axes(ax)
    painter = Painter(agent.env)
    if path is not None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    clocks, policies, means = trace(agent, budget, frames - 1, lambda: agent.policy_table(learned=True))
    limits = painter.limits(policies)
    images = []
    for clock, policy, present_means in zip(clocks, policies, means, strict=True):
        ax.clear()
        painter.draw(ax, policy, limits, present_means).set_title(f"after {clock:,} {budget.unit}")
        ax.figure.savefig(still := io.BytesIO(), format="png", dpi="figure", bbox_inches=None)
        ax.figure.set_layout_engine("none")  # The first frame's layout holds, so that nothing jumps.
        images.append(Image.open(still).convert("RGB"))
    durations = [200] * (len(images) - 1) + [2000]
    images[0].save(film := io.BytesIO(), "gif", save_all=True, append_images=images[1:], duration=durations, loop=0)
    if path is not None:
        write_atomically(Path(path), film.getvalue())
    return Gif(film.getvalue())


def trace(agent: Agent, budget: Budget, points: int, read: Any) -> Trace:
    """Train for the budget, calling `read` at the start and at evenly spaced points."""
    core = agent.env.unwrapped
    clock = 0
    stops = [0, *budget.readings(points).tolist()]
    seen: list[tuple[Array, Any]] = []

    def note() -> None:
        seen.append((np.array(read()), core.means if isinstance(core, BanditEnv) else None))

    def on_step(reward: float, terminated: bool, truncated: bool, info: Any) -> None:
        nonlocal clock
        clock += terminated or truncated or not budget.in_episodes
        if len(seen) < len(stops) and clock == stops[len(seen)]:
            note()

    note()
    if compiled_source(agent) and not isinstance(agent, Twin):  # Schedules need to see the whole budget in one call.
        for amount in np.diff(stops).tolist():
            agent.learn(**budget._replace(amount=amount).keywords)
            note()
    else:
        agent.learn(**budget.keywords, on_step=on_step)
    return Trace(stops, np.array([policy for policy, _ in seen]), [means for _, means in seen])


def _checked(agent: Any) -> Agent:
    if not (isinstance(agent, Agent) and agent.gives_probabilities):
        raise ValueError(f"agent must be an Agent that gives the probabilities of Discrete actions, not {agent!r}")
    return agent


def _first_start(agent: Agent) -> int:
    if inspection.why_no_model(agent.env):
        raise ValueError("this env has no model that names a start, so give an observation")
    mdp = inspection.model(agent.env)
    return int(mdp.observations[mdp.start.argmax()])
