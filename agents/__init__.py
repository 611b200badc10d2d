"""Agents with one interface, and experiments that run thousands of them. Each name loads its module on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gym_bandits  # noqa: F401 (registers the env ids)

if TYPE_CHECKING:
    from agents.a2c import FastA2C as FastA2C
    from agents.actor_critic import ActorCritic as ActorCritic
    from agents.analysis.bias import check_bias as check_bias
    from agents.analysis.estimators import compare_estimators as compare_estimators
    from agents.analysis.evaluation import evaluate as evaluate
    from agents.analysis.groups import compare_groups as compare_groups
    from agents.core.bandit_agent import BanditAgent as BanditAgent
    from agents.core.base import Agent as Agent
    from agents.core.kernel_agent import KernelAgent as KernelAgent
    from agents.core.loading import load as load
    from agents.core.online import OnlineAgent as OnlineAgent
    from agents.dqn import FastDQN as FastDQN
    from agents.epsilon_greedy import EpsilonGreedy as EpsilonGreedy
    from agents.estimators.groups import GroupWeights as GroupWeights
    from agents.exact_gradient import ExactGradient as ExactGradient
    from agents.experiments.api import compare as compare
    from agents.experiments.api import load_result as load_result
    from agents.experiments.api import resume as resume
    from agents.experiments.api import run as run
    from agents.experiments.api import sweep as sweep
    from agents.experiments.api import train as train
    from agents.experiments.plan.experiment import Entrant as Entrant
    from agents.experiments.plan.experiment import Experiment as Experiment
    from agents.gradient_bandit import GradientBandit as GradientBandit
    from agents.grpo import GRPO as GRPO
    from agents.pictures.landscape import plot_landscape as plot_landscape
    from agents.pictures.learning import animate_policy as animate_policy
    from agents.pictures.learning import plot_learning as plot_learning
    from agents.pictures.policy import plot_policy as plot_policy
    from agents.ppo import FastPPO as FastPPO
    from agents.q_learning import QLearning as QLearning
    from agents.random_agent import RandomAgent as RandomAgent
    from agents.reinforce import Reinforce as Reinforce
    from agents.sarsa import Sarsa as Sarsa
    from agents.sb3 import SB3Agent as SB3Agent
    from agents.thompson import Thompson as Thompson
    from agents.ucb import UCB as UCB

_MODULES = {
    "ActorCritic": "actor_critic",
    "Agent": "core.base",
    "BanditAgent": "core.bandit_agent",
    "Entrant": "experiments.plan.experiment",
    "EpsilonGreedy": "epsilon_greedy",
    "ExactGradient": "exact_gradient",
    "Experiment": "experiments.plan.experiment",
    "FastA2C": "a2c",
    "FastDQN": "dqn",
    "FastPPO": "ppo",
    "GradientBandit": "gradient_bandit",
    "GRPO": "grpo",
    "GroupWeights": "estimators.groups",
    "KernelAgent": "core.kernel_agent",
    "OnlineAgent": "core.online",
    "QLearning": "q_learning",
    "RandomAgent": "random_agent",
    "Reinforce": "reinforce",
    "SB3Agent": "sb3",
    "Sarsa": "sarsa",
    "Thompson": "thompson",
    "UCB": "ucb",
    "animate_policy": "pictures.learning",
    "check_bias": "analysis.bias",
    "compare_estimators": "analysis.estimators",
    "compare_groups": "analysis.groups",
    "evaluate": "analysis.evaluation",
    "load": "core.loading",
    "plot_landscape": "pictures.landscape",
    "plot_learning": "pictures.learning",
    "plot_policy": "pictures.policy",
} | dict.fromkeys(["compare", "load_result", "resume", "run", "sweep", "train"], "experiments.api")
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"agents.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
