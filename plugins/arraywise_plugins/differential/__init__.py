"""The tool differential: which features differ between groups of samples."""

from typing import Any

from arraywise_core import Findings, Matrix, Output, Plugin, Tool, ToolCall, hookimpl
from arraywise_plugins.differential.options import DifferentialOptions


class Differential(Tool[DifferentialOptions]):
    """Which features differ between groups: a moderated test of the observed cells and the gaps."""

    name = "differential"
    options = DifferentialOptions
    outputs = (
        Output(
            "difference",
            "row",
            "double",
            "The difference, on the scale of the fit; of several comparisons, the row's strongest.",
        ),
        Output("se", "row", "double", "Its standard error."),
        Output(
            "p_value",
            "row",
            "double",
            "Two-sided; of several comparisons, for any difference. Missing with too little data.",
        ),
        Output("q_value", "row", "double", "Benjamini and Hochberg's false discovery rate."),
        Output("on_off", "row", "boolean", "One side has no value, so the difference is a bound."),
        Output("average", "row", "double", "The mean of the observed cells, once levelled."),
        Output("seen", "row group", "integer", "The number of values in each group."),
        Output("levelled", "row column", "double", "The values as tested, with their gaps."),
        Output("outlying_cells", "row column", "boolean", "Single cells that were set aside."),
        Output("differences", "row comparison", "double", "The difference in each comparison."),
        Output("standard_errors", "row comparison", "double", "Their standard errors."),
        Output("p_values", "row comparison", "double", "Their p-values."),
        Output("q_values", "row comparison", "double", "Their q-values, comparison by comparison."),
        Output("on_offs", "row comparison", "boolean", "Which of the differences are bounds."),
        Output("strongest", "row", "text", "Of several comparisons: the one in `difference`."),
        Output("sample_levels", "column", "double", "The level that was taken off each sample."),
        Output("sample_weights", "column", "double", "Each sample's precision; 1 is typical."),
        Output(
            "inflation",
            "comparison",
            "double",
            "The factor by which drift raised a typical feature's squared standard error.",
        ),
        Output(
            "units",
            "comparison",
            "integer",
            "The number of independent replicates in its model: samples, or subjects.",
        ),
        Output("groups", "", "text", "The groups, in order."),
        Output("comparisons", "", "text", "The name of each comparison."),
        Output("comparison", "", "text", "What p_value tests."),
        Output("discoveries", "", "integer", "The number of features with a q-value under 0.05."),
    )

    def working_memory(self, shape: tuple[int, int], options: Any, threads: int) -> int:
        # Copies of the matrix, each row's covariances, and covariances between samples.
        rows, columns = shape
        return 8 * (rows * (16 * columns + 400) + 12 * columns**2) + (100 << 20)

    def run(self, matrix: Matrix, options: DifferentialOptions, call: ToolCall) -> Findings:
        from arraywise_plugins.differential.analysis import analyse

        return analyse(matrix, options, call)


@hookimpl
def arraywise_plugins() -> list[Plugin]:
    return [Differential()]
