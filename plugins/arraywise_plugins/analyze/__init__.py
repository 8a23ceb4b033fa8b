"""Declares the tool analyze. The pipeline and the page are imported only when it is run."""

from arraywise_core import Findings, Matrix, Plugin, Tool, ToolCall, hookimpl
from arraywise_plugins.analyze.options import AnalyzeOptions
from arraywise_plugins.analyze.outputs import OUTPUTS
from arraywise_plugins.iclust import PairwiseOptions, bytes_needed

# Measured on 20,000 x 200: the steps' results are all held until the page is made.
_COPIES_HELD = 28
_PAGE_BYTES = 100 << 20


class Analyze(Tool[AnalyzeOptions]):
    """From a matrix to findings and a report: checks, levels, decomposes, imputes, tests, clusters.

    An option that it does not have itself goes to the steps that do.
    """

    name = "analyze"
    options = AnalyzeOptions
    outputs = OUTPUTS

    def run(self, matrix: Matrix, options: AnalyzeOptions, call: ToolCall) -> Findings:
        from arraywise_plugins.analyze.answer import answer_of
        from arraywise_plugins.analyze.pipeline import run_steps

        return answer_of(run_steps(matrix, options, call), call.context.progress)

    def working_memory(self, shape: tuple[int, int], options: AnalyzeOptions, threads: int) -> int:
        # In few samples, the links between the features outweigh the matrix.
        matrix, links = (
            8 * shape[0] * shape[1],
            bytes_needed(shape, None, PairwiseOptions(), threads),
        )
        return max(_COPIES_HELD * matrix, _COPIES_HELD * matrix // 2 + links) + _PAGE_BYTES


@hookimpl
def arraywise_plugins() -> list[Plugin]:
    return [Analyze()]
