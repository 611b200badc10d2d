"""A run's `evaluated_return`: the mean of fresh episodes, played after the training and outside its budget."""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np

from agents.analysis import evaluation
from agents.analysis.scored_rewards import scored_rewards
from agents.core import generators, hooks, kernel_state, normalisers, stepping
from agents.core.budget import Budget
from agents.core.kernel_agent import KernelAgent
from agents.core.loop import Loop, LoopSettings
from agents.core.step import Step
from agents.experiments.plan.job import Job
from agents.policies.softmax import choose, likeliest_only
from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.inspection import Env
from gym_bandits.streams import Role, Streams

_EPISODES = 100
_STEPS = 10_000


class Allowance(NamedTuple):
    episodes: int
    steps: int
    limit: int  # Where an episode is cut. It then counts with what it has earned.

    @classmethod
    def of(cls, env: Env, budget: Budget, episodes: int | None) -> Allowance:
        limit = budget.scoring_limit(env)
        return cls(_EPISODES, _STEPS, limit) if episodes is None else cls(episodes, 2**62, limit)


@inline
def _counts(episode: int, steps: int, allowance: Allowance) -> bool:
    """Whether an episode that ends after `steps` in all is part of the mean.

    The one that crosses the allowance tends to be long. Leaving it out, unless it is first, keeps the mean unbiased.
    """
    return episode == 0 or (steps <= allowance.steps and episode < allowance.episodes)


def evaluated_return(
    player: Callable[[Any], Any], env: Env, allowance: Allowance, between: Callable[[], None]
) -> float:
    """The env is not seeded again, so it goes on with the problem that it has."""
    returns: list[float] = []
    steps = 0
    with normalisers.frozen(env, normalisers.of_env(env)), scored_rewards(env) as scored:
        for episode in evaluation.play(player, env, scored, allowance.limit):
            steps += episode.length
            if _counts(len(returns), steps, allowance):
                returns.append(episode.total)
            if steps >= allowance.steps or len(returns) == allowance.episodes:
                break
            between()
    return float(np.mean(returns))


def random_play(job: Job, unit: range) -> dict[str, Array]:
    """Where no model says what random play returns, it is played: on the first problem, or on each if they differ."""
    problem = job.problem
    if not job.evaluates or job.solves_yardsticks or problem.is_one_env:
        return {}
    runs = unit if problem.varies else unit[: int(unit.start == job.runs.start)]
    with suppress(Exception):  # An env may refuse a random action. Any other fault shows in the training.
        return {"return": np.array([_random_return(job, run) for run in runs])} if runs else {}
    return {}


def _random_return(job: Job, run: int) -> float:
    seed = job.problem.run_seed(run)
    with closing(job.problem.make(run)) as env, generators.installed(generators.seeded(seed)):
        generators.seed_spaces(env, seed)
        stepping.reset(env, seed)
        # A rough figure will do, and those of many problems are averaged.
        episodes, steps = (10, 1000) if job.problem.varies else (2000, 5000)
        allowance = Allowance(episodes, steps, job.budget.scoring_limit(env))
        return evaluated_return(lambda _: env.action_space.sample(), env, allowance, lambda: None)


def evaluated_returns(
    player: Any, env: Any, step: Step, settings: LoopSettings, allowance: Allowance, between: Callable[[], None]
) -> Array:
    """The same for each run of a block. `player` comes from `player_for`."""
    runs = len(step.age)
    scores = _Scores(np.zeros(runs), np.zeros(runs), np.zeros(runs, np.int64), allowance)
    loop = Loop(env, player, scores, step, settings._replace(limit=allowance.limit, in_episodes=True, width=1))
    loop.reset()
    loop.play(allowance.episodes, between)
    return np.asarray(scores.total / scores.counted)


def of_agent(job: Job, agent: Any, allowance: Allowance, between: Callable[[], None]) -> Array:
    """As [1], for an agent that has learned on its own env in Python. One that has diverged plays at random."""
    env = agent.env
    if agent.diverged:
        return np.array([evaluated_return(lambda _: env.action_space.sample(), env, allowance, between)])
    if job.kernel_stands_for(agent):
        return _in_the_loop(job, agent, allowance, between)
    player = agent.player(env, np.random.default_rng([agent.seed, Role.PREDICT]), job.deterministic)
    return np.array([evaluated_return(player, env, allowance, between)])


def _in_the_loop(job: Job, agent: KernelAgent, allowance: Allowance, between: Callable[[], None]) -> Array:
    step = agent.blank_step(1, copies=1)
    settings = agent.settings_for(allowance.limit, in_episodes=True)
    player = player_for(job, agent.kernel, settings.observations, np.array([agent.seed]), np.zeros(1, bool))
    with (
        kernel_state.kept(agent.kernel),
        normalisers.frozen(agent.env, normalisers.of_env(agent.env)),
        scored_rewards(agent.env) as scored,
    ):
        env = agent.env_for_scoring(step, scored)
        return evaluated_returns(player, env, step, settings, allowance, between)


def player_for(job: Job, kernel: Any, observations: int, seeds: Array, diverged: Array) -> Any:
    """A kernel that plays the scored policies of a block. Where they fit in a table, diverged ones play at random."""
    if not (job.template.gives_probabilities and observations):
        return Likeliest(kernel) if job.deterministic else Frozen(kernel)
    policies = hooks.greedy_probabilities(kernel, np.arange(observations))
    if job.deterministic:
        policies = likeliest_only(policies)
    policies = np.where(diverged[:, None, None], 1 / policies.shape[-1], policies)
    return Fixed(np.ascontiguousarray(policies), Streams.seeded(seeds, Role.PREDICT))


class Frozen(NamedTuple):
    """An agent's kernel that acts and does not learn."""

    agent: Any

    def act(self, step: Step, runs: range) -> None:
        hooks.exploit(self.agent, step, runs)

    def update(self, step: Step, runs: range) -> None:
        pass


class Likeliest(Frozen):
    def act(self, step: Step, runs: range) -> None:
        hooks.act_likeliest(self.agent, step, runs)


class Fixed(NamedTuple):
    policies: Array  # [run, observation, action]
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            step.action[run] = choose(self.policies[run, step.observation[run]], self.random.uniform(run))

    def update(self, step: Step, runs: range) -> None:
        pass


class _Scores(NamedTuple):
    earned: Array  # [run], in all.
    total: Array  # In the episodes that count.
    counted: Array
    allowance: Allowance

    def record(self, step: Step, runs: range) -> None:
        for run in runs:
            self.earned[run] += step.reward[run]
            if step.age[run] == 0 and _counts(self.counted[run], step.steps[run], self.allowance):
                self.total[run], self.counted[run] = self.earned[run], self.counted[run] + 1
            if self.counted[run] and step.steps[run] >= self.allowance.steps:
                step.episodes[run] = self.allowance.episodes  # Which ends this run's play.
