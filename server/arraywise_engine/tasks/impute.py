"""Imputation: fitting, filling new data with a fitted model, and drawing."""

from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from arraywise_core import Array, Axis, Bools, Context, Findings, Floats, Imputation, Matrix, Model
from arraywise_core.calls import Request
from arraywise_core.errors import InputError, LimitError
from arraywise_core.options import ImputeOptions, Options
from arraywise_core.plugin import Imputer
from arraywise_engine.checks import of_shape
from arraywise_engine.fitted_input import PREFIX, FittedInput
from arraywise_engine.rowwise import scan_rows
from arraywise_engine.selection import Selection, Window
from arraywise_engine.survey import Survey, survey
from arraywise_engine.tasks import CELLS, Outcome
from arraywise_engine.tasks.filling import Filler
from arraywise_engine.transform import choose_transform


class NewDataOptions(Options):
    axis: Literal["auto", "rows", "columns"] = Field(
        default="auto", description="Whether the new matrix holds new rows or new columns."
    )


class DrawOptions(Options):
    count: int = Field(default=5, ge=1, description="Number of completed matrices to draw.")


def fit(
    plugin: Imputer[Any], request: Request, options: ImputeOptions, context: Context
) -> Outcome:
    matrix = request.matrix
    found = survey(matrix, options.missing_values)
    transform, notes = choose_transform(found, options.transform, options.bounds)
    too_few = _has_too_few(found, options.min_values, options.min_values_in)
    if too_few.sum() == found.observed("rows").sum():
        raise InputError(
            f"no row has `min_values={options.min_values}` observed values"
            f"{' in one group' if options.min_values_in == 'group' and matrix.groups else ''}",
            "min_values",
        )
    constants, rows = _rows_to_fill(found, too_few)
    # A column may be observed in rows that are set aside alone, which the plugin does not see.
    counts = found.column_counts
    if len(set_aside := np.flatnonzero(~np.isnan(constants) | too_few)):
        counts = counts - (~np.isnan(np.asarray(found.matrix.values[set_aside]))).sum(axis=0)
    window = Window(rows, Selection.where(counts > 0))
    filler = Filler(found, window, transform, constants, too_few=too_few)
    if len(rows.positions):
        returned = plugin.impute(filler.working_matrix(), options, context)
    else:
        returned = Imputation(np.empty((0, 0)))
    findings = filler.findings(returned, notes)
    fitted = FittedInput.of(matrix, filler.window, transform, options.missing_values, constants)
    rule = {
        PREFIX + "min_values": np.array(options.min_values),
        PREFIX + "min_values_in": np.array(options.min_values_in, dtype=object),
    }
    return Outcome(findings, fitted.model(plugin, returned.state and returned.state | rule))


def impute_new(
    plugin: Imputer[Any], model: Model, matrix: Matrix, options: NewDataOptions, context: Context
) -> Outcome:
    fitted = model.derived(FittedInput.read)
    found = survey(matrix, fitted.missing_values)
    axis = _new_axis(fitted, matrix) if options.axis == "auto" else options.axis
    too_few = np.zeros(matrix.shape[0], bool)
    if axis == "rows":
        if PREFIX + "min_values" in model.arrays:
            rule = (model.arrays[PREFIX + name].item() for name in ("min_values", "min_values_in"))
            too_few = _has_too_few(found, *rule)
        constants, rows = _rows_to_fill(found, too_few)
        window = Window(rows, fitted.align(matrix, "columns").only(fitted.kept["columns"]))
    else:
        rows = fitted.align(matrix, "rows")
        constants = rows.inverse().take(fitted.constants, 0)
        window = Window(rows.only(fitted.kept["rows"]), Selection.where(found.observed("columns")))
    filler = Filler(found, window, fitted.transform.admitting(found), constants, axis, too_few)
    if all(window.shape):
        returned = plugin.impute_new(model, filler.working_matrix(), axis, context)
    else:
        returned = Imputation(np.empty(window.shape))
    findings = filler.findings(returned, [])
    findings.values["axis"] = axis
    return Outcome(findings)


def draw(
    plugin: Imputer[Any], model: Model, matrix: Matrix, options: DrawOptions, context: Context
) -> Outcome:
    fitted = model.derived(FittedInput.read)
    most = context.memory_limit // (2 * matrix.values.nbytes or 1)
    if options.count > most:
        raise LimitError(f"{options.count} draws do not fit in memory; at most {most} do", "count")
    found = survey(matrix, fitted.missing_values)
    rows, columns = fitted.align(matrix, "rows"), fitted.align(matrix, "columns")
    window = Window(rows.only(fitted.kept["rows"]), columns.only(fitted.kept["columns"]))
    filler = Filler(found, window, fitted.transform, rows.inverse().take(fitted.constants, 0))
    drawn = plugin.draw(model, filler.working_matrix(), options.count, context)
    drawn = of_shape("draws", drawn, (options.count, *window.shape), finite=False)
    draws = np.stack([filler.complete(one) for one in drawn])
    return Outcome(Findings(arrays={"draws": Array(draws, ("draw", *CELLS))}))


def _has_too_few(found: Survey, least: int, where: str) -> Bools:
    """Of the rows with any value."""
    counts, groups = found.row_counts, found.matrix.groups or ()
    if least > 1 and where == "group" and any(groups):
        members = (np.array(groups)[:, None] == [name for name in set(groups) if name]) * 1.0
        counts = np.concatenate(scan_rows(partial(_most_in_a_group, members), found.matrix.values))
    return found.observed("rows") & (counts < least)


def _most_in_a_group(members: Floats, slab: Floats) -> Any:
    return (~np.isnan(slab) @ members).max(axis=1)


def _rows_to_fill(found: Survey, too_few: Bools) -> tuple[Floats, Selection]:
    """The value of each constant row, and the rows for the plugin."""
    constants = np.where(found.constant_rows & ~too_few, found.row_minima, np.nan)
    return constants, Selection.where(found.observed("rows") & np.isnan(constants) & ~too_few)


def _new_axis(fitted: FittedInput, matrix: Matrix) -> Axis:
    """New rows share the fit's columns and new columns share its rows: by name, else by size."""
    by_name: dict[Axis, float] = {}
    by_size: list[Axis] = []
    pairs: list[tuple[Axis, Axis]] = [("columns", "rows"), ("rows", "columns")]
    for shared, new in pairs:
        known, given = fitted.names[shared], matrix.names(shared)
        if known and given:
            by_name[new] = 1 if known == given else len(set(known) & set(given)) / len(set(given))
        elif matrix.size(shared) == len(fitted.kept[shared]):
            by_size.append(new)
    candidates = [axis for axis, share in by_name.items() if share > 0.5] or by_size
    if len(candidates) == 1 or (candidates and by_name):
        return candidates[0]
    raise InputError(
        f"cannot tell whether this {matrix.shape[0]} x {matrix.shape[1]} matrix holds new rows or "
        f"new columns for a model of {len(fitted.kept['rows'])} x {len(fitted.kept['columns'])}; "
        "set `axis='rows'` or `axis='columns'`",
        "axis",
    )
