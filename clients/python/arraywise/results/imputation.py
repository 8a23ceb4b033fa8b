"""The result of `impute`."""

from dataclasses import replace
from typing import Any

import numpy as np

from arraywise.results import AnalysisResult
from arraywise_core.findings import Array


class ImputeResult(AnalysisResult):
    """`completed`, `missing` and `sd` have the shape and units of the input."""

    def draws(self, count: int = 5, *, seed: int | None = None, **settings: Any) -> list[Any]:
        """Completed matrices drawn from the posterior, for multiple imputation."""
        # The gaps come from the result: the caller may have changed their array since the fit.
        missing, completed = (self.raw.arrays[name].values for name in ("missing", "completed"))
        matrix = replace(self.input.matrix, values=np.where(missing, np.nan, completed))
        drawn = self.session.call(
            AnalysisResult,
            "apply",
            "draw",
            replace(self.input, matrix=matrix),
            model=self.model.raw,
            count=count,
            seed=self.seed if seed is None else seed,
            **settings,
        )
        return [self.labelled(Array(one, ("row", "column"))) for one in drawn.draws]

    def impute(self, x: Any, **options: Any) -> "ImputeResult":
        """Fill new rows or new samples with this fit."""
        return self.model.impute(x, **options)
