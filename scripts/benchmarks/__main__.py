"""`python -m scripts.benchmarks [SECTION ...]` prints Markdown tables. Run it on an otherwise idle machine."""

import argparse
import logging
from collections.abc import Callable, Iterator

from scripts.benchmarks import commands, deep, envs, gaps, kernels, python_envs, release, sizes, twins
from scripts.benchmarks.timing import Row

SECTIONS: dict[str, Callable[[], Iterator[Row]]] = {
    "jax": kernels.against_jax,
    "twins-jax": twins.against_jax,
    "twins-sb3": twins.against_sb3,
    "twins-agree": twins.in_distribution,
    "units": gaps.in_units,
    "python": gaps.from_python,
    "python-envs": python_envs.against_the_env_and_sb3,
    "overheads": python_envs.overheads,
    "groups": kernels.groups,
    "pairs": kernels.pairs,
    "release": release.against_the_release,
    "gradients": release.gradients,
    "envs": envs.stepping,
    "commands": commands.whole_processes,
    "sb3": deep.sb3,
    "cartpole": deep.cartpole,
    "scale": sizes.scale,
    "others": sizes.others,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)} (default: all)")
logging.getLogger("gym_bandits").setLevel(logging.ERROR)
for name in parser.parse_args().sections or SECTIONS:
    if name not in SECTIONS:
        parser.error(f"unknown section {name!r}")
    print(f"\n### {SECTIONS[name].__doc__}\n\n| {' | '.join(Row._fields)} |\n{'|---' * len(Row._fields)}|")
    for row in SECTIONS[name]():
        print(f"| {' | '.join(row)} |", flush=True)
