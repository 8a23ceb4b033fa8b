"""Takes the caller's matrix to an imputer's, and the fills back to the caller's."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from arraywise_core import Array, Axis, Bools, Findings, Floats, Imputation, Matrix
from arraywise_core.errors import PluginError
from arraywise_engine.checks import of_shape, of_type, put_back_all
from arraywise_engine.rowwise import map_rows, scan_rows
from arraywise_engine.selection import Window
from arraywise_engine.survey import Survey
from arraywise_engine.tasks import CELLS
from arraywise_engine.transform import UNBOUNDED, Transform


@dataclass(frozen=True)
class Filler:
    found: Survey
    window: Window
    transform: Transform
    constants: Floats
    new_axis: Axis | None = None
    too_few: Bools | bool = False
    """The rows that `min_values` leaves out."""

    def working_matrix(self) -> Matrix:
        return self.transform.forward(self.found, self.window.cut(self.found.matrix))

    def findings(self, returned: object, notes: list[str]) -> Findings:
        imputation = of_type(returned, Imputation)
        values = self.found.matrix.values
        arrays = {"missing": Array(map_rows(np.isnan, values, dtype=bool), CELLS)}
        fills = of_shape("completed", imputation.completed, self.window.shape, finite=False)
        completed = self.complete(fills)
        arrays = {"completed": Array(completed, CELLS), **arrays}
        sd = None
        if imputation.sd is not None:
            sd = of_shape("sd", imputation.sd, self.window.shape, finite=False)
            sd = self._merge("sd", _merge_sd, sd)
            arrays["sd"] = Array(sd, CELLS)
            if self.transform.name != "none":
                arrays[f"{self.transform.name}_sd"] = arrays.pop("sd")
                in_units = map_rows(self.transform.sd_in_input_units, completed, sd)
                arrays["sd"] = Array(in_units, CELLS)
        counts = _Counts.of(self.transform, values, completed, sd)
        arrays |= counts.tables(with_errors=sd is not None)
        if counts.at_bounds:
            low, high = self.transform.bounds
            notes = [
                *notes,
                f"{counts.at_bounds} fills are held at {low:g}"
                f"{f' or {high:g}' if high < np.inf else ''}, as no observed value goes beyond. "
                "If values can, set `bounds='none'`.",
            ]
        return Findings(
            values={**imputation.values, "transform": self.transform.name},
            arrays={**put_back_all(self.window, imputation.arrays), **arrays},
            names=imputation.names,
            notes=[*self.found.notes, *notes, *self._notes(), *imputation.notes],
            converged=imputation.converged,
        )

    def complete(self, fills: Floats) -> Floats:
        return self._merge("completed", partial(_merge_fills, self.transform), fills)

    def _merge(self, name: str, merge: Any, returned: Floats) -> Floats:
        values = self.found.matrix.values
        if returned.size:
            spread = self.window.put_back(name, Array(returned, CELLS)).values
        else:
            spread = np.full(values.shape, np.nan)
        columns = self.found.observed("columns") | (self.new_axis == "rows")
        merged = map_rows(
            partial(merge, columns), values, spread, self.constants[:, None], reuse=spread
        )
        check = partial(_is_filled, self.window.columns.kept)
        if not all(scan_rows(check, merged, self.window.rows.kept[:, None])):
            raise PluginError(f"{name} holds values that are not finite")
        return merged

    def _notes(self) -> list[str]:
        found, notes = self.found, []
        constant = ~np.isnan(self.constants)
        if constant.any():
            rows = found.matrix.describe("rows", np.flatnonzero(constant))
            notes.append(f"All values are equal in {rows}: gaps there get that value.")
        if np.any(self.too_few):
            rows = found.matrix.describe("rows", np.flatnonzero(self.too_few))
            notes.append(
                f"Fewer than `min_values` are observed in {rows}: gaps there stay missing."
            )
        left_out: dict[Axis, Any] = {
            "rows": ~self.window.rows.kept & ~constant & np.logical_not(self.too_few),
            "columns": ~self.window.columns.kept & bool(self.window.shape[0]),
        }
        for axis, left in left_out.items():
            for unusable, reason in (
                (left & ~found.observed(axis), "Nothing is observed in"),
                (left & found.observed(axis), "The model knows nothing of"),
            ):
                if unusable.any():
                    listed = found.matrix.describe(axis, np.flatnonzero(unusable))
                    notes.append(f"{reason} {listed}: gaps there stay missing.")
        return notes


def _merge_fills(
    transform: Transform, columns: Any, values: Floats, fills: Floats, constants: Floats
) -> Floats:
    fills = transform.inverse(fills)
    if not np.isnan(constants).all():
        fills = np.where(~np.isnan(constants) & columns, constants, fills)
    return np.where(np.isnan(values), fills, values)


def _merge_sd(columns: Any, values: Floats, sd: Floats, constants: Floats) -> Floats:
    return np.where(~np.isnan(values) | (~np.isnan(constants) & columns), 0.0, sd)


def _is_filled(columns: Any, slab: Floats, rows: Any) -> bool:
    finite = np.isfinite(slab)
    return bool(finite.all() or (finite | ~(rows & columns)).all())


class _Counts(NamedTuple):
    by_row: Floats
    """The number of fills, and the sum of their variances."""
    by_column: Floats
    at_bounds: int

    @classmethod
    def of(
        cls, transform: Transform, values: Floats, completed: Floats, sd: Floats | None
    ) -> "_Counts":
        # Under a transform, a fill at a bound is an ordinary zero or whole.
        bounds = transform.bounds if transform.name == "none" else UNBOUNDED
        by_row, by_column, held = zip(
            *scan_rows(partial(_count, bounds), values, completed), strict=True
        )
        counts = np.hstack(by_row), reduce(np.add, by_column)
        variances = counts
        if sd is not None:
            # In a scan of its own: Dask would keep all of `completed` until `sd` had caught up.
            by_row, by_column = zip(*scan_rows(_sum_squares, sd), strict=True)
            variances = np.hstack(by_row), reduce(np.add, by_column)
        of_rows, of_columns = map(np.array, zip(counts, variances, strict=True))
        return cls(of_rows, of_columns, sum(held))

    def tables(self, with_errors: bool) -> dict[str, Array]:
        arrays = {}
        for name, dim, (fills, variance), cells in (
            ("by_sample", "column", self.by_column, self.by_row.shape[1]),
            ("by_feature", "row", self.by_row, self.by_column.shape[1]),
        ):
            arrays[f"{name}.filled"] = Array(fills / cells, (dim,))
            if with_errors:
                error = np.sqrt(variance / np.where(fills > 0, fills, np.nan))
                arrays[f"{name}.expected_error"] = Array(error, (dim,))
        return arrays


def _count(
    bounds: tuple[float, float], values: Floats, completed: Floats
) -> tuple[Floats, Floats, int]:
    gaps = np.flatnonzero(np.isnan(values))
    fills = np.take(completed, gaps)
    by_row, by_column = (
        np.bincount(at, minlength=size).astype(float)
        for at, size in zip(
            np.divmod(gaps[~np.isnan(fills)], values.shape[1]), values.shape, strict=True
        )
    )
    return by_row, by_column, int(np.count_nonzero((fills == bounds[0]) | (fills == bounds[1])))


def _sum_squares(sd: Floats) -> tuple[Floats, Floats]:
    squares = np.fmax(sd * sd, 0)  # A gap that stays missing has NaN.
    return squares.sum(axis=1), squares.sum(axis=0)
