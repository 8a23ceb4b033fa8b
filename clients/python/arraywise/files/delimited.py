"""Delimited text: tabs, semicolons, commas, bars or spaces."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from arraywise.files import arrow
from arraywise.files.arrow import Column
from arraywise.files.formulas import unmark_formula
from arraywise.files.grid import Grid
from arraywise.files.layout import (
    GEO,
    Layout,
    Row,
    find_layout,
    first_rows,
    has_number,
    usual_width,
)
from arraywise.files.options import ReadOptions
from arraywise.files.text import read_utf8
from arraywise_core.errors import InputError

# In order of preference: cells hold spaces and commas more often than tabs and semicolons.
_SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
_EXCEL_HINT = re.compile(rb'"?sep=([^\r\n"])"?(?=[\r\n])')
_GEO_END = b"!series_matrix_table_end"
_BLOCK_BYTES = 1 << 22
_LONGEST_CELL = 2**31 - 1  # MaxQuant's lists of identifiers pass the csv module's own limit


@dataclass(frozen=True)
class DelimitedText:
    data: bytes
    separator: str

    @classmethod
    def open(cls, path: Path, options: ReadOptions, numeric: bool = True) -> "DelimitedText":
        csv.field_size_limit(_LONGEST_CELL)
        data = read_utf8(path, options.encoding)
        if hint := _EXCEL_HINT.match(data):
            return cls(data[hint.end() :], options.separator or hint[1].decode())
        if options.separator:
            return cls(data, options.separator)
        best, best_fit = cls(data, "\t"), 0
        for separator in _SEPARATORS:
            text = cls(data, separator)
            fit = text._fit(numeric)
            if fit == 2:
                return text
            if fit > best_fit:
                best, best_fit = text, fit
        return best

    def rows(self) -> Iterator[Row]:
        spaced = self.separator == " "
        lines = (line.strip() for line in self._lines()) if spaced else self._lines()
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        line = 1
        for cells in reader:
            if reader.line_num > line:
                self._check_quotes(line, cells)
            yield Row(line, cells)
            line = reader.line_num + 1

    def columns(self, layout: Layout) -> list[Column]:
        return self._regular_columns(layout) or layout.columns(self.rows())

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.data), "utf-8", newline="")

    def _fit(self, numeric: bool) -> int:
        """1 if this separator gives a table, and 2 if that also has the numbers expected."""
        try:
            rows = [row for row in first_rows(self.rows()) if not row.is_comment]
        except InputError:
            return 1
        width = usual_width(rows) if rows else 0
        regular = [row for row in rows if len(row.cells) == width]
        candidates = [row for row in rows if len(row.cells) > 1 or row.line > regular[0].line]
        if width < 2 or 2 * len(regular) < len(candidates):
            return 0
        if not numeric:
            return 2
        # Decimal commas split every row evenly, but not the header.
        splits_digits = not re.search(r"\D,|,\D", ",".join(regular[0].cells))
        if self.separator == "," and splits_digits and len(rows[0].cells) == 1:
            return 1
        return 2 if len(rows) > 1 and any(map(has_number, regular)) else 1

    def _check_quotes(self, line: int, cells: list[str]) -> None:
        """A stray quotation mark swallows the rows up to the next one."""
        for cell in cells:
            is_multiline = "\n" in cell or "\r" in cell
            if is_multiline and cell.count(self.separator) >= max(len(cells) - 1, 1):
                raise InputError(f"a quotation mark on line {line} is not closed on that line")

    def _regular_columns(self, layout: Layout) -> list[Column] | None:
        """The same columns as `rows` gives, many times faster; None if the text is irregular."""
        start = sum(len(line.encode()) for line in islice(self._lines(), layout.first_line - 1))
        end = self.data.rfind(_GEO_END) if layout.format == GEO else len(self.data)
        has_quotes = self.data.find(b'"', start) >= 0
        padded = [self.separator.encode() + b' "'] if has_quotes else []
        if self.separator == " ":
            padded = [b"  ", b"\n ", b" \n", b" \r"]
        if any(self.data.find(padding, start) >= 0 for padding in padded):
            return None
        names = [str(i) for i in range(layout.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(self.data)[start:end]),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=max(_BLOCK_BYTES, 4096 * layout.width)
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=has_quotes),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.combine_chunks() for column in table.columns]
        if has_quotes and any(arrow.contains(c, end) for c in columns for end in "\r\n"):
            return None
        return columns


def read_delimited(path: Path, options: ReadOptions) -> Grid:
    text = DelimitedText.open(path, options)
    layout = find_layout(text.rows(), options)
    if layout.format == GEO and _GEO_END not in text.data:
        raise InputError(f"the table has no closing {_GEO_END.decode()}; is the file cut short?")
    name = _SEPARATORS.get(text.separator, repr(text.separator))
    grid = layout.grid(
        text.columns(layout),
        lambda row: next(islice(layout.body(text.rows()), row, None)).line,
        f"{name}-separated text",
    )
    header = grid.header and list(map(unmark_formula, grid.header))
    return replace(grid, header=header, separator=text.separator)
