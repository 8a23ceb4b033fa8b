"""The input rules for relating items: rows, columns, or those of a precomputed similarity."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arraywise_core import Array, Axis, InputError, ItemOptions, Matrix
from arraywise_engine.selection import Selection, Window
from arraywise_engine.survey import Survey, survey
from arraywise_engine.transform import Transform, choose_transform

_SWAPPED = {"row": "column", "column": "row"}


class Items(NamedTuple):
    """What is clustered: one usable item in each row of `matrix`."""

    matrix: Matrix
    window: Window
    transform: Transform
    notes: list[str]


def usable_items(matrix: Matrix, options: ItemOptions) -> Items:
    found = survey(matrix, options.missing_values)
    notes, transform = list(found.notes), Transform()
    if options.input_kind == "profiles":
        transform, transform_notes = choose_transform(found, options.transform)
        notes += transform_notes
        items = transform.forward(found, found.matrix)
        found = survey(items.transposed() if options.axis == "columns" else items)
        usable = found.observed("rows") & ~found.constant_rows
        window = Window(Selection.where(usable), Selection.where(found.observed("columns")))
    else:
        _check_square(found, options.input_kind)
        usable = found.row_counts > ~np.isnan(np.diagonal(found.matrix.values))
        window = Window(Selection.where(usable), Selection.where(usable))
    if not usable.any():
        raise InputError(f"no {options.axis} can be clustered: each is empty or constant", "matrix")
    for unusable, reason in (
        (~usable & ~found.constant_rows, "Nothing is observed in"),
        (~usable & found.constant_rows, "All values are equal in"),
    ):
        if unusable.any():
            listed = matrix.describe(options.axis, np.flatnonzero(unusable))
            notes.append(f"{reason} {listed}: left unlabelled.")
    return Items(window.cut(found.matrix), window, transform, notes)


def as_given(arrays: dict[str, Array], axis: Axis) -> dict[str, Array]:
    """Name the dimensions as the caller does, for whom the items may be columns."""
    if axis == "rows":
        return arrays
    return {
        name: replace(array, dims=tuple(_SWAPPED.get(dim, dim) for dim in array.dims))
        for name, array in arrays.items()
    }


def _check_square(found: Survey, kind: str) -> None:
    matrix, values = found.matrix, found.matrix.values
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"a precomputed {kind} must be square, not {matrix.shape[0]} x {matrix.shape[1]}",
            "matrix",
        )
    if matrix.row_names and matrix.column_names:
        for i, (row, column) in enumerate(zip(matrix.row_names, matrix.column_names, strict=True)):
            if row != column:
                raise InputError(
                    f"a precomputed {kind} must have matching names, but row {i + 1} is {row!r} "
                    f"and column {i + 1} is {column!r}",
                    "matrix",
                )
    tolerance = 1e-6 * (np.nanmax(found.row_maxima) - np.nanmin(found.row_minima))
    for start in range(0, len(values), 256):
        rows, mirror = values[start : start + 256], values[:, start : start + 256].T
        differs = ~np.isclose(rows, mirror, rtol=0, atol=tolerance, equal_nan=True)
        if differs.any():
            i, j = np.argwhere(differs)[0]
            raise InputError(
                f"a precomputed {kind} must be symmetric, but {matrix.describe_cell(start + i, j)} "
                f"holds {rows[i, j]:g} and its mirror image holds {mirror[i, j]:g}",
                "matrix",
            )
    observed = found.observed("rows")
    is_minimum = np.diagonal(values)[observed] <= found.row_minima[observed] + tolerance
    if kind == "similarity" and is_minimum.all():
        raise InputError(
            "this looks like a matrix of distances, because the diagonal is each row's minimum; "
            "declare it with `similarity='distance'`, or set the diagonal of a similarity to its "
            "largest value",
            "similarity",
        )
