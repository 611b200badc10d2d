"""What the library tells its user beside results and errors."""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

LOGGER = logging.getLogger("gym_bandits")

_messenger: ContextVar[Callable[[str], None]] = ContextVar("messenger")


def say_once(text: str) -> None:
    _messenger.get(_log_once)(text)


@contextmanager
def passed_to(send: Callable[[str], None]) -> Iterator[None]:
    """For a worker. The process that gave it the work then says each notice, once for all its workers."""
    token = _messenger.set(send)
    try:
        yield
    finally:
        _messenger.reset(token)


@functools.cache
def _log_once(text: str) -> None:
    LOGGER.warning(text)
