"""An MDP as data. Stepping and the exact answers both read this one description."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy.sparse import csgraph, csr_array

from gym_bandits import arrays, checks, maps
from gym_bandits.checks import LARGEST, Array

_OUTCOME_FIELDS = ("state", "action", "probability", "next_state", "reward", "terminated", "reward_std")


@dataclass(frozen=True, eq=False, repr=False)
class FiniteMDP:
    """A finite episodic MDP, as a list of outcomes. Most users build one with a `from_...` method.

    Outcome i follows `action[i]` in `state[i]` with `probability[i]`. It leads to `next_state[i]`, pays a normal
    reward with mean `reward[i]` and deviation `reward_std[i]`, and ends the episode if `terminated[i]`.
    """

    state: Array
    action: Array
    probability: Array
    next_state: Array
    reward: Array
    terminated: Array
    reward_std: Any = 0.0
    start: Any = 0  # A state, or a probability for each state.
    observations: Any = None  # What the agent sees in each state; by default the state.
    limit: int | None = None  # The time limit. `gym.make` may set another.
    best_value: float | None = None  # For an aliased MDP: the best return that its observations allow.
    picture: Sequence[str] | None = None  # Rows of one character a state. A last G may follow, for the end.

    def __post_init__(self) -> None:
        values = self._checked_outcomes()
        states = int(values["state"][-1]) + 1
        if checks.floats("start", self.start).ndim == 0:
            values["start"] = 1.0 * (np.arange(states) == checks.integer("start", self.start, 0, states - 1))
        else:
            values["start"] = checks.distribution("start", self.start)
        seen = np.arange(states) if self.observations is None else self.observations
        values["observations"] = checks.whole("observations", seen, 0, states - 1)
        for name in ("start", "observations"):
            if values[name].shape != (states,):
                raise ValueError(f"{name} needs one entry for each of {states} states, not {values[name].shape}")
        for name, array in values.items():
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        if self.limit is not None:
            object.__setattr__(self, "limit", checks.integer("limit", self.limit, 1, checks.MOST_STEPS))
        if self.best_value is not None:
            checks.number("best_value", self.best_value)
        if self.picture is not None:
            rows = self.picture if isinstance(self.picture, list | tuple) else []
            cells = states + (len(rows) == 1 and isinstance(rows[0], str) and rows[0][states:] == "G")
            if not all(isinstance(row, str) and len(row) * len(rows) == cells for row in rows or [None]):
                raise ValueError(f"picture needs rows of equal length, with a character for each of {states} states")

    def _checked_outcomes(self) -> dict[str, Array]:
        """The outcomes that can happen, sorted by state and action."""
        state = checks.whole("state", self.state, 0, checks.MOST_CELLS)
        checks.fits("the number of outcomes", state.size)
        columns = {name: checks.floats(name, getattr(self, name)) for name in _OUTCOME_FIELDS[1:]}
        if state.ndim != 1 or not state.size or any(c.shape not in ((), state.shape) for c in columns.values()):
            raise ValueError(f"{', '.join(_OUTCOME_FIELDS)} each need one entry an outcome, and at least one outcome")
        columns = {name: np.broadcast_to(column, state.shape) for name, column in columns.items()}
        action = checks.whole("action", columns["action"], 0, checks.MOST_CELLS)
        states = int(state.max()) + 1
        actions = int(action.max()) + 1
        checks.fits("states × actions", states, actions)

        columns["probability"] = checks.without_noise(columns["probability"])
        ranges = {"probability": (0, 1 + checks.ROUNDING), "next_state": (0, states - 1), "terminated": (0, 1)}
        for name, (low, high) in (ranges | {"reward": (-LARGEST, LARGEST), "reward_std": (0, LARGEST)}).items():
            column = columns[name]
            whole = name in ("next_state", "terminated")
            wrong = ~((column >= low) & (column <= high)) | (whole & (column != np.floor(column)))
            if wrong.any():
                i = wrong.argmax()
                check: Any = checks.integer if whole else checks.number
                check(f"state {state[i]}, action {action[i]}: {name}", column[i], low, high)
        pair = state * actions + action
        totals = np.bincount(pair, columns["probability"], states * actions)
        if (wrong := np.abs(totals - 1) > checks.ROUNDING).any():
            i = wrong.argmax()
            raise ValueError(f"state {i // actions}, action {i % actions}: probabilities sum to {totals[i]:.9g}, not 1")

        # Totals within rounding of 1 are left alone, so that rebuilding a model gives the same bits.
        columns["probability"] = columns["probability"] / np.where(np.abs(totals - 1) > 1e-12, totals, 1)[pair]
        columns |= {"state": state, "action": action, "next_state": columns["next_state"].astype(np.int64)}
        columns["terminated"] = columns["terminated"] > 0
        order = np.argsort(pair, kind="stable")
        order = order[columns["probability"][order] > 0]
        return {name: column[order] for name, column in columns.items()}

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        start: Any = 0,
        terminal: Any = (),
        reward_std: Any = 0.0,
        action_first: bool = False,
        **options: Any,
    ) -> Self:
        """From `transitions[state, action, next_state]`, and `rewards` of that shape, `[state, action]` or `[state]`.

        Either may be sparse, or a list of sparse matrices. Entering a state listed in `terminal` ends the episode, and
        those states' own rows are ignored.

        pymdptoolbox writes `[action, state, next_state]`. For that, pass `action_first=True`: with as many actions as
        states, nothing else can tell the two orders apart. Rewards with two axes stay `[state, action]`.
        """
        columns = arrays.outcomes(transitions, rewards, terminal, reward_std, checks.flag("action_first", action_first))
        return cls(**columns, start=start, **options)

    @classmethod
    def from_table(cls, table: Any, start: Any = 0, **options: Any) -> Self:
        """From Gymnasium's form: `table[state][action]` lists (probability, next_state, reward, terminated)."""
        rows = []
        for state, actions in _items("the table", table):
            for action, outcomes in _items(f"state {state}", actions) or [(0, [])]:
                place = f"state {state}, action {action}"
                for _, outcome in _items(place, outcomes) or [(0, (0, state, 0, True))]:
                    if not (type(outcome) is tuple or isinstance(outcome, Sequence | np.ndarray)) or len(outcome) != 4:
                        raise ValueError(f"{place}: {outcome!r} is not (probability, next_state, reward, terminated)")
                    rows.append((state, action, *outcome))
        if not rows:
            raise ValueError("the table is empty")
        columns: Any = checks.floats("the table", rows).T
        return cls(*columns, **{"start": start, **options})

    @classmethod
    def from_map(cls, layout: str | Sequence[str], slip: float = 0.0) -> Self:
        """From text: `S` start, `G` goal, `#` wall, `.` free. Actions 0 to 3 go up, right, down and left, for −1.

        With probability `slip`, a move goes to one of its two sides instead.
        """
        slip = checks.number("slip", slip, 0, 1)
        moves = np.array([[maps.MOVES[(action + turn) % 4] for turn in (0, 1, -1)] for action in range(4)])
        return cls(**maps.grid(maps.read(layout), moves[None], np.array([1 - slip, slip / 2, slip / 2])))

    def replace(self, **changes: Any) -> Self:
        """A copy with other values, such as `start=3` or `limit=None`."""
        return replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        """Plain lists, from which `FiniteMDP(**...)` builds the same model."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: np.asarray(value).tolist() for name, value in values.items() if value is not None}

    @property
    def state_count(self) -> int:
        return len(self.start)

    @property
    def action_count(self) -> int:
        return int(self.action[-1]) + 1

    @cached_property
    def observation_count(self) -> int:
        return int(self.observations.max()) + 1

    @property
    def aliased(self) -> bool:
        """Whether two states look the same."""
        return len(np.unique(self.observations)) < self.state_count

    @cached_property
    def pair(self) -> Array:
        """Each outcome's state and action, as one index."""
        return np.asarray(self.state * self.action_count + self.action)

    @cached_property
    def offsets(self) -> Array:
        """The outcomes of pair p are those from `offsets[p]` up to `offsets[p + 1]`."""
        return np.searchsorted(self.pair, np.arange(self.state_count * self.action_count + 1))

    @cached_property
    def mean_reward(self) -> Array:
        """[state, action]"""
        return np.bincount(self.pair, self.probability * self.reward).reshape(-1, self.action_count)

    @cached_property
    def reachable(self) -> Array:
        """[state]: whether an agent can have to act there."""
        return self.reachable_by(np.ones(len(self.state), bool))

    def reachable_by(self, outcomes: Array) -> Array:
        going = outcomes & ~self.terminated
        return np.asarray(distances(self.state[going], self.next_state[going], self.start > 0) < np.inf)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # Immutable, and Gymnasium copies an env's arguments again and again.

    def __repr__(self) -> str:
        return f"FiniteMDP({self.state_count} states, {self.action_count} actions, limit={self.limit})"


def distances(tails: Array, heads: Array, sources: Array) -> Array:
    """The fewest edges from a node marked in `sources` to each node; inf where there is no path."""
    if not len(tails) or not sources.any():
        return np.where(sources, 0, np.inf)
    graph = csr_array((np.ones(len(tails)), (tails.astype(np.int32), heads.astype(np.int32))), (len(sources),) * 2)
    return np.asarray(csgraph.dijkstra(graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True))


def _items(name: str, entries: Any) -> list[tuple[Any, Any]]:
    if type(entries) is list:  # Asking the abstract classes would take most of the time of reading a table.
        return list(enumerate(entries))
    if isinstance(entries, str) or not isinstance(entries, Mapping | Sequence | np.ndarray):
        raise ValueError(f"{name} must be a dict or a list, not {entries!r}")
    return list(entries.items() if isinstance(entries, Mapping) else enumerate(entries))
