"""Places new samples by trimmed regression on the row markers."""

import numpy as np

from arraywise_core import Array, Findings
from arraywise_plugins.lts_rsvd.decompose import distances, regress


def project(model, matrix, context):
    state = model.arrays
    y = np.asarray(matrix.values) - state["center"]
    markers = regress(y.T, state["u"])
    z = (y - state["u"] @ markers.T) / state["noise"]
    arrays, _ = distances("column", markers, z.T, state["spread"], state["cutoffs"])
    arrays["column_markers"] = Array(markers, ("column", "component"))
    arrays["outlying_cells"] = Array(np.abs(z) > 2.81, ("row", "column"))
    return Findings(arrays=arrays)
