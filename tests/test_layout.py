"""The folders show the architecture, and the imports follow it."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts): file
    for package in ("agents", "gym_bandits")
    for file in (ROOT / package).rglob("*.py")
}


def imports(module):
    """Those within functions and for type checkers too."""
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield next((one for one in (name, f"{node.module}.__init__") if one in FILES), node.module)


def test_no_module_imports_one_that_imports_it():
    graphlib.TopologicalSorter({module: set(imports(module)) for module in FILES}).prepare()


def test_each_layer_knows_only_those_below_it():
    forbidden = {
        "gym_bandits": ("agents",),
        "agents.core": ("agents.policies", "agents.parts", "agents.estimators", "agents.experiments"),
        "agents.report": ("agents.experiments", "agents.analysis"),
        "agents.experiments.plan": ("agents.experiments.run", "agents.experiments.results"),
        "agents.experiments.run": ("agents.experiments.results",),
    }
    for module in FILES:
        banned = [name for layer, names in forbidden.items() if module.startswith(layer) for name in names]
        banned += [] if module.startswith("agents.sb3") else ["torch", "stable_baselines3"]
        banned += [] if module.startswith("gym_bandits.compiled") else ["numba", "llvmlite"]
        assert [(module, name) for name in imports(module) if name.startswith(tuple(banned))] == []
