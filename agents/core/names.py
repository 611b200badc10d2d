"""The text that names an agent or an env in a file."""

import itertools
from collections.abc import Iterator
from typing import Any

SB3_NAMES = ("ppo", "a2c", "dqn")
TWINS = {name: f"fast-{name}" for name in SB3_NAMES}
AGENTS = {
    "gradient-bandit": "agents.gradient_bandit:GradientBandit",
    "reinforce": "agents.reinforce:Reinforce",
    "actor-critic": "agents.actor_critic:ActorCritic",
    "grpo": "agents.grpo:GRPO",
    "exact-gradient": "agents.exact_gradient:ExactGradient",
    "q-learning": "agents.q_learning:QLearning",
    "sarsa": "agents.sarsa:Sarsa",
    "epsilon-greedy": "agents.epsilon_greedy:EpsilonGreedy",
    "ucb": "agents.ucb:UCB",
    "thompson": "agents.thompson:Thompson",
    "random": "agents.random_agent:RandomAgent",
    "fast-ppo": "agents.ppo:FastPPO",
    "fast-a2c": "agents.a2c:FastA2C",
    "fast-dqn": "agents.dqn:FastDQN",
} | dict.fromkeys(SB3_NAMES, "agents.sb3.agent:SB3Agent")


def name_of(thing: Any) -> str:
    """A built-in agent's short name, and otherwise `module:Name`."""
    if isinstance(thing, str):
        return thing
    path = f"{getattr(thing, '__module__', '')}:{getattr(thing, '__qualname__', type(thing).__name__)}"
    if path.startswith("stable_baselines3.") and path.partition(":")[2].lower() in SB3_NAMES:
        return path.partition(":")[2].lower()
    return next((name for name, built_in in AGENTS.items() if built_in == path), path)


def is_sb3s(cls: Any) -> bool:
    """Whether it is the class of an SB3 algorithm. Telling needs no import of SB3."""
    return isinstance(cls, type) and any(
        base.__module__ == "stable_baselines3.common.base_class" for base in cls.__mro__
    )


def numbered(name: str, suffix: str) -> Iterator[str]:
    """The name itself, and then with 2, 3, ... put into the suffix."""
    yield name
    for number in itertools.count(2):
        yield name + suffix.format(number)
