"""Stable-Baselines3's own PPO, A2C and DQN behind the `Agent` interface."""

from agents.sb3.agent import SB3Agent

__all__ = ["SB3Agent"]
