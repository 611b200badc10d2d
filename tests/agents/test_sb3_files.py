"""What a real SB3 agent keeps through `save` and `load`, and through its twin."""

import copy
import functools
from collections import Counter, defaultdict

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.ppo import MlpPolicy

from agents import FastA2C, FastDQN, FastPPO, Reinforce, SB3Agent, evaluate, load
from agents.core import saving
from tests.helpers import Spaces

SMALL = {"policy_kwargs": {"net_arch": [4]}}
OFF_POLICY = SMALL | {"buffer_size": 200, "batch_size": 4, "learning_starts": 8}


class Squash(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, space.shape[0])

    def forward(self, observations):
        return torch.tanh(observations)


def quiet(cls, env, **settings):
    is_dict = isinstance(getattr(env, "observation_space", None), Dict)
    model = cls("MultiInputPolicy" if is_dict else "MlpPolicy", env, seed=0, device="cpu", **copy.deepcopy(settings))
    model.set_logger(Logger(None, []))
    return model


def numbers_of(model):
    numbers = {name: value for name, value in vars(model).items() if isinstance(value, int | float)}
    return {name: value for name, value in numbers.items() if name not in ("start_time", "_custom_logger")}


@pytest.mark.parametrize(
    ("env", "cls", "settings"),
    [
        ("CartPole-v1", DQN, OFF_POLICY | {"target_update_interval": 25}),
        ("CartPole-v1", PPO, {"n_steps": 16, "policy": MlpPolicy}),
        ("CartPole-v1", A2C, {"policy_kwargs": {"features_extractor_class": Squash}}),
        ("CartPole-v1", A2C, {"policy_kwargs": {"activation_fn": functools.partial(torch.nn.LeakyReLU, 0.3)}}),
        ("Pendulum-v1", PPO, {"n_steps": 16, "use_sde": True}),
        ("Pendulum-v1", SAC, OFF_POLICY | {"action_noise": NormalActionNoise(np.zeros(1), np.ones(1))}),
        ("Pendulum-v1", TD3, OFF_POLICY | {"action_noise": OrnsteinUhlenbeckActionNoise(np.zeros(1), np.ones(1))}),
        (BitFlippingEnv(4, max_steps=4), DQN, OFF_POLICY | {"replay_buffer_class": HerReplayBuffer}),
    ],
)
def test_load_gives_back_all_that_sb3s_own_load_does_without_pickle(env, cls, settings, tmp_path, monkeypatch):
    agent = SB3Agent(env, cls, seed=0, **settings).learn(48)
    agent.save(tmp_path / "agent.zip")
    theirs = cls.load(tmp_path / "agent.zip", agent.model.env, device="cpu")
    monkeypatch.delattr("cloudpickle.loads")
    loaded = load(tmp_path / "agent.zip", env)
    ours = loaded.model
    assert numbers_of(ours).items() >= numbers_of(theirs).items()
    assert (type(ours.policy), str(ours.policy)) == (type(theirs.policy), str(theirs.policy))
    torch.testing.assert_close(ours.policy.state_dict(), theirs.policy.state_dict(), rtol=0, atol=0)
    assert (repr(ours.action_noise), ours.ep_info_buffer) == (repr(theirs.action_noise), theirs.ep_info_buffer)
    if cls is SAC:
        assert ours.log_ent_coef == theirs.log_ent_coef != 0
    assert loaded.learn(32).model._n_updates > theirs._n_updates


class Curious(A2C):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.counts, self.by_update, self.seen = Counter(), defaultdict(list), set()
        self.moments, self.predictor = RunningMeanStd(), torch.nn.Linear(1, 1)

    def train(self):
        super().train()
        self.counts["updates"] += 1
        self.by_update[self._n_updates].append(0.5)
        self.seen.add((1, 2))
        self.moments.update(np.arange(4.0))
        self.predictor.bias.data.fill_(7)


def test_what_a_subclass_has_learned_comes_back_too(tmp_path, caplog):
    agent = SB3Agent("Chain-v0", Curious, seed=0).learn(10)
    agent.model.learn(5, reset_num_timesteps=False)
    agent.save(tmp_path / "agent.zip")
    model = load(tmp_path / "agent.zip", "Chain-v0").model
    assert (model.counts, model.by_update[3], model.by_update[9], model.seen) == ({"updates": 3}, [0.5], [], {(1, 2)})
    assert (model.moments.mean, model.predictor.bias.item()) == (agent.model.moments.mean, 7)
    assert (model.num_timesteps, caplog.messages) == (15, [])


def test_an_exported_model_has_an_env_of_its_own():
    exporting, control = (FastPPO("CartPole-v1", n_steps=16, seed=0).learn(20) for _ in range(2))
    exporting.to_sb3().learn(16)
    np.testing.assert_array_equal(exporting.learn(40).parameters, control.learn(40).parameters)


def test_a_recurrent_algorithm_is_refused_as_such():
    with pytest.raises(ValueError, match="recurrent"):
        SB3Agent("CartPole-v1", "sb3_contrib:RecurrentPPO")


