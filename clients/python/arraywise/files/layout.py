"""Finds the header and the first row of data among a file's first rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple, NoReturn, TypeAlias

import polars as pl

from arraywise.dialect import option
from arraywise.files.cells import from_rows
from arraywise.files.grid import Grid
from arraywise.files.numerals import has_fractions, is_missing, is_number, is_word
from arraywise.files.options import ReadOptions
from arraywise_core.errors import InputError
from arraywise_plugins.columns.vocabulary import names_design, names_identifiers, names_samples

_ROWS_LOOKED_AT = 80
_WIDE_ROWS_LOOKED_AT = 16
_MANY_CELLS = 50_000
_COLUMNS_LOOKED_AT = 200
_CLUSTER_ROWS = ("AID", "EWEIGHT", "EORDER")  # of PCL and CDT files
_SHORTEST_SERIES = 4  # fewer numbers are too often in order by chance


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))

    @property
    def start(self) -> str:
        return self.cells[0].strip() if self.cells else ""

    @property
    def is_comment(self) -> bool:
        return bool(self.cells) and self.cells[0].startswith(("#", "!"))

    def at(self, columns: Iterable[int]) -> list[str]:
        return [self.cells[i].strip() for i in columns if i < len(self.cells)]

    def padded(self, width: int) -> list[str]:
        return self.at(range(width)) + [""] * (width - len(self.cells))


Rows: TypeAlias = Callable[[], Iterator[Row]]
"""Goes through a file from its start, each time that it is called."""
Split: TypeAlias = Callable[[int, int], list[pl.Series] | None]
"""A quick way to the columns of a table, from its first line and its width; it may give up."""


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    first_line: int
    """Where the data start."""
    width: int
    notes: list[str]
    described: dict[str, list[str]] = field(default_factory=dict)

    def body(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows of data, all of one width."""
        for row in rows:
            line, cells = row
            if line < self.first_line:
                continue
            if len(cells) == self.width:
                yield row
            elif row.is_blank or row.is_comment:
                continue
            elif len(cells) > self.width and Row(line, cells[self.width :]).is_blank:
                yield Row(line, cells[: self.width])
            else:
                raise InputError(
                    f"line {line} has {len(cells)} cells where the table has {self.width}; "
                    "is the file cut short, or a separator or quotation mark out of place?"
                )

    def grid(self, rows: Rows, split: Split | None = None) -> Grid:
        columns = (
            (split and split(self.first_line, self.width))
            or from_rows((row.cells for row in self.body(rows())), self.width)
            or no_data()
        )
        return Grid(
            self.header and [name.strip() for name in self.header],
            columns,
            lambda row: f"line {next(islice(self.body(rows()), row, None)).line}",
            notes=self.notes,
            described=self.described,
        )


def first_rows(rows: Iterable[Row], from_line: int = 0) -> list[Row]:
    """Enough rows to judge a file by, without the blank ones."""
    found, counted, cells = [], 0, 0
    for row in rows:
        if row.line >= from_line and not row.is_blank:
            found.append(row)
            counted += not row.is_comment
            cells += len(row.cells)
            if counted >= (_WIDE_ROWS_LOOKED_AT if cells > _MANY_CELLS else _ROWS_LOOKED_AT):
                break
    return found


def has_number(row: Row) -> bool:
    return any(map(is_number, row.cells[:_COLUMNS_LOOKED_AT]))


def usual_width(rows: list[Row]) -> int:
    """Of the rows that look like data. The later of two equally common widths wins."""
    table = [row for row in rows if not row.is_comment] or rows
    data = [row for row in table if len(row.cells) > 1 and has_number(row)] or table
    return Counter(len(row.cells) for row in reversed(data)).most_common(1)[0][0]


def find_layout(rows: list[Row], options: ReadOptions, may_lack_header: bool = False) -> Layout:
    """`rows` are the first ones. Where a header may be lacking, whole numbers are no headings."""
    header_line = options.header_line
    if words := set(filter(is_word, options.missing_words)):
        rows = [
            Row(line, ["NA" if cell.strip().lower() in words else cell for cell in cells])
            for line, cells in rows
        ]
    if not rows:
        raise InputError(
            f"the file is empty{f' from line {header_line} on' if header_line else ''}"
        )
    head = _Head(rows)
    if header_line is None:
        return head.layout(may_lack_header)
    if header_line == 0:
        return Layout(
            None, next((r for r in rows if not r.is_comment), rows[0]).line, head.width, []
        )
    if rows[0].line != header_line:
        raise InputError(f"line {header_line} is empty, so it is not the header", "header_line")
    return head.under_header(0, skip_words=True)


def no_data() -> NoReturn:
    raise InputError("there are no rows of data under the header")


