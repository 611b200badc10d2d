"""Is an update rule biased? Its mean update, from its own compiled code, against the exact gradient."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from agents.core import kernel_state
from agents.core.budget import Budget
from agents.core.loop import Loop, LoopSettings, NoRecorder
from agents.reinforce import Reinforce
from gym_bandits import checks, exact, inspection
from gym_bandits.checks import Array
from gym_bandits.exact.answers import visits
from gym_bandits.mdp import FiniteMDP
from gym_bandits.streams import Role, Streams, run_seeds

_LEVEL = 0.001
_FEWEST_VISITS = 100


class BiasCheck(NamedTuple):
    """The arrays are [observation, action]. A bias below a few standard errors cannot be seen."""

    mean_update: Array
    standard_error: Array
    gradient: Array
    biased: bool
    off: Array  # The components whose mean update is not the gradient.
    unknown: Array  # Those that the policy tries too seldom to tell.


def check_bias(agent: Reinforce, samples: int = 50_000, warm_up: int = 30, seed: int = 0) -> BiasCheck:
    """Sample the update of a tabular `Reinforce`, or of a subclass with its own kernel, at its present policy.

    Each sample first makes `warm_up` updates with the policy held still, so that a learned baseline has learned.
    """
    from scipy.special import stdtrit

    if not (isinstance(agent, Reinforce) and (agent.policy, agent.optimizer) == ("table", "sgd")):
        raise ValueError("agent must be a tabular Reinforce with a step_size, so that it follows plain SGD")
    mdp, policy = exact.model(agent.env), agent.policy_table()
    gradient = exact.gradient(mdp, agent.preferences, agent.gamma)
    samples, warm_up = checks.integer("samples", samples, 100, 10**8), checks.integer("warm_up", warm_up, 0, 10**6)
    total, squares = np.zeros((2, *gradient.shape))
    for block in sample_updates(agent, samples, warm_up, checks.integer("seed", seed, 0, checks.MOST_SEED)):
        total, squares = total + (block - gradient).sum(0), squares + ((block - gradient) ** 2).sum(0)
    bias, episodes = total / samples, samples * agent.episodes_per_update
    error = np.sqrt(np.maximum(squares / samples - bias**2, 0) / (samples - 1))
    error = np.maximum(error, np.sqrt(_unavoidable_variance(mdp, agent) / episodes))

    can_be_met = np.isin(np.arange(mdp.observation_count), mdp.observations[mdp.reachable])[:, None]
    unknown = can_be_met & (episodes * visits(mdp, policy)[:, None] * policy < _FEWEST_VISITS)
    judged = max(1, int((can_be_met & ~unknown).sum()))
    rounding = 1e-12 * (np.abs(mdp.reward).max() + np.abs(gradient) + np.abs(agent.preferences) / agent.step_size)
    off = ~unknown & (np.abs(bias) > -stdtrit(samples - 1, _LEVEL / 2 / judged) * error + rounding)
    return BiasCheck(gradient + bias, error, gradient, bool(off.any()), off, unknown)


def _unavoidable_variance(mdp: FiniteMDP, agent: Reinforce) -> Array:
    """That of the estimate with the true values as its baseline.

    Samples that have missed a rare, large reward look surer than they are. The model knows of it.
    """
    with suppress(ValueError):  # Too large to solve.
        values = exact.observation_values(mdp, agent.policy_table(), agent.gamma)
        return exact.estimator_moments(mdp, agent.preferences, baseline=values, gamma=agent.gamma).variance
    return np.zeros(())


def sample_updates(agent: Reinforce, samples: int, warm_up: int, seed: int) -> Iterator[Array]:
    """Blocks of [sample, observation, action]: how far an update moves a copy of the agent, per unit of step size."""
    source, preferences = inspection.kernel_env(agent.env), agent.preferences
    if source is None or not agent.runs_compiled_on(source):
        raise ValueError("sampling updates needs an agent and env that run compiled, with no wrappers of your own")
    size = max(1, 2**24 // kernel_state.size_in_bytes(agent.kernel))
    for first in range(0, samples, size):
        seeds = run_seeds(seed, range(first, min(first + size, samples)))
        block = agent.make_kernel(Streams.seeded(seeds, Role.AGENT))
        tables, learned = block.policy.function.parameters, kernel_state.stored(agent.kernel.baseline)
        for name, array in kernel_state.stored(block.baseline).items():
            if not name.endswith("counters"):  # Each copy starts from what the baseline has learned, but draws anew.
                array[...] = learned[name]
        env, settings = (
            source.make_kernel(Streams.seeded(seeds, Role.ENV)),
            LoopSettings.of(source, agent.env, Budget(1, True), 1),
        )
        loop = Loop(env, block, NoRecorder(), agent.blank_step(len(seeds)), settings)
        loop.reset()
        for update in range(1, warm_up + 2):
            tables[:] = preferences
            loop.play(update * agent.episodes_per_update)
        yield (tables - preferences) / agent.step_size
