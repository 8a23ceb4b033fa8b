"""Writes a table whole or not at all, in the format that its suffix names."""

import gzip
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from arraywise.atomic import replacing
from arraywise.dialect import option
from arraywise.files.cells import from_texts
from arraywise.files.formulas import MAY_BE_FORMULA, mark_formula
from arraywise.files.tables import Table
from arraywise_core.errors import InputError, LimitError
from arraywise_core.extras import require

_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".tab": "\t", ".csv": ","}
_CELLS_PER_SLAB = 1 << 17
_GZIP_LEVEL = 1  # digits hardly compress further, and level 6 takes five times as long
_SHEET_SHAPE = (1_048_576, 16_384)
_LONGEST_SHEET_CELL = 32_767


def check_format(path: Path) -> None:
    """Refuse a suffix that cannot be written, before the work is done."""
    suffix = path.suffix.lower()
    if suffix == ".h5ad":
        require("anndata", "anndata")
    if suffix not in _BINARY_WRITERS and _text_suffix(path) not in _SEPARATORS:
        choices = ", ".join([*_SEPARATORS, ".tsv.gz", ".csv.gz", *_BINARY_WRITERS])
        raise InputError(f"cannot write {path}: its name must end in one of {choices}", "output")


def write_table(table: Table, path: str | os.PathLike[str], verbatim: bool = False) -> list[str]:
    """Write every number so that it reads back exactly, and return notes on what was changed.

    In text, a name that a spreadsheet would take for a formula gets an apostrophe in front, which
    `read_matrix` takes off again. `verbatim` leaves it out.
    """
    path = Path(path)
    check_format(path)
    with replacing(path) as temporary:
        if writer := _BINARY_WRITERS.get(path.suffix.lower()):
            writer(table, temporary)
            return []
        text = _TextWriter(_SEPARATORS[_text_suffix(path)], verbatim)
        with temporary.open("wb") as file:
            file.writelines(text.chunks(table, compress=path.suffix.lower() == ".gz"))
    if not text.has_marked:
        return []
    return [
        "Names that a spreadsheet would take for formulas are written with an apostrophe in "
        f"front; {option('verbatim', True)} leaves it out."
    ]


def _text_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


