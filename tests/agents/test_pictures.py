"""What the pictures show, read back from their Axes."""

import io

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from PIL import Image

import agents
from agents import GradientBandit, Reinforce, animate_policy, plot_landscape, plot_learning, plot_policy
from agents.pictures.policy import moves_of
from gym_bandits import exact, maps
from tests.helpers import IDS, make, uniform


@pytest.fixture
def ax():
    return Figure().subplots()


def arrows(ax):
    [quiver] = [part for part in ax.collections if isinstance(part, Quiver)]
    return quiver


@pytest.mark.parametrize(
    ("env", "arguments", "order"),
    [
        ("FrozenLake-v1", {}, [3, 2, 1, 0]),
        ("FrozenLake8x8-v1", {"is_slippery": False}, [3, 2, 1, 0]),
        ("CliffWalking-v1", {}, range(4)),
        ("CliffWalking-v1", {"is_slippery": True}, range(4)),
        ("GridWorld-v0", {"layout": "S..G", "slip": 0.0}, range(4)),
        ("GridWorld-v0", {"layout": ["S#G", "..."], "slip": 0.3}, range(4)),
        ("WindyGridworld-v0", {}, range(4)),
        ("WindyGridworld-v0", {"king_moves": True, "stochastic_wind": True}, range(8)),
    ],
)
def test_each_action_points_the_way_that_its_env_says(env, arguments, order):
    assert moves_of(exact.model(gym.make(env, **arguments))).tolist() == [list(maps.MOVES[move]) for move in order]


def test_a_grid_shows_the_values_of_figure_4_1(ax):
    plot_policy([0.25] * 4, gym.make("GridWorld-v0", max_episode_steps=-1), ax)
    shown = ax.images[0].get_array()
    np.testing.assert_allclose([shown[0, 1:], shown[1, :3]], [[-14, -20, -22], [-14, -18, -20]])
    assert len(arrows(ax).U) == 14 * 4


def test_a_policy_that_never_arrives_is_drawn_too(ax):
    policy = np.eye(4)[np.where(np.arange(48) % 12 == 11, 2, 1)]  # Right, then down. From the start, that is the cliff.
    plot_policy(policy, "CliffWalking-v1", ax)
    values = exact.state_values(exact.model("CliffWalking-v1"), policy)
    assert (values[36], values[24], values[0]) == (-np.inf, pytest.approx(-12), pytest.approx(-14))
    assert "-∞" in [text.get_text() for text in ax.texts]
    assert (arrows(ax).V[arrows(ax).X == 11] > 0).all() and (arrows(ax).U[arrows(ax).X < 11] > 0).all()


