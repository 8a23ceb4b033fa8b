"""Robust SVD: fitting, and projecting new samples with a fitted model."""

from functools import partial
from typing import Any

import numpy as np

from arraywise_core import Array, Bools, Context, Decomposition, Findings, Floats, Matrix, Model
from arraywise_core.calls import Request
from arraywise_core.errors import InputError, PluginError
from arraywise_core.options import Options, SvdOptions
from arraywise_core.plugin import Decomposer
from arraywise_engine.checks import of_shape, of_type, put_back_all
from arraywise_engine.fitted_input import FittedInput
from arraywise_engine.rowwise import map_rows
from arraywise_engine.selection import Selection, Window
from arraywise_engine.slabs import is_lazy
from arraywise_engine.survey import survey
from arraywise_engine.tasks import CELLS, Outcome
from arraywise_engine.transform import Transform, choose_transform


def fit(
    plugin: Decomposer[Any], request: Request, options: SvdOptions, context: Context
) -> Outcome:
    matrix = request.matrix
    found = survey(matrix, options.missing_values)
    transform, notes = choose_transform(found, options.transform, options.bounds)
    if transform.name != "none":
        notes.append(
            f"The factors, center and fitted are in {transform.name} units; "
            "cleaned is in the input's."
        )
    window = Window(*(Selection.where(found.observed(axis)) for axis in ("rows", "columns")))
    if (options.rank or 1) > (largest := options.largest_rank(window.shape)):
        raise InputError(
            f"rank {options.rank or 1} is too large for {window.shape[0]} usable rows and "
            f"{window.shape[1]} columns"
            f"{' once they are centred' if largest < min(window.shape) else ''}; "
            f"the largest possible rank is {largest}",
            "rank",
        )
    working = transform.forward(found, window.cut(found.matrix))
    returned = of_type(plugin.decompose(working, options, context), Decomposition)
    del working

    arrays = put_back_all(window, {**returned.arrays, **_core_arrays(returned, window.shape)})
    returned.arrays.clear()
    u, d, v, center = (arrays[name].values for name in ("u", "d", "v", "center"))
    if options.rank not in (None, len(d)):
        raise PluginError(f"it returned {len(d)} components instead of {options.rank}")
    values = found.matrix.values
    if "column_center" in arrays:
        arrays["row_center"] = Array(center[:, 0], ("row",))
        center = map_rows(partial(_add_levels, arrays["column_center"].values), values, center)
        arrays["center"] = Array(center, CELLS)
    if arrays["center"].dims[0] == "row":
        fitted = map_rows(partial(_fit_rows, v * d), values, u, center)
    else:
        fitted = map_rows(partial(_fit_rows, v * d, center=center), values, u)
    flags = arrays.get("outlying_cells", Array(np.zeros((len(values), 1), bool), CELLS)).values
    arrays["column_markers"] = Array(v * d, ("column", "component"))
    arrays["fitted"] = Array(fitted, CELLS)
    spare = _own_copy(values, matrix.values)
    cleaned = map_rows(partial(_clean, transform), values, fitted, flags, reuse=spare)
    arrays["cleaned"] = Array(cleaned, CELLS)
    findings = Findings(
        values={**returned.values, "rank": len(d), "transform": transform.name},
        arrays=arrays,
        names=returned.names,
        notes=[*found.notes, *found.notes_on_empty("left out of the fit"), *notes, *returned.notes],
        converged=returned.converged,
    )
    fitted_input = FittedInput.of(matrix, window, transform, options.missing_values)
    return Outcome(findings, fitted_input.model(plugin, returned.state))


def project(
    plugin: Decomposer[Any], model: Model, matrix: Matrix, options: Options, context: Context
) -> Outcome:
    fitted = model.derived(FittedInput.read)
    found = survey(matrix, fitted.missing_values)
    rows = fitted.align(matrix, "rows").only(fitted.kept["rows"])
    window = Window(rows, Selection.where(found.observed("columns")))
    working = fitted.transform.forward(found, window.cut(found.matrix))
    returned = of_type(plugin.project(model, working, context), Findings)
    notes = list(found.notes)
    if len(unknown := np.flatnonzero(~rows.kept)):
        notes.append(f"The model knows nothing of {matrix.describe('rows', unknown)}: ignored.")
    if absent := np.count_nonzero(rows.positions < 0):
        notes.append(f"{absent} of the model's rows are not in the new matrix: treated as missing.")
    if len(empty := np.flatnonzero(~found.observed("columns"))):
        notes.append(f"Nothing is observed in {matrix.describe('columns', empty)}: not placed.")
    return Outcome(
        Findings(
            values={**returned.values, "transform": fitted.transform.name},
            arrays=put_back_all(window, returned.arrays),
            names=returned.names,
            notes=[*notes, *returned.notes],
            converged=returned.converged,
        )
    )


def _core_arrays(returned: Decomposition, shape: tuple[int, int]) -> dict[str, Array]:
    rows, columns = shape
    rank = np.size(returned.d)
    center = np.zeros((1, 1)) if returned.center is None else np.asarray(returned.center)
    if center.shape not in ((rows, 1), (1, columns), (1, 1)):
        raise PluginError(f"center has the shape {center.shape}, which does not broadcast")
    if center.shape[1] == 1:
        # pandas can add a column to a frame, but not a single cell.
        center = np.broadcast_to(center, (rows, 1)).copy()
    center_dims = ("row", "one") if center.shape[1] == 1 else ("one", "column")
    arrays = {
        "u": Array(of_shape("u", returned.u, (rows, rank)), ("row", "component")),
        "d": Array(of_shape("d", returned.d, (rank,)), ("component",)),
        "v": Array(of_shape("v", returned.v, (columns, rank)), ("column", "component")),
        "center": Array(of_shape("center", center, center.shape), center_dims),
    }
    if returned.column_center is not None:
        if center.shape[1] != 1:
            raise PluginError("column_center needs a center with a level for each row")
        levels = of_shape("column_center", returned.column_center, (columns,))
        arrays["column_center"] = Array(levels, ("column",))
    for name, flags, dims in (
        ("outlying_cells", returned.outlying_cells, CELLS),
        ("outlying_rows", returned.outlying_rows, ("row",)),
        ("outlying_columns", returned.outlying_columns, ("column",)),
    ):
        if flags is not None:
            arrays[name] = Array(flags, dims)
    return arrays


def _own_copy(values: Floats, given: Floats) -> Floats | None:
    """The writable array behind `values`, if the engine had to copy the caller's to make it."""
    if is_lazy(values) or is_lazy(given) or np.may_share_memory(values, given):
        return None
    base = values.base
    return base if isinstance(base, np.ndarray) and base.strides == values.strides else None


def _add_levels(column_center: Floats, values: Floats, row_center: Floats) -> Floats:
    return row_center + column_center


def _fit_rows(column_markers: Floats, values: Floats, u: Floats, center: Floats) -> Floats:
    return center + u @ column_markers.T


def _clean(transform: Transform, values: Floats, fitted: Floats, flags: Bools) -> Floats:
    return np.where(flags | np.isnan(values), transform.inverse(fitted), values)
