"""Turns what a Python caller has (arrays, frames, lists) into the matrix of a request."""

import numbers
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arraywise.frames import Layout, is_polars, split_frame
from arraywise.provenance import looked_up, scale_borne_out
from arraywise_core.calls import Scale
from arraywise_core.errors import InputError
from arraywise_core.matrix import Axis, Floats, Matrix, Names


@dataclass(frozen=True)
class Input:
    matrix: Matrix
    labels: Mapping[str, Any] | None = None
    """A DataFrame's own index ("row") and columns ("column"), for labelling the results."""
    notes: tuple[str, ...] = ()
    """What was set aside or decided when its file was read."""
    scale: Scale | None = None
    """What its file says that the values are. It sets `transform`, unless the caller does."""
    feature_labels: Names | None = None
    """For each row, the name of its gene or compound, or else its own name. They may repeat."""
    short_names: Names | None = None
    """For each column, its name without the quantity, folder or suffix that its tool added."""

    layout: Layout | None = None
    """Where a data frame had its ids and other columns that are not samples."""

    def shown(self, axis: Axis) -> Names | None:
        """What prose and plots call the rows or the columns. Tables keep the matrix's names."""
        labels = self.feature_labels if axis == "rows" else self.short_names
        is_current = labels is not None and len(labels) == self.matrix.size(axis)
        return labels if is_current else self.matrix.names(axis)

    def describe(self, axis: Axis, positions: Iterable[int]) -> str:
        """Name some rows or columns in a sentence."""
        shown = replace(
            self.matrix, row_names=self.shown("rows"), column_names=self.shown("columns")
        )
        return shown.describe(axis, positions)

    def shortened(self, notes: Sequence[str]) -> list[str]:
        """The engine's notes, in which quoted samples get their short names."""
        pairs = zip(self.matrix.column_names or (), self.shown("columns") or (), strict=True)
        short = {repr(name): repr(shown) for name, shown in pairs if name != shown}
        if not short:
            return list(notes)
        quoted = re.compile("|".join(map(re.escape, short)))
        return [quoted.sub(lambda found: short[found[0]], note) for note in notes]


def is_out_of_core(x: Any) -> bool:
    """A Dask or Zarr array, or an input that holds one."""
    values = x.matrix.values if isinstance(x, Input) else x
    return type(values).__module__.startswith(("dask.array", "zarr"))


def as_input(x: Any, lazy: bool = False) -> Input:
    """`lazy` leaves a Dask or Zarr array where it is; otherwise it is read into memory."""
    if isinstance(x, Input):
        given = x
    elif is_pandas(x, "DataFrame") or is_polars(x):
        samples, layout, notes = split_frame(x)
        given = replace(whole_frame(samples), layout=layout, notes=tuple(notes))
    elif is_pandas(x, "Series"):
        given = whole_frame(x.to_frame())
    elif lazy and is_out_of_core(x):
        from arraywise_engine.dask.lazy import as_lazy_matrix

        given = Input(Matrix(as_lazy_matrix(x)))
    else:
        given = Input(Matrix(_from_array(x)))
    return given


def is_pandas(x: Any, kind: str) -> bool:
    # Whoever holds a frame has imported pandas; other callers need not wait for it.
    return "pandas" in sys.modules and isinstance(x, getattr(sys.modules["pandas"], kind))


def names_of(index: Any) -> Names | None:
    is_default = is_pandas(index, "RangeIndex") and index.start == 0 and index.step == 1
    return None if is_default else tuple(map(str, index.tolist()))


def whole_frame(frame: Any) -> Input:
    """A pandas frame in which every column is a sample."""
    named = Matrix(
        np.broadcast_to(np.nan, frame.shape), names_of(frame.index), names_of(frame.columns)
    )
    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        values = frame.to_numpy(dtype=np.float64)
    elif all(dtype.kind in "fiub" for dtype in dtypes):
        values = frame.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        values = _from_objects(frame.to_numpy(dtype=object), named)
    known = frame.attrs.get("arraywise", {})
    groups, batches = (
        looked_up(known.get(field), named.column_names, is_required=True)
        for field in ("groups", "batches")
    )
    return Input(
        replace(named, values=values, groups=groups, batches=batches),
        {"row": frame.index, "column": frame.columns},
        scale=scale_borne_out(known.get("scale"), values, known.get("highest", np.inf)),
        feature_labels=looked_up(known.get("feature_labels"), named.row_names, is_required=False),
        short_names=looked_up(known.get("short_names"), named.column_names, is_required=False),
    )


def _from_array(x: Any) -> Floats:
    if type(x).__module__.startswith("scipy.sparse"):
        x = x.toarray()
    try:
        array = np.asanyarray(x)
    except ValueError:
        raise InputError("the rows of the matrix differ in length", "matrix") from None
    if array.ndim != 2:
        problem = "is empty" if array.size == 0 else f"must have 2 dimensions, not {array.ndim}"
        raise InputError(f"the matrix {problem}", "matrix")
    if array.dtype.kind not in "fiub":
        cells = np.ma.masked_array(x, dtype=object).filled(np.nan)
        return _from_objects(cells, Matrix(np.broadcast_to(np.nan, array.shape)))
    return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))


def _from_objects(cells: Any, named: Matrix) -> Floats:
    import pandas as pd

    cells = np.where(pd.isna(cells), np.nan, cells)
    is_number = np.frompyfunc(lambda cell: isinstance(cell, numbers.Real | np.bool_), 1, 1)
    wrong = np.argwhere(~is_number(cells).astype(bool))
    if not len(wrong):
        return np.asarray(cells, dtype=np.float64)
    # One word turns a whole column into text, so point at the word rather than at a numeral.
    row, column = next((at for at in wrong if not _is_numeral(cells[tuple(at)])), wrong[0])
    cell = cells[row, column]
    kind = "text" if isinstance(cell, str) else type(cell).__name__
    raise InputError(
        f"{named.describe_cell(row, column)} holds the {kind} {cell!r}, not a number", "matrix"
    )


def _is_numeral(cell: object) -> bool:
    try:
        float(str(cell))
    except ValueError:
        return False
    return True
