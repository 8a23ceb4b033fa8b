"""The results of `robust_svd` and of projecting new samples."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arraywise.results import AnalysisResult


class Projection(AnalysisResult):
    """New samples in the metric of a fit. As an array, it is their `column_markers`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.raw.arrays["column_markers"].values.shape

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.raw.arrays["column_markers"].values, dtype=dtype, copy=copy)


class SvdResult(AnalysisResult):
    """`fitted` is `center + u @ diag(d) @ v.T`, and `column_markers` is `v * d`."""

    def project(self, x: Any, **settings: Any) -> Projection:
        """Place new samples, which may have gaps and outliers. Rows are matched by name."""
        return self.model.project(x, **settings)
