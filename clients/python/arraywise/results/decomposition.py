"""The results of `robust_svd` and of projecting new samples."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arraywise.inputs import Input
from arraywise.results import AnalysisResult
from arraywise_core.errors import InputError
from arraywise_core.matrix import Floats, Matrix


class PlacedSamples(AnalysisResult):
    """Samples that have `column_markers`, and what can be done with those."""

    def order(self, component: int = 0) -> Any:
        """The samples from low to high on one marker: names for a DataFrame, else positions."""
        rank = self._markers.shape[1]
        if component not in range(rank):
            raise InputError(
                f"component must be from 0 to {rank - 1}, not {component!r}", "component"
            )
        positions = np.argsort(self._markers[:, int(component)], kind="stable")
        return positions if self.input.labels is None else self.input.labels["column"][positions]

    def cluster(self, k: int | None = None, **options: Any) -> AnalysisResult:
        """Cluster the samples on their markers; `algorithm` is "k-means" or "ward"."""
        return self._on_markers("cluster_markers", k=k, **options)

    def discriminate(self, groups: Any, rule: str = "linear", **options: Any) -> AnalysisResult:
        """Canonical variates, and a cross-validated linear, quadratic or logistic rule.

        Samples whose group is missing take no part in the rule, and are predicted by it.
        """
        return self._on_markers("discriminate", groups=groups, rule=rule, **options)

    @property
    def _markers(self) -> Floats:
        return self.raw.arrays["column_markers"].values

    def _on_markers(self, tool: str, **options: Any) -> AnalysisResult:
        matrix = Matrix(self._markers.T, column_names=self.input.matrix.column_names)
        labels = self.input.labels and {"column": self.input.labels["column"]}
        return self.session.tool(Input(matrix, labels), tool, **options)


class Projection(PlacedSamples):
    """New samples in the metric of a fit. As an array, it is their `column_markers`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self._markers.shape

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._markers, dtype=dtype, copy=copy)


class SvdResult(PlacedSamples):
    """`fitted` is `center + u @ diag(d) @ v.T`, and `column_markers` is `v * d`."""

    def project(self, x: Any, **settings: Any) -> Projection:
        """Place new samples, which may have gaps and outliers. Rows are matched by name."""
        return self.model.project(x, **settings)
