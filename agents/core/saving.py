"""Saved agents: a zip of `agent.json` and `.npy` arrays. Reading one runs no code from it and imports nothing."""

import io
import json
import lzma
import zipfile
import zlib
from collections import deque
from compression import zstd
from typing import Any, NamedTuple

import numpy as np

from gym_bandits.notices import say_once

FORMAT = 3
BROKEN_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError, OSError, EOFError)
DAMAGE = (*BROKEN_ZIP, LookupError, TypeError, AttributeError, RuntimeError, MemoryError)
_HEADER = "agent.json"
_ENCODED = ("hyperparameters", "state", "normalisers")


class Missing:
    """In place of an argument that no file can hold. Whoever loads the file gives it again."""


class Saved(NamedTuple):
    agent: str
    spaces: list[Any]
    hyperparameters: dict[str, Any]
    state: dict[str, Any]
    normalisers: dict[str, Any] | None = None  # None where the format did not hold them.
    format: int = FORMAT


def pack(saved: Saved, into: bytes = b"") -> bytes:
    """`into` is another library's zip, to add to."""
    buffer = io.BytesIO(into)
    header = saved._asdict()
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for part, encode in zip(_ENCODED, (_encode_argument, _encode, _encode), strict=True):
            header[part] = {name: encode(name, value, archive) for name, value in header[part].items()}
        archive.writestr(_HEADER, json.dumps(header))
    return buffer.getvalue()


def unpack(content: bytes) -> Saved:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if _HEADER not in archive.namelist() and "_stable_baselines3_version" in archive.namelist():
            raise ValueError(
                "SB3 itself saved it, so open it with SB3, as in PPO.load(path). "
                "evaluate takes that model, and FastPPO.from_sb3 makes an agent of it"
            )
        header = json.loads(archive.read(_HEADER))
        if header["format"] > FORMAT:
            raise ValueError(f"it has format {header['format']}, newer than this version's {FORMAT}; upgrade")
        for part in header.keys() & _ENCODED:
            header[part] = {name: _decode(value, archive) for name, value in header[part].items()}
    return Saved(**header)


def _encode_argument(name: str, value: Any, archive: zipfile.ZipFile) -> Any:
    try:
        return _encode(name, value, archive)
    except ValueError:
        say_once(
            f"A file cannot hold this agent's {name}. Give it again when you load it: load(path, env, {name}=...)."
        )
        return {"missing": True}


def _encode(name: str, value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        member = f"arrays/{len(archive.filelist)}.npy"
        with archive.open(member, "w", force_zip64=True) as file:
            np.save(file, value, allow_pickle=False)
        return {"array" if isinstance(value, np.ndarray) else "scalar": member}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, np.random.Generator) and isinstance(value.bit_generator, np.random.PCG64):
        return {"generator": value.bit_generator.state}
    if isinstance(value, dict):
        return {"dict": [_encode(name, list(item), archive) for item in value.items()]}
    if type(value) in (list, tuple, set, deque):
        items = [_encode(name, item, archive) for item in value]
        return items if type(value) is list else {type(value).__name__: items, "maxlen": getattr(value, "maxlen", None)}
    raise ValueError(f"cannot save {name}, which holds a {type(value).__name__}; see get_state and set_state")


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case {"missing": _}:
            return Missing
        case {"array": member}:
            return np.load(io.BytesIO(archive.read(member)), allow_pickle=False)
        case {"scalar": member}:
            return _decode({"array": member}, archive)[()]
        case {"generator": state}:
            generator = np.random.Generator(np.random.PCG64())
            generator.bit_generator.state = state
            return generator
        case {"dict": items}:
            return dict(_decode(items, archive))
        case {"tuple": items}:
            return tuple(_decode(items, archive))
        case {"set": items}:
            return set(_decode(items, archive))
        case {"deque": items}:
            return deque(_decode(items, archive), value["maxlen"])
        case list():
            return [_decode(item, archive) for item in value]
    return value
