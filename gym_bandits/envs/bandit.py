"""The dynamics that all the bandits share."""

from typing import Any, NamedTuple

import numpy as np

from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.envs import rendering
from gym_bandits.envs.base import KernelEnv
from gym_bandits.mdp import FiniteMDP
from gym_bandits.streams import Role, Streams, draw


class BanditKernel(NamedTuple):
    """The Gaussian testbed. Each other kind overrides the one idea that sets it apart."""

    means: Array  # [run, context, arm]
    best: Array  # [run, context]
    context: Array  # [run]
    noise: float
    drift: float
    random: Streams

    @property
    def mean_rewards(self) -> Array:
        return self.means

    def reset(self, run: int) -> int:
        return 0

    def step(self, run: int, action: int) -> tuple[int, float, bool, float]:
        context = self.present(run)
        mean = self.means[run, context, action]
        reward = self.pay(run, mean)
        regret = self.best[run, context] - mean
        self.move(run)
        return context, reward, True, regret

    def present(self, run: int) -> int:
        return 0

    def pay(self, run: int, mean: float) -> float:
        return mean + self.noise * self.random.normal(run)

    def move(self, run: int) -> None:
        pass


class BernoulliKernel(BanditKernel):
    def pay(self, run: int, mean: float) -> float:
        return 1.0 if self.random.uniform(run) < mean else 0.0


class DriftingKernel(BanditKernel):
    def move(self, run: int) -> None:
        means = self.means[run, 0]
        best = -np.inf
        for arm in range(len(means)):
            means[arm] += self.drift * self.random.normal(run)
            best = max(best, means[arm])
        self.best[run, 0] = best


class ContextualKernel(BanditKernel):
    def reset(self, run: int) -> int:
        self.context[run] = self.random.below(run, self.best.shape[1])
        return self.present(run)

    def present(self, run: int) -> int:
        return int(self.context[run])


class BanditEnv(KernelEnv):
    """One bandit a context. Its means are `means` if given, else those of the testbed's bandit number `problem`."""

    is_bandit = True
    has_own_rewards = True

    def __init__(
        self,
        k: int | None,
        means: Any,
        problem: Any = 0,
        contexts: int | None = 1,
        mean: float = 0.0,
        spread: float = 1.0,
        noise: float = 1.0,
        drift: float = 0.0,
        bernoulli: bool = False,
    ) -> None:
        self._mean = checks.number("mean", mean)
        self._spread = checks.number("spread", spread, 0)
        self._noise = checks.number("noise", noise, 0)
        self.drift = checks.number("drift", drift, 0)
        self.bernoulli = bernoulli
        self.problem = checks.whole("problem", problem, 0, 2**53)
        self._given = None
        shape: tuple[int, ...] = (4, 10)
        if means is not None:
            if (mean, spread) != (0, 1):
                raise ValueError("means fixes every arm, so mean and spread cannot be given with it")
            self._given = np.atleast_2d(checks.finite("means", means, *((0, 1) if bernoulli else ())))
            shape = self._given.shape
            if not self._given.size:
                raise ValueError("means needs at least one arm")
        k = checks.integer("k", shape[-1] if k is None else k, 1, 1_000_000)
        contexts = checks.integer("contexts", shape[0] if contexts is None else contexts, 1, 1_000_000)
        checks.fits("contexts × k", contexts, k)
        if means is not None and (shape != (contexts, k) or np.ndim(means) == 0):
            raise ValueError(f"means has shape {np.shape(means)}, but contexts is {contexts} and k is {k}")
        kinds = {BernoulliKernel: bernoulli, DriftingKernel: drift > 0, ContextualKernel: contexts > 1}
        if sum(kinds.values()) > 1:
            raise ValueError("a bandit may be only one of Bernoulli, drifting and contextual")
        self._kind = next((kind for kind, chosen in kinds.items() if chosen), BanditKernel)
        super().__init__(contexts, k)

    @property
    def means(self) -> Array:
        """The true mean of each arm at present: [arm], or [context, arm] if there are several contexts."""
        means = self._present_means()
        means.flags.writeable = False
        return means[0] if len(means) == 1 else means

    def make_kernel(self, random: Streams, problems: Any = None) -> BanditKernel:
        means = self._first_means(np.broadcast_to(self.problem if problems is None else problems, random.runs))
        context = np.zeros(random.runs, np.uint32)
        return self._kind(means, means.max(2), context, self._noise, self.drift, random)

    def model(self) -> FiniteMDP:
        """The bandit as it stands, as an MDP of one step."""
        means = self._present_means()
        context, arm = np.indices(means.shape).reshape(2, -1)
        chance = np.ones(means.size)
        reward = means.ravel()
        if self.bernoulli:
            chance = np.r_[reward, 1 - reward]
            reward = np.repeat([1.0, 0.0], means.size)
            context = np.tile(context, 2)
            arm = np.tile(arm, 2)
        start = np.full(len(means), 1 / len(means))
        noise = 0.0 if self.bernoulli else self._noise
        return FiniteMDP(context, arm, chance, context, reward, np.ones(len(arm)), noise, start, limit=1)

    def draw(self, kernel: BanditKernel, run: int, mode: str) -> Any:
        shows_pull = kernel is self.kernel and (self._has_ended or self.observation_count == 1)  # Not a new context.
        return rendering.bars(kernel.means[run, kernel.context[run]], self._last_action if shows_pull else -1, mode)

    def _present_means(self) -> Array:
        return np.array((self._first_means(self.problem) if self.kernel is None else self.kernel.means)[0])

    def _first_means(self, problems: Array) -> Array:
        shape = (problems.size, self.observation_count, self.action_count)
        if self._given is not None:
            return np.broadcast_to(self._given, shape).copy()
        draws = draw(Streams.seeded(problems, Role.PROBLEM), shape[1] * shape[2], normal=not self.bernoulli)
        return self._mean + self._spread * draws.reshape(shape)
