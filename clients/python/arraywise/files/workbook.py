"""Excel and OpenDocument workbooks."""

import datetime
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from arraywise.files.grid import Grid
from arraywise.files.layout import Row, find_layout, first_rows
from arraywise.files.numerals import is_number
from arraywise.files.options import ReadOptions, flag
from arraywise.files.text import read_bytes
from arraywise_core.errors import InputError

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_FEWEST_NUMBERS = 4  # in a sheet of data rather than of notes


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


def read_workbook(path: Path, options: ReadOptions) -> Grid:
    name, sheet = open_sheet(path, options.sheet, numeric=True)
    rows = list(sheet.rows())
    layout = find_layout(rows, options)
    grid = layout.grid(
        layout.columns(rows), lambda row: layout.first_line + row, f"sheet {name!r} of a workbook"
    )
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

    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(path)))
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
            top = found.start[0] if found.start else 0
            sheets[candidate] = Sheet(top + 1, found.to_python(preserve_errors=True))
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
            + (f"choose one with {flag('sheet')}" if numeric else "keep only one"),
            "sheet",
        )
    return tables[0], sheets[tables[0]]


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bool):
        return str(cell).upper()
    # An error such as #N/A has its spelling as `value`.
    return str(getattr(cell, "value", cell))
