import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

import gym_bandits
from gym_bandits import FiniteMDP, exact
from tests.helpers import random_mdp, uniform

GOOD = [(1.0, 0, 0.0, True)]


def test_three_descriptions_give_one_model():
    transitions = np.zeros((3, 4, 3))
    for state, targets in enumerate([(0, 1, 0, 0), (1, 2, 1, 0)]):
        transitions[state, range(4), targets] = 1
    table = {
        s: {a: [(1, t, -1, t == 2)] for a, t in enumerate(row)} for s, row in enumerate([(0, 1, 0, 0), (1, 2, 1, 0)])
    }
    models = [
        FiniteMDP.from_map("S.G"),
        FiniteMDP.from_arrays(transitions, np.full((3, 4), -1), terminal=[2]),
        FiniteMDP.from_arrays(transitions, -transitions, terminal=[False, False, True]),
        FiniteMDP.from_table(table | {2: [[(1, 2, 0, True)]] * 4}),
    ]
    for mdp in models:
        assert exact.optimal_value(mdp) == -2
        assert exact.value(mdp, uniform(mdp)) == pytest.approx(-12)  # Four tries a step, with one way back.


def test_a_model_survives_plain_data_to_the_bit():
    mdp = random_mdp(0)
    assert FiniteMDP(**mdp.to_dict()).to_dict() == mdp.to_dict()
    assert gym.make("Tabular-v0", mdp=mdp.to_dict()).unwrapped.mdp.to_dict() == mdp.to_dict()


def test_a_model_keeps_no_tie_to_its_input():
    rewards = np.ones((1, 1))
    mdp = FiniteMDP.from_arrays(np.ones((1, 1, 1)), rewards, limit=3)
    rewards[:] = 7
    assert exact.optimal_value(mdp) == 3


@pytest.mark.parametrize(
    ("outcomes", "cause"),
    [
        ([(0.5, 0, 0, True)], "probabilities sum to 0.5"),
        ([], "probabilities sum to 0"),
        ([(np.nan, 0, 0, True)], "probability"),
        ([(1.5, 0, 0, True), (-0.5, 0, 0, True)], "probability"),
        ([(1, 2, 0, True)], "next_state"),
        ([(1, -1, 0, True)], "next_state"),
        ([(1, 0.5, 0, True)], "next_state"),
        ([(1, 0, np.nan, True)], "reward"),
        ([(1, 0, 0)], ".* is not"),
    ],
)
def test_a_bad_table_names_the_state_and_action(outcomes, cause):
    with pytest.raises(ValueError, match=f"state 1, action 2: {cause}"):
        FiniteMDP.from_table([[GOOD] * 3, [GOOD, GOOD, outcomes]])


@pytest.mark.parametrize(("index", "number"), [((1, 0, 1), 0.7), ((1, 0, 1), np.nan), ((1, 0), 0)])
def test_bad_arrays_name_the_state_and_action(index, number):
    transitions = np.full((2, 2, 2), 0.5)
    transitions[index] = number
    with pytest.raises(ValueError, match="state 1, action 0"):
        FiniteMDP.from_arrays(transitions, 0)


