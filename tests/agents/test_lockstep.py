"""From the same weights, steps and minibatches, each twin moves as the real SB3 does."""

import copy
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, MultiBinary, MultiDiscrete
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import FastA2C, FastDQN, FastPPO
from agents.estimators.objectives import Clipped
from agents.sb3.trained import one_thread
from gym_bandits.compiled import entry
from gym_bandits.streams import draw

TWINS = {PPO: FastPPO, A2C: FastA2C, DQN: FastDQN}
USUAL = {  # Each makes at least twelve updates.
    PPO: {"n_steps": 16, "batch_size": 8, "n_epochs": 2, "learning_rate": 0.003},
    A2C: {"n_steps": 16},
    DQN: {"learning_starts": 20, "train_freq": 8, "target_update_interval": 50, "learning_rate": 0.003},
}
STEPS, TOLERANCE = 192, 1e-3


class Reach(gym.Env):
    """Box observations and actions, with bounds that the first policy often passes."""

    observation_space, action_space = Box(-9, 9, (2,)), Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.place, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place = self.place + action / 2
        return self.place, -float(self.place @ self.place), bool(self.place[0] > 1), False, {}


def reach_by(space):
    """With actions of several discrete parts."""
    return gym.wrappers.TransformAction(ENVS["reach"](), lambda action: np.float32(action[:2] * 0.6 - 0.4), space)


ENVS = {
    "bandit": lambda: gym.make("KArmed-v0"),
    "mdp": lambda: gym.make("RandomMDP-v0", max_episode_steps=6),
    "cartpole": lambda: gym.make("CartPole-v1", max_episode_steps=14),
    "reach": lambda: gym.wrappers.TimeLimit(Reach(), 7),
    "parts": lambda: reach_by(MultiDiscrete([3, 2])),
    "switches": lambda: reach_by(MultiBinary(3)),
}


@entry
def permute(random, order):
    random.permute(0, order)


def weights(model):
    return torch.cat([tensor.detach().ravel() for tensor in model.policy.parameters()]).numpy().copy()