class _TextWriter:
    def __init__(self, separator: str, verbatim: bool) -> None:
        self._separator = separator
        self._verbatim = verbatim
        self._needs_quotes = re.compile(f'[{separator}"\r\n]')
        self.has_marked = False

    def chunks(self, table: Table, compress: bool) -> Iterator[bytes]:
        """Compressed chunks are gzip members, which make a gzip file when put end to end."""
        step = max(_CELLS_PER_SLAB // len(table.header), 1)

        def packed(data: bytes) -> bytes:
            return gzip.compress(data, _GZIP_LEVEL, mtime=0) if compress else data

        def slab(start: int) -> bytes:
            return packed(self._lines(table, slice(start, start + step)))

        if table.shows_header:
            yield packed((self._separator.join(map(self._cell, table.header)) + "\n").encode())
        starts, threads = range(0, table.height, step), pl.thread_pool_size()
        with ThreadPoolExecutor(threads) as pool:
            # A few slabs at a time, so that a slow disk does not leave the whole text in memory.
            for first in range(0, len(starts), 4 * threads):
                yield from pool.map(slab, starts[first : first + 4 * threads])

    def _lines(self, table: Table, rows: slice) -> bytes:
        parts = [self._cells(from_texts(cells[rows])) for cells in table.labels]
        parts += [self._joined(block[rows]) for block in table.blocks if block.shape[1]]
        lines = pl.select(pl.concat_str(map(pl.lit, parts), separator=self._separator))
        return lines.write_csv(include_header=False, quote_style="never").encode()

    def _joined(self, block: NDArray[Any]) -> pl.Series:
        if block.dtype.kind in "fiub":
            numbers = block.astype(np.uint8) if block.dtype == bool else block
            # polars prints the shortest digits that read back as the same double.
            cells = pl.Series(numbers.ravel(), nan_to_null=True).cast(pl.String)
            if block.dtype.kind == "f" and (block == np.rint(block)).any():
                cells = cells.str.strip_suffix(".0")
            cells = cells.fill_null("NA")
        else:
            cells = self._cells(from_texts(map(str, block.ravel().tolist())))
        return cells.reshape(block.shape).arr.join(self._separator)

    def _cells(self, texts: pl.Series) -> pl.Series:
        odd = texts.str.contains(f"{MAY_BE_FORMULA}|{self._needs_quotes.pattern}").arg_true()
        return texts.scatter(odd, list(map(self._cell, texts.gather(odd)))) if len(odd) else texts

    def _cell(self, text: str) -> str:
        cell = text if self._verbatim else mark_formula(text)
        if cell is not text:
            self.has_marked = True
        return '"' + cell.replace('"', '""') + '"' if self._needs_quotes.search(cell) else cell


def _columns_of(table: Table) -> list[Sequence[str] | NDArray[Any]]:
    return [*table.labels, *(column for block in table.blocks for column in block.T)]


def _write_parquet(table: Table, path: Path) -> None:
    names = [name or "id" for name in table.header]
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise LimitError(
            f"Parquet cannot hold two columns named {repeated!r}; write .tsv", "output"
        )
    columns = [
        pl.Series(name, column, nan_to_null=True)
        if isinstance(column, np.ndarray) and column.dtype.kind in "fiub"
        else from_texts(map(str, column)).alias(name)
        for name, column in zip(names, _columns_of(table), strict=True)
    ]
    pl.DataFrame(columns).write_parquet(path)


def _write_npy(table: Table, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, np.hstack(table.blocks), allow_pickle=False)


def _write_h5ad(table: Table, path: Path) -> None:
    import pandas as pd

    names, *annotations = table.labels or [[str(i + 1) for i in range(table.height)]]
    columns = zip(table.header[1:], annotations, strict=False)
    variables = pd.DataFrame({name: list(cells) for name, cells in columns}, index=list(names))
    samples = pd.DataFrame(index=list(table.header[len(table.labels) :]))
    data = require("anndata", "anndata").AnnData(np.hstack(table.blocks).T, samples, variables)
    data.write_h5ad(path)


class _Exact(float):
    """XlsxWriter asks for 16 digits, and a double may need 17."""

    def __format__(self, spec: str) -> str:
        return float.__repr__(self)


def _write_xlsx(table: Table, path: Path) -> None:
    import xlsxwriter

    shape = (table.height + 1, len(table.header))
    if shape[0] > _SHEET_SHAPE[0] or shape[1] > _SHEET_SHAPE[1]:
        raise LimitError(f"{shape[0]} x {shape[1]} cells do not fit a sheet; write .tsv", "output")
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, min(len(table.labels), 1))
        for row in range(shape[0]):
            cells: Sequence[Any] = table.header
            if row:
                cells = [labels[row - 1] for labels in table.labels]
                cells += [cell for block in table.blocks for cell in block[row - 1].tolist()]
            for column, cell in enumerate(cells):
                if isinstance(cell, str) or cell in (np.inf, -np.inf):
                    _write_text_cell(sheet, row, column, str(cell))
                elif cell == cell:
                    sheet.write_number(row, column, _Exact(cell))


def _write_text_cell(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text) > _LONGEST_SHEET_CELL:
        raise LimitError(
            f"the cell in row {row + 1}, column {column + 1} is too long for a sheet; write .tsv",
            "output",
        )
    sheet.write_string(row, column, text)


_BINARY_WRITERS = {
    ".xlsx": _write_xlsx,
    ".parquet": _write_parquet,
    ".npy": _write_npy,
    ".h5ad": _write_h5ad,
}
