"""The cache, the debugger's switch, and numba's other users."""

import json
import os
import pickle
import shutil
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.extending import overload_method

import agents
from gym_bandits.compiled import Repeated, entry, inline, outlined
from tests.helpers import python

ROOT = Path(agents.__file__).parents[1]


@pytest.mark.end_to_end
def test_an_edit_recompiles_only_what_used_it_and_overwrites_its_file(tmp_path):
    for package in ("agents", "gym_bandits"):
        shutil.copytree(ROOT / package, tmp_path / package)
    code = "import agents; print(agents.EpsilonGreedy('KArmed-v0', seed=0).learn(9).kernel.estimates.counts.sum())"
    options = {"cwd": tmp_path, "env": {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}}

    def edit(file, old, new):
        text = (tmp_path / file).read_text("utf-8")
        assert old in text
        (tmp_path / file).write_text(text.replace(old, new), "utf-8")

    assert python("-c", code, **options).stdout == "9.0\n"
    files = set(tmp_path.rglob("*.kernel"))
    edit("agents/report/plots.py", "set_dpi(110)", "set_dpi(90)")
    edit("agents/ucb.py", "1e300", "1e200")
    edit("agents/parts/action_values.py", "import numpy", "# A remark.\nimport numpy")
    warm = python("-c", code, **options)
    assert (warm.stdout, warm.stderr) == ("9.0\n", "")
    edit("agents/parts/action_values.py", "self.counts[arm] += 1", "self.counts[arm] += 10")
    edited = python("-c", code, **options)
    assert (edited.stdout, "Compiling" in edited.stderr) == ("90.0\n", True)
    # An edit after the import, as beside an open notebook, must not store the old rule as the new one.
    late = "import agents.epsilon_greedy, pathlib; p = pathlib.Path('agents/parts/action_values.py'); "
    late += "p.write_bytes(p.read_bytes().replace(b'+= 10', b'+= 100')); "
    assert [python("-c", text, **options).stdout for text in (late + code, code)] == ["90.0\n", "900.0\n"]
    assert set(tmp_path.rglob("*.kernel")) == files
    # A full folder drops its oldest files, so reading one must make it new.
    for file in files:
        os.utime(file, (0, 0))
    python("-c", code, **options)
    for file in files:
        if file.stat().st_mtime == 0:
            file.unlink()
    assert python("-c", code, **options).stderr == ""


STORY = """
import json, sys, agents
jobs = [(name, "KArmed-v0") for name in ("gradient-bandit", "epsilon-greedy", "ucb", "thompson")]
jobs += [("reinforce", "FrozenLake-v1"), ("actor-critic", "RandomMDP-v0"), ("reinforce", "CartPole-v1")]
options = {"runs": 17, "steps": 30, "points": 3, "exact_points": 1, "evaluation_episodes": 1}
found = [agents.train(name, env, **options).per_run["mean_reward"].tolist() for name, env in jobs]
network = agents.Reinforce("CartPole-v1", episodes_per_update=2, seed=0).learn(150)
print(json.dumps([found, network.action_probabilities([0, 1, 0.1, 1]).tolist(), "torch" in sys.modules]))
"""


