"""One Student t over the columns, held by its precision matrix, and the gaps given the rest."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.bayes_spectral.covariance.kernels import solve_gaps
from arraywise_plugins.bayes_spectral.gaps import Conditional, Gaps
from arraywise_plugins.bayes_spectral.student import row_scale, variance_of_t
from arraywise_plugins.jit import frozen

_NOTHING = np.empty((0, 0))
# A row costs the cube of its number of gaps, or else of its number of values. The second way is
# quicker, as timed, from half of the columns plus this number of gaps, given this many such rows.
_MORE_GAPS, _FEWEST_SPARSE_ROWS = 8, 32
# It subtracts from the whole variance, so this share of each column's must be left unexplained.
_LEAST_UNEXPLAINED = 1e-4


class Solution(NamedTuple):
    conditional: Conditional
    deviations: Floats
    """The completed rows minus the mean."""
    distance: Floats
    spread: Floats
    """The summed covariance of the gaps at unit scale, as a lower triangle."""


@dataclass(frozen=True)
class FullCovariance:
    mean: Floats
    precision: Floats
    tail: float

    @cached_property
    def covariance(self) -> Floats:
        return invert(self.precision)

    @property
    def residual_sd(self) -> Floats:
        """Of each column given all the others."""
        sd: Floats = np.diag(self.precision) ** -0.5
        return sd

    def condition(self, gaps: Gaps) -> Conditional:
        return self.solve(gaps).conditional

    def solve(self, gaps: Gaps, with_variances: bool = True) -> Solution:
        """Unless `with_variances`, those in `conditional` may be NaN."""
        origin, rows, limits = self.mean[gaps.columns], gaps.order, _NOTHING
        per_gap, spread = np.full((6, len(origin)), np.nan), np.zeros_like(self.precision)
        if gaps.terms is not None:
            limits = np.vstack([gaps.terms[0] - origin, gaps.terms[1:]])
        deviations, distance = gaps.put(gaps.values - self.mean, 0.0), np.empty(len(rows))
        distance[rows], _ = self.shift(
            gaps, rows, deviations[rows], per_gap, 0 * rows, spread, limits, with_variances
        )
        scale = row_scale(self.tail, distance, gaps.observed)
        shift = per_gap[4 if len(limits) else 0]
        per_gap[1::4] *= (scale * variance_of_t(self.tail, gaps.observed))[gaps.rows]
        per_gap[2] += origin
        conditional = Conditional(
            origin + shift, per_gap[5], scale, origin + per_gap[0], per_gap[1], per_gap[2:4]
        )
        return Solution(conditional, gaps.put(deviations, shift), distance, spread)

    def shift(
        self,
        gaps: Gaps,
        rows: Ints,
        deviations: Floats,
        per_gap: Floats,
        places: Ints,
        spread: Floats = _NOTHING,
        limits: Floats = _NOTHING,
        with_variances: bool = False,
    ) -> tuple[Floats, Floats]:
        """Runs `solve_gaps` on `rows`, which keep the order of `gaps.order`, and returns their
        squared Mahalanobis distances and the log determinants of their gaps' precisions."""
        at = len(rows) if with_variances or len(limits) else self._first_sparse(gaps, rows)
        pull = deviations[:at] @ self.precision
        distance = np.einsum("ij,ij->i", pull, deviations[:at])
        where = (gaps.starts, gaps.columns, rows[:at], places[:at].copy())
        log_determinant = solve_gaps(
            frozen(self.precision), *where, pull, distance, self.tail, per_gap, spread, limits
        )
        if at == len(rows):
            return distance, log_determinant
        found = self._shift_sparse(gaps, rows[at:], deviations[at:], per_gap, places[at:], spread)
        return np.append(distance, found[0]), np.append(log_determinant, found[1])

    def shift_all(self, gaps: Gaps, filled: Floats) -> Floats:
        """How far each gap of `filled` is from its conditional mean."""
        shifts = np.empty((1, len(gaps.flat)))
        self.shift(gaps, gaps.order, filled[gaps.order] - self.mean, shifts, 0 * gaps.order)
        return shifts.ravel()

    def residuals(self, gaps: Gaps, filled: Floats) -> Floats:
        """Each value minus its prediction from the rest of the completed row; 0 in the gaps."""
        return gaps.put((filled - self.mean) @ (self.precision / np.diag(self.precision)), 0.0)

    def predicted(self, gaps: Gaps) -> Floats:
        """About each cell's prediction from the rest of its row."""
        filled = gaps.filled(self.solve(gaps, with_variances=False).conditional.fills)
        return filled - self.residuals(gaps, filled)

    def leave_one_out(self, gaps: Gaps) -> Floats:
        """Each value's residual given the row's other observed values, in standard deviations."""
        solution = self.solve(gaps)
        pull = solution.deviations @ self.precision
        diagonal = np.tile(np.diag(self.precision), (len(pull), 1))
        for row in np.flatnonzero(np.diff(gaps.starts)):
            at = gaps.columns[gaps.starts[row] : gaps.starts[row + 1]]
            across = self.precision[at]
            diagonal[row] -= (across * np.linalg.solve(across[:, at], across)).sum(axis=0)
        scores = pull / np.sqrt(gaps.put(diagonal, np.nan))
        # The cell must not set the scale that it is judged on.
        others = np.maximum(solution.distance[:, None] - scores**2, 0)
        scaled: Floats = scores / np.sqrt(row_scale(self.tail, others, gaps.observed[:, None] - 1))
        return scaled

    def factors(self) -> Floats:
        """A matrix F such that F @ F.T is the covariance."""
        return np.asarray(np.linalg.cholesky(self.covariance), dtype=float)

    def simulate(self, count: int, rng: np.random.Generator) -> Floats:
        """Normal rows around the mean."""
        return self.mean + rng.standard_normal((count, len(self.mean))) @ self.factors().T

    def _first_sparse(self, gaps: Gaps, rows: Ints) -> int:
        """From which of these rows, in `gaps.order`, it is cheaper to solve for observed cells."""
        first = int(np.sum(gaps.observed[rows] > len(self.mean) / 2 - _MORE_GAPS))
        is_worth_it = len(rows) - first >= _FEWEST_SPARSE_ROWS and np.all(
            self.residual_sd**2 > _LEAST_UNEXPLAINED * np.diag(self.covariance)
        )
        return first if is_worth_it else len(rows)

    def _shift_sparse(
        self, gaps: Gaps, rows: Ints, deviations: Floats, out: Floats, places: Ints, spread: Floats
    ) -> tuple[Floats, Floats]:
        """The same kernel, with the observed cells for the gaps and the covariance for the
        precision, solves covariance[seen, seen] @ weights = -deviations[seen]."""
        missing, covariance = np.isnan(gaps.values[rows]), self.covariance
        seen = Gaps.of(np.take([np.nan, 0.0], missing.view(np.uint8)))
        per_cell, inverses = np.empty((6, len(seen.flat))), np.zeros_like(spread)
        where = (seen.starts, seen.columns, seen.order, 0 * rows)
        pull, (unused, log_determinant) = deviations[seen.order], np.zeros((2, len(rows)))
        log_determinant[seen.order] = solve_gaps(
            frozen(covariance), *where, pull, unused, self.tail, per_cell, inverses, _NOTHING
        )
        weights, counts = seen.put(np.zeros(missing.shape), per_cell[0]), seen.observed
        at = np.repeat(gaps.starts[rows] - np.cumsum(counts) + counts, counts)
        shifts = -np.take(weights @ covariance + deviations, np.flatnonzero(missing))
        out[np.repeat(places, counts), at + np.arange(len(at))] = shifts
        if len(spread):
            explained = covariance @ (inverses + np.tril(inverses, -1).T) @ covariance
            spread += np.tril(len(rows) * covariance - explained)
        distance = np.maximum(-np.einsum("ij,ij->i", weights, deviations), 0)
        return distance, log_determinant + np.linalg.slogdet(self.precision)[1]


def invert(matrix: Floats) -> Floats:
    """Of a positive definite matrix, whatever the units of its columns."""
    scales = np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
    inverse = np.linalg.inv(matrix / scales)
    symmetric: Floats = (inverse + inverse.T) / (2 * scales)
    return symmetric
