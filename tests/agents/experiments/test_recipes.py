"""Files in the RL Zoo's form."""

import pytest

from agents import Entrant, compare, load_result, read_recipe, run, train
from agents.cli import main

TEXT = """\
# A comment, with an é.
default:
  n_timesteps: !!float 1e3

Chain-v0: &chain
  n_envs: 2
  n_timesteps: !!float 2.4e2
  policy: 'MlpPolicy'
  n_steps: 8
  batch_size: 16
  learning_rate: lin_2.5e-4
  ent_coef: 1e-2
  policy_kwargs: "dict(
                    activation_fn=nn.ReLU,
                    net_arch=[dict(pi=[8], vf=[4, 4])]
                  )"

GridWorld-v0:
  <<: *chain
  n_envs: 1

Pendulum-v1:
  n_timesteps: 5
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  policy_kwargs: "dict(log_std_init=-2, ortho_init=False)"
"""
NETWORK = {"activation_fn": "ReLU", "net_arch": {"pi": [8], "vf": [4, 4]}}
CHAIN = {"policy": "MlpPolicy", "n_steps": 8, "batch_size": 16, "learning_rate": "lin_2.5e-4", "ent_coef": 0.01}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "ppo.yml").write_text(TEXT, "utf-8")
    return tmp_path / "ppo.yml"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_file_is_read_however_it_was_saved(encoding, newline, path):
    path.write_text(TEXT, encoding, newline=newline)
    assert read_recipe(path, "Chain-v0") == (CHAIN | {"n_envs": 2, "policy_kwargs": NETWORK}, 240)
    assert read_recipe(path, "GridWorld-v0").kwargs == CHAIN | {"policy_kwargs": NETWORK}
    assert read_recipe(path, "KArmed-v0") == ({}, 1000)
    assert read_recipe(path, "Pendulum-v1").kwargs == {
        "normalize": {"norm_obs": True, "norm_reward": False},
        "policy_kwargs": {"log_std_init": -2, "ortho_init": False},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Chain-v1: {n_timesteps: 5}", "no entry for Chain-v0; did you mean Chain-v1"),
        ("", "an entry for each env"),
        ("Chain-v0:", "must be a table"),
        ("Chain-v0: {gamma: 0.5}", "n_timesteps must be"),
        ("Chain-v0:\n\tgamma: 0.5", "line 2"),
        ("Chain-v0: {n_timesteps: 5, frame_stack: 4}", "frame_stack is not implemented"),
        ("Chain-v0: {n_timesteps: !!python/object/apply:os.getpid []}", "could not determine a constructor"),
        ("Chain-v0: {n_timesteps: 5, policy_kwargs: 'dict(net_arch=print(1))'}", "policy_kwargs may hold only"),
        ("Chain-v0: {n_timesteps: 5, normalize: 'dict(norm_obs='}", "normalize may hold only"),
    ],
)
def test_a_fault_is_named_with_its_file(text, message, path, capsys):
    path.write_text(text, "utf-8")
    with pytest.raises(ValueError, match=rf"ppo\.yml: .*{message}"):
        read_recipe(path, "Chain-v0")
    assert not capsys.readouterr().out


def test_a_misspelt_id_does_not_get_the_default(path):
    with pytest.raises(ValueError, match="did you mean Chain-v0"):
        read_recipe(path, "Chain-V0")


def test_the_command_takes_the_recipes_budget_and_its_folder_needs_no_recipe(path, tmp_path):
    words = ["train", "--env", "Chain-v0", "--agent", "fast-ppo", f"recipe={path}", "n_steps=4"]
    assert main([*words, "--logdir", str(tmp_path / "runs")]) == 0
    recipe = read_recipe(path, "Chain-v0")
    path.unlink()
    [stored] = load_result(next((tmp_path / "runs").iterdir())).values()
    direct = train("fast-ppo", "Chain-v0", agent_kwargs=recipe.kwargs | {"n_steps": 4}, steps=recipe.steps)
    assert (stored.per_run["steps"][0], stored.per_run["updates"][0]) == (240, 30)
    assert stored.per_run["final_value"] == direct.per_run["final_value"]


def test_an_experiment_file_finds_a_recipe_beside_it_for_real_sb3_too(path):
    text = 'env = "GridWorld-v0"\nsteps = 16\n[[agents]]\nagent = "ppo"\nkwargs = { recipe = "ppo.yml" }\n'
    (path.parent / "plan.toml").write_text(text, "utf-8")
    model = run(path.parent / "plan.toml", workers=1)["ppo"].agent(0).model
    assert (model.num_timesteps, model.ent_coef, model.policy.value_net.in_features) == (16, 0.01, 4)


def test_recipes_with_different_budgets_need_one(path):
    (other := path.parent / "a2c.yml").write_text("Chain-v0: {n_timesteps: 50}", "utf-8")
    with pytest.raises(ValueError, match=r"different budgets, \[50, 240\]"):
        compare([Entrant("fast-ppo", {"recipe": path}), Entrant("fast-a2c", {"recipe": other})], "Chain-v0")
