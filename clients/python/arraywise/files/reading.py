"""Reads a matrix from a file of any supported format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from arraywise.dialect import option
from arraywise.files import binary, workbook
from arraywise.files.delimited import read_delimited
from arraywise.files.design import with_design
from arraywise.files.exports import as_exported
from arraywise.files.grid import Grid
from arraywise.files.matrix_file import MatrixFile
from arraywise.files.numerals import is_missing
from arraywise.files.options import ReadOptions
from arraywise.files.roles import matrix_of
from arraywise.files.text import suffix_of
from arraywise.provenance import scale_borne_out
from arraywise_core.errors import InputError
from arraywise_core.matrix import Bools
from arraywise_plugins.columns.vocabulary import plain

if TYPE_CHECKING:
    import pandas as pd

_MATRIX_READERS = {".npy": binary.read_npy, ".h5ad": binary.read_h5ad}
_UNREAD_SUFFIXES = (".rds", ".rda", ".rdata", ".npz", ".zip", ".mtx", ".mat", ".h5", ".gctx")
_TOTALS = ("total", "totals", "grandtotal", "sum", "mean", "average")


def read_matrix(path: str | os.PathLike[str], **options: Any) -> "pd.DataFrame":
    """The numbers of a file, with features in rows. `attrs["notes"]` says what was decided.

    The options are the fields of `ReadOptions`. `read_file` also gives the annotation columns.
    """
    return read_file(path, **options).frame()


def read_file(path: str | os.PathLike[str], **options: Any) -> MatrixFile:
    """A file's matrix with its annotation columns and notes. See `ReadOptions`."""
    valid = [field.name for field in fields(ReadOptions)]
    if unknown := [name for name in options if name not in valid]:
        raise InputError(
            f"reading has no option {unknown[0]!r}; its options are: {', '.join(valid)}", unknown[0]
        )
    with naming_errors(path) as location:
        return _read(location, ReadOptions(**options))


@contextmanager
def naming_errors(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Start the message of any error with the file's name."""
    try:
        yield Path(path).expanduser()
    except InputError as error:
        raise InputError(f"{path}: {error}", error.field or "path") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}", "path") from None


def _read(path: Path, options: ReadOptions) -> MatrixFile:
    suffix = suffix_of(path)
    missing = [] if options.missing_values is None else np.ravel(options.missing_values).tolist()
    if suffix in _UNREAD_SUFFIXES:
        raise InputError(
            f"{suffix} files are not read; give delimited text, a workbook, Parquet, npy or h5ad"
        )
    label_name, transpose = "", options.transpose
    if suffix in _MATRIX_READERS:
        found = _refuse_table_options(_MATRIX_READERS[suffix](path, options), options)
    else:
        grid = as_exported(_read_table(path, options), options)
        transpose = transpose and not grid.is_rearranged
        found = matrix_of(grid, replace(options, transpose=transpose))
        found = _without_totals(_without_blank_rows(found))
        missing += [0] * grid.zero_is_missing
        label_name = "" if grid.label_column is None else grid.name(grid.label_column)
    found = _with_missing(found, missing)
    if transpose:
        found = replace(found, matrix=found.matrix.transposed(), transposed=True)
    found = with_design(found, label_name, options)
    values = np.require(found.matrix.values, requirements=["C", "W"])
    return replace(
        found,
        matrix=replace(found.matrix, values=values),
        scale=scale_borne_out(found.scale, values),
    )


def _read_table(path: Path, options: ReadOptions) -> Grid:
    if suffix_of(path) in (".parquet", ".pq"):
        return binary.read_parquet(path, options)
    return (workbook.read_workbook if workbook.is_workbook(path) else read_delimited)(path, options)


def _refuse_table_options(found: MatrixFile, options: ReadOptions) -> MatrixFile:
    for name in ("columns", "annotation_columns", "id_column", "quantity", "pivot"):
        if getattr(options, name):
            raise InputError(f"{option(name)} is for tables, not for {found.format} files", name)
    return found


def _without_rows(found: MatrixFile, rows: Bools, notes: list[str]) -> MatrixFile:
    if not rows.any():
        return found
    kept, names = np.flatnonzero(~rows), found.matrix.row_names
    return replace(
        found,
        matrix=replace(
            found.matrix,
            values=found.matrix.values[kept],
            row_names=names and tuple(names[i] for i in kept),
        ),
        annotations=[(name, tuple(cells[i] for i in kept)) for name, cells in found.annotations],
        notes=[*found.notes, *notes],
    )


def _without_blank_rows(found: MatrixFile) -> MatrixFile:
    blank = np.asarray(np.isnan(found.matrix.values).all(axis=1))
    names = found.matrix.row_names
    if names is None:
        # Rows are known only by their position, so an empty one keeps its place.
        blank[: np.flatnonzero(~blank)[-1]] = False
    for row in np.flatnonzero(blank):
        is_named = bool(names and names[row])
        blank[row] = not is_named and all(is_missing(cells[row]) for _, cells in found.annotations)
    return _without_rows(found, blank, [])


def _without_totals(found: MatrixFile) -> MatrixFile:
    names, values = found.matrix.row_names, found.matrix.values
    if not names or len(names) < 3 or plain(names[-1]) not in _TOTALS:
        return found
    given = ~np.isnan(values[-1])
    above, last = values[:-1, given], values[-1, given]
    sums = np.nansum(above, axis=0)
    means = sums / np.maximum((~np.isnan(above)).sum(axis=0), 1)
    # Loosely, since a spreadsheet saves what it shows. A total also counts rows already set aside.
    agrees = any(np.allclose(last, summary, rtol=0.01, atol=0.05) for summary in (sums, means))
    if not (agrees or ((sums >= 0) & (last >= sums)).all()):
        note = f"The last row, {names[-1]!r}, does not sum up the others, so it is read as data."
        return replace(found, notes=[*found.notes, note])
    note = f"Set aside the last row, {names[-1]!r}, which sums up the others."
    return _without_totals(_without_rows(found, np.arange(len(names)) == len(names) - 1, [note]))


def _with_missing(found: MatrixFile, numbers: list[float]) -> MatrixFile:
    for number in dict.fromkeys(numbers):
        if isinstance(number, str):
            raise InputError(
                f"{option('missing_values')} takes numbers; {option('missing_text')} takes words",
                "missing_values",
            )
        if (gaps := found.matrix.values == number).any():
            matrix = replace(found.matrix, values=np.where(gaps, np.nan, found.matrix.values))
            note = f"{gaps.sum()} cells that hold {number:g} are read as missing."
            found = replace(found, matrix=matrix, notes=[*found.notes, note])
    return found
