"""Attributes that an SB3 model has only for the length of one `learn`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Overrides:
    """SB3 saves every attribute of a model. So a `save` meanwhile, as from a callback, suspends these."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._hidden: dict[str, Any] = {}
        self._values: dict[str, Any] = {}

    @contextmanager
    def applied(self, values: dict[str, Any]) -> Iterator[None]:
        self._apply(values | {"save": self._save})
        try:
            yield
        finally:
            self._undo()

    @contextmanager
    def suspended(self) -> Iterator[None]:
        values = self._values
        self._undo()
        try:
            yield
        finally:
            self._apply(values)

    def _apply(self, values: dict[str, Any]) -> None:
        attributes = vars(self._model)
        self._hidden = {name: attributes[name] for name in values if name in attributes}
        self._values = values
        attributes.update(values)

    def _undo(self) -> None:
        attributes = vars(self._model)
        for name in self._values:
            del attributes[name]
        attributes.update(self._hidden)
        self._hidden = {}
        self._values = {}

    def _save(self, *arguments: Any, **keywords: Any) -> None:
        with self.suspended():
            self._model.save(*arguments, **keywords)
