"""Rows as `mean + loadings @ scores` plus noise, and their gaps given the rest."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from arraywise_core import Floats
from arraywise_plugins.bayes_spectral.factors.kernels import regress_rows, stand_ins
from arraywise_plugins.bayes_spectral.gaps import Conditional, Gaps
from arraywise_plugins.bayes_spectral.student import row_scale, variance_of_t
from arraywise_plugins.jit import frozen
from arraywise_plugins.missingness.detection import match_each

_NOTHING = np.empty((0, 0))


class StandIns(NamedTuple):
    """What a regression sees of censored gaps: values that count as a share of a real one."""

    gaps: Gaps
    values: Floats
    shares: Floats

    @classmethod
    def of(cls, gaps: Gaps, fit: Floats, noise: Floats) -> "StandIns":
        """Given the fit and the noise variance at each gap."""
        assert gaps.terms is not None
        return cls(gaps, *stand_ins(gaps.terms, fit, noise))

    def dense(self) -> tuple[Floats, Floats]:
        shares = self.gaps.put(np.ones(self.gaps.values.shape), self.shares)
        return self.gaps.filled(self.values), shares

    def excess(self, fit: Floats, weights: Floats) -> Floats:
        """How much more each row's stand-ins add to its misfit than its gaps are expected to."""
        squares = np.where(self.shares > 0, self.values - fit, 0.0) ** 2
        squares *= weights[self.gaps.columns] * self.shares * (1 - self.shares)
        return np.bincount(self.gaps.rows, squares, len(self.gaps.values)).astype(float)


class Regression(NamedTuple):
    """Row i of `coefficients` has about the covariance `doubts[i] * shared_doubt`."""

    coefficients: Floats
    doubts: Floats
    shared_doubt: Floats
    misfit: Floats
    """The weighted product of each row's values and residuals."""
    observed: Floats

    @classmethod
    def of(
        cls,
        deviations: Floats,
        shares: Floats,
        design: Floats,
        weights: Floats,
        doubt: tuple[Floats, Floats],
        prior: Floats,
        own: Floats | None = None,
    ) -> "Regression":
        """`own` has, for each row, its noise, its prior mean and its last coefficients; by default
        1, 0 and 0. The rest is as `regress_rows` takes it."""
        count, size = len(deviations), design.shape[1]
        noise, (pulls, relief) = np.ones(count), (np.zeros((count, size + n)) for n in (0, 1))
        if own is not None:
            noise, centre, last = own[:, 0].copy(), own[:, 1 : size + 1], own[:, size + 1 :]
            pulls = centre @ prior
            relief[:, :-1], relief[:, -1] = last @ doubt[1], quadratic(last, doubt[1])
        metric = (design.T * weights) @ design + prior
        given = (deviations, shares, design, np.sqrt(weights), *doubt, prior, pulls, noise, relief)
        inputs: list[Any] = [frozen(np.ascontiguousarray(array)) for array in (*given, metric)]
        coefficients, traces, total, misfit, observed = regress_rows(*inputs)
        return cls(coefficients, traces, total / traces.sum(), misfit, observed)

    @classmethod
    def joined(cls, parts: list["Regression"]) -> "Regression":
        if len(parts) == 1:
            return parts[0]
        coefficients, doubts, _, misfit, observed = map(np.concatenate, zip(*parts, strict=True))
        total = sum(part.shared_doubt * part.doubts.sum() for part in parts)
        return cls(coefficients, doubts, total / doubts.sum(), misfit, observed)


