"""Turns what a Python caller has (arrays, frames, lists) into the parts of a request."""

import numbers
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arraywise_core.errors import InputError
from arraywise_core.matrix import Bools, Floats, Matrix, Names
from arraywise_core.options import Value


@dataclass(frozen=True)
class Input:
    matrix: Matrix
    labels: Mapping[str, Any] | None = None
    """A DataFrame's own index ("row") and columns ("column"), for labelling the results."""
    notes: tuple[str, ...] = ()
    """What was set aside or decided when its file was read."""


def is_out_of_core(x: Any) -> bool:
    """A Dask or Zarr array, or an input that holds one."""
    values = x.matrix.values if isinstance(x, Input) else x
    return type(values).__module__.startswith(("dask.array", "zarr"))


def as_input(x: Any, at_random: Any = None, groups: Any = None, lazy: bool = False) -> Input:
    """`lazy` leaves a Dask or Zarr array where it is; otherwise it is read into memory."""
    if isinstance(x, Input):
        given = x
    elif _is_pandas(x, "DataFrame"):
        given = _from_frame(x)
    elif _is_pandas(x, "Series"):
        given = _from_frame(x.to_frame())
    elif lazy and is_out_of_core(x):
        from arraywise_server.dask.lazy import as_lazy_matrix

        given = Input(Matrix(as_lazy_matrix(x)))
    else:
        given = Input(Matrix(_from_array(x)))
    matrix = given.matrix
    if at_random is not None:
        matrix = replace(matrix, at_random=_as_mask(at_random, given))
    if groups is not None:
        matrix = replace(matrix, groups=as_groups(groups, matrix.column_names))
    return replace(given, matrix=matrix)


def as_options(options: Mapping[str, Any]) -> dict[str, Value]:
    return {name: _as_value(name, value) for name, value in options.items()}


def as_seed(seed: Any) -> int:
    if (
        isinstance(seed, bool)
        or not isinstance(seed, numbers.Integral)
        or not 0 <= int(seed) < 2**64
    ):
        raise InputError(f"seed must be a whole number from 0 to 2**64 - 1, not {seed!r}", "seed")
    return int(seed)


def as_groups(groups: Any, column_names: Names | None) -> Names:
    """One label for each column: in order, or by column name from a mapping, Series or file."""
    if isinstance(groups, str | os.PathLike):
        from arraywise.files import read_groups

        groups = read_groups(groups, column_names)
    is_keyed = isinstance(groups, Mapping) or (
        _is_pandas(groups, "Series") and column_names and _names_of(groups.index)
    )
    if is_keyed and tuple(map(str, groups.keys())) != column_names:
        by_name = {str(name): group for name, group in groups.items()}
        if unknown := [name for name in column_names or ["(unnamed)"] if name not in by_name]:
            raise InputError(f"groups has no entry for the column {unknown[0]!r}", "groups")
        groups = [by_name[name] for name in column_names or ()]
    elif isinstance(groups, Mapping):
        groups = groups.values()
    if not isinstance(groups, Iterable):
        raise InputError("groups must hold one label for each column", "groups")
    return tuple("" if _is_missing(group) else str(group) for group in groups)


def as_annotations(annotations: Any) -> tuple[tuple[str, str], ...]:
    """Pairs of item and term, from a two-column table, pairs, or a mapping of term to items."""
    if annotations is None:
        return ()
    if _is_pandas(annotations, "Series"):
        annotations = annotations.items()
    elif _is_pandas(annotations, "DataFrame"):
        annotations = annotations.itertuples(index=annotations.shape[1] == 1)
    elif isinstance(annotations, Mapping):
        if any(isinstance(items, str) for items in annotations.values()):
            raise InputError("a mapping of annotations holds each term's items", "annotations")
        annotations = ((item, term) for term, items in annotations.items() for item in items)
    try:
        return tuple((str(item), str(term)) for item, term in annotations if not _is_missing(term))
    except (TypeError, ValueError):
        raise InputError("annotations must be pairs of item and term", "annotations") from None


def _is_pandas(x: Any, kind: str) -> bool:
    # Whoever holds a frame has imported pandas; other callers need not wait for it.
    return "pandas" in sys.modules and isinstance(x, getattr(sys.modules["pandas"], kind))


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return False  # The usual case need not wait for pandas to load.
    import pandas as pd

    return pd.isna(value) is True or value is np.ma.masked


def _names_of(index: Any) -> Names | None:
    is_default = _is_pandas(index, "RangeIndex") and index.start == 0 and index.step == 1
    return None if is_default else tuple(map(str, index.tolist()))


def _from_frame(frame: Any) -> Input:
    named = Matrix(np.empty((0, 0)), _names_of(frame.index), _names_of(frame.columns))
    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        values = frame.to_numpy(dtype=np.float64)
    elif all(dtype.kind in "fiub" for dtype in dtypes):
        values = frame.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        values = _from_objects(frame.to_numpy(dtype=object), named)
    return Input(replace(named, values=values), {"row": frame.index, "column": frame.columns})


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
        return _from_objects(cells, Matrix(np.empty((0, 0))))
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


def _as_mask(mask: Any, given: Input) -> Bools:
    if _is_pandas(mask, "DataFrame") and given.labels is not None:
        for dim, index in (("row", mask.index), ("column", mask.columns)):
            if _names_of(index) is not None and not index.equals(given.labels[dim]):
                raise InputError(f"at_random and the matrix differ in {dim} names", "at_random")
    if is_out_of_core(mask) and is_out_of_core(given):
        from arraywise_server.dask.lazy import as_lazy_matrix

        lazy: Bools = as_lazy_matrix(mask) == 1
        return lazy
    array = np.asarray(mask)
    if array.dtype != np.bool_ and not np.isin(array, (0, 1)).all():
        raise InputError("at_random must hold only True and False", "at_random")
    return array.astype(np.bool_, copy=False)


def _as_value(name: str, value: Any) -> Value:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [_as_value(name, item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise InputError(f"option {name!r} is too large: {value}", name)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise InputError(
        f"option {name!r} must be a number, string, boolean or list, not {type(value).__name__}",
        name,
    )