def in_lockstep(cls, env="mdp", alter=None, tell=lambda step: step, stop=STEPS + 1, n_envs=1, **settings):
    """The distance between the two as a share of the distance moved, and both. The twin is told each step of SB3's."""
    with warnings.catch_warnings(), one_thread(), pytest.MonkeyPatch.context() as patch:
        warnings.filterwarnings("ignore", "You have specified a mini-batch size")
        model = cls(
            "MlpPolicy", DummyVecEnv([ENVS[env]] * n_envs), seed=0, device="cpu", **copy.deepcopy(USUAL[cls] | settings)
        )
        model.set_logger(Logger(None, []))
        twin, first = TWINS[cls].from_sb3(model, ENVS[env]()), weights(model)
        twin.kernel = alter(twin.kernel) if alter else twin.kernel
        twin.expect(STEPS * n_envs)
        random, steps, drawn = copy.deepcopy(twin.kernel.random), [], []

        def in_the_twins_order(count):
            """SB3 lays the envs' rollouts end to end, and the twin lets them take turns."""
            permute(random, order := np.zeros(count, np.uint32))
            return order % n_envs * (count // n_envs) + order // n_envs

        def as_the_twin_draws(low, high, size):
            """SB3 draws positions, and then envs."""
            if not isinstance(size, int):
                return drawn.pop() % n_envs
            drawn.append((draw(random, size, normal=False)[0] * high * n_envs).astype(int))
            return drawn[-1] // n_envs

        def note(seen, _):
            infos = seen["infos"]
            following = [
                info.get("terminal_observation", new) for info, new in zip(infos, seen["new_obs"], strict=True)
            ]
            is_cut = np.array([info["TimeLimit.truncated"] for info in infos])
            step = model._last_obs, seen["actions"], seen["rewards"], following, seen["dones"] & ~is_cut, is_cut
            steps.append(copy.deepcopy(step))
            return len(steps) < stop

        patch.setattr(np.random, "permutation", in_the_twins_order if cls is PPO else np.arange)
        patch.setattr(np.random, "randint", as_the_twin_draws)
        model.learn(STEPS * n_envs, note, log_interval=None)
    for step in steps:
        twin.update(*tell(step if n_envs > 1 else [batch[0] for batch in step]))
    endings = {ending for step in steps for ending in zip(*step[4:], strict=True)}
    assert env not in ("mdp", "cartpole") or {(True, False), (False, True)} <= endings
    return np.linalg.norm(weights(twin.to_sb3()) - weights(model)) / np.linalg.norm(weights(model) - first), twin, model


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize(
    ("cls", "env"),
    [(cls, env) for cls in TWINS for env in ENVS if cls is not DQN or env in ("bandit", "mdp", "cartpole")],
)
def test_on_each_kind_of_env_with_the_same_losses(cls, env, n_envs):
    distance, twin, model = in_lockstep(cls, env, n_envs=n_envs)
    assert distance < TOLERANCE
    logged = {tag: float(value) for tag, value in model.logger.name_to_value.items() if tag.startswith("train/")}
    assert twin.losses() == pytest.approx(logged, rel=2e-3, abs=2e-5)


SHARED = [
    {"gamma": 0.8},
    {"learning_rate": LinearSchedule(0.01, 0, 1)},
    {"learning_rate": LinearSchedule(0.003, 0, 1), "n_envs": 4},
    {"max_grad_norm": 0.01},
    {"max_grad_norm": 1000},
    {"policy_kwargs": {"net_arch": []}},
    {"policy_kwargs": {"net_arch": [7, 33, 20]}},
]
ON_POLICY = [
    {"gae_lambda": 0.5},
    {"ent_coef": 0.3},
    {"ent_coef": 0.3, "env": "reach", "policy_kwargs": {"log_std_init": -1.0}},
    {"ent_coef": 0.3, "env": "parts"},
    {"ent_coef": 0.3, "env": "switches"},
    {"use_sde": True, "env": "reach", "ent_coef": 0.1, "policy_kwargs": {"log_std_init": -2.0}},
    {"use_sde": True, "env": "reach", "sde_sample_freq": 4, "n_envs": 3, "policy_kwargs": {"net_arch": [20]}},
    {"use_sde": True, "env": "reach", "policy_kwargs": {"net_arch": []}},
    {"vf_coef": 2.0},
    {"n_steps": 12},
    {"policy_kwargs": {"net_arch": {"pi": [16], "vf": [8, 8]}, "activation_fn": torch.nn.ReLU, "ortho_init": False}},
]
OWN = {
    PPO: [
        *ON_POLICY,
        {"batch_size": 5},  # Which leaves a last minibatch of one.
        {"batch_size": 6},
        {"n_epochs": 4},
        {"clip_range": 0.02},
        # It stops before ε is 0, where SB3's own rounding decides whether a ratio of 1 is clipped.
        {"clip_range": LinearSchedule(0.1, 0, 1), "stop": STEPS - 1},
        {"clip_range_vf": 0.01},
        {"normalize_advantage": False},
        {"target_kl": 0.002, "n_epochs": 6, "learning_rate": 0.01},
        {"policy_kwargs": {"optimizer_kwargs": {}}},
        {"policy_kwargs": {"optimizer_kwargs": {"eps": 0.01}}},
    ],
    A2C: [*ON_POLICY, {"normalize_advantage": True}, {"rms_prop_eps": 0.01}, {"use_rms_prop": False}],
    DQN: [
        {"buffer_size": 30},
        {"buffer_size": 50, "n_envs": 4},
        {"gradient_steps": -1, "learning_rate": 1e-4, "train_freq": 3, "n_envs": 2},
        {"learning_starts": 0},
        {"learning_starts": 64},
        {"batch_size": 7},
        {"tau": 0.3, "target_update_interval": 8},
        {"train_freq": 3},
        {"gradient_steps": 3},
        {"gradient_steps": -1, "learning_rate": 1e-4},
        {"exploration_fraction": 1.0, "exploration_initial_eps": 0.7, "exploration_final_eps": 0.2},
        {"policy_kwargs": {"activation_fn": torch.nn.Tanh}},
    ],
}


@pytest.mark.parametrize(("cls", "settings"), [(cls, one) for cls in TWINS for one in SHARED + OWN[cls]], ids=str)
def test_with_each_hyperparameter(cls, settings):
    distance, twin, model = in_lockstep(cls, **settings)
    assert distance < TOLERANCE
    assert twin.losses()["train/n_updates"] == model._n_updates >= 10
    assert "target_kl" not in settings or model._n_updates < 12 * 6
    assert cls is not DQN or twin.kernel.epsilon[0] == pytest.approx(model.exploration_rate)


@pytest.mark.parametrize("advantage", [2.0, -2.0])
@pytest.mark.parametrize(("ratio", "clip"), [(1.0, 0.0), (1.25, 0.25), (0.75, 0.25), (1.5, 0.25), (1.0, 0.25)])
def test_the_clipped_objective_has_torchs_slope_on_its_corners_too(ratio, clip, advantage):
    tensor = torch.tensor(ratio, requires_grad=True)
    (objective := torch.min(advantage * tensor, advantage * tensor.clamp(1 - clip, 1 + clip))).backward()
    assert Clipped(clip, clip).value(advantage, ratio) == objective.item()
    assert Clipped(clip, clip).slope(advantage, ratio) == ratio * tensor.grad.item()


def rule(**changes):
    return lambda kernel: kernel._replace(rule=kernel.rule._replace(**changes))


def part(name, **changes):
    return lambda kernel: rule(**{name: getattr(kernel.rule, name)._replace(**changes)})(kernel)


def with_adams_usual_epsilon(kernel):
    return part("optimizer", of_actor=kernel.rule.optimizer.of_actor._replace(epsilon=1e-8))(kernel)


def with_limits_as_ends(step):
    return *step[:4], step[4] | step[5], step[5] & False


def with_the_envs_shuffled(step):
    """Each step is whole, but its successor is another env's."""
    order = np.argsort(step[2])
    return [np.array(batch)[order] for batch in step]


@pytest.mark.parametrize(
    ("cls", "fault"),
    [
        (PPO, {"alter": with_adams_usual_epsilon}),
        (PPO, {"alter": part("estimator", gae_lambda=0.94)}),
        (PPO, {"alter": rule(vf_coef=0.25)}),
        (A2C, {"alter": part("optimizer", max_grad_norm=0.55)}),
        (A2C, {"alter": part("estimator", gamma=1.0)}),
        (DQN, {"alter": lambda kernel: kernel._replace(target_update_interval=57)}),
        (DQN, {"alter": lambda kernel: kernel._replace(target_update_interval=50), "n_envs": 3}),
        (A2C, {"tell": with_the_envs_shuffled, "n_envs": 3}),
        *((cls, {"tell": with_limits_as_ends, "n_envs": n_envs}) for cls in TWINS for n_envs in (1, 3)),
    ],
)
def test_one_changed_detail_is_caught(cls, fault):
    assert in_lockstep(cls, **fault)[0] > TOLERANCE


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize("cls", TWINS)
def test_a_trained_model_goes_there_and_back_with_its_optimiser(cls, n_envs):
    _, _, model = in_lockstep(cls, "reach" if cls is PPO else "cartpole", n_envs=n_envs)
    back = TWINS[cls].from_sb3(model, model.env.envs[0]).to_sb3()
    assert (type(back), back.n_envs, back.num_timesteps) == (cls, n_envs, STEPS * n_envs)
    for name in ("observations", "actions", "rewards", "pos") if cls is DQN else ():
        np.testing.assert_array_equal(getattr(back.replay_buffer, name), getattr(model.replay_buffer, name))
    np.testing.assert_array_equal(weights(back), weights(model))
    torch.testing.assert_close(*(moments(one) for one in (back, model)))


def moments(model):
    state = model.policy.optimizer.state_dict()["state"]
    return {
        key: {name: value for name, value in own.items() if (name, type(model)) != ("step", A2C)}
        for key, own in state.items()
    }


@pytest.mark.parametrize("cls", [PPO, A2C])
def test_state_dependent_noise_has_sb3s_losses_and_a_changed_variance_is_caught(cls, monkeypatch):
    settings = {"use_sde": True, "ent_coef": 0.1, "policy_kwargs": {"log_std_init": -2.0}}
    _, twin, model = in_lockstep(cls, "reach", **settings)
    logged = {tag: float(value) for tag, value in model.logger.name_to_value.items() if tag.startswith("train/")}
    assert twin.losses() == pytest.approx(logged, rel=2e-3, abs=2e-5)
    monkeypatch.setattr("agents.twins.sde._LEAST_VARIANCE", 0.01)
    assert in_lockstep(cls, "reach", **settings)[0] > TOLERANCE
