"""The flags of each command. Nothing heavy is imported, so that `--help` is quick."""

import argparse
import tomllib
from typing import Any, NoReturn

from gym_bandits import checks

_EXAMPLES = {
    "train": "--env KArmed-v0 mean=4 --agent gradient-bandit step_size=0.4 --runs 2000 --steps 1000",
    "compare": "--env ShortCorridor-v0 --agent reinforce --agent ppo --runs 8 --steps 20000",
    "sweep": "--env KArmed-v0 --agent ucb --grid c=[0.25,0.5,1,2] --runs 500 --steps 1000",
    "reproduce": "fig2.5",
    "gradients": "--env DiscountTrap-v0 --gamma 0.5",
    "evaluate": "runs/20270101-120000-KArmed-v0",
    "list": "",
}
_SUMMARIES = {
    "train": "train one agent many times",
    "compare": "train several agents on the same problems, from flags or an experiment file",
    "sweep": "pick each agent's best hyperparameters, and score them on fresh runs",
    "reproduce": "run a figure from Sutton and Barto's book, or another that we ship",
    "gradients": "show the exact bias and variance of each gradient estimator",
    "evaluate": "score the saved agents of a result folder on fresh episodes",
    "list": "list the envs, agents and figures",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Name the nearest flag or command for one that is unknown."""
        flags = [flag for action in self._actions for flag in action.option_strings]
        try:
            for word in args or ():
                if word.startswith("--") and self._subparsers is None:
                    checks.choice("flag", word.partition("=")[0], flags)
        except ValueError as error:
            self.error(str(error).partition(" (of")[0])
        return super().parse_known_args(args, namespace)


class _Grid(argparse.Action):
    """Attaches to the `--agent` before it."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if not namespace.agent:
            parser.error("--grid must follow the --agent that it belongs to")
        namespace.grid = [*(namespace.grid or ()), (len(namespace.agent) - 1, values)]


def value(text: str) -> Any:
    """A TOML value such as 1e5, true or [0.9, 0.1]; None; or else plain text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        pass
    if text.startswith("[") and text.endswith("]") and "[" not in text[1:]:  # The shell has eaten any quotes.
        return [value(item.strip()) for item in text[1:-1].split(",")]
    try:
        return float(text)  # TOML refuses .5
    except ValueError:
        return {"None": None, "True": True, "False": False}.get(text, text)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gym-bandits", description="Learn, teach and test policy gradients.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {}
    for name, summary in _SUMMARIES.items():
        example = f"example:\n  gym-bandits {name} {_EXAMPLES[name]}"
        style = argparse.RawDescriptionHelpFormatter
        commands[name] = subparsers.add_parser(
            name, help=summary, description=summary, epilog=example, formatter_class=style
        )
    for name in ("train", "compare", "sweep"):
        _add_experiment(commands[name])
    commands["reproduce"].add_argument("name", help="a figure from `gym-bandits list`, or `all`")
    commands["reproduce"].add_argument("--runs", type=value, help="runs of each agent, in place of the figure's own")
    _add_gradients(commands["gradients"])
    _add_evaluate(commands["evaluate"])
    for name, command in commands.items():
        add = command.add_argument
        if name != "list":
            add("--seed", type=value, help="fixes every random draw (default 0)")
            add("--logdir", default="runs", help="a fresh result folder is made here (default: runs)")
            add("--workers", type=value, help="cores to use for runs (default: all); results do not depend on it")
        if name in ("train", "compare", "sweep", "reproduce"):
            add("--scheduler", metavar="ADDRESS", help="run on a Dask cluster")
            add("--verbose", action="store_true", help="print each agent's settings, and every column")
        add("--traceback", action="store_true", help="show where an error came from")
    return parser


def _add_env(command: argparse.ArgumentParser, more: str = "", required: bool = False) -> None:
    text = f"an id or my_module:make_env, then its arguments{more}"
    command.add_argument("--env", nargs="+", metavar=("ENV", "NAME=VALUE"), required=required, help=text)


def _add_imports(command: argparse.ArgumentParser) -> None:
    text = "a module of yours that a saved agent or its env needs; saved files never import one themselves"
    command.add_argument("--import", dest="imports", action="append", default=[], metavar="MODULE", help=text)


def _add_experiment(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("files", nargs="*", metavar="FILE", help="experiments in TOML, run in turn; other flags override them")
    _add_env(command)
    add("--agent", nargs="+", action="append", metavar=("AGENT", "NAME=VALUE"),
        help="a name or my_module:MyAgent, then its arguments; label=, runs= or recipe= among them")  # fmt: skip
    add("--grid", nargs="+", action=_Grid, metavar="NAME=[A,B]", help="values to try, for the --agent before it")
    add("--runs", type=value, help="independent runs of each agent (default 1)")
    add("--steps", type=value, help="the budget of a run, in steps")
    add("--episodes", type=value, help="or in episodes")
    add("--first-run", type=value, help="the number of the first run and of its problem (default 0)")
    add("--search-runs", type=value, help="runs for each setting of a sweep or of --tuned (default: as --runs)")
    add("--tuned", action=argparse.BooleanOptionalAction, help="first search for each agent's settings (default: no)")
    add("--points", type=value, help="points on each curve (default 1000)")
    add("--exact-points", type=value, help="points at which the exact value is computed (default 20)")
    add("--score", help="what ranks the agents (default: mean_reward on bandits, else final_value or evaluated_return)")
    add("--evaluation-episodes", type=value, help="fresh episodes for each run's evaluated_return (default: up to 100)")
    add("--deterministic", action=argparse.BooleanOptionalAction, help="score the likeliest action (default: no)")
    add("--resume", metavar="DIR", help="do only what is missing from an interrupted result folder")


def _add_gradients(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    _add_env(command, required=True)
    policy = command.add_mutually_exclusive_group()
    policy.add_argument("--policy", type=value, help="probabilities, as [0.9,0.1] or a row for each observation")
    policy.add_argument("--load", metavar="FILE", help="take the policy of a saved agent (default: uniform)")
    add("--gamma", type=value, help="the discount (default 1)")
    add("--episodes", type=value, help="episodes to sample for each estimator (default 20000)")
    add("--group-size", type=value, help="compare group estimators such as GRPO instead (default on TokenTree-v0: 8)")
    add("--advantage", action="append", default=[], metavar="MODULE:NAME", help="a group advantage of yours, to add")
    _add_imports(command)


def _add_evaluate(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("path", metavar="DIR", help="a result folder, one agent's subfolder, or a saved agent with --env")
    _add_env(command, " (default: the env of the training)")
    add("--episodes", type=value, default=200, help="episodes to play (default 200)")
    add("--deterministic", action="store_true", help="always take the likeliest action")
    _add_imports(command)
