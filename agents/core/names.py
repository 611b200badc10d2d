"""The text that names an agent or an env in a file."""

from typing import Any

SB3_NAMES = ("ppo", "a2c", "dqn")
AGENTS = {
    "gradient-bandit": "agents.gradient_bandit:GradientBandit",
    "reinforce": "agents.reinforce:Reinforce",
    "actor-critic": "agents.actor_critic:ActorCritic",
    "exact-gradient": "agents.exact_gradient:ExactGradient",
    "epsilon-greedy": "agents.epsilon_greedy:EpsilonGreedy",
    "ucb": "agents.ucb:UCB",
    "thompson": "agents.thompson:Thompson",
    "random": "agents.random_agent:RandomAgent",
} | dict.fromkeys(SB3_NAMES, "agents.sb3.agent:SB3Agent")


def name_of(thing: Any) -> str:
    """A built-in agent's short name, and otherwise `module:Name`."""
    if isinstance(thing, str):
        return thing
    path = f"{getattr(thing, '__module__', '')}:{getattr(thing, '__qualname__', type(thing).__name__)}"
    return next((name for name, built_in in AGENTS.items() if built_in == path), path)
