"""Compiled code on disk. numba's own cache misses edits to other files, and would run an old rule.

There is one file for each function and signature. It holds a digest of just the code that went into it, and an edit
to that code overwrites it.
"""

import pickle
import secrets
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.registry import cpu_target

from gym_bandits.compiled.sources import Sources, classes_in, short_digest
from gym_bandits.notices import say_once

_MOST_FILES = 300  # In one folder. Kernels that have been renamed or given other fields leave theirs behind.
_OWN_FILES = short_digest(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))

outlines: dict[str, tuple[Any, tuple[Any, ...]]] = {}  # By symbol: the function and types that it was compiled from.


class Cache(caching.NullCache):  # type: ignore[misc]
    """For one function and one signature."""

    def __init__(self, function: Any, signature: Any, sources: Sources) -> None:
        self._file = _file_for(function, signature) if sources.is_portable else None
        self._digest = sources.digest, numba.__version__, llvmlite.__version__, np.__version__, _OWN_FILES

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            if self._file:
                stored, content = pickle.loads(self._file.read_bytes())
                if stored == (self._digest, short_digest(content)):
                    with suppress(OSError):  # A full folder then drops what was used longest ago.
                        self._file.touch()
                    called, payload = pickle.loads(content)
                    for function, argument_types in called:
                        function.compile_apart(argument_types)
                    return compiler.CompileResult._rebuild(context, *payload)
        say_once("Compiling for first use; this takes a few seconds.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        file = self._file
        if not file or compiled.library.has_dynamic_globals:
            return
        symbols = [function.name for function in compiled.library._final_module.functions]
        content = serialize.dumps(([outlines[name] for name in symbols if name in outlines], compiled._reduce()))
        partial = file.with_suffix(f".{secrets.token_hex(4)}.kernel")
        with suppress(OSError):  # A full disk costs only the cache.
            file.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(pickle.dumps(((self._digest, short_digest(content)), content)))
            partial.replace(file)
            for old in sorted(file.parent.glob("*.kernel"), key=lambda path: path.stat().st_mtime)[:-_MOST_FILES]:
                old.unlink()


def _file_for(function: Any, signature: Any) -> Path | None:
    modules = [cls.__module__ for cls in classes_in(signature)]
    target = sys.version, cpu_target.target_context.codegen().magic_tuple(), numba.config.BOUNDSCHECK
    name = short_digest(repr((function.__module__, tuple(signature), modules, target)))
    with suppress(RuntimeError):  # No folder is writable: compile in every process.
        return Path(caching.FunctionCache(function).cache_path) / f"{function.__name__}-{name}.kernel"
    return None
