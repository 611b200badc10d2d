"""Thompson sampling: draw each arm's mean from its posterior, and pull the highest."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy import special

from agents.core.bandit_agent import BanditAgent
from agents.core.budget import Budget
from agents.core.ranges import Axis, Space
from agents.core.step import Step
from agents.parts.action_values import ActionValues
from agents.policies.softmax import best_probabilities, choose_best, first_best
from gym_bandits import checks
from gym_bandits.checks import Array, Numbers
from gym_bandits.compiled import inline
from gym_bandits.envs import BanditEnv
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams


@inline
def gaussian_posterior(value: Numbers, count: Numbers, noise: float, prior_std: float) -> tuple[Numbers, Numbers]:
    """The mean and deviation after `count` rewards that average `value`, from the prior N(0, prior_std²)."""
    share = 1 / (count + (noise / prior_std) ** 2)
    return value * count * share, noise * np.sqrt(share)


@inline
def beta_posterior(value: Numbers, count: Numbers) -> tuple[Numbers, Numbers]:
    """One more than the successes, and one more than the failures: the prior is uniform."""
    return 1 + value * count, 1 + (1 - value) * count


class ThompsonKernel(NamedTuple):
    estimates: ActionValues
    scratch_draws: Array  # [arm]
    scratch_gammas: Array  # [2, 2 × arm]: shapes, and draws.
    beta: bool
    noise: float
    prior_std: float
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        draws = self.scratch_draws
        for run in runs:
            context = run, step.observation[run]
            values = self.estimates.values[context]
            counts = self.estimates.counts[context]
            if self.beta:
                self.draw_betas(run, values, counts, draws)
                step.action[run] = first_best(draws)
            else:
                self.draw_gaussians(run, values, counts, draws)
                step.action[run] = choose_best(draws, self.random, run)

    def draw_gaussians(self, run: int, values: Array, counts: Array, draws: Array) -> None:
        for arm in range(len(draws)):
            mean, deviation = gaussian_posterior(values[arm], counts[arm], self.noise, self.prior_std)
            draws[arm] = mean + deviation * self.random.normal(run)

    def draw_betas(self, run: int, values: Array, counts: Array, draws: Array) -> None:
        """A Beta draw is X / (X + Y) for two Gamma draws, and rises with X / Y."""
        shapes = self.scratch_gammas[0]
        gammas = self.scratch_gammas[1]
        for arm in range(len(draws)):
            shapes[2 * arm], shapes[2 * arm + 1] = beta_posterior(values[arm], counts[arm])
        self.random.gammas(run, shapes, gammas)
        for arm in range(len(draws)):
            draws[arm] = gammas[2 * arm] / gammas[2 * arm + 1]

    def update(self, step: Step, runs: range) -> None:
        for run in runs:
            if self.beta and not 0 <= step.reward[run] <= 1:
                raise ValueError("a Beta posterior needs every reward to be from 0 to 1")
        self.estimates.update(step, runs)

    def probabilities(self, observations: Array) -> Array:
        values, counts = (array[:, observations, :, None] for array in self.estimates[:2])
        if self.beta:
            a, b = beta_posterior(values, counts)
            mean = a / (a + b)
            return _highest(mean, np.sqrt(mean * (1 - mean) / (a + b + 1)), lambda x: special.betainc(a, b, x), 1)
        mean, deviation = gaussian_posterior(values, counts, self.noise, self.prior_std)
        mean = mean - mean.max(-2, keepdims=True)  # A narrow posterior far from 0 would vanish in rounding.
        return _highest(mean, deviation, lambda x: special.ndtr((x - mean) / deviation), np.inf)

    def greedy_probabilities(self, observations: Array) -> Array:
        """The arm with the highest posterior mean."""
        values, counts = (array[:, observations] for array in self.estimates[:2])
        if self.beta:
            wins, losses = beta_posterior(values, counts)
            return best_probabilities(wins / (wins + losses))
        return best_probabilities(gaussian_posterior(values, counts, self.noise, self.prior_std)[0])


def _highest(mean: Array, deviation: Array, cdf: Callable[[Array], Array], bound: float) -> Array:
    """The chance that each of several independent variables is the highest, to within about 0.002.

    The maximum lies above every variable's low end. The grid is finest there, where the narrow contenders are. Within
    a cell, the maximum's probability is shared in proportion to each variable's rise in log CDF.
    """
    low = np.maximum((mean - 5 * deviation).max(-2, keepdims=True), 0 if bound == 1 else -np.inf)
    width = np.minimum((mean + 7 * deviation).max(-2, keepdims=True), bound) - low
    finest = np.minimum(deviation.min(-2, keepdims=True) / width, 0.1)
    grid = low + width * finest * np.expm1(np.linspace(0, 1, 100) * np.log1p(1 / finest))
    log_cdf = np.log(np.maximum(cdf(np.minimum(grid, bound)), 1e-30))
    rises = np.diff(log_cdf).clip(0) + 1e-300
    chances = (np.diff(np.exp(log_cdf.sum(-2, keepdims=True))).clip(0) * rises / rises.sum(-2, keepdims=True)).sum(-1)
    return np.asarray(chances / chances.sum(-1, keepdims=True))


class Thompson(BanditAgent):
    """`posterior` is "gaussian", for rewards with deviation `noise`, or "beta", for rewards from 0 to 1.

    By default it is "beta" on KArmedBernoulli-v0 and "gaussian" elsewhere.
    """

    def __init__(
        self,
        env: Env | str,
        posterior: str | None = None,
        noise: float = 1.0,
        prior_std: float = 1000.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, seed)
        if posterior is None:
            core = self.env.unwrapped
            posterior = "beta" if isinstance(core, BanditEnv) and core.bernoulli else "gaussian"
        self.posterior = checks.choice("posterior", posterior, ("gaussian", "beta"))
        self.noise = checks.positive("noise", noise)
        self.prior_std = checks.positive("prior_std", prior_std)
        self._settle(posterior=posterior)

    def search_spaces(self, budget: Budget) -> list[Space]:
        return [Space([Axis("noise", 0.01, 100)])] if self.posterior == "gaussian" else []

    def make_kernel(self, random: Streams) -> ThompsonKernel:
        estimates = ActionValues.fresh((random.runs, self.observation_count, self.action_count))
        whole_vectors = 8 * math.ceil(2 * self.action_count / 8)  # The spare shapes are so large that few tries fail.
        scratch = np.zeros(self.action_count), np.full((2, whole_vectors), 1e9)
        return ThompsonKernel(estimates, *scratch, self.posterior == "beta", self.noise, self.prior_std, random)
