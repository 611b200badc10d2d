"""Short digests of data and of source files. They are stored, so the same thing must always give the same digest."""

import ast
import functools
import hashlib
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from agents.core.making import PACKAGES, is_users
from gym_bandits.mdp import FiniteMDP


def of_data(value: FiniteMDP | str | None) -> str:
    return _short(_text(value))


def of_our_files() -> dict[str, str]:
    root = Path(__file__).parents[3]
    files = sorted(file for package in PACKAGES for file in (root / package).rglob("[!.]*.py"))
    return {file.relative_to(root).as_posix(): _short(file.read_bytes().hex()) for file in files}


def of_modules(names: Iterable[str]) -> dict[str, str]:
    """By name: these modules, and the user's own that they import. Comments, docstrings and layout do not count.

    The script is left to `of_script`.
    """
    digests: dict[str, str] = {}
    waiting = list(names)
    for name in waiting:  # The list grows as it is read.
        if name not in (*digests, "__main__") and (file := _source_file(name)):
            digests[name], imported = _read(file.read_bytes(), sys.modules[name].__package__)
            waiting += filter(is_users, imported) if is_users(name) else ()
    return digests


def of_script(names: Iterable[str]) -> dict[str, str]:
    """By name: the script's statements that define these names, and the names that those use.

    The whole script will not do, since adding `resume=` to its call is an edit.
    """
    file = _source_file("__main__")
    definitions = _definitions_in(file.read_bytes()) if file else {}
    digests: dict[str, str] = {}
    waiting = list(names)
    for name in waiting:  # The list grows as it is read.
        if name in definitions and name not in digests:
            digests[name] = _short(ast.unparse(definitions[name]))
            waiting += _names_in(definitions[name])
    return digests


@functools.lru_cache(maxsize=1)
def _definitions_in(source: bytes) -> dict[str, ast.Module]:
    definitions: dict[str, ast.Module] = defaultdict(lambda: ast.Module([], []))
    with suppress(SyntaxError):  # It is being edited.
        for statement in _parsed(source).body:
            match statement:
                case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                    definitions[name].body.append(statement)
                case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) | ast.AugAssign(target=target):
                    for name in _names_in(target):
                        definitions[name].body.append(statement)
    return dict(definitions)


def _names_in(tree: ast.AST) -> list[str]:
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]


def _parsed(source: bytes) -> ast.Module:
    """Without its docstrings."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return tree


@functools.lru_cache(maxsize=100)
def _read(source: bytes, package: str | None) -> tuple[str, list[str]]:
    """A module's digest, and the names of what it imports."""
    try:
        tree = _parsed(source)
    except SyntaxError:  # It is being edited, while this process holds what it was.
        return _short(source.hex()), []
    return _short(ast.unparse(tree)), list(_imports_in(tree, package))


def _imports_in(tree: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # A relative import outside any package.
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _source_file(module: str) -> Path | None:
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return file if file.suffix == ".py" and file.is_file() else None


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, float | str):
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, FiniteMDP | list | tuple):
        parts = [getattr(value, field.name) for field in fields(value)] if isinstance(value, FiniteMDP) else value
        return _short(repr([type(value).__qualname__, list(map(_text, parts))]))
    return repr(value)


def _short(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
