"""Deep Q-learning (Mnih et al., 2015), update for update as Stable-Baselines3 computes it."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from agents.core import short_budgets
from agents.core.budget import Budget
from agents.core.kernel_state import Stored
from agents.core.step import Step
from agents.parts import optimizers
from agents.parts.replay import Replay
from agents.parts.schedules import Horizon, Schedule
from agents.policies.function import Function, look_at_copies, output_for
from agents.policies.softmax import best_probabilities, choose_best
from agents.twins.agent import EnvOrMaker, Twin
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import inline, outlined
from gym_bandits.compiled.views import flattened
from gym_bandits.streams import Streams


@inline
def huber(error: float) -> tuple[float, float]:
    """error² / 2 up to ±1 and straight beyond, and its derivative."""
    slope = min(max(error, -1.0), 1.0)
    return slope * (error - slope / 2), slope


class DQNKernel(NamedTuple):
    q: Function
    target: Function  # Q̂: a copy that lags behind.
    optimizer: optimizers.Optimizer
    replay: Replay
    epsilon: Array  # [run]
    updates: Array  # [run]
    target_clock: Array  # [run]: the steps by which Q̂ is moved. In SB3 they go on when the others start again.
    learning_starts: Array  # One number: the steps that are played at random first.
    scratch_drawn: Array  # [3, place in a minibatch]: a step of the replay, and its slots in Q and in Q̂.
    scratch_losses: Array  # The first run's latest loss and learning rate.
    horizon: Horizon
    learning_rate: Schedule
    exploration: Schedule
    actions: int
    gamma: float
    tau: float
    train_freq: int  # This and the target's interval count the steps of one copy.
    gradient_steps: int
    target_update_interval: int
    max_grad_norm: float
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            self.exploration.require_known(self.horizon.share_done(step, run))
            # As in SB3, one draw decides whether all copies explore.
            if step.steps[run] < self.learning_starts[0] or self.random.uniform(run) < self.epsilon[run]:
                for row in step.rows(run):
                    step.action[row] = self.random.below(run, self.actions)
            else:
                self.exploit(step, range(run, run + np.uint64(1)))

    def exploit(self, step: Step, runs: range) -> None:
        for run in runs:
            look_at_copies(self.q, step, run)
            for row in step.rows(run):
                step.action[row] = choose_best(output_for(self.q, step, run, row), self.random, run)

    def update(self, step: Step, runs: range) -> None:
        """Algorithm 1."""
        for run in runs:
            for row in step.rows(run):
                self.replay.add(step, run, row)
            self.target_clock[run] += 1
            if self.target_clock[run] % self.target_update_interval == 0:
                self.move_target(run)
            done = self.horizon.share_done(step, run)
            if not np.isnan(done):
                self.epsilon[run] = self.exploration.at(done)
            steps = step.steps[run] + step.copies()
            if steps // step.copies() % self.train_freq == 0 and steps > self.learning_starts[0]:
                self.train(run, done)

    def train(self, run: int, done: float) -> None:
        if self.gradient_steps:
            rate = self.learning_rate.at(done)
            loss = 0.0
            for _ in range(self.gradient_steps):
                loss += self.learn(run, rate) / self.gradient_steps
            if run == 0:
                self.scratch_losses[0] = loss
                self.scratch_losses[1] = rate

    @outlined
    def learn(self, run: int, rate: float) -> float:
        """One step down the Huber loss of R + γ max Q̂(S', ·) − Q(S, A), over steps drawn with replacement."""
        replay = self.replay
        room = self.scratch_drawn
        drawn = room[0]
        slots = room[1]
        next_slots = room[2]
        for place in range(len(drawn)):
            drawn[place] = t = self.random.below(run, replay.held(run))
            slots[place] = self.q.load(run, replay.observation[run, t])
            next_slots[place] = self.target.load(run, replay.next_observation[run, t])
        self.q.forward(run)
        self.target.forward(run)
        loss = 0.0
        for place, t in enumerate(drawn):
            following = 0.0 if replay.terminated[run, t] else _highest(self.target.output_at(run, next_slots[place]))
            action = replay.action[run, t]
            error = replay.reward[run, t] + self.gamma * following - self.q.output_at(run, slots[place])[action]
            cost, slope = huber(error)
            self.q.slope(slots[place])[action] += slope / len(drawn)
            loss += cost / len(drawn)
        self.target.release()
        gradient = self.q.gradient(run)
        optimizers.clip(gradient, optimizers.squared_norm(gradient), self.max_grad_norm)
        self.optimizer.ascend(run, self.q, rate)
        self.updates[run] += 1
        return loss

    def move_target(self, run: int) -> None:
        """Q̂ = τ Q + (1 − τ) Q̂."""
        lagging = flattened(self.target.parameters[run])
        present = flattened(self.q.parameters[run])
        for index in range(len(lagging)):
            lagging[index] = self.tau * present[index] + (1 - self.tau) * lagging[index]
        self.target.moved(run)

    def resume(self, runs: range) -> None:
        for run in runs:
            self.q.moved(run)

    def has_updated(self) -> Array:
        return self.updates > 0

    def update_counts(self) -> Array:
        return self.updates

    def greedy_probabilities(self, observations: Array) -> Array:
        values = self.q.outputs_for(observations)
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(values), best_probabilities(values), np.nan)

    def probabilities(self, observations: Array) -> Array:
        epsilon = self.epsilon[:, None, None]
        return np.asarray((1 - epsilon) * self.greedy_probabilities(observations) + epsilon / self.actions)

    def latest_losses(self) -> dict[str, float]:
        tags = ("train/loss", "train/learning_rate", "train/n_updates")
        values = [*self.scratch_losses.tolist(), float(self.updates[0])]
        return {} if np.isnan(values[0]) else dict(zip(tags, values, strict=True))

    def stored(self) -> Stored:
        names = "q", "target", "replay", "epsilon", "updates", "target_clock", "horizon", "random"
        own = {name: getattr(self, name) for name in names}
        return own | {"optimizer": optimizers.stored_with(self.optimizer, self.q)}


