"""A bar that reads its own progress, so that no loop has to report to it."""

from collections.abc import Callable, Iterable
from typing import Any

from rich import console, progress


class ProgressBar(progress.Progress):
    def __init__(self, total: int, unit: str, read: Callable[[], int]) -> None:
        self._read = read
        self._first = read()
        columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
        super().__init__(*columns, console=console.Console(stderr=True), refresh_per_second=4, redirect_stdout=False)
        self.add_task(unit, total=total)

    def get_renderables(self) -> Iterable[Any]:
        for task in self.task_ids:
            self.update(task, completed=self._read() - self._first)
        return super().get_renderables()