def test_a_checkpointed_dqn_refreshes_its_target_on_time(tmp_path):
    agent = SB3Agent("CartPole-v1", "dqn", seed=0, target_update_interval=50, **OFF_POLICY)
    targets = []
    for _ in range(4):
        targets.append(next(agent.model.q_net_target.parameters()).sum().item())
        agent.learn(20).save(tmp_path / "agent.zip")
        agent = load(tmp_path / "agent.zip", "CartPole-v1")
    assert (np.diff(targets) != 0).tolist() == [False, False, True]


def test_what_no_file_can_hold_is_asked_for_again_by_name(tmp_path):
    network = {"activation_fn": lambda: torch.nn.LeakyReLU(0.3)}
    agent = SB3Agent("Chain-v0", "a2c", seed=0, policy_kwargs=network).learn(10)
    agent.save(tmp_path / "agent.zip")
    with pytest.raises(ValueError, match=r"policy_kwargs=\.\.\."):
        load(tmp_path / "agent.zip", "Chain-v0")
    loaded = load(tmp_path / "agent.zip", "Chain-v0", policy_kwargs=network)
    np.testing.assert_array_equal(loaded.policy_table(), agent.policy_table())


@pytest.mark.parametrize("value", [{":code": "builtins:print"}, "pathlib:Path"], ids=str)
def test_a_file_may_name_only_the_parts_of_a_model(value, tmp_path):
    saved = saving.unpack(SB3Agent("Chain-v0", "a2c").to_bytes())
    arguments = saved.hyperparameters | {"policy_kwargs": {"activation_fn": value}}
    (tmp_path / "agent.zip").write_bytes(saving.pack(saved._replace(hyperparameters=arguments)))
    with pytest.raises(ValueError, match="may not name"):
        load(tmp_path / "agent.zip", "Chain-v0")


@pytest.mark.parametrize("build", [FastPPO, FastDQN, Reinforce, SB3Agent])
def test_the_order_of_a_dicts_keys_does_not_change_a_loaded_policy(build, tmp_path):
    parts = {"x": Box(-1, 1, (2,)), "a": Box(-1, 1, (3,))}
    one, other = (Spaces(space, Discrete(3)) for space in (Dict(**parts), Dict(parts)))
    assert list(one.observation_space) != list(other.observation_space)
    agent = build(one, seed=0).learn(200)
    agent.save(tmp_path / "agent.zip")
    loaded = load(tmp_path / "agent.zip", other)
    for seed in range(10):
        seen = one.reset(seed=seed)[0]
        np.testing.assert_allclose(loaded.action_probabilities(seen), agent.action_probabilities(seen), atol=1e-6)


@pytest.mark.parametrize(
    "seen", [Discrete(4), Box(-1, 1, (2, 2)), MultiDiscrete([2, 3]), Dict(z=Discrete(3), a=Box(0, 1, (2,)))], ids=str
)
@pytest.mark.parametrize("steps", [60, 260])
def test_a_dqn_goes_to_its_twin_and_back_with_its_replay_and_its_clock(seen, steps):
    model = quiet(DQN, Spaces(seen, Discrete(3)), **OFF_POLICY).learn(steps - 20).learn(20)
    back = FastDQN.from_sb3(model, Spaces(seen, Discrete(3))).to_sb3()
    assert (back._n_calls, back.num_timesteps, back.exploration_rate) == (steps, 20, model.exploration_rate)
    for name in ("pos", "full", "observations", "next_observations", "actions", "rewards", "dones"):
        np.testing.assert_equal(getattr(back.replay_buffer, name), getattr(model.replay_buffer, name), name)


def test_a_model_from_other_spaces_or_bounds_is_refused():
    model = quiet(A2C, Spaces(Box(0, 1, (2,)), Box(-1, 1, (2,))))
    for seen, actions in ((Box(0, 1, (3,)), Box(-1, 1, (2,))), (Box(0, 1, (2,)), Box(-2, 2, (2,)))):
        with pytest.raises(ValueError, match="spaces differ"):
            FastA2C.from_sb3(model, Spaces(seen, actions))


def test_a_model_that_has_lost_its_vec_normalize_is_refused(tmp_path):
    quiet(A2C, VecNormalize(make_vec_env("CartPole-v1"))).learn(10).save(tmp_path / "model.zip")
    for use in (FastA2C.from_sb3, evaluate):
        with pytest.raises(ValueError, match="VecNormalize"):
            use(A2C.load(tmp_path / "model.zip", device="cpu"), "CartPole-v1")


def test_an_exported_model_acts_in_the_envs_own_spaces_or_is_refused():
    model = FastPPO("Pendulum-v1").to_sb3()
    env = gym.make("Pendulum-v1")
    assert (model.observation_space, model.action_space) == (env.observation_space, env.action_space)
    with pytest.raises(ValueError, match=r"cannot act in Discrete\(3, start=-1\)"):
        FastPPO(Spaces(Discrete(2), Discrete(3, start=-1))).to_sb3()


def test_an_exported_models_env_takes_a_seed():
    envs = FastPPO("CartPole-v1", seed=0).learn(20).to_sb3().get_env()
    for seed in (5, 6):
        envs.seed(seed)
        np.testing.assert_array_equal(envs.reset()[0], gym.make("CartPole-v1").reset(seed=seed)[0])