@inline
def _highest(values: Array) -> float:
    highest = values[0]
    for value in values:
        highest = max(highest, value)
    return float(highest)


class FastDQN(Twin):
    """A compiled twin of SB3's DQN, with its arguments and defaults."""

    algorithm = "dqn"
    FIXED: ClassVar[dict[str, Any]] = Twin.FIXED | {
        "replay_buffer_class": None,
        "replay_buffer_kwargs": None,
        "optimize_memory_usage": False,
        "n_steps": 1,
        "initial_policy": None,
    }
    POLICY_DEFAULTS: ClassVar[dict[str, Any]] = Twin.POLICY_DEFAULTS | {"activation_fn": "ReLU"}

    def __init__(
        self,
        env: EnvOrMaker,
        learning_rate: float | str = 1e-4,
        buffer_size: int = 1_000_000,
        learning_starts: int = 100,
        batch_size: int = 32,
        tau: float = 1.0,
        gamma: float = 0.99,
        train_freq: int = 4,
        gradient_steps: int = 1,
        target_update_interval: int = 10_000,
        exploration_fraction: float = 0.1,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.05,
        max_grad_norm: float = 10,
        policy_kwargs: dict[str, Any] | None = None,
        policy: str = "mlp",
        features: Any = None,
        seed: int | None = None,
        n_envs: int = 1,
        **others: Any,
    ) -> None:
        super().__init__(env, n_envs, policy, policy_kwargs, features, None, seed, others)
        self._require_discrete_actions()
        if isinstance(train_freq, tuple | list) and len(train_freq) == 2:
            train_freq, unit = train_freq
            if unit != "step":
                raise self._unimplemented(f"a train_freq in {unit!r}")
        self.learning_rate = self._schedule("learning_rate", learning_rate)
        self.buffer_size = checks.integer("buffer_size", buffer_size, 1, 10**8)
        self.learning_starts = checks.integer("learning_starts", learning_starts, 0, 10**8)
        self.batch_size = checks.integer("batch_size", batch_size, 1, 10**6)
        self.tau = checks.number("tau", tau, 0, 1)
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.train_freq = checks.integer("train_freq", train_freq, 1, 10**8)
        self.gradient_steps = checks.integer("gradient_steps", gradient_steps, -1, 10**8)
        self.target_update_interval = checks.integer("target_update_interval", target_update_interval, 1, 10**8)
        self.exploration_fraction = checks.positive("exploration_fraction", exploration_fraction, 1)
        self.exploration_initial_eps = checks.number("exploration_initial_eps", exploration_initial_eps, 0, 1)
        self.exploration_final_eps = checks.number("exploration_final_eps", exploration_final_eps, 0, 1)
        self.max_grad_norm = checks.number("max_grad_norm", max_grad_norm, 0, 1e30)

    @property
    def parameters(self) -> Array:
        """Those of Q."""
        return np.asarray(self.kernel.q.parameters[0])

    def fitted_to(self, budget: Budget) -> dict[str, Any]:
        if not self._gives_way("learning_starts", budget):
            return {}
        return short_budgets.fitted_warm_up(self.learning_starts, budget, self.env)

    def fit(self, kernel: Any, budget: Budget, step: Step) -> Any:
        kernel.learning_starts[0] = self.fitted_to(budget).get("learning_starts", self.learning_starts)
        most_steps = budget._replace(amount=budget.amount + self.n_envs - 1).most_steps(self.env)
        return self._with_room(super().fit(kernel, budget, step), int(kernel.replay.added[0]) + most_steps)

    def make_optimizer(self, function: Function) -> optimizers.Optimizer:
        return optimizers.Adam.fresh(function, self._optimizer_option("eps", 1e-8))

    def make_kernel(self, random: Streams) -> DQNKernel:
        q, target = (self._make_network(random, "q", self.action_count, 0, self.batch_size, 1.0) for _ in range(2))
        target.parameters[:] = q.parameters
        return DQNKernel(
            q=q,
            target=target,
            optimizer=self.make_optimizer(q),
            replay=Replay.blank(self.blank_step(random.runs), room=1),
            epsilon=np.full(random.runs, self.exploration_initial_eps),
            updates=np.zeros(random.runs, np.int64),
            target_clock=np.zeros(random.runs, np.int64),
            learning_starts=np.array([self.learning_starts]),
            scratch_drawn=np.zeros((3, self.batch_size), np.int64),
            scratch_losses=np.full(2, np.nan),
            horizon=Horizon.unknown(),
            learning_rate=self.learning_rate,
            exploration=Schedule(self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction),
            actions=self.action_count,
            gamma=self.gamma,
            tau=self.tau,
            train_freq=self.train_freq,
            gradient_steps=self.train_freq * self.n_envs if self.gradient_steps == -1 else self.gradient_steps,
            target_update_interval=max(self.target_update_interval // self.n_envs, 1),
            max_grad_norm=self.max_grad_norm,
            random=random,
        )

    def _with_room(self, kernel: Any, steps: int) -> Any:
        """The replay buffer is no larger than what it may be asked to hold."""
        room = min(steps, max(self.buffer_size // self.n_envs, 1) * self.n_envs)
        return kernel._replace(replay=kernel.replay.with_room(room)) if room > kernel.replay.reward.shape[1] else kernel

    def _make_room(self, saved: dict[str, Array]) -> None:
        self.kernel = self._with_room(self.kernel, len(saved["replay.reward"]))

    def _before_update(self) -> None:
        replay = self.kernel.replay
        needed = int(replay.added[0]) + self.n_envs
        if needed > replay.reward.shape[1]:
            self.kernel = self._with_room(self.kernel, 2 * needed)
