"""Every method that the library may call on an agent's kernel.

A kernel must have `act` and `update`. Each function here stands for a method that it may have too, and is what happens
if it does not.
"""

from typing import Any, Protocol

from agents.core.step import Step
from gym_bandits.checks import Array
from gym_bandits.compiled import optional
from gym_bandits.envs.base import EnvKernel, Observation


class AgentKernel(Protocol):
    """A `NamedTuple` of arrays that holds a block of independent learners."""

    def act(self, step: Step, runs: range) -> None:
        """Write `step.action`."""

    def update(self, step: Step, runs: range) -> None:
        """Learn from the step."""


def has(kernel: Any, hook: Any) -> bool:
    """Whether the kernel has a method for one of the functions below."""
    return callable(getattr(kernel, hook.__name__, None))


# These are compiled.


@optional
def look(kernel: Any, step: Step, runs: range) -> None:
    """Work out what both `act` and `update` need, such as a softmax."""


@optional
def resume(kernel: Any, runs: range) -> None:
    """Drop what was computed from the parameters. Python has had a turn, in which anyone may have written to them."""


@optional
def exploit(kernel: Any, step: Step, runs: range) -> None:
    """Act without exploring, when the policy is scored."""
    look(kernel, step, runs)
    kernel.act(step, runs)


@optional
def act_likeliest(kernel: Any, step: Step, runs: range) -> None:
    """Take the likeliest action, when the policy is scored with `deterministic`."""
    exploit(kernel, step, runs)


@optional
def reset_env(kernel: Any, env: EnvKernel, step: Step, run: int) -> Observation:
    """Start an episode."""
    return env.reset(run)


# These are plain Python, and may use all of NumPy.


@optional
def probabilities(kernel: Any, observations: Array) -> Array:
    """[run, observation, action]: the policy that acts."""
    raise NotImplementedError(f"{type(kernel).__name__} does not give action probabilities")


@optional
def greedy_probabilities(kernel: Any, observations: Array) -> Array:
    """[run, observation, action]: the policy that is scored."""
    return probabilities(kernel, observations)


@optional
def has_updated(kernel: Any) -> Array | bool:
    """[run]: whether the first update has been made."""
    return True


@optional
def update_counts(kernel: Any) -> Array | None:
    """[run]: how many batches have been learned from."""
    return None


@optional
def latest_losses(kernel: Any) -> dict[str, float]:
    """Figures of the first run, by TensorBoard tag."""
    return {}


@optional
def abandon_episode(kernel: Any) -> None:
    """Drop the steps of an episode that will not go on."""


@optional
def for_problem(kernel: Any, env: EnvKernel | None) -> Any:
    """A copy with the same arrays, which may read this env's kernel."""
    return kernel


@optional
def stored(kernel: Any) -> dict[str, Any]:
    """What `save` keeps: arrays, dicts and other kernels, by name. Fields that start with `scratch` are left out."""
    fields = zip(getattr(kernel, "_fields", ()), kernel if isinstance(kernel, tuple) else (), strict=False)
    return {name: value for name, value in fields if not name.startswith("scratch")}


@optional
def restore(kernel: Any, saved: dict[str, Array], observations: int) -> dict[str, Array]:
    """Check what was saved, and make room for it where sizes vary. Gives the arrays to fill in."""
    return saved
