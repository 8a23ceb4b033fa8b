"""The two-way array that every analysis takes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Bools: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.int64]
Names: TypeAlias = tuple[str, ...]
Axis: TypeAlias = Literal["rows", "columns"]

_LONGEST_NAME = 60
_MOST_NAMES_LISTED = 10


@dataclass(frozen=True)
class Matrix:
    """Features in rows, samples in columns, NaN where a value is missing.

    A plugin gets `values` as read-only, C-ordered doubles with no infinities, and with at least
    one observed value in each row and column (new data for a fitted model may have empty ones).
    """

    values: Floats
    row_names: Names | None = None
    column_names: Names | None = None
    at_random: Bools | None = None
    """True at gaps that are known not to be censored."""
    groups: Names | None = None
    """A group for each column; the empty string means none."""
    batches: Names | None = None
    """Likewise, the plex, plate or study that each column was measured in."""
    samples: Mapping[str, NDArray[Any]] | None = None
    """A table with an entry for each column under each heading: doubles with NaN for a missing one,
    or text with the empty string. Only tools get it."""
    origins: Mapping[Axis, Ints] | None = None
    """Where each row and column is in the caller's matrix, once the engine has set some aside."""
    transform: str = "none"
    offset: float = 0.0
    """The scale that the engine has put the values on, and what it added to them first."""

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.values.shape
        return rows, columns

    def names(self, axis: Axis) -> Names | None:
        return self.row_names if axis == "rows" else self.column_names

    def size(self, axis: Axis) -> int:
        return self.shape[axis == "columns"]

    def transposed(self) -> "Matrix":
        """A view with the axes swapped. What describes the samples is left behind."""
        at_random = None if self.at_random is None else self.at_random.T
        origins: dict[Axis, Ints] | None = None
        if self.origins is not None:
            origins = {"rows": self.origins["columns"], "columns": self.origins["rows"]}
        turned = Matrix(self.values.T, self.column_names, self.row_names, at_random)
        return replace(turned, origins=origins, transform=self.transform, offset=self.offset)

    def numbers(self, axis: Axis) -> Ints:
        """What the caller knows each row or column as: its place in their matrix, from 1."""
        return 1 + (np.arange(self.size(axis)) if self.origins is None else self.origins[axis])

    def describe(self, axis: Axis, positions: Iterable[int]) -> str:
        """Name some rows or columns for a message. Unnamed ones are counted as in the input."""
        names, numbers, listed = self.names(axis), self.numbers(axis), list(positions)
        words = [
            _quoted(names[i]) if names else str(numbers[i]) for i in listed[:_MOST_NAMES_LISTED]
        ]
        text = f"{axis if len(listed) > 1 else axis[:-1]} {', '.join(words)}"
        if len(listed) > len(words):
            text += f" and {len(listed) - len(words)} more"
        return text if names else f"{text} (counting from 1)"

    def notes_on_empty(self, rows: NDArray[Any], columns: NDArray[Any], outcome: str) -> list[str]:
        """Name the rows and columns whose counts of observed cells are zero."""
        counts: dict[Axis, NDArray[Any]] = {"rows": rows, "columns": columns}
        return [
            f"Nothing is observed in {self.describe(axis, empty)}: {outcome}."
            for axis in counts
            if len(empty := np.flatnonzero(counts[axis] == 0))
        ]

    def describe_cell(self, row: int, column: int) -> str:
        return f"{self.describe('rows', [row])}, {self.describe('columns', [column])}"


def _quoted(name: str) -> str:
    """A group of proteins may list dozens of ids, and its first tells it apart."""
    is_long_list = len(name) > _LONGEST_NAME and ";" in name
    return repr(name.partition(";")[0] + ";..." if is_long_list else name)
