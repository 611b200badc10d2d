"""Is an update rule biased? Its mean update, from its own code, against the exact gradient."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
lazy from scipy.special import stdtrit

from agents.actor_critic import ActorCritic
from agents.analysis import updates
from agents.analysis.objectives import target_of
from agents.analysis.verdicts import BiasCheck, Sample, Scales, judge
from agents.core.kernel_agent import compiled_source
from agents.core.online import OnlineAgent
from agents.twins.agent import Twin
from gym_bandits import checks, exact, inspection
from gym_bandits.checks import Array
from gym_bandits.exact.answers import softmax, visits
from gym_bandits.mdp import FiniteMDP

_LEVEL = 0.001
_FEWEST_VISITS = 100
_FEWEST_COPIES = 100


def check_bias(agent: Any, samples: int | None = None, warm_up: int = 30, seed: int = 0) -> BiasCheck:
    """Sample the update of an agent whose policy is the softmax of its `preferences`, at its present policy.

    Copies of it make `warm_up` updates with the policy held still, so that a learned baseline has learned, and are then
    measured for as many again. `samples` updates are measured in all: by default 50,000, or 5,000 in Python.
    """
    (mdp, preferences) = _checked(agent)
    usual = 50_000 if compiled_source(agent) else 5000
    samples = checks.integer("samples", checks.given(samples, usual), _FEWEST_COPIES, 10**8)
    warm_up = checks.integer("warm_up", warm_up, 0, 10**6)
    seed = checks.integer("seed", seed, 0, checks.MOST_SEED)
    measured = max(1, min(warm_up, samples // _FEWEST_COPIES))
    copies = samples // measured
    (gradient, target) = target_of(agent, mdp)
    policy = softmax(preferences)
    episodes = copies * measured * updates.episodes_per_update(agent)

    can_be_met = np.isin(np.arange(mdp.observation_count), mdp.observations[mdp.reachable])[:, None]
    unknown = can_be_met & (episodes * visits(mdp, policy)[:, None] * policy < _FEWEST_VISITS)
    along = np.where(unknown, 0, gradient) / ((gradient[~unknown] ** 2).sum() or np.inf)
    sample = _summed_up(updates.sample_updates(agent, copies, warm_up, seed, measured), gradient, along)
    least_error = np.sqrt(_unavoidable_variance(mdp, preferences, getattr(agent, "gamma", 1.0)) / episodes)
    threshold = -stdtrit(copies - 1, _LEVEL / 2 / (1 + (can_be_met & ~unknown).sum()))
    rounding = 1e-12 * (np.abs(mdp.reward).max() + np.abs(gradient) + np.abs(preferences) / updates.step_size_of(agent))

    has_step_size = bool(getattr(agent, "step_size", None))
    check = judge(sample, Scales(gradient, along, unknown, least_error, rounding + 1e-300, threshold), has_step_size)
    lines = [check.verdict, f"{copies * measured:,} updates, against {target}."]
    if unknown.any():
        lines.append(f"{unknown.sum():,} of {unknown.size:,} components were tried too seldom to judge; raise samples.")
    if not has_step_size:
        lines.append("The agent has no step_size, so only the direction is judged.")
    if getattr(agent, "epochs", 1) > 1:
        lines.append(f"An update is the sum of its {agent.epochs} epochs.")
    if check.biased and isinstance(agent, ActorCritic):
        lines.append(f"Its critic had {warm_up} more episodes to learn in. A higher warm_up may shrink the bias.")
    return check._replace(verdict="\n".join(lines))


def _summed_up(blocks: Iterator[Array], gradient: Array, along: Array) -> Sample:
    total = np.zeros(gradient.shape)
    squares = np.zeros(gradient.shape)
    parts = []
    for block in blocks:
        total = total + (block - gradient).sum(0)
        squares = squares + ((block - gradient) ** 2).sum(0)
        parts.append((block * along).sum((1, 2)))
    count = len(lengths := np.concatenate(parts))
    if not np.isfinite(squares).all():
        raise FloatingPointError("the agent's update is not finite")
    error = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0) / (count - 1))
    return Sample(gradient + total / count, error, float(lengths.mean()), float(lengths.std(ddof=1) / np.sqrt(count)))


def _checked(agent: Any) -> tuple[FiniteMDP, Array]:
    if not isinstance(agent, OnlineAgent) or not agent.gives_probabilities:
        raise ValueError("agent must be one of ours or your own, with action probabilities and a table of preferences")
    if isinstance(agent, Twin):
        raise ValueError("a twin's update goes through its optimiser and clipping, so it is no estimate of a gradient")
    if inspection.drifts(agent.env):
        raise ValueError("a drifting bandit's gradient does not hold still")
    mdp = exact.model(agent.env)
    preferences = updates.preferences_of(agent)
    if not np.allclose(softmax(preferences), agent.policy_table()):
        raise ValueError(f"the policy of {type(agent).__name__} is not the softmax of its preferences")
    return mdp, preferences


def _unavoidable_variance(mdp: FiniteMDP, preferences: Array, gamma: float) -> Array:
    """That of the estimate with the true values as its baseline.

    Samples that have missed a rare, large reward look surer than they are. The model knows of it.
    """
    with suppress(ValueError):  # Too large to solve.
        values = exact.observation_values(mdp, softmax(preferences), gamma)
        return exact.estimator_moments(mdp, preferences, baseline=values, gamma=gamma).variance
    return np.zeros(())
