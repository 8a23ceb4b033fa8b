"""The mutual information between each pair of rows, in bits."""

import numpy as np

from arraywise_core import Array, Findings, Options
from arraywise_server.survey import survey
from arraywise_server.tools import ToolCall


class ToolOptions(Options):
    pass


def run(call: ToolCall, options: ToolOptions) -> Findings:
    from arraywise_plugins.iclust import information as info

    found = survey(call.request.matrix)
    ranks = info.Ranks.of(found.matrix.values)
    binned = info.Binned.of(ranks.codes(info.automatic_bins(ranks)), 5)
    size = len(ranks.counts)
    matrix = info.symmetric_matrix(info.information_strip, size, np.float64, call.context, binned)
    return Findings(arrays={"information": Array(matrix, ("row", "row"))}, notes=found.notes)
