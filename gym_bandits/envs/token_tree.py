"""A language model's task, small enough to solve: write a response to a prompt, and earn 1 if it is right."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.envs.tabular import TabularEnv, TabularKernel
from gym_bandits.mdp import FiniteMDP
from gym_bandits.streams import Role, Streams, draw

END = 0
TRIES = (1, 8, 64)  # The k of each pass@k that is logged.
_EASIEST_SHARE = 2 / 3


class TokenTreeKernel(NamedTuple):
    """Every problem has the same moves. Only the right answers are a run's own."""

    moves: TabularKernel
    right: Array  # [run, state, token]: whether that token completes a right answer.
    random: Streams

    @property
    def mean_rewards(self) -> Array:
        return self.right

    def reset(self, run: int) -> int:
        return self.moves.reset(run)

    def step(self, run: int, action: int) -> tuple[int, float, bool, float]:
        reward = 1.0 * self.right[run, self.moves.state[run], action]
        observation, _, ends, _ = self.moves.step(run, action)
        return observation, reward, ends, 0.0


class TokenTreeEnv(TabularEnv):
    """A state is prompt × prefixes + prefix. Prefix 0 is empty, and token a leads from n to n (vocabulary − 1) + a."""

    has_responses = True
    has_own_rewards = True

    def __init__(self, prompts: int, vocabulary: int, length: int, problem: int) -> None:
        self.prompts = checks.integer("prompts", prompts, 1, checks.MOST_CELLS)
        self.vocabulary = checks.integer("vocabulary", vocabulary, 2, checks.MOST_CELLS)
        self.length = checks.integer("length", length, 1, 1000)
        self.problem = checks.integer("problem", problem, 0, 2**53)
        widths = [(self.vocabulary - 1) ** depth for depth in range(self.length)]
        if self.prompts * sum(widths) * self.vocabulary > checks.MOST_CELLS:
            raise ValueError(f"prompts × prefixes × vocabulary is over {checks.MOST_CELLS:,}; lower the length")
        self._depths = np.repeat(np.arange(self.length), widths)  # [prefix]
        super().__init__(self._model())

    @cached_property
    def features(self) -> Array:
        """[state, feature]: a 1 for the prefix, which all prompts share, and a 1 for the prompt at this position."""
        prefixes = len(self._depths)
        states = np.arange(self.observation_count)
        checks.fits("the size of this tree's features", len(states), prefixes + self.prompts * self.length)
        prompt, prefix = np.divmod(states, prefixes)
        features = np.zeros((len(states), prefixes + self.prompts * self.length))
        features[states, prefix] = features[states, prefixes + prompt * self.length + self._depths[prefix]] = 1
        return features

    def usual_features(self) -> Array:
        return self.features

    def exact_figures(self, kernel: Any, taken: Array) -> dict[str, Array]:
        """pass@k is the mean over prompts of 1 − (1 − p)ᵏ."""
        success = self.prompts * (taken * kernel.right).reshape(*taken.shape[:-2], self.prompts, -1).sum(-1)
        return {f"pass@{k}": (1 - (1 - success) ** k).mean(-1) for k in TRIES}

    def make_kernel(self, random: Streams, problems: Any = None) -> Any:
        right = self._right_answers(np.array([self.problem]) if problems is None else problems)
        every_run = np.broadcast_to(right, (random.runs, *right.shape[1:])).copy()
        return TokenTreeKernel(super().make_kernel(random), every_run, random)

    def draw(self, kernel: Any, run: int, mode: str) -> Any:
        if mode != "ansi":
            return super().draw(kernel.moves, run, mode)
        prompt, prefix = divmod(int(kernel.moves.state[run]), len(self._depths))
        written = ""
        while prefix:
            prefix, token = divmod(prefix - 1, self.vocabulary - 1)
            written = f" {token + 1}{written}"
        return f"prompt {prompt}:{written} @\n"

    def _model(self) -> FiniteMDP:
        prefixes = len(self._depths)
        state, token = np.indices((self.prompts * prefixes, self.vocabulary)).reshape(2, -1)
        prefix = state % prefixes
        ends = (token == END) | (self._depths[prefix] == self.length - 1)
        following = np.where(ends, state, state - prefix + prefix * (self.vocabulary - 1) + token)
        reward = self._right_answers(np.array([self.problem])).ravel()
        start = np.tile(self._depths == 0, self.prompts) / self.prompts
        return FiniteMDP(state, token, np.ones(len(state)), following, reward, ends, start=start, limit=self.length)

    def _right_answers(self, problems: Array) -> Array:
        """[problem, state, token]. Of the responses of full and of half length, a prompt accepts a random share.

        The shares fall in equal ratios, until the last prompt accepts one response.
        """
        depths = self._depths[:, None]
        tokens = np.arange(self.vocabulary)
        long = np.flatnonzero((depths == self.length - 1) & (tokens >= 0))
        short = np.flatnonzero((depths == self.length // 2 - 1) & (tokens == END))
        shares = np.geomspace(_EASIEST_SHARE, 1 / len(long), self.prompts)
        random = Streams.seeded(problems, Role.PROBLEM)
        right = np.zeros((len(problems), self.prompts, depths.size * self.vocabulary), bool)
        for responses in (long, short):
            lots = draw(random, self.prompts * len(responses), normal=False).reshape(*right.shape[:2], len(responses))
            right[..., responses] = lots.argsort() < np.round(shares * len(responses))[:, None]
        return right.reshape(len(problems), -1, self.vocabulary)
