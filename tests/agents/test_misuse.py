"""Every public argument, given every kind of wrong value: a finite result, or an error that names the argument."""

import inspect
import re

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agents
from agents.cli import main
from agents.core import loading, making
from agents.core.names import AGENTS, SB3_NAMES
from gym_bandits import FiniteMDP, exact
from tests.helpers import IDS, arguments_for, random_mdp

ODD = [
    0,
    -1,
    0.5,
    -1e-320,
    1e300,
    10**30,
    np.nan,
    np.inf,
    -np.inf,
    "x",
    "",
    None,
    True,
    1j,
    [],
    [np.nan],
    [[1], [1, 2]],
    {},
    lambda *arguments: None,
]
odd_values = st.one_of(st.floats().filter(lambda x: not 50 < x < 1e13), st.integers(max_value=3), st.text(max_size=3))


def is_right_or_named(call, name, value):
    try:
        outcome = call(**{name: value})
    except (ValueError, FloatingPointError) as error:
        assert re.search(rf"{name}|{ALSO.get(name, 'diverged')}", str(error), re.IGNORECASE), (name, value)
    else:
        assert not np.isnan(outcome).any(), (name, value)


ALSO = {
    "total_timesteps": "steps",
    "agent_kwargs": "kwargs",
    "agents": "agent",
    "layout": "row",
    "table": "state",
    "rewards": "reward",
    "probability": "probabilities",
    "steps": "budget",
    "env": "make",
    "env_kwargs": "env",
}


def play_env(env_id):
    def call(**arguments):
        env = gym.make(env_id, **arguments_for(env_id) | arguments)
        env.reset(seed=0)
        return env.step(0)[1]

    return call, list(inspect.signature(making.creator_of(gym.spec(env_id))).parameters)


def play_agent(name, **fixed):
    cls = loading.agent_class(name)

    def call(**arguments):
        return cls(**{"env": "KArmed-v0", "seed": 0} | fixed | arguments).learn(20).policy_table()

    return call, cls.accepted_arguments()


def with_defaults(function, read=np.asarray, skip=(), names=None, **defaults):
    names = names or [name for name, p in inspect.signature(function).parameters.items() if p.kind != p.VAR_KEYWORD]
    return lambda **arguments: read(function(**defaults | arguments)), [name for name in names if name not in skip]


def vector_step(**arguments):
    envs = making.creator_of(gym.spec("Chain-v0"))(**{"num_envs": 2} | arguments)
    envs.reset(seed=0)
    return envs.step(np.zeros(envs.num_envs))[1]


MDP, TABLE = random_mdp(0), np.full((3, 3), 1 / 3)
EXPERIMENT = [*agents.Experiment.__dataclass_fields__, "workers", "progress", "agent_kwargs", "agent"]
CALLS = {
    **{env_id: play_env(env_id) for env_id in IDS},
    **{name: play_agent(name) for name in AGENTS if name not in SB3_NAMES},
    "neural": play_agent("reinforce", policy="mlp"),
    "vector": (vector_step, ["num_envs", "max_episode_steps", "autoreset_mode", "render_mode"]),
    "learn": (
        lambda **a: agents.UCB("KArmed-v0").learn(**a).policy_table(),
        ["total_timesteps", "episodes"],
    ),
    "on_step": (lambda **a: agents.UCB("KArmed-v0").learn(3, **a).policy_table(), ["on_step"]),
    "predict": with_defaults(agents.UCB("KArmed-v0").predict, lambda r: r[0], observation=0),
    "value": with_defaults(exact.value, mdp=MDP, policy=TABLE),
    "optimal_value": with_defaults(exact.optimal_value, mdp=MDP),
    "gradient": with_defaults(exact.gradient, mdp=MDP, preferences=TABLE),
    "moments": with_defaults(exact.estimator_moments, mdp=MDP, preferences=TABLE),
    "from_arrays": with_defaults(FiniteMDP.from_arrays, lambda m: m.reward, transitions=[[[1]]], rewards=1),
    "from_table": with_defaults(FiniteMDP.from_table, lambda m: m.reward, table=[[[(1, 0, 0, True)]]]),
    "FiniteMDP": with_defaults(FiniteMDP, lambda m: m.reward, **MDP.to_dict()),
    "evaluate": with_defaults(
        agents.evaluate, lambda r: r.returns, agent=agents.UCB("KArmed-v0"), env="KArmed-v0", episodes=2
    ),
    "estimators": with_defaults(agents.compare_estimators, lambda r: r.gradient, env="DiscountTrap-v0", episodes=9),
    "train": with_defaults(
        agents.train,
        lambda r: r.per_run["mean_reward"],
        ("agents", "source", "sweep"),
        EXPERIMENT,
        agent="ucb",
        env="KArmed-v0",
        steps=5,
    ),
}
ARGUMENTS = [(subject, name) for subject, (_, names) in CALLS.items() for name in names]


@pytest.mark.parametrize(("subject", "name"), ARGUMENTS)
def test_each_argument_with_each_odd_value(subject, name):
    for value in ODD:
        is_right_or_named(CALLS[subject][0], name, value)


@settings(max_examples=600)
@given(st.sampled_from(ARGUMENTS), odd_values)
def test_any_argument_with_any_value(argument, value):
    is_right_or_named(CALLS[argument[0]][0], argument[1], value)


RANGES = {
    **dict.fromkeys(["gamma", "epsilon", "gae_lambda", "tau", "value_step_size", "baseline_step_size"], (0, 1)),
    **dict.fromkeys(["exploration_fraction", "exploration_initial_eps", "exploration_final_eps"], (0, 1)),
    **dict.fromkeys(["step_size", "learning_rate", "c", "noise", "prior_std", "drift", "entropy", "kl"], (0, None)),
    **dict.fromkeys(["clip", "clip_range", "clip_range_vf", "ent_coef", "vf_coef", "max_grad_norm"], (0, None)),
    **dict.fromkeys(["target_kl", "rms_prop_eps", "learning_starts", "seed"], (0, None)),
    **dict.fromkeys(["n_steps", "n_epochs", "epochs", "batch_size", "buffer_size", "train_freq", "k"], (1, None)),
    **dict.fromkeys(["episodes_per_update", "target_update_interval", "runs", "steps", "points"], (1, None)),
    "group_size": (2, None),
}


@pytest.mark.parametrize(("subject", "name"), [(subject, name) for subject, name in ARGUMENTS if name in RANGES])
def test_a_number_outside_its_range_is_refused_by_name(subject, name):
    """Most of these would give a finite result, and so pass the tests above."""
    low, high = RANGES[name]
    for value in [low - 1] if high is None else [low - 0.01, high + 0.01]:
        with pytest.raises(ValueError, match=name):
            CALLS[subject][0](**{name: value})


FLAGS = {
    "train --env KArmed-v0 --agent ucb --steps 5": (
        "runs steps episodes seed workers first-run search-runs points exact-points score"
    ),
    "gradients --env DiscountTrap-v0": "gamma episodes policy seed workers",
    "reproduce fig2.3": "runs seed workers",
}


@pytest.mark.parametrize(
    ("command", "flag"), [(command, flag) for command, flags in FLAGS.items() for flag in flags.split()]
)
@pytest.mark.parametrize("text", ["-1", "nan", "1e300", "x", "[]", "", "1.5"])
def test_each_flag_with_each_bad_value(command, flag, text, tmp_path, capsys):
    assert main([*command.split(), f"--{flag}={text}", "--logdir", str(tmp_path)]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert flag.replace("-", "_") in line
    assert not list(tmp_path.iterdir())
