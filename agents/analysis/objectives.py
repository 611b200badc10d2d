"""What an agent's update is meant to follow."""

from typing import Any

import numpy as np

from agents.analysis.updates import preferences_of
from agents.grpo import GRPO
from agents.policies.softmax import initial_preferences
from agents.reinforce import Reinforce
from gym_bandits import exact
from gym_bandits.checks import Array
from gym_bandits.exact.answers import softmax, visits
from gym_bandits.mdp import FiniteMDP


def target_of(agent: Any, mdp: FiniteMDP) -> tuple[Array, str]:
    """The exact gradient, and its name."""
    preferences = preferences_of(agent)
    gamma = getattr(agent, "gamma", 1.0)
    policy = softmax(preferences)
    gradient = exact.gradient(mdp, preferences, gamma)
    name = "the gradient of the return" if gamma == 1 else f"the gradient of the return at γ = {gamma:g}"
    if isinstance(agent, Reinforce) and agent.entropy:
        slopes = -_divergence_slopes(policy, 1.0)
        term = f"plus {agent.entropy:g} × that of the entropy at each step, with the visits held fixed"
        return gradient + agent.entropy * visits(mdp, policy)[:, None] * slopes, f"{name}, {term}"
    if isinstance(agent, GRPO) and agent.kl:
        first = softmax(initial_preferences(agent.initial_policy, *policy.shape))
        if agent.kl_in == "loss":
            term = f"less {agent.kl:g} × that of KL(first policy ‖ π) at each step, with the visits held fixed"
            return gradient - agent.kl * visits(mdp, policy)[:, None] * (policy - first), f"{name}, {term}"
        if agent.kl_in == "corrected_loss":
            term = f"less {agent.kl:g} × that of KL(π ‖ first policy) at each step, with the visits held fixed"
            slopes = _divergence_slopes(policy, first)
            return gradient - agent.kl * visits(mdp, policy)[:, None] * slopes, f"{name}, {term}"
        costs = agent.kl * np.log(policy / first)[mdp.observations[mdp.state], mdp.action]
        penalised = mdp.replace(reward=mdp.reward - costs)
        return exact.gradient(penalised, preferences), f"{name} less {agent.kl:g} × KL(π ‖ first policy)"
    return gradient, name


def _divergence_slopes(policy: Array, other: Array | float) -> Array:
    """∂ Σ π log(π / other) / ∂H, for each observation."""
    logs = np.log(policy / other)
    return np.asarray(policy * (logs - (policy * logs).sum(1, keepdims=True)))
