"""Delimited text: tabs, semicolons, commas, bars or spaces."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from arraywise.files.formulas import unmark_formula
from arraywise.files.grid import Grid
from arraywise.files.layout import Row
from arraywise.files.options import ReadOptions
from arraywise.files.sections import grid_of
from arraywise.files.text import read_utf8
from arraywise_core.errors import InputError

_SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
_EXCEL_HINT = re.compile(rb'"?sep=([^\r\n"])"?(?=[\r\n])')
_LONE_RETURN = re.compile(rb"\r(?!\n)")
_MOST_CELLS_IN_PATTERN = 1000
_LINES_SAMPLED = 30
_CHARACTERS_SAMPLED = 50_000
_LONGEST_CELL = 2**31 - 1  # MaxQuant's lists of identifiers pass the csv module's own limit


@dataclass(frozen=True)
class DelimitedText:
    data: bytes
    separator: str

    @classmethod
    def open(cls, path: Path, options: ReadOptions) -> "DelimitedText":
        data = read_utf8(path, options.encoding)
        if hint := _EXCEL_HINT.match(data):
            return cls(data[hint.end() :], options.separator or hint[1].decode())
        return cls(data, options.separator or _separator_of(data))

    def rows(self) -> Iterator[Row]:
        csv.field_size_limit(_LONGEST_CELL)
        lines = map(str.strip, _lines(self.data)) if self.separator == " " else _lines(self.data)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        line = 1
        for cells in reader:
            if reader.line_num > line:
                self._check_quotes(line, cells)
            yield Row(line, cells)
            line = reader.line_num + 1

    def plain_columns(self, first_line: int, width: int) -> list[pl.Series] | None:
        """The cells of `rows` from a line on, split many times faster by polars.

        None unless each line is a row of this width, which the two would read alike.
        """
        data, separator = self.data, self.separator
        if width < 2 or separator == " " or (b"\r" in data and _LONE_RETURN.search(data)):
            return None
        start = 0
        for _ in range(first_line - 1):
            start = data.index(b"\n", start) + 1
        if data.startswith(codecs.BOM_UTF8, start):  # polars would drop it
            return None
        try:
            if data.find(b'"', start) >= 0:
                is_strict = self._is_strictly_quoted(first_line, width)
                return self._split(first_line, width, separator, '"') if is_strict else None
            columns = self._split(first_line, width, separator)
        except pl.exceptions.PolarsError:  # a row is too long
            return None
        separators = np.count_nonzero(np.frombuffer(data, np.uint8, offset=start) == ord(separator))
        if separators != len(columns[0]) * (width - 1):  # polars pads a row that is too short
            return None
        if data.find(b" ", start) < 0:
            return columns
        return [
            c.str.strip_chars_start(" ") if c.str.starts_with(" ").any() else c for c in columns
        ]

    def _is_strictly_quoted(self, first_line: int, width: int) -> bool:
        """Whether each line has this many cells, with quotes only as RFC 4180 has them."""
        if width > _MOST_CELLS_IN_PATTERN:
            return False
        separator = f"\\x{ord(self.separator):02x}"
        cell = f'(?:"(?:[^"]|"")*"|[^" {separator}][^"{separator}]*|)'
        [lines] = self._split(first_line, 1, "\0")  # text has no NUL
        return lines.str.contains(f"^{cell}(?:{separator}{cell}){{{width - 1}}}$").all()

    def _split(
        self, first_line: int, width: int, separator: str, quote: str | None = None
    ) -> list[pl.Series]:
        table = pl.read_csv(
            self.data,
            has_header=False,
            separator=separator,
            quote_char=quote,
            skip_lines=first_line - 1,
            schema={str(i): pl.String for i in range(width)},
        )
        table = table.head(table.height - _count_last_empty_lines(self.data))
        return [one.fill_null("") if one.has_nulls() else one for one in table.iter_columns()]

    def _check_quotes(self, line: int, cells: list[str]) -> None:
        """A stray quotation mark swallows the rows up to the next one."""
        for cell in cells:
            is_multiline = "\n" in cell or "\r" in cell
            if is_multiline and cell.count(self.separator) >= max(len(cells) - 1, 1):
                raise InputError(f"a quotation mark on line {line} is not closed on that line")


def read_delimited(path: Path, options: ReadOptions) -> Grid:
    text = DelimitedText.open(path, options)
    is_htseq = b"\n__no_feature" in text.data[-_CHARACTERS_SAMPLED:]
    grid = grid_of(text.rows, options, is_htseq, text.plain_columns)
    name = _SEPARATORS.get(text.separator, repr(text.separator))
    return replace(
        grid,
        header=grid.header and list(map(unmark_formula, grid.header)),
        format=grid.format or f"{name}-separated text",
        separator=text.separator,
    )


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _count_last_empty_lines(data: bytes) -> int:
    end = data[-_CHARACTERS_SAMPLED:]
    return max(end[len(end.rstrip(b"\r\n")) :].count(b"\n") - 1, 0)


def _separator_of(data: bytes) -> str:
    sample: list[str] = []
    for line in _lines(data):
        if line.strip() and not line.startswith(("#", "!")):
            sample.append(line.strip(" \r\n"))
        is_large = len(sample) > 2 and sum(map(len, sample)) > _CHARACTERS_SAMPLED
        if is_large or len(sample) == _LINES_SAMPLED:
            break
    if all("\t" in line for line in sample[len(sample) // 2 :]):
        return "\t"  # Cells hardly ever hold tabs, and the detector takes 0.1 s to load.
    from clevercsv import Detector

    dialect = Detector().detect("\n".join(sample), list(_SEPARATORS))
    return (dialect and dialect.delimiter) or "\t"