@dataclass(frozen=True)
class Factors:
    """Scores are standard normal, and each row has a Student t scale of its own."""

    mean: Floats
    loadings: Floats
    noise: Floats
    doubts: Floats
    shared_doubt: Floats
    """The loadings of column j have the covariance `doubts[j] * shared_doubt`."""
    tail: float
    newton_steps: int = 5
    newton_tolerance: float = 0.0
    """Under a limit, a row takes steps until its fit moves by less than this share of the noise."""

    @property
    def residual_sd(self) -> Floats:
        return np.sqrt(self.noise)

    def regress(self, values: Floats, shares: Floats = _NOTHING) -> Regression:
        doubt, prior = (self.doubts, self.shared_doubt), np.eye(self.loadings.shape[1])
        deviations = values - self.mean
        found = Regression.of(deviations, shares, self.loadings, 1 / self.noise, doubt, prior)
        return found._replace(misfit=np.maximum(found.misfit, 0))

    def regress_censored(self, gaps: Gaps, fit: Floats, scale: Floats) -> tuple[Regression, Floats]:
        """One Newton step from this fit at the gaps, and the new fit."""
        standing = StandIns.of(gaps, fit, scale[gaps.rows] * self.noise[gaps.columns])
        found = self.regress(*standing.dense())
        fit = self.fit_at(gaps, found)
        misfit = np.maximum(found.misfit - standing.excess(fit, 1 / self.noise), 0)
        return found._replace(misfit=misfit), fit

    def scale_of(self, found: Regression) -> Floats:
        return row_scale(self.tail, found.misfit, found.observed)

    def fit_at(self, gaps: Gaps, found: Regression) -> Floats:
        return np.take(found.coefficients @ self.loadings.T, gaps.flat) + self.mean[gaps.columns]

    def settle(self, gaps: Gaps) -> tuple[Regression, Floats]:
        found = self.regress(gaps.values)
        fit = self.fit_at(gaps, found)
        if gaps.terms is None:
            return found, fit
        scale, moving = self.scale_of(found), gaps.observed < len(self.mean)
        for _ in range(self.newton_steps - 1):
            if not (at := moving[gaps.rows]).any():
                break
            some = replace(Gaps.of(gaps.values[moving]), terms=gaps.terms.compress(at, axis=1))
            found, moved = self.regress_censored(some, fit[at], scale[moving])
            is_far = abs(moved - fit[at]) >= self.newton_tolerance * self.residual_sd[some.columns]
            fit[at], scale[moving] = moved, self.scale_of(found)
            moving[moving] = np.bincount(some.rows, is_far) > 0
        return self.regress_censored(gaps, fit, scale)

    def condition(self, gaps: Gaps) -> Conditional:
        """Under a limit, the plain fills know of every gap's censoring but their own."""
        found, fit = self.settle(gaps)
        scale = self.scale_of(found)
        stretch = (scale * variance_of_t(self.tail, gaps.observed))[gaps.rows]
        variance = stretch * np.take(self._from_scores(found) + self.noise, gaps.flat)
        from_loadings = quadratic(found.coefficients, self.shared_doubt)
        variance += from_loadings[gaps.rows] * self.doubts[gaps.columns]
        beliefs = np.array([fit, variance])
        if gaps.terms is None:
            return Conditional(fit, variance, scale, fit, variance, beliefs)
        # The fit has already felt the gap, so only the noise moves; the fit's doubt carries over.
        noise = stretch * self.noise[gaps.columns]
        slope, curvature = match_each(gaps.terms, fit, noise)
        left = 1 - noise * curvature
        censored = noise * left + (variance - noise) * np.minimum(left, 1) ** 2
        return Conditional(fit + noise * slope, censored, scale, fit, variance, beliefs)

    def residual_scores(self, gaps: Gaps) -> Floats:
        """Each value's residual given the rest of its row, in standard deviations; at a gap, the
        expected one."""
        found = self.settle(gaps)[0]
        fit = self.mean + found.coefficients @ self.loadings.T
        noise = np.outer(self.scale_of(found), self.noise)
        scores = (gaps.values - fit) / np.sqrt(noise * (1 - self._leverage(found)))
        if gaps.terms is None:
            return gaps.put(scores, 0.0)
        fit, noise = np.take(fit, gaps.flat), np.take(noise, gaps.flat)
        return gaps.put(scores, match_each(gaps.terms, fit, noise)[0] * np.sqrt(noise))

    def leave_one_out(self, gaps: Gaps) -> Floats:
        return gaps.put(self.residual_scores(gaps), np.nan)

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


def quadratic(rows: Floats, matrix: Floats) -> Floats:
    forms: Floats = np.einsum("ij,ij->i", rows @ matrix, rows)
    return forms
