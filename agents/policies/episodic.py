"""What REINFORCE and GRPO share: they learn from batches of whole episodes, by either optimiser."""

from agents.core.budget import LONGEST_EPISODE
from agents.parts import optimizers
from agents.policies.agent import PolicyAgent
from gym_bandits import checks, inspection


class EpisodicAgent(PolicyAgent):
    """Its kernel has a `batch` and an `optimizer`."""

    episodes_per_update: int

    @property
    def optimizer_name(self) -> str:
        return f"{optimizers.NAMES[self.optimizer]} at {self.step_size:.6g}"

    @property
    def longest_episode(self) -> int:
        """The most steps of one episode that a batch holds, which bounds the memory."""
        if inspection.is_bare_bandit(self.env):
            return 1
        room = 10 * checks.MOST_CELLS // (self.episodes_per_update * self._observations.blank(1).size)
        return min(inspection.time_limit(self.env) or LONGEST_EPISODE, max(100, room))

    def _choose_optimizer(self, optimizer: str | None, step_size: float | None, usual_steps: dict[str, float]) -> None:
        """A step size alone asks for the book's plain ascent, except with a network."""
        usual = "adam" if self.policy == "mlp" or step_size is None else "sgd"
        self.optimizer = checks.choice("optimizer", checks.given(optimizer, usual), optimizers.NAMES)
        self.step_size = checks.positive("step_size", checks.given(step_size, usual_steps[self.optimizer]))
        self._settle(optimizer=self.optimizer)
