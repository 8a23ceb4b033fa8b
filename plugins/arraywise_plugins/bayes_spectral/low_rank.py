"""The model in factor form.

It wins where a full covariance has too few rows to learn from, and is the only form that is
affordable when both dimensions are large.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.bayes_spectral.detection import DetectionCurve
from arraywise_plugins.bayes_spectral.gaps import Conditional, Gaps
from arraywise_plugins.bayes_spectral.gaussian import (
    row_scale,
    variance_of_t,
)
from arraywise_plugins.bayes_spectral.row_regression import regress_rows

_CENSORED_ROUNDS = 6
# In standard deviations. Gaps that a limit moves less are left out, which speeds up the rest.
_TELLING_MOVE = 0.1


class Regression(NamedTuple):
    """Row i of `coefficients` has about the covariance `doubts[i] * shared_doubt`."""

    coefficients: Floats
    doubts: Floats
    shared_doubt: Floats
    misfit: Floats
    """The weighted product of each row's values and residuals."""
    observed: Ints

    @classmethod
    def of(
        cls,
        deviations: Floats,
        design: Floats,
        weights: Floats,
        doubt: tuple[Floats, Floats],
        prior: Floats,
        noise: Floats,
        last: Floats,
    ) -> "Regression":
        count, size = len(deviations), design.shape[1]
        coefficients, traces, total = (
            np.empty((count, size)),
            np.zeros(count),
            np.zeros((size,) * 2),
        )
        metric = (design.T * weights) @ design + np.diag(prior)
        relief = np.column_stack([last @ doubt[1], quadratic(last, doubt[1])])
        given = (deviations, design, np.sqrt(weights), *doubt, prior, noise, relief)
        inputs = (np.require(array, requirements=["C", "W"]) for array in given)
        misfit, observed = np.empty(count), np.empty(count, np.int64)
        arguments: list[Any] = [*inputs, coefficients, metric, traces, total, misfit, observed]
        regress_rows(*arguments)
        return cls(coefficients, traces, total / traces.sum(), misfit, observed)

    @classmethod
    def joined(cls, parts: list["Regression"]) -> "Regression":
        if len(parts) == 1:
            return parts[0]
        coefficients, doubts, _, misfit, observed = map(np.concatenate, zip(*parts, strict=True))
        total = sum(part.shared_doubt * part.doubts.sum() for part in parts)
        return cls(coefficients, doubts, total / doubts.sum(), misfit, observed)


@dataclass(frozen=True)
class LowRank:
    """Rows are `mean + loadings @ scores` plus noise, all on a Student t scale of their own."""

    mean: Floats
    loadings: Floats
    noise: Floats
    doubts: Floats
    shared_doubt: Floats
    """The loadings of column j have the covariance `doubts[j] * shared_doubt`."""
    tail: float

    @property
    def residual_sd(self) -> Floats:
        return np.sqrt(self.noise)

    def regress(self, values: Floats) -> Regression:
        found = Regression.of(
            values - self.mean,
            self.loadings,
            1 / self.noise,
            (self.doubts, self.shared_doubt),
            np.ones(self.loadings.shape[1]),
            np.ones(len(values)),
            np.zeros((len(values), self.loadings.shape[1])),
        )
        return found._replace(misfit=np.maximum(found.misfit, 0))

    def condition(self, gaps: Gaps, curve: DetectionCurve | None = None) -> Conditional:
        """With a curve, the plain fills know of every gap's censoring but their own."""
        gaps = gaps.tamed(self.mean, np.sqrt(self.noise + np.sum(self.loadings**2, axis=1)))
        found = self.regress(gaps.values)
        scale = row_scale(self.tail, found.misfit, gaps.observed)
        fills, variance = (
            self._fit_at(gaps, found),
            np.take(self._variance(found, scale), gaps.flat),
        )
        if curve is None:
            return Conditional(fills, variance, scale, fills, variance)
        # EM for the scores: gaps that the limit bears on stand in at their expected values.
        noise = scale[gaps.rows] * self.noise[gaps.columns]
        for _ in range(_CENSORED_ROUNDS):
            moved = curve.tilt(gaps, fills, noise)[0]
            is_telling = (moved - fills) ** 2 > _TELLING_MOVE**2 * noise
            fills = self._fit_at(
                gaps, self.regress(gaps.filled(np.where(is_telling, moved, np.nan)))
            )
        return Conditional(*curve.tilt(gaps, fills, variance), scale, fills, variance)

    def _fit_at(self, gaps: Gaps, found: Regression) -> Floats:
        return np.take(found.coefficients @ self.loadings.T, gaps.flat) + self.mean[gaps.columns]

    def leave_one_out(self, gaps: Gaps) -> Floats:
        found = self.regress(gaps.values)
        scale = row_scale(self.tail, found.misfit, gaps.observed)
        residuals = gaps.values - self.mean - found.coefficients @ self.loadings.T
        leverage = self._leverage(found)
        scores: Floats = residuals / np.sqrt(scale[:, None] * self.noise * (1 - leverage))
        return scores

    def predicted(self, gaps: Gaps) -> Floats:
        """About each cell's prediction from the rest of its row."""
        found = self.regress(gaps.values)
        fit = self.mean + found.coefficients @ self.loadings.T
        leverage = self._leverage(found)
        predicted: Floats = fit - gaps.put(gaps.values - fit, 0.0) * leverage / (1 - leverage)
        return predicted

    def factors(self) -> Floats:
        return self.loadings

    def simulate(self, count: int, rng: np.random.Generator) -> Floats:
        signal = rng.standard_normal((count, self.loadings.shape[1])) @ self.loadings.T
        return self.mean + signal + np.sqrt(self.noise) * rng.standard_normal(signal.shape)

    def _leverage(self, found: Regression) -> Floats:
        return np.minimum(self._from_scores(found) / self.noise, 0.9)

    def _from_scores(self, found: Regression) -> Floats:
        return np.outer(found.doubts, quadratic(self.loadings, found.shared_doubt))

    def _variance(self, found: Regression, scale: Floats) -> Floats:
        variance = self._from_scores(found) + self.noise
        variance *= (scale * variance_of_t(self.tail, found.observed))[:, None]
        return variance + np.outer(quadratic(found.coefficients, self.shared_doubt), self.doubts)


def quadratic(rows: Floats, matrix: Floats) -> Floats:
    forms: Floats = np.einsum("ij,ij->i", rows @ matrix, rows)
    return forms
