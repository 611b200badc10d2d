"""Reading someone's function, whose annotations and imports Python may not have evaluated yet."""

import inspect
from annotationlib import Format, get_annotations
from collections.abc import Iterator
from types import CodeType, FunctionType, LazyImportType
from typing import Any


def signature_of(function: Any) -> inspect.Signature:
    """Its annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def settle(function: FunctionType) -> None:
    """For numba and cloudpickle, which fail on such an annotation, and on a global that is a lazy import."""
    try:
        get_annotations(function)
    except NameError:
        function.__annotations__ = get_annotations(function, format=Format.STRING)
    for name in names_in(function.__code__):
        if isinstance(value := function.__globals__.get(name), LazyImportType):
            function.__globals__[name] = value.resolve()


def names_in(code: CodeType) -> list[str]:
    """Of globals and attributes alike."""
    return [name for part in nested(code) for name in part.co_names]


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from nested(constant)
