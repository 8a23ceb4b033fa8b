"""Some rows as the single component sees them: what every correction starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arraywise_core import Context, Floats
from arraywise_plugins.bayes_spectral.detection import DetectionCurve
from arraywise_plugins.bayes_spectral.gaps import Conditional, Gaps
from arraywise_plugins.bayes_spectral.gaussian import Gaussian


@dataclass
class View:
    model: Gaussian
    gaps: Gaps
    conditional: Conditional

    @classmethod
    def of(cls, model: Gaussian, gaps: Gaps, curve: DetectionCurve | None) -> "View":
        gaps = model.tame(gaps)
        return cls(model, gaps, model.solve(gaps, curve).conditional)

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
        sd = (
            np.sqrt(self.conditional.scale)[self.gaps.rows]
            * self.model.residual_sd[self.gaps.columns]
        )
        return per_gap * sd

    def beyond_plain(self, shift: Floats) -> Floats:
        """Turn a shift from `filled` into one from the fills that ignore censoring."""
        return shift + self.conditional.fills - self.conditional.plain_fills


@dataclass
class Source:
    """What corrections are built from."""

    view: View
    """Of the reference rows."""
    units: Floats
    seed: int
    context: Context

    def principal_axes(self, most: int) -> tuple[Floats, Floats]:
        """The leading variances, and the matrix that takes deviations to those components."""
        values, vectors = self._spectrum
        return np.maximum(values[-most:], 1e-12 * values[-1]), vectors[:, -most:] / self.units[
            :, None
        ]

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        return np.linalg.eigh(self.view.model.covariance / np.outer(self.units, self.units))