class _Head:
    """A file's first rows, and which of their columns hold numbers."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.width = usual_width(rows)
        full = [row for row in rows if len(row.cells) == self.width]
        self.data = full[len(full) // 2 :]
        self.numeric = [
            i
            for i in range(min(self.width, _COLUMNS_LOOKED_AT))
            if (cells := [row.cells[i] for row in self.data])
            and sum(map(is_number, cells)) > sum(map(is_word, cells))
        ]
        # The first column may hold numbers as names.
        self.measured = [i for i in self.numeric if i] or self.numeric

    def layout(self, may_lack_header: bool) -> Layout:
        if not self.numeric:
            return self.under_header(0)
        for position, row in enumerate(self.rows):
            below = next((r for r in self.rows[position + 1 :] if not r.is_comment), None)
            if below is not None and self._is_title(row, below):
                continue
            if self._names_columns(row):
                return self.under_header(position)
            return self._without_header(position, may_lack_header)
        raise AssertionError("the last row is never a title")

    def under_header(self, position: int, skip_words: bool = False) -> Layout:
        top, below = self.rows[position], self.rows[position + 1 :]
        notes = self._title_notes(position)
        described = {}
        while below and (heading := self._description_in(top, below[0])):
            cells = below.pop(0).padded(self.width)
            described[heading] = [cells[0].partition("}")[2], *cells[1:]]
        while below and self._is_all_words(below[0]):
            if not (skip_words or below[0].is_comment):
                raise InputError(
                    f"lines {top.line} and {below[0].line} both hold words where numbers belong; "
                    f"say which names the columns with {option('header_line', top.line)} or "
                    f"{option('header_line', below[0].line)}",
                    "header_line",
                )
            notes.append(f"Skipped line {below.pop(0).line}, which holds no numbers.")
        if not below:
            no_data()
        header = list(top.cells)
        if header[0].startswith("# ") or (header[0] == "#" and len(header) > self.width):
            # As numpy.savetxt writes a header.
            header = [header[0][2:], *header[1:]] if header[0] != "#" else header[1:]
        while len(header) > self.width and not header[-1].strip():
            header.pop()
        if len(header) == self.width - 1:
            header = self._completed(header, top.line)
        if len(header) != self.width:
            odd = next(row for row in below if len(row.cells) != len(header))
            raise InputError(
                f"the header on line {top.line} has {len(header)} cells, "
                f"but line {odd.line} has {len(odd.cells)}"
            )
        return Layout(header, below[0].line, self.width, notes, described)

    def _description_in(self, header: Row, row: Row) -> str:
        """What a row under the header says of each column, if it is no row of data."""
        if row.start.startswith("#!{"):  # Perseus
            return row.start[3:].partition("}")[0]
        labels = row.at(self.measured)
        if row.start.upper() in _CLUSTER_ROWS:
            return row.start
        if names_design(row.start) and not has_fractions(labels):
            return row.start
        # MetaboAnalyst's second row holds the groups, whatever it is called.
        repeats = 1 < len(set(labels)) < len(labels) and self._is_all_words(row)
        is_second = row is self.rows[self.rows.index(header) + 1]
        return (
            "group" if repeats and is_second and row.start and names_samples(header.start) else ""
        )

    def _completed(self, header: list[str], line: int) -> list[str]:
        """R leaves out the name of the first column; scripts end each row with a separator."""
        names_first = not header[0].strip() or names_identifiers(header[0])
        if header[-1].strip() and not any(row.cells[-1].strip() for row in self.data):
            if names_first:
                return [*header, ""]
            cause = "the last column is empty: it is unclear whether the first or the last"
        elif names_identifiers(header[0]) and has_fractions(r.cells[1] for r in self.data):
            cause = f"starts with {header[0]!r}: it is unclear which"
        else:
            return ["", *header]
        raise InputError(
            f"the header on line {line} is one cell short, and {cause} column lacks a name; "
            "add that name"
        )

    def _is_title(self, row: Row, below: Row) -> bool:
        filled = sum(map(bool, row.at(self.measured)))
        is_short_header = len(row.cells) == self.width - 1 and all(row.at(range(len(row.cells))))
        if len(row.cells) < self.width - 1:
            return True
        if 2 * filled <= len(self.measured) and not is_short_header:
            return True
        differs = len(row.cells) != len(below.cells) and len(row.cells) != self.width - 1
        is_alone = len(row.cells) == 1 < len(below.cells)
        return (row.is_comment or differs or is_alone) and self._is_all_words(below)

    def _is_all_words(self, row: Row) -> bool:
        cells = row.at(self.measured)
        words = sum(map(is_word, cells))
        return 2 * words > len(cells) and not any(map(is_number, cells))

    def _names_columns(self, row: Row) -> bool:
        cells, first = row.at(self.measured), row.cells[0].strip()
        if len(row.cells) == self.width - 1 or any(map(is_word, row.at(self.numeric))):
            return True
        # Time points and sample numbers are names too.
        others = {other.cells[0].strip() for other in self.data if other is not row}
        if not first and 0 not in self.numeric and any(others):
            return True
        if names_identifiers(first.partition("+")[0]) and first not in others:
            return True
        is_distinct = len(set(cells)) == len(cells) and not any(map(is_missing, cells))
        if not is_distinct or has_fractions(cells):
            return False
        data = [cell for other in self.data for cell in other.at(self.measured) if is_number(cell)]
        mostly_fractions = 10 * sum(has_fractions([cell]) for cell in data) > 9 * len(data)
        return len(cells) > 1 and mostly_fractions

    def _without_header(self, position: int, is_expected: bool) -> Layout:
        row = self.rows[position]
        cells = row.at(self.measured)
        has_names = len(self.numeric) < self.width
        is_distinct = len(set(cells)) == len(cells)
        could_be_names = is_distinct and all(map(is_number, cells)) and not is_expected
        lost_header = any(
            not above.is_comment and sum(map(bool, above.cells)) > 1
            for above in self.rows[:position]
        )
        if lost_header or (
            could_be_names and (_is_series(cells) or (has_names and not has_fractions(cells)))
        ):
            raise InputError(
                f"line {row.line} holds numbers, and no line above it names every column; say "
                f"which line is the header, as in {option('header_line', row.line)}, or that none "
                f"is with {option('header_line', 0)}",
                "header_line",
            )
        note = f"There is no header: line {row.line} is read as data."
        return Layout(None, row.line, self.width, [*self._title_notes(position), note])

    def _title_notes(self, position: int) -> list[str]:
        if not position:
            return []
        return [f"Skipped the text above line {self.rows[position].line}."]


def _is_series(cells: list[str]) -> bool:
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    return len(numbers) >= _SHORTEST_SERIES and len({a < b for a, b in pairwise(numbers)}) == 1
