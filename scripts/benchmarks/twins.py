"""The twins, against JAX and against the real SB3."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from scipy import stats

from agents import train
from agents.sb3.settings import algorithm_class
from scripts.benchmarks import ppo_peer
from scripts.benchmarks.deep import bare
from scripts.benchmarks.kernels import curves
from scripts.benchmarks.timing import Row, faster, medians

PPO_JOBS = [  # env, runs (the peer's best), steps, n_steps, batch_size, learning_rate, width, and the target.
    ("KArmed-v0", 256, 1000, 16, 16, 0.01, 64, 5),
    ("FrozenLake-v1", 32, 12_000, 64, 64, 0.001, 64, 4),
    ("CartPole-v1", 64, 20_480, 2048, 64, 3e-4, 64, 2),
    ("CartPole-v1", 32, 4096, 512, 256, 3e-4, 64, 2),
    ("CartPole-v1", 64, 4096, 128, 8, 3e-4, 16, 2),
    ("CartPole-v1", 8, 2048, 512, 64, 3e-4, 256, 2),
]
SAME_IN_BOTH: list[tuple[str, str, int, dict[str, Any]]] = [
    ("ppo", "KArmed-v0", 400, {"n_steps": 16, "batch_size": 16, "learning_rate": 0.003}),
    ("a2c", "CartPole-v1", 1000, {}),
    ("dqn", "GridWorld-v0", 1000, {"learning_rate": 0.003, "target_update_interval": 50}),
]


def against_jax() -> Iterator[Row]:
    """`train` of fast-ppo, with its curves and exact values"""
    for env, runs, steps, n_steps, batch_size, rate, width, target in PPO_JOBS:
        settings = {"n_steps": n_steps, "batch_size": batch_size, "learning_rate": rate}
        settings_and_network = settings | {"policy_kwargs": {"net_arch": [width, width]}}
        ours, theirs = medians(
            partial(curves, "fast-ppo", env, runs, steps, agent_kwargs=settings_and_network),
            ppo_peer.prepared(env, runs, steps, n_steps, batch_size, rate, width),
            repeats=1,
        )
        work = f"{env}, {runs} × {steps:,} steps, minibatches of {batch_size}, width {width}"
        yield faster(work, ours, "JAX", theirs, target)


def against_sb3() -> Iterator[Row]:
    """A step of `train` with default arguments, against bare SB3 on one torch thread for each of the two cores"""
    torch.set_num_threads(1)
    for name in ("a2c", "dqn"):
        for env, runs, steps, target in [
            ("KArmed-v0", 256, 1000, 200),
            ("FrozenLake-v1", 32, 12_000, 100),
            ("CartPole-v1", 16, 20_480, 40),
        ]:
            twin, real = (
                partial(curves, f"fast-{name}", env, runs, steps),
                partial(bare, algorithm_class(name), env, 1000),
            )
            ours, theirs = medians(twin, real, repeats=1)
            yield faster(f"fast-{name}, {env}", ours / runs / steps, "SB3", theirs / 1000 / 2, target)


def in_distribution() -> Iterator[Row]:
    """Mean return on one problem: 2,000 runs of the twin and 40 of the real SB3, with the Kolmogorov–Smirnov test"""
    for name, env, steps, settings in SAME_IN_BOTH:
        options: dict[str, Any] = {"steps": steps, "agent_kwargs": settings, "score": "mean_reward"}
        options["env_kwargs"] = {"problem": 0} if env == "KArmed-v0" else {}
        twin = train(f"fast-{name}", env, runs=2000, **options).per_run["mean_return"]
        real = train(name, env, runs=40, first_run=2000, **options).per_run["mean_return"]
        ours, theirs = (f"{runs.mean():.4g} ± {2 * stats.sem(runs):.2g}" for runs in (twin, real))
        p_value = stats.ks_2samp(twin, real).pvalue
        work = f"{name}, {env}, {steps:,} steps"
        yield Row(work, ours, f"SB3: {theirs}", f"p = {p_value:.2g}", "p > 0.01" + " MISSED" * bool(p_value <= 0.01))
