"""The result of `cluster`."""

from typing import Any

import numpy as np

from arraywise.results import AnalysisResult
from arraywise_core.findings import Array


class ClusterResult(AnalysisResult):
    """`labels` count from 0, with -1 for an unusable item; `membership` is items by clusters."""

    @property
    def item_given_cluster(self) -> Any:
        """q(i|c), items by clusters: the chance of drawing each item from a cluster."""
        membership = self.raw.arrays["membership"]
        weights = np.nan_to_num(membership.values)
        totals = weights.sum(axis=0)
        return self.labelled(Array(weights / np.where(totals > 0, totals, np.nan), membership.dims))