def test_a_bandit_shows_its_chances_and_means(ax):
    agent = GradientBandit(gym.make("KArmed-v0", means=[3, -1, 0]), seed=0).learn(20)
    plot_policy(agent, ax=ax)
    assert [bar.get_height() for bar in ax.patches] == pytest.approx(agent.policy_table()[0])
    assert np.corrcoef(ax.lines[0].get_ydata(), [3, -1, 0])[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("env_id", [*IDS, "Taxi-v4"])
def test_every_env_has_a_picture_of_a_policy(env_id, ax):
    env = make(env_id)
    assert plot_policy(uniform(exact.model(env)), env, ax).has_data()


def test_the_corridor_is_example_13_1(ax):
    chances, values = plot_landscape("ShortCorridor-v0", ax=ax).lines[0].get_xydata()[100:-100].T
    np.testing.assert_allclose(values, -2 * (2 - chances) / (chances * (1 - chances)), rtol=1e-6)


def test_paths_climb_the_triangle_and_leave_the_agent_alone(ax):
    agent = GradientBandit(gym.make("KArmed-v0", means=[1, 0, 0], noise=0.1), seed=0)
    agent.preferences[:] = 0, 1, 1
    plot_landscape(agent, steps=1000, runs=3, ax=ax)
    assert (arrows(ax).V > 0).all()  # The best arm's corner is the top one.
    paths = np.array([line.get_ydata() for line in ax.lines if len(line.get_ydata()) == 201]) / np.sin(np.pi / 3)
    assert paths[:, 0] == pytest.approx([1 / (1 + 2 * np.e)] * 3) and (paths[:, -1] > 0.9).all()
    assert len(set(paths[:, 50])) == 3 and agent.num_timesteps == 0


@pytest.mark.parametrize("name", ["GradientBandit", "FastA2C"])
def test_watching_does_not_change_what_is_learned(name, ax):
    arguments = {"learning_rate": "lin_0.01"} if name == "FastA2C" else {}
    watched, alone = (getattr(agents, name)("KArmed-v0", seed=0, **arguments) for _ in range(2))
    plot_learning(watched, 333, ax=ax)
    ends = np.array([line.get_xydata()[-1] for line in ax.lines])
    np.testing.assert_allclose(ends, np.c_[[333] * 10, alone.learn(333).policy_table()[0]])


def test_a_film_has_its_frames(tmp_path):
    agent = Reinforce("GridWorld-v0", seed=0)
    film = animate_policy(agent, episodes=30, frames=4, path=tmp_path / "new" / "é.gif")
    assert (Image.open(io.BytesIO(film.content)).n_frames, agent.num_episodes) == (4, 30)
    assert (tmp_path / "new" / "é.gif").read_bytes() == film.content and "image/gif" in film._repr_html_()


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda ax: plot_policy(Reinforce("CartPole-v1"), ax=ax), "Discrete observations"),
        (lambda ax: plot_policy([0.5, 0.5], "Chain-v0", ax), "shape"),
        (lambda ax: plot_policy([0.5, 0.5], ax=ax), "with its env"),
        (lambda ax: plot_landscape("KArmed-v0", ax=ax), "two or three actions"),
        (lambda ax: plot_landscape("ShortCorridor-v0", 10, ax=ax), "need an agent"),
        (lambda ax: plot_learning(Reinforce("CartPole-v1"), 10, ax=ax), "give an observation"),
        (lambda ax: animate_policy("reinforce", 10), "must be an Agent"),
    ],
)
def test_what_cannot_be_drawn_is_named(draw, cause, ax):
    with pytest.raises(ValueError, match=cause):
        draw(ax)


def test_single_runs_and_the_spread_of_scores(ax, tmp_path):
    result = agents.train("q-learning", "Chain-v0", runs=1100, steps=1500, exact_points=5, logdir=tmp_path)
    stored = agents.load_result(result.folder)["q-learning"]
    x, values = stored.run_curves("exact/value")
    np.testing.assert_array_equal(values[:, -1], result.per_run["final_value"][:1000])
    assert x.tolist() == [300, 600, 900, 1200, 1500] and (result.folder / "scores.png").exists()
    seventh = agents.train("q-learning", "Chain-v0", first_run=7, steps=1500)
    rewards = stored.run_curves("online/reward")[1]
    assert len(rewards) == 20
    np.testing.assert_array_equal(rewards[7], seventh.curve("online/reward").mean)
    solved = (result.per_run["final_value"] > 0.976).mean()
    assert 0.1 < solved < 0.9 and f"{solved:.0%}" in [text.get_text() for text in stored.plot_scores(ax).texts]
    assert len(stored.plot_runs(ax=Figure().subplots()).collections[0].get_segments()) == 40


@pytest.mark.parametrize(
    ("env_id", "actions", "text"),
    [
        ("ShortCorridor-v0", [], "@⇄.G\n"),
        ("ShortCorridor-v0", [1, 0, 1], "S⇄.@\n"),
        ("Chain-v0", [0], "S@....G\n"),
        ("WindyGridworld-v0", [1], "\nS@.↑↑↑⇈G↑.\n"),
        ("KArmed-v0", [1], "* <- pulled\narm 2"),
    ],
)
def test_a_render_explains_its_env(env_id, actions, text):
    written, drawn = (gym.make(env_id, render_mode=mode) for mode in ("ansi", "rgb_array"))
    written.reset(seed=0), drawn.reset(seed=0)
    before = drawn.render()
    for action in actions:
        written.step(action), drawn.step(action)
    assert text in written.render()
    assert (drawn.render().shape, (drawn.render() != before).any()) == (before.shape, bool(actions))
