"""What one component misses. Each correction proposes a shift for every gap, and cells held out
of the fit decide how much of it to take."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.bayes_spectral.gaussian import Gaussian, invert
from arraywise_plugins.bayes_spectral.low_rank import LowRank
from arraywise_plugins.bayes_spectral.nearest import borrow_residuals
from arraywise_plugins.bayes_spectral.view import Source, View

_NEIGHBOURS = 30
_COMPARED_COMPONENTS = 128
_WHITENING = 0.8
_COSINES_AT_ONCE = 1 << 18
_LONGEST_LAG = 64
_LEAST_LAG_Z = 3.5
# Residuals are cut off at this many standard deviations.
_CLIP = 1.2
_WILD = 4.0


class Correction(Protocol):
    def correction(self, view: View) -> Floats: ...


@dataclass(frozen=True)
class Neighbours:
    """Rows with like profiles, such as paralogues or repeated probes, have like residuals."""

    axes: Floats
    directions: Floats
    scores: Floats

    @classmethod
    def of(cls, source: Source) -> "Neighbours":
        variances, axes = source.principal_axes(_COMPARED_COMPONENTS)
        axes = axes * variances ** (-_WHITENING / 2)
        scores = source.view.gaps.put(source.view.scores.copy(), np.nan)
        return cls(axes, np.ascontiguousarray(_directions(source.view, axes).T), scores)

    def correction(self, view: View) -> Floats:
        gaps, directions = view.gaps, _directions(view, self.axes)
        borrowed, scores = (
            np.empty(len(gaps.flat)),
            np.require(self.scores, requirements=["C", "W"]),
        )
        rows = np.flatnonzero(np.diff(gaps.starts))
        starts = np.append(gaps.starts[rows], len(borrowed))
        step = max(64, _COSINES_AT_ONCE // len(scores))
        for first in range(0, len(rows), step):
            cosines = directions[rows[first : first + step]] @ self.directions
            borrow_residuals(cosines, _NEIGHBOURS, starts[first:], gaps.columns, scores, borrowed)
        return view.from_scores(borrowed)


def _directions(view: View, axes: Floats) -> Floats:
    points = (view.filled - view.model.mean) @ axes
    directions: Floats = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-100)
    return directions


@dataclass(frozen=True)
class Adjacent:
    """Rows near each other in the file may have like residuals: wavelengths of a spectrum, genes
    along a chromosome, spots from one printing pin."""

    lags: Ints
    weights: Floats

    @classmethod
    def of(cls, source: Source) -> "Adjacent":
        found = autocorrelations(source.view.scores)
        lags = np.flatnonzero(found) + 1
        # The best linear prediction of a residual from those at these lags on both sides.
        offsets, table = np.append(lags, -lags), np.concatenate([[1.05], found, 0 * found])
        values, vectors = np.linalg.eigh(table[np.abs(offsets[:, None] - offsets)])
        weights = vectors / np.maximum(values, 0.05) @ vectors.T @ table[np.abs(offsets)]
        return cls(lags, weights[: len(lags)])

    def correction(self, view: View) -> Floats:
        total = np.zeros(len(view.gaps.flat))
        if not len(self.lags):
            return total
        longest, width = self.lags[-1], view.scores.shape[1]
        padded = np.pad(view.scores, [(longest, longest), (0, 0)]).ravel()
        for lag, weight in zip(self.lags, self.weights, strict=True):
            before, after = padded[(longest - lag) * width :], padded[(longest + lag) * width :]
            total += weight * (before[view.gaps.flat] + after[view.gaps.flat])
        return view.from_scores(total)


def autocorrelations(scores: Floats) -> Floats:
    """Between rows at lags from 1 up, and 0 where chance explains them."""
    scores = np.clip(scores, -_WILD, _WILD)
    lags = range(1, min(_LONGEST_LAG, len(scores) // 8) + 1)
    products = np.array([np.vdot(scores[lag:], scores[:-lag]) for lag in lags])
    correlations: Floats = products / (np.vdot(scores, scores) + 1e-100)
    correlations[np.abs(correlations) * np.sqrt(scores.size) < _LEAST_LAG_Z] = 0.0
    return correlations


@dataclass(frozen=True)
class Clipped:
    """One wild value should not drag the rest of its row along."""

    @classmethod
    def of(cls, source: Source) -> "Clipped":
        return cls()

    def correction(self, view: View) -> Floats:
        excess = view.scores - np.clip(view.scores, -_CLIP, _CLIP)
        excess *= np.outer(np.sqrt(view.conditional.scale), view.model.residual_sd)
        return view.beyond_plain(view.model.shift_all(view.gaps, view.filled - excess))


@dataclass(frozen=True)
class Smoothed:
    """The same component with more noise. Noisy rows take more of this than quiet ones."""

    model: Gaussian

    @classmethod
    def of(cls, source: Source) -> "Smoothed":
        model = source.view.model
        precision = invert(model.covariance + np.diag(model.residual_sd**2))
        return cls(Gaussian(model.mean, precision, model.tail))

    def correction(self, view: View) -> Floats:
        return view.beyond_plain(self.model.shift_all(view.gaps, view.filled))


@dataclass(frozen=True)
class Factored:
    """The fill of the model in factor form."""

    model: LowRank

    def correction(self, view: View) -> Floats:
        return self.model.condition(view.gaps).fills - view.conditional.plain_fills


@dataclass(frozen=True)
class Uncensored:
    """For gaps known to be detectable: the fill of a model of the detected values alone."""

    model: Gaussian

    def correction(self, view: View) -> Floats:
        return self.model.shift_all(view.gaps, view.filled) * view.gaps.at_random
