"""Agents with one interface, and experiments that run thousands of them. Each name loads its module on first use."""

import gym_bandits  # noqa: F401 (registers the env ids)
lazy from agents.a2c import FastA2C
lazy from agents.actor_critic import ActorCritic
lazy from agents.analysis.bias import check_bias
lazy from agents.analysis.estimators import compare_estimators
lazy from agents.analysis.evaluation import evaluate
lazy from agents.analysis.groups import compare_groups
lazy from agents.core.bandit_agent import BanditAgent
lazy from agents.core.base import Agent
lazy from agents.core.kernel_agent import KernelAgent
lazy from agents.core.loading import load
lazy from agents.core.online import OnlineAgent
lazy from agents.dqn import FastDQN
lazy from agents.epsilon_greedy import EpsilonGreedy
lazy from agents.estimators.groups import GroupWeights
lazy from agents.exact_gradient import ExactGradient
lazy from agents.experiments.api import compare, load_result, resume, run, sweep, train
lazy from agents.experiments.plan.experiment import Entrant, Experiment
lazy from agents.experiments.plan.recipes import read_recipe
lazy from agents.gradient_bandit import GradientBandit
lazy from agents.grpo import GRPO
lazy from agents.pictures.landscape import plot_landscape
lazy from agents.pictures.learning import animate_policy, plot_learning
lazy from agents.pictures.policy import plot_policy
lazy from agents.ppo import FastPPO
lazy from agents.q_learning import QLearning
lazy from agents.random_agent import RandomAgent
lazy from agents.reinforce import Reinforce
lazy from agents.sarsa import Sarsa
lazy from agents.sb3 import SB3Agent
lazy from agents.thompson import Thompson
lazy from agents.ucb import UCB

__all__ = [
    "GRPO",
    "UCB",
    "ActorCritic",
    "Agent",
    "BanditAgent",
    "Entrant",
    "EpsilonGreedy",
    "ExactGradient",
    "Experiment",
    "FastA2C",
    "FastDQN",
    "FastPPO",
    "GradientBandit",
    "GroupWeights",
    "KernelAgent",
    "OnlineAgent",
    "QLearning",
    "RandomAgent",
    "Reinforce",
    "SB3Agent",
    "Sarsa",
    "Thompson",
    "animate_policy",
    "check_bias",
    "compare",
    "compare_estimators",
    "compare_groups",
    "evaluate",
    "load",
    "load_result",
    "plot_landscape",
    "plot_learning",
    "plot_policy",
    "read_recipe",
    "resume",
    "run",
    "sweep",
    "train",
]
