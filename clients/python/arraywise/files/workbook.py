"""Excel and OpenDocument workbooks."""

import datetime
import io
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from arraywise.dialect import option
from arraywise.files.grid import Grid
from arraywise.files.layout import Row, first_rows
from arraywise.files.numerals import is_number
from arraywise.files.options import ReadOptions
from arraywise.files.sections import grid_of
from arraywise.files.text import read_bytes, suffix_of
from arraywise_core.errors import InputError

_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_FEWEST_NUMBERS = 4  # in a sheet of data rather than of notes
_MOST_EMPTY_ROWS = 10_000  # between two rows of one table

# calamine makes room for every cell of the rectangle that a sheet spans, and aborts the process if
# it cannot. So a child tries first, with the memory that a workbook of this size can fairly need.
_TRIAL_BYTES = 1 << 28
_TRIAL_BYTES_PER_BYTE = 200  # a cell takes about 100 bytes to load, and hardly under 1 to store
_TRIAL = """
import contextlib, io, sys
from python_calamine import CalamineWorkbook
with contextlib.suppress(ImportError, ValueError):
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]),) * 2)
book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
for name in sys.argv[2:] or book.sheet_names:
    book.get_sheet_by_name(name, load_merged_cells=False)
"""


@dataclass(frozen=True)
class Sheet:
    first_line: int
    cells: list[list[Any]]

    def rows(self) -> Iterator[Row]:
        for line, cells in enumerate(self.cells, self.first_line):
            yield Row(line, list(map(_as_text, cells)))

    def holds_table(self, numeric: bool) -> bool:
        rows = [row for row in first_rows(self.rows()) if sum(map(bool, row.cells)) > 1]
        numbers = (cell for row in rows for cell in row.cells if is_number(cell))
        has_numbers = len([*islice(numbers, _FEWEST_NUMBERS)]) == _FEWEST_NUMBERS
        return len(rows) > 1 and (has_numbers or not numeric)


def is_workbook(path: Path) -> bool:
    """Spectronaut and other tools name their text .xls; a real one is a compound or zip file."""
    if suffix_of(path) == ".xls":
        return read_bytes(path).startswith((b"\xd0\xcf", b"PK", b"\x09"))
    return suffix_of(path) in _SUFFIXES


def read_workbook(path: Path, options: ReadOptions) -> Grid:
    name, sheet = open_sheet(path, options.sheet, numeric=True)
    grid = grid_of(sheet.rows, options)
    grid = replace(grid, format=grid.format or f"sheet {name!r} of a workbook")
    if dates := [row[0] for row in sheet.cells if isinstance(row[0], datetime.date)]:
        note = (
            f"{len(dates)} cells of the first column are dates, such as {_as_text(dates[0])}. "
            "Excel turns gene names like SEPT2 into dates."
        )
        return replace(grid, notes=[*grid.notes, note])
    return grid


def open_sheet(path: Path, name: str | None, numeric: bool) -> tuple[str, Sheet]:
    """The sheet of that name, or else the only visible one that holds a table."""
    import python_calamine as calamine

    data = read_bytes(path)
    _try_in_child(data, name)
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        if name is not None and name not in book.sheet_names:
            listed = ", ".join(map(repr, book.sheet_names))
            raise InputError(f"there is no sheet {name!r}; the sheets are {listed}", "sheet")
        visible = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        sheets = {}
        for candidate in visible if name is None else [name]:
            found = book.get_sheet_by_name(candidate, load_merged_cells=False)
            sheets[candidate] = _sheet_of(found)
    except calamine.CalamineError as error:
        raise InputError(
            f"it cannot be opened as a workbook ({error}); if it is text, name it .txt"
        ) from None
    if not sheets:
        raise InputError("the workbook has no visible sheet", "sheet")
    tables = [n for n, sheet in sheets.items() if sheet.holds_table(numeric)] or [*sheets][:1]
    if len(tables) > 1:
        raise InputError(
            f"the sheets {', '.join(map(repr, tables))} each hold a table; "
            + (f"choose one with {option('sheet')}" if numeric else "keep only one"),
            "sheet",
        )
    return tables[0], sheets[tables[0]]


def _try_in_child(data: bytes, name: str | None) -> None:
    allowed = _TRIAL_BYTES + _TRIAL_BYTES_PER_BYTE * len(data)
    command = [sys.executable, "-P", "-c", _TRIAL, str(allowed), *filter(None, [name])]
    trial = subprocess.run(command, input=data, capture_output=True)
    # 1 is an exception, which the reading itself will report. calamine's own limit is 3 GB.
    if trial.returncode not in (0, 1) or b"Cell limit exceeded" in trial.stderr:
        raise _stray_cell(f"a sheet spans far more cells than it holds{_stated_spans(data)}")


def _stated_spans(data: bytes) -> str:
    spans = []
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as parts:
        for name in filter(re.compile(r"xl/worksheets/.*\.xml$").match, parts.namelist()):
            with parts.open(name) as part:
                spans += re.findall(rb'<dimension ref="([A-Z0-9:]+)"', part.read(4096))
    return f" ({b', '.join(spans).decode()})" if spans else ""


def _sheet_of(found: Any) -> Sheet:
    if found.start is None:
        return Sheet(1, [])
    cells, empty = list[list[Any]](), 0
    for row in found.iter_rows(preserve_errors=True):
        is_empty = row.count("") == len(row)
        empty = (empty + 1) * is_empty
        if empty > _MOST_EMPTY_ROWS and cells:
            last = found.end[0] + 1
            raise _stray_cell(f"sheet {found.name!r} has a cell in row {last}, far below the rest")
        if cells or not is_empty:
            cells.append(row)
    return Sheet(found.start[0] + 1, cells)


def _stray_cell(problem: str) -> InputError:
    return InputError(
        f"{problem}; delete the stray cell, which Ctrl+End leads to, or choose another sheet "
        f"with {option('sheet')}",
        "sheet",
    )


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bool):
        return str(cell).upper()
    # An error such as #N/A has its spelling as `value`.
    return str(getattr(cell, "value", cell))
