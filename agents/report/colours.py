"""A colour for each agent. A built-in agent has its own in every plot, and no two lines of a plot share one."""

import colorsys
import itertools
from collections.abc import Iterator, Sequence

# The first seven are Okabe and Ito's, which stay distinct under colour blindness. Real SB3 is its twin's, darker.
_BY_NAME = {
    "gradient-bandit": "#0072B2",
    "reinforce": "#D55E00",
    "fast-ppo": "#009E73",
    "fast-a2c": "#CC79A7",
    "fast-dqn": "#E69F00",
    "actor-critic": "#56B4E9",
    "exact-gradient": "#000000",
    "grpo": "#6A3D9A",
    "q-learning": "#8C8C1E",
    "sarsa": "#E8385A",
    "epsilon-greedy": "#7FC93C",
    "ucb": "#9C5B3B",
    "thompson": "#17BEBB",
    "random": "#8F8F8F",
    "ppo": "#00483A",
    "a2c": "#7A2150",
    "dqn": "#6B4A00",
}


def distinct(count: int) -> list[str]:
    return list(itertools.islice(_palette(), count))


def of_agents(names: Sequence[str]) -> list[str]:
    """A second agent of one kind, or one of a user's, takes a colour that none of these has."""
    own = [_BY_NAME.get(name) if name not in names[:place] else None for place, name in enumerate(names)]
    spare = (colour for colour in _palette() if colour not in own)
    return [colour or next(spare) for colour in own]


def _palette() -> Iterator[str]:
    yield from _BY_NAME.values()
    for index in itertools.count():  # Steps of the golden ratio keep each new hue away from the recent ones.
        parts = colorsys.hls_to_rgb(index * 0.618034 % 1, 0.3 + 0.35 * (index * 0.414214 % 1), 0.7)
        yield "#" + "".join(f"{round(255 * part):02X}" for part in parts)
