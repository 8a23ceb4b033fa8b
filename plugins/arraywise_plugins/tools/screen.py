"""The tool screen.

Both compare the first group with the second, on the observed cells.
"""

import numpy as np
from pydantic import Field

from arraywise_core import (
    Array,
    Block,
    Findings,
    Floats,
    InputError,
    Ints,
    Matrix,
    Output,
    Tool,
    ToolCall,
)
from arraywise_core.multiple_testing import false_discovery_rates
from arraywise_core.options import InputOptions
from arraywise_plugins.tools.groups import group_codes


class ScreenOptions(InputOptions):
    pair: list[str] | None = Field(
        default=None,
        min_length=2,
        max_length=2,
        description="The first and the second group. By default the only two, as they appear.",
    )
    equal_variance: bool = Field(default=True, description="Student's t; if false, Welch's.")


class Screen(Tool[ScreenOptions]):
    """Each feature's two-sample t and log F (its log variance ratio) between two groups."""

    name = "screen"
    options = ScreenOptions
    outputs = (
        Output("t", "row", "double", "The two-sample t."),
        Output("log_f", "row", "double", "The natural log of the ratio of the two variances."),
        Output("difference", "row", "double", "The first group's mean less the second's."),
        Output("p_value", "row", "double", "Two-sided, for t."),
        Output("q_value", "row", "double", "Benjamini and Hochberg's false discovery rate."),
        Output("first", "", "text", "The first group."),
        Output("second", "", "text", "The second group."),
    )

    def run(self, matrix: Matrix, options: ScreenOptions, call: ToolCall) -> Findings:
        from scipy.special import stdtr

        names, codes = group_codes(matrix, options.pair)
        if len(names) > 2:
            listed = ", ".join(map(repr, names))
            raise InputError(f"choose two of the groups with `pair`: {listed}", "pair")
        moments = call.context.row_blocks(matrix).map(_moments, codes)
        counts, means, squares = np.concatenate(moments, axis=2)

        difference = means[0] - means[1]
        with np.errstate(divide="ignore", invalid="ignore"):
            variances = squares / (counts - 1)
            if options.equal_variance:
                freedom = counts.sum(axis=0) - 2
                error = squares.sum(axis=0) / freedom * (1 / counts).sum(axis=0)
            else:
                error = (variances / counts).sum(axis=0)
                freedom = error**2 / ((variances / counts) ** 2 / (counts - 1)).sum(axis=0)
            t = np.where(error > 0, difference / np.sqrt(error), np.nan)
            log_f = np.where(
                (variances > 0).all(axis=0), np.log(variances[0] / variances[1]), np.nan
            )
        p_value = 2 * stdtr(freedom, -np.abs(t))
        notes = []
        if len(untested := np.flatnonzero(np.isnan(t) | np.isnan(log_f))):
            where = matrix.describe("rows", untested)
            notes.append(f"Too few values differ within a group in {where}: t or log F is missing.")
        columns = {
            "t": t,
            "log_f": log_f,
            "difference": difference,
            "p_value": p_value,
            "q_value": false_discovery_rates(p_value),
        }
        return Findings(
            values={"first": names[0], "second": names[1]},
            arrays={name: Array(column, ("row",)) for name, column in columns.items()},
            notes=notes,
        )


def _moments(block: Block, codes: Ints) -> Floats:
    """The count, mean and sum of squared deviations, by group and row."""
    moments = np.empty((3, 2, len(block.values)))
    for group in range(2):
        values = block.values[:, codes == group]
        # Measured from one of its own values, a constant row has deviations of exactly zero.
        origin = np.fmin.reduce(values, axis=1)
        values = values - origin[:, None]
        count = np.count_nonzero(~np.isnan(values), axis=1)
        mean = np.nansum(values, axis=1) / np.maximum(count, 1)
        moments[:, group] = count, origin + mean, np.nansum((values - mean[:, None]) ** 2, axis=1)
    return moments
