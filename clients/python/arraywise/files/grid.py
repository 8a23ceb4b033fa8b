"""A file's table before its columns have roles."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from arraywise.files import arrow
from arraywise.files.arrow import Column
from arraywise.files.formulas import unmark_formula
from arraywise.files.vocabulary import plain
from arraywise_core.matrix import Bools, Names


@dataclass(frozen=True)
class Grid:
    header: list[str] | None
    columns: list[Column]
    """Text, or numbers where the format stores them as such."""
    place: Callable[[int], str]
    """Where a row is in the file, such as "line 12". May be slow."""
    format: str
    notes: list[str] = field(default_factory=list)
    separator: str = ""
    """Empty unless the file is text."""
    id_column: int | None = None
    """Where the format says that the row names are."""
    annotation_columns: frozenset[int] = frozenset()
    """Those that the format says are not samples."""
    sample_columns: tuple[int, ...] | None = None
    zero_is_missing: bool = False

    @property
    def height(self) -> int:
        return len(self.columns[0])

    @cached_property
    def _plain_header(self) -> list[str]:
        return [plain(name) for name in self.header or ()]

    def name(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def find(self, *names: str) -> int | None:
        """The position of the first of these names that a column has."""
        header = self._plain_header
        return next((header.index(plain(n)) for n in names if plain(n) in header), None)

    def describe(self, column: int) -> str:
        return f"column {self.name(column)!r}" if self.name(column) else f"column {column + 1}"

    def cell(self, row: int, column: int) -> str:
        return str(self.columns[column][row].as_py())

    def describe_cell(self, row: int, column: int) -> str:
        return f"{self.place(row)}, {self.describe(column)}"

    def texts(self, column: int) -> Names:
        text = arrow.to_text(self.columns[column])
        may_be_marked = self.separator and arrow.contains(text, "'")
        return tuple(map(unmark_formula, text.to_pylist()) if may_be_marked else text.to_pylist())

    def without(self, rows: Bools, note: str = "") -> "Grid":
        if not rows.any():
            return self
        kept, place = np.flatnonzero(~rows), self.place
        positions = arrow.from_numbers(kept)
        return replace(
            self,
            columns=[column.take(positions) for column in self.columns],
            place=lambda row: place(int(kept[row])),
            notes=[*self.notes, note] if note else self.notes,
        )
