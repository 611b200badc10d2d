"""What a function's bytecode refers to."""

import dis
import functools
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any


def globals_of(function: Any) -> dict[str, Any]:
    """The globals, enclosed variables and imported modules that it uses, and `module.name` for those of modules."""
    loaded, imported = _loaded_in(function.__code__)
    used = {name: function.__globals__[name] for name in loaded if name in function.__globals__}
    used |= enclosed_by(function) | {name: sys.modules[name] for name in imported if name in sys.modules}
    modules, seen = [item for item in used.items() if inspect.ismodule(item[1])], set()
    for prefix, module in modules:
        if module not in seen:
            seen.add(module)
            members = {f"{prefix}.{n}": vars(module)[n] for n in names_in(function.__code__) if n in vars(module)}
            modules += [item for item in members.items() if inspect.ismodule(item[1])]
            used |= members
    return used


def enclosed_by(function: Any) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not yet assigned.
            values[name] = cell.cell_contents
    return values


def names_in(code: CodeType) -> list[str]:
    """Of globals and attributes alike."""
    return [name for part in _nested(code) for name in part.co_names]


def meaning_of(code: CodeType) -> list[Any]:
    """All that decides what it does. Comments and line numbers do not."""
    constants = [[one for one in part.co_consts if not inspect.iscode(one)] for part in _nested(code)]
    return [[part.co_code for part in _nested(code)], constants, names_in(code)]


@functools.cache
def _loaded_in(code: CodeType) -> tuple[list[str], list[str]]:
    steps = [step for part in _nested(code) for step in dis.get_instructions(part)]
    loaded = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    return loaded, [step.argval for step in steps if step.opname == "IMPORT_NAME"]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _nested(constant)
