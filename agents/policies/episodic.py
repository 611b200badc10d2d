"""What REINFORCE and GRPO share: they learn from batches of whole episodes, by any optimiser."""

from agents.core.budget import LONGEST_EPISODE
from agents.core.ranges import Axis, Space
from agents.policies.agent import PolicyAgent
from gym_bandits import checks, inspection

_MOST_FOR_ADAM = 2000  # Cells. Adam visits them all at every update, which would cost more than the episodes do.


class EpisodicAgent(PolicyAgent):
    """Its kernel is a `Learner`, whose rule has an `optimizer`."""

    episodes_per_update: int

    @property
    def optimizer_name(self) -> str:
        return f"{super().optimizer_name} at {self.step_size:.6g}"

    @property
    def longest_episode(self) -> int:
        """The most steps of one episode that a batch holds, which bounds the memory."""
        if inspection.is_bare_bandit(self.env):
            return 1
        room = 10 * checks.MOST_CELLS // (self.episodes_per_update * self._observations.blank(1).size)
        return min(inspection.time_limit(self.env) or LONGEST_EPISODE, max(100, room))

    def _choose_optimizer(self, optimizer: str | None, step_size: float | None, sgd: float, adam: float) -> None:
        """With the default step of each. A step size alone asks for the book's plain ascent, except with a network."""
        is_large_table = self.policy == "table" and self.observation_count * self._head().outputs > _MOST_FOR_ADAM
        usual = "sgd" if self.policy != "mlp" and step_size is not None else "lazy_adam" if is_large_table else "adam"
        self.optimizer = checks.choice("optimizer", checks.given(optimizer, usual), ("sgd", "adam", "lazy_adam"))
        if self.optimizer == "lazy_adam" and self.policy != "table":
            raise ValueError(f"optimizer 'lazy_adam' is for tables, and this policy is {self.policy!r}; use 'adam'")
        self.step_size = checks.positive("step_size", checks.given(step_size, sgd if self.optimizer == "sgd" else adam))
        self._settle(optimizer=self.optimizer)

    def _spaces_by_optimizer(
        self, sgd: tuple[float, float], adam: tuple[float, float], others: list[Axis]
    ) -> list[Space]:
        """For the agent's own optimiser, and then for plain ascent. Each pair is the lowest and highest step."""
        names = dict.fromkeys([self.optimizer, "sgd"])
        steps = {name: Axis("step_size", *(sgd if name == "sgd" else adam)) for name in names}
        return [Space([step, *others], {"optimizer": name}) for name, step in steps.items()]
