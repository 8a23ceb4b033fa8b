"""Some rows as the single Student t sees them: what every refinement starts from."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from arraywise_core import Floats
from arraywise_plugins.bayes_spectral.covariance.model import FullCovariance, Solution
from arraywise_plugins.bayes_spectral.gaps import Conditional, Gaps


class Settings(NamedTuple):
    """The refinements' constants. They are saved with a model, so that its answers stay fixed."""

    reference_rows: int = 8192
    """Mixtures and neighbours come from at most this many, which keeps the time linear in rows."""
    prior_rows: float = 0.5
    """In a cluster, the global covariance counts as this many rows for each column."""
    candidates: int = 3
    """A row is weighed against this many of the nearest clusters."""
    cells_per_temperature: float = 40.0
    """Responsibilities are tempered by one more for each this many values: the clusters are not
    really normal, so their likelihoods are overconfident."""
    neighbours: int = 30
    compared_components: int = 128
    whitening: float = 0.8
    """The power of their sds that components are divided by, before rows are compared."""
    huber: float = 1.2
    """Residuals are cut off at this many standard deviations."""


@dataclass
class View:
    model: FullCovariance
    gaps: Gaps
    with_variances: bool = False

    @cached_property
    def solution(self) -> Solution:
        return self.model.solve(self.gaps, self.with_variances)

    @property
    def conditional(self) -> Conditional:
        return self.solution.conditional

    @cached_property
    def filled(self) -> Floats:
        return self.gaps.filled(self.conditional.fills)

    @cached_property
    def scores(self) -> Floats:
        """Each value's residual in standard deviations; 0 in the gaps."""
        plain = self.gaps.filled(self.conditional.plain_fills)
        scores = self.model.residuals(self.gaps, plain) / self.model.residual_sd
        scores /= np.sqrt(self.conditional.scale)[:, None]
        return scores

    def from_scores(self, per_gap: Floats) -> Floats:
        row_sd = np.sqrt(self.conditional.scale)[self.gaps.rows]
        return per_gap * row_sd * self.model.residual_sd[self.gaps.columns]

    def beyond_plain(self, shift: Floats) -> Floats:
        """Turn a shift from `filled` into one from the fills that ignore censoring."""
        return shift + self.conditional.fills - self.conditional.plain_fills


def principal_axes(model: FullCovariance, units: Floats, most: int) -> tuple[Floats, Floats]:
    """The leading variances, and the matrix that takes deviations to those components."""
    values, vectors = np.linalg.eigh(model.covariance / np.outer(units, units))
    return np.maximum(values[-most:], 1e-12 * values[-1]), vectors[:, -most:] / units[:, None]
