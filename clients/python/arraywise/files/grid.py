"""A file's table before its columns have roles."""

import fnmatch
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from arraywise.files import cells
from arraywise.files.formulas import unmark_formula
from arraywise_core.calls import Scale
from arraywise_core.errors import InputError
from arraywise_core.matrix import Bools, Names
from arraywise_plugins.columns.vocabulary import plain, some


@dataclass(frozen=True)
class Grid:
    header: list[str] | None
    columns: list[pl.Series]
    """Text, or numbers where the format stores them as such."""
    place: Callable[[int], str]
    """Where a row is in the file, such as "line 12". May be slow."""
    format: str = ""
    notes: list[str] = field(default_factory=list)
    separator: str = ""
    """Empty unless the file is text."""
    described: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What the file says of each column, such as its "group", "batch" or "short name"."""
    is_rearranged: bool = False
    """Whether the file has its samples in rows, and they have been put in columns."""
    id_column: int | None = None
    """Where the format says that the row names are."""
    annotation_columns: frozenset[int] = frozenset()
    """Those that the format says are not samples."""
    sample_columns: tuple[int, ...] | None = None
    label_column: int | None = None
    zero_is_missing: bool = False
    scale: Scale | None = None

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

    def matching(self, patterns: Sequence[str], option: str) -> list[int]:
        """The columns that the caller means by these names, patterns and lists of them."""
        found: set[int] = set()
        header = self.header or [str(i + 1) for i in range(len(self.columns))]
        for given in patterns:
            for pattern in [given] if given in header else map(str.strip, given.split(",")):
                # Brackets are common in names, so only * and ? are special.
                matching = set(fnmatch.filter(header, pattern.replace("[", "[[]")))
                if not matching:
                    raise InputError(
                        f"no column matches {pattern!r}; the columns are {some(header, 30)}", option
                    )
                found.update(i for i, name in enumerate(header) if name in matching)
        return sorted(found)

    def joined(self, columns: Sequence[int]) -> pl.Series:
        """The text of these columns as one name for each row."""
        parts = [cells.to_text(self.columns[i]).str.strip_chars() for i in columns]
        if len(parts) == 1:
            return parts[0]
        return pl.select(pl.concat_str(map(pl.lit, parts), separator="_")).to_series()

    def describe(self, column: int) -> str:
        return f"column {self.name(column)!r}" if self.name(column) else f"column {column + 1}"

    def cell(self, row: int, column: int) -> str:
        return str(self.columns[column][row])

    def describe_cell(self, row: int, column: int) -> str:
        return f"{self.place(row)}, {self.describe(column)}"

    def texts(self, column: int) -> Names:
        text = cells.to_text(self.columns[column])
        may_be_marked = self.separator and text.str.starts_with("'").any()
        return tuple(map(unmark_formula, text.to_list()) if may_be_marked else text.to_list())

    def without(self, rows: Bools, note: str = "") -> "Grid":
        if not rows.any():
            return self
        kept, place = np.flatnonzero(~rows), self.place
        positions = pl.Series(kept, dtype=pl.UInt32)
        return replace(
            self,
            columns=[column.gather(positions) for column in self.columns],
            place=lambda row: place(int(kept[row])),
            notes=[*self.notes, note] if note else self.notes,
        )