@pytest.mark.end_to_end
def test_it_all_runs_uncompiled_with_the_same_results_and_without_torch():
    plain = python("-W", "error", "-c", STORY, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert plain.returncode == 0, plain.stderr
    python("-c", STORY)
    compiled = python("-c", STORY)
    assert compiled.stderr == ""  # So all of it came from the cache, the network's shared loops too.
    for one, other in zip(json.loads(plain.stdout), json.loads(compiled.stdout), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)
    assert json.loads(compiled.stdout)[2] is False


class Point(NamedTuple):
    x: float

    def twice(self):
        return float(f"{2 * self.x}")  # Which numba could not compile.

    def thrice(self):
        return 3 * self.x


def test_other_peoples_named_tuples_are_left_alone():
    @overload_method(numba.types.BaseNamedTuple, "twice")
    def twice(point):
        return lambda point: 2 * point.x

    assert entry(lambda point: point.thrice())(Point(2.0)) == 6
    assert numba.njit(lambda point: point.twice())(Point(2.0)) == 4
    with pytest.raises(numba.TypingError, match="thrice"):
        numba.njit(lambda point: point.thrice())(Point(2.0))


def test_views_and_fresh_arrays_pass_between_methods_that_allocate_and_those_that_do_not():
    class Kernel(NamedTuple):
        size: int

        def fresh(self):
            return np.ones(self.size)

        def tail(self, array):
            return array[1:]

        def total(self):
            kept = self.tail(self.fresh())
            for _ in range(9):
                self.tail(kept)
                self.fresh()[:] = 7  # Which would land in `kept`, had that been freed.
            return kept.sum()

    assert entry(lambda kernel: kernel.total())(Kernel(5)) == 4


class Doubler(NamedTuple):
    values: np.ndarray


@entry
def _doubled(kernel, offset):
    return 2 * kernel.values[0] + offset


def test_a_repeated_call_follows_a_kernel_of_another_type_and_survives_copying():
    call = Repeated(_doubled)
    assert [call(Doubler(np.array([value])), 1) for value in (3, 0.25, np.float32(8))] == [7, 1.5, 17]
    assert pickle.loads(pickle.dumps(call))(Doubler(np.array([4])), 0) == 8


class Flags(NamedTuple):
    on: bool
    values: np.ndarray

    def plain(self):
        return _plain_sum(self)

    def swapped(self, other, times):
        for _ in range(times):
            self, other = other, self
        return self.plain() + self.apart(other)

    @outlined
    def apart(self, other):
        return 100 * (self.on and not other.on)


@numba.njit
def _plain_sum(flags):
    return flags.values[0] * flags.on


def test_a_kernel_passes_whole_to_its_own_kind_of_function_and_in_pieces_to_numbas():
    one, other = Flags(True, np.array([3.0])), Flags(False, np.array([5.0]))
    swapped = entry(lambda one, other, times: one.swapped(other, times))
    assert [swapped(one, other, times) for times in range(3)] == [103, 0, 103]


@pytest.mark.end_to_end
def test_workers_leave_it_to_their_parent_to_say_once_that_they_are_compiling(tmp_path):
    code = "import agents; agents.train('random', 'Blackjack-v1', runs=4, steps=5, workers=2)"
    done = python("-c", code, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
    assert (done.returncode, done.stderr.count("Compiling")) == (0, 1)


NOTEBOOK = """
from typing import NamedTuple
import numpy as np
from agents import BanditAgent
from gym_bandits.compiled import inline

class Pair(NamedTuple):
    low: float
    high: float
    def of(self, x):
        return 1 * x

class Scale(NamedTuple):
    by: float
    def of(self, x):
        return self.by * x + 0

OFFSET, TABLE, PAIR = 0.0, np.zeros(2), Pair(1.0, 2.0)

@inline
def helper(x, times=1, *, plus=0.0):
    return times * x + plus + OFFSET

class Kernel(NamedTuple):
    seen: np.ndarray
    def act(self, step, runs):
        for run in runs:
            step.action[run] = 0
    def update(self, step, runs):
        for run in runs:
            self.seen[run] = PAIR.of(Scale(1.0).of(helper(PAIR.low))) + TABLE[1] + helper(times=0, x=5.0)

class Mine(BanditAgent):
    def make_kernel(self, random):
        return Kernel(np.zeros(random.runs))
"""


@pytest.mark.parametrize("is_own_loop", [False, True])
def test_a_change_in_a_notebook_reaches_an_agent_that_has_already_run(is_own_loop):
    exec(NOTEBOOK, scope := {"__name__": "notebook"})
    agent = scope["Mine"]("KArmed-v0")
    for cell, seen in [
        ("", 1),
        ("OFFSET = 10.0", 21),
        ("TABLE[1] = 100", 121),
        ("Scale.of = lambda self, x: 2 * x", 132),
        ("helper = inline(lambda x, times=3: times * x)", 106),
    ]:
        exec(cell, scope)
        agent.update(0, 0, 0.0, 0, True, False) if is_own_loop else agent.learn(1)
        assert agent.kernel.seen[0] == seen, cell


def test_a_patch_to_a_built_in_rule_is_used_and_so_is_its_undoing(monkeypatch):
    def moves():
        return agents.GradientBandit("KArmed-v0", seed=0).learn(20).preferences.any()

    assert moves()
    with monkeypatch.context() as patch:
        patch.setattr("agents.gradient_bandit.score", inline(lambda chosen, probability: 0.0))
        assert not moves()
    assert moves()


@pytest.mark.end_to_end
def test_the_cache_sees_an_edit_to_anything_that_a_kernel_uses(tmp_path):
    def seen(text):
        (tmp_path / "mine.py").write_text(text)
        done = python("-B", "-c", "import mine; print(mine.Mine('KArmed-v0').learn(3).kernel.seen[0])", cwd=tmp_path)
        return float(done.stdout), "Compiling" in done.stderr

    text = NOTEBOOK
    assert [seen(text), seen("# A remark." + text)] == [(1, True), (1, False)]
    for old, new, value in [
        ("low: float\n    high: float", "high: float\n    low: float", 2),
        ("x + 0", "x + 10", 12),
        ("1 * x", "2 * x", 24),
        ("plus=0.0", "plus=1.0", 27),
    ]:
        text = text.replace(old, new)
        assert seen(text) == (value, True), new


DEFERRED = """
from typing import TYPE_CHECKING, NamedTuple
from agents import BanditAgent, OnlineAgent, train
lazy import math
lazy import numpy as np
if TYPE_CHECKING:
    from agents.core.loop import Step
    from gymnasium import Env

class Kernel(NamedTuple):
    unused: np.ndarray
    def act(self, step: Step, runs):
        for run in runs:
            step.action[run] = math.floor(1.5)
    def update(self, step: Step, runs): pass

class Compiled(BanditAgent):
    def make_kernel(self, random): return Kernel(np.zeros(1))

class Plain(OnlineAgent):
    def __init__(self, env: Env, seed=None): super().__init__(env, seed)
    def act(self, observation): return math.floor(1.5)
    def update(self, *step): pass

result = train(AGENT, "KArmed-v0", env_kwargs={"means": [0, 7], "noise": 0}, runs=2, steps=3, workers=2)
print(result.per_run["mean_reward"])
"""


@pytest.mark.end_to_end
@pytest.mark.parametrize("agent", ["Compiled", "Plain"])
def test_a_users_code_may_import_lazily_and_annotate_for_type_checkers_only(agent):
    done = python("-c", DEFERRED.replace("AGENT", agent))
    assert done.stdout.strip() == "[7. 7.]", done.stderr
