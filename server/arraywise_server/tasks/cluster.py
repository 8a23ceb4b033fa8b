"""Clustering of rows, of columns, or of the items of a precomputed similarity."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from arraywise_core import Array, Clustering, Context, Findings, Floats, Matrix
from arraywise_core.calls import Request
from arraywise_core.errors import InputError, PluginError
from arraywise_core.options import ClusterOptions
from arraywise_core.plugin import Clusterer
from arraywise_server.checks import of_shape, of_type, put_back_all
from arraywise_server.enrichment import Annotations, enrichment
from arraywise_server.selection import Selection, Window
from arraywise_server.survey import Survey, survey
from arraywise_server.tasks import Outcome
from arraywise_server.transform import choose_transform

_SWAPPED = {"row": "column", "column": "row"}


class Items(NamedTuple):
    """What is clustered: one usable item in each row of `matrix`."""

    matrix: Matrix
    window: Window
    transform: str
    notes: list[str]


def usable_items(matrix: Matrix, options: ClusterOptions) -> Items:
    found = survey(matrix, options.missing_values)
    notes, transform_name = list(found.notes), "none"
    if options.input_kind == "profiles":
        transform, transform_notes = choose_transform(found, options.transform)
        notes, transform_name = notes + transform_notes, transform.name
        items = transform.forward(found, found.matrix)
        found = survey(items.transposed() if options.axis == "columns" else items)
        usable = found.observed("rows") & ~found.constant_rows
        window = Window(Selection.where(usable), Selection.where(found.observed("columns")))
    else:
        _check_square(found, options.input_kind)
        usable = found.row_counts > ~np.isnan(np.diagonal(found.matrix.values))
        window = Window(Selection.where(usable), Selection.where(usable))
    _check_k(options.k, window.shape[0], options.axis)
    for unusable, reason in (
        (~usable & ~found.constant_rows, "Nothing is observed in"),
        (~usable & found.constant_rows, "All values are equal in"),
    ):
        if unusable.any():
            listed = matrix.describe(options.axis, np.flatnonzero(unusable))
            notes.append(f"{reason} {listed}: left unlabelled.")
    return Items(window.cut(found.matrix), window, transform_name, notes)


def fit(
    plugin: Clusterer[Any], request: Request, options: ClusterOptions, context: Context
) -> Outcome:
    matrix = request.matrix
    items, window, transform_name, notes = usable_items(matrix, options)
    # Matched first, so that a table of the wrong items fails before the long work.
    pairs = request.annotations
    annotations = Annotations.match(pairs, matrix, options.axis) if pairs else None

    returned = of_type(plugin.cluster(items, options, context), Clustering)
    membership = _checked_membership(returned, window.shape[0], options.k)
    labels = np.where(np.isnan(membership[:, 0]), -1, np.argmax(membership, axis=1))
    k = membership.shape[1]
    if empty := k - len(np.unique(labels[labels >= 0])):
        notes.append(f"{empty} of the {k} clusters have no member.")
    core = {"labels": Array(labels, ("row",)), "membership": Array(membership, ("row", "cluster"))}
    arrays = put_back_all(window, {**returned.arrays, **core})
    if annotations is not None:
        enriched = enrichment(annotations, arrays["labels"].values, k)
        arrays, notes = arrays | enriched.arrays, notes + enriched.notes
    if options.axis == "columns":
        arrays = {
            name: replace(array, dims=tuple(_SWAPPED.get(dim, dim) for dim in array.dims))
            for name, array in arrays.items()
        }
    return Outcome(
        Findings(
            values={**returned.values, "k": k, "transform": transform_name},
            arrays=arrays,
            names=returned.names,
            notes=[*notes, *returned.notes],
            converged=returned.converged,
        )
    )


def _check_k(k: int | None, items: int, axis: str) -> None:
    if items == 0:
        raise InputError(f"no {axis} can be clustered: each is empty or constant", "matrix")
    if k is not None and k > items:
        raise InputError(
            f"k = {k} is too large for {items} usable {axis}; the largest possible k is {items}",
            "k",
        )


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
            "declare it with similarity='distance', or set the diagonal of a similarity to its "
            "largest value",
            "similarity",
        )


def _checked_membership(returned: Clustering, items: int, k: int | None) -> Floats:
    shape = (items, k or np.shape(returned.membership)[-1])
    membership = of_shape("membership", returned.membership, shape, finite=False)
    placed = membership[~np.isnan(membership).all(axis=1)]
    if not len(placed) or (placed < 0).any() or not np.allclose(placed.sum(axis=1), 1, atol=1e-5):
        raise PluginError("each row of membership must be non-negative and sum to 1")
    return membership