@pytest.mark.parametrize(
    "options", [{"start": 5}, {"start": [0, 0]}, {"start": [1]}, {"observations": [0]}, {"limit": 0}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        FiniteMDP.from_table([[GOOD], [GOOD]], **options)


@pytest.mark.parametrize(
    ("layout", "cause"),
    [("S..\n.G", "row 2"), ("S.\n\n.G", "row 2"), ("S.\nxG", "row 2 .* 'x'"), ("..G", "no start"), ("S", "no goal")],
)
def test_a_bad_map_names_the_row(layout, cause):
    with pytest.raises(ValueError, match=cause):
        FiniteMDP.from_map(layout)


@pytest.mark.parametrize(
    "layout", ["S#G\r\n...\r\n", "\n\n    S#G\n    ...  \n \n", "\ufeffS#G\n...", "\tS#G\r\t...", ["S#G", "..."]]
)
def test_a_map_reads_the_same_however_it_was_saved(layout):
    assert FiniteMDP.from_map(layout).to_dict() == FiniteMDP.from_map("S#G\n...").to_dict()
    assert exact.optimal_value(FiniteMDP.from_map(layout)) == -4


def test_a_slip_goes_to_either_side():
    mdp = FiniteMDP.from_map("...\n.S.\n..G", slip=0.2)
    up = (mdp.state == 4) & (mdp.action == 0)
    assert dict(zip(mdp.next_state[up], mdp.probability[up], strict=True)) == {1: 0.8, 5: 0.1, 3: 0.1}


def test_one_line_registers_a_users_mdp(monkeypatch):
    monkeypatch.setattr(gym.envs.registration, "registry", dict(gym.registry))
    gym_bandits.register("Line-v0", lambda length=3: FiniteMDP.from_map("S" + "." * length + "G"), limit=9)
    assert exact.optimal_value(exact.model(gym.make("Line-v0", length=5))) == -6
    assert gym.make_vec("Line-v0", 3).reset(seed=0)[0].tolist() == [0, 0, 0]


@pytest.mark.parametrize(("own", "given", "limit"), [(10, None, 10), (10, 4, 4), (10, 1000, 1000), (None, None, 1000)])
def test_a_models_own_time_limit_holds_unless_another_is_given(own, given, limit):
    mdp, asked = FiniteMDP.from_table([[[(1, 0, 1, False)]]], limit=own), {"max_episode_steps": given} if given else {}
    env = gym.make("Tabular-v0", mdp=mdp, **asked)
    assert exact.best_value(exact.model(env)) == exact.model(gym.make(env.spec)).limit == limit
    env.reset()
    assert [env.step(0)[3] for _ in range(limit)].index(True) == limit - 1
    for mode in ("sync", "vector_entry_point"):
        envs = gym.make_vec("Tabular-v0", 1, mode, mdp=mdp, **asked)
        envs.reset()
        assert [envs.step([0])[3][0] for _ in range(limit)].index(True) == limit - 1
    assert exact.model(gym.make("Tabular-v0", mdp=mdp, max_episode_steps=-1)).limit is None


@pytest.mark.parametrize("action_first", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        np.array,
        sparse.coo_array,
        lambda array: [sparse.csr_array(matrix) for matrix in array],
        lambda array: np.array([sparse.csr_matrix(matrix) for matrix in array], object),
    ],
)
@pytest.mark.parametrize("actions", [2, 3])
def test_a_model_is_the_same_however_its_arrays_are_written(write, action_first, actions):
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(2), (3, actions)) @ rng.permutation(np.eye(3))[:2]
    rewards, order = rng.normal(size=transitions.shape), (1, 0, 2) if action_first else (0, 1, 2)
    written = (write(array.transpose(order)) for array in (transitions, rewards))
    mdp = FiniteMDP.from_arrays(*written, terminal=[2], action_first=action_first)
    assert mdp.to_dict() == FiniteMDP.from_arrays(transitions, rewards, terminal=[2]).to_dict()
    np.testing.assert_allclose(mdp.mean_reward[:2], (transitions * rewards).sum(2)[:2])


def test_a_large_sparse_model_is_never_made_dense_and_the_other_order_is_pointed_out():
    moves = [sparse.eye_array(100_000), sparse.eye_array(100_000, k=1)]
    mdp = FiniteMDP.from_arrays(moves, -np.ones(100_000), start=99_996, terminal=[99_999], action_first=True, limit=9)
    assert exact.optimal_value(mdp) == -3
    with pytest.raises(ValueError, match="action_first=True"):
        FiniteMDP.from_arrays(moves, 0)


@pytest.mark.parametrize("row", [[0.333] * 3, [0.667, 0.167, 0.167], [0.7, 0.3, 1 - 0.7 - 0.1 - 0.2 - 1e-16]])
def test_rounding_in_a_models_probabilities_is_taken_out(row):
    mdp = FiniteMDP.from_arrays([[row]] * 3, 1, start=row, limit=5)
    assert exact.optimal_value(mdp) == pytest.approx(5, abs=1e-12)
