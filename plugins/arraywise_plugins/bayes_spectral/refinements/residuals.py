"""Refinements that work on the residuals of the single Student t."""

import math
from typing import NamedTuple

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.bayes_spectral.covariance.model import FullCovariance, invert
from arraywise_plugins.bayes_spectral.refinements.view import Settings, View, principal_axes
from arraywise_plugins.jit import frozen, kernel

# Chance passes this z at one of so many lags in 3% of matrices.
_LONGEST_LAG, _LEAST_LAG_Z = 64, 3.5


class Neighbours(NamedTuple):
    """Rows with like profiles, such as paralogues or repeated probes, have like residuals."""

    axes: Floats
    directions: Floats
    scores: Floats
    neighbours: int

    @classmethod
    def among(cls, view: View, units: Floats, settings: Settings) -> "Neighbours":
        variances, axes = principal_axes(view.model, units, settings.compared_components)
        axes = axes * variances ** (-settings.whitening / 2)
        directions = np.ascontiguousarray(_directions(view, axes).T)
        return cls(axes, directions, view.gaps.put(view.scores.copy(), np.nan), settings.neighbours)

    def shift(self, view: View) -> Floats:
        gaps, directions = view.gaps, _directions(view, self.axes)
        borrowed, scores = np.empty(len(gaps.flat)), frozen(self.scores)
        rows = np.flatnonzero(np.diff(gaps.starts))
        starts = np.append(gaps.starts[rows], len(borrowed))
        for first in range(0, len(rows), 64):
            cosines = directions[rows[first : first + 64]] @ self.directions
            _borrow(cosines, self.neighbours, starts[first:], gaps.columns, scores, borrowed)
        return view.from_scores(borrowed)


def _directions(view: View, axes: Floats) -> Floats:
    points = view.solution.deviations @ axes
    directions: Floats = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-100)
    return directions


@kernel
def _borrow(
    cosines: Floats, count: int, starts: Ints, columns: Ints, residuals: Floats, out: Floats
) -> None:
    """For each gap, a weighted mean of its column's residuals in the `count` most similar rows.

    `cosines` has a row for each entry of `starts` but the last, and a column for each row of
    `residuals`, which holds NaN at its own gaps.
    """
    best, nearest = np.empty(count + 1), np.empty(count + 1, np.int64)
    for row in range(len(cosines)):
        best[:], nearest[:], least = 0.0, 0, 0.0
        for other in range(cosines.shape[1] if starts[row + 1] > starts[row] else 0):
            cosine = cosines[row, other]
            # A cosine of 1 is the row itself.
            if least < cosine < 1 - 1e-10:
                at = count
                while at and best[at - 1] < cosine:
                    best[at], nearest[at] = best[at - 1], nearest[at - 1]
                    at -= 1
                best[at], nearest[at] = cosine, other
                least = best[count]
        # Weights fall to zero at the last neighbour, so that it does not matter which that is.
        for i in range(count + 1):
            best[i] = (best[i] ** 2 / (1.001 - best[i] ** 2)) ** 2
        for gap in range(starts[row], starts[row + 1]):
            total, weight = 0.0, 1e-300
            for i in range(count):
                residual, share = residuals[nearest[i], columns[gap]], best[i] - best[count]
                weight += 0.3 * share
                if not math.isnan(residual):
                    total, weight = total + share * residual, weight + share
            out[gap] = total / weight


def lag_weights(scores: Floats) -> Floats:
    """The best linear prediction of a residual from those 1, 2, ... rows away on both sides."""
    found = autocorrelations(scores)
    lags = np.flatnonzero(found) + 1
    offsets, table = np.append(lags, -lags), np.concatenate([[1.05], found, 0 * found])
    values, vectors = np.linalg.eigh(table[np.abs(offsets[:, None] - offsets)])
    weights = vectors / np.maximum(values, 0.05) @ vectors.T @ table[np.abs(offsets)]
    return np.bincount(lags - 1, weights[: len(lags)]).astype(float)


def autocorrelations(scores: Floats) -> Floats:
    """Between rows at lags from 1 up, and 0 where chance explains them."""
    scores = np.clip(scores, -4, 4)
    lags = range(1, min(_LONGEST_LAG, len(scores) // 8) + 1)
    products = np.array([np.vdot(scores[lag:], scores[:-lag]) for lag in lags])
    correlations: Floats = products / (np.vdot(scores, scores) + 1e-100)
    correlations[np.abs(correlations) * np.sqrt(scores.size) < _LEAST_LAG_Z] = 0.0
    return correlations


def adjacent_shift(weights: Floats, view: View) -> Floats:
    """Rows near each other in the file may have like residuals: wavelengths of a spectrum, genes
    along a chromosome, spots from one printing pin."""
    longest, width, total = len(weights), view.scores.shape[1], np.zeros(len(view.gaps.flat))
    padded = np.pad(view.scores, [(longest, longest), (0, 0)]).ravel()
    for lag in np.flatnonzero(weights) + 1:
        before, after = padded[(longest - lag) * width :], padded[(longest + lag) * width :]
        total += weights[lag - 1] * (before[view.gaps.flat] + after[view.gaps.flat])
    return view.from_scores(total)


def huber_shift(cut: float, view: View) -> Floats:
    """One outlying value should not drag the rest of its row along."""
    excess = view.scores - np.clip(view.scores, -cut, cut)
    excess *= np.outer(np.sqrt(view.conditional.scale), view.model.residual_sd)
    return view.beyond_plain(view.model.shift_all(view.gaps, view.filled - excess))


def with_more_noise(model: FullCovariance) -> FullCovariance:
    precision = invert(model.covariance + np.diag(model.residual_sd**2))
    return FullCovariance(model.mean, precision, model.tail)


def ridge_shift(noisier: FullCovariance, view: View) -> Floats:
    """Toward the fill under a larger ridge, of which noisy rows take more than quiet ones."""
    return view.beyond_plain(noisier.shift_all(view.gaps, view.filled))
