"""Tables for the terminal, notebooks and spreadsheets. Labels stay text in all three."""

import csv
import html
import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

lazy from rich import box, console, table, text

BRIEF_WIDTH = 100


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


class Printable(ABC):
    """Shows as its tables, in a terminal or a notebook."""

    @abstractmethod
    def tables(self) -> list[Table]: ...

    def __repr__(self) -> str:
        return as_text(self.tables())

    def _repr_html_(self) -> str:
        return as_html(self.tables())


class Detailed(Printable):
    """It prints in a few lines, and has more to show on request."""

    @abstractmethod
    def detailed_tables(self) -> list[Table]: ...

    def __repr__(self) -> str:
        return as_text(self.tables(), BRIEF_WIDTH)

    def details(self) -> Tables:
        """The settings and every column, to print or to show in a notebook."""
        return Tables(self.detailed_tables())


class Tables(Printable):
    def __init__(self, tables: list[Table]) -> None:
        self._tables = tables

    def tables(self) -> list[Table]:
        return self._tables


def describe(error: Exception) -> str:
    """An error in one line."""
    return " ".join(
        (str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}").split()
    )


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """With a byte-order mark, without which Excel misreads accents. A missing number is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(
        [_inert(cell) if type(cell) is str else cell if cell == cell else "" for cell in row] for row in rows
    )
    return text.getvalue().encode("utf-8-sig")


def records_as_csv(records: list[dict[str, Any]]) -> bytes:
    header = list(dict.fromkeys(name for record in records for name in record))
    return as_csv(header, ([record.get(name) for name in header] for record in records))


def as_text(tables: list[Table], width: int = 200) -> str:
    output = console.Console(file=io.StringIO(), width=width, force_jupyter=False, color_system=None, emoji=False)
    with output.capture() as captured:
        for title, header, rows, notes in tables:
            grid = table.Table(box=box.MARKDOWN, show_edge=False, pad_edge=False)
            for heading in header:
                grid.add_column(text.Text(heading), overflow="fold")
            for row in rows:
                grid.add_row(*map(text.Text, row))
            output.print(text.Text(title), grid, *map(text.Text, notes), "", sep="\n")
    return "\n".join(line.rstrip() for line in captured.get().splitlines()).rstrip()


def as_html(tables: list[Table]) -> str:
    def tagged(tag: str, cells: Iterable[str]) -> str:
        return "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)

    return "".join(
        f'<table class="tex2jax_ignore mathjax_ignore">{tagged("caption", [title])}<tr>{tagged("th", header)}</tr>'
        + "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
        + f"</table>{tagged('p', notes)}"
        for title, header, rows, notes in tables
    )


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell
