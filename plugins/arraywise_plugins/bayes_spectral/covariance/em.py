"""Fits the Student t by EM that carries the covariance of the gaps (Liu and Rubin 1995), with a
ridge chosen by generalised cross-validation (Schneider 2001)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Context, Floats, Matrix
from arraywise_plugins.bayes_spectral.censoring import Censoring, CurveFit, gaps_of
from arraywise_plugins.bayes_spectral.covariance.model import FullCovariance
from arraywise_plugins.bayes_spectral.gaps import Columns, Gaps
from arraywise_plugins.bayes_spectral.student import TAILS, tail_likelihoods

# A fit has converged when a round changes the covariance by less than this in whitened units:
# the fills then move by about this share of their own standard deviation.
_TOLERANCE = 0.03
# Relative to a column's variance. They bound the condition number on noise-free data, and the
# variance of a column that is mostly one value.
_LEAST_NOISE, _LEAST_VARIANCE = 1e-9, 1e-3
# Multiples of the columns' residual variances to try as a ridge.
_RIDGES = np.geomspace(1e-4, 1e2, 61)
# A ridge widens the gaps' covariance, which then looks like noise that calls for a larger ridge.
# So it is held to this many residual variances, times columns over rows. Tuned.
_MOST_RIDGE = 3.0
# For speed: the most momentum, and the least share of a column that the tolerance allows for.
_MOST_MOMENTUM, _LEAST_SHARE = 0.85, 0.07
# After this many the degrees of freedom stay, or the fit could swap two of them for ever.
_ROUNDS_TO_CHOOSE_TAIL = 30


class _Sums(NamedTuple):
    weight: float
    first: Floats
    second: Floats
    spread: Floats
    gap_counts: Floats
    tails: Floats
    beliefs: list[Floats]


def robust_weights(scale: Floats, rows_per_column: float) -> Floats:
    """Halfway between the t's weights and none: rows with large values are often the informative
    ones. No one row can make up more than about a third of any variance."""
    return np.minimum(scale**-0.5, max(1.0, rows_per_column / 4) / scale)


@dataclass
class CovarianceFit:
    """The state of the iteration, so that a fit can go on after its data or curve has changed."""

    columns: Columns
    model: FullCovariance
    scatter: Floats
    """The expected covariance of the completed rows, before any shrinkage."""
    ridge: Floats
    iterations: int = 0
    converged: bool = False
    curve_fit: CurveFit | None = None

    @classmethod
    def start(cls, sample: Floats, columns: Columns) -> "CovarianceFit":
        """From the covariance after filling each gap with its row's mean standard score."""
        gaps = Gaps.of((sample - columns.mean) / columns.sd)
        scores = gaps.filled(0.0)
        gaps.put(scores, (scores.sum(axis=1) / np.maximum(gaps.observed, 1))[gaps.rows])
        centre = scores.mean(axis=0)
        scores -= centre
        scatter = scores.T @ scores / len(scores)
        missing = np.bincount(gaps.columns, minlength=len(scatter)) / len(scores)
        scatter += np.diag(0.1 * missing * np.diag(scatter) + 1e-3)
        scatter *= np.outer(columns.sd, columns.sd)
        precision, ridge = _shrink(scatter, columns.sd, len(scores) * (1 - missing.mean()))
        model = FullCovariance(columns.mean + columns.sd * centre, precision, float(TAILS[4]))
        return cls(columns, model, scatter, ridge)

    def spectrum(self, units: Floats) -> Floats:
        return np.linalg.eigvalsh(self.scatter / np.outer(units, units))[::-1].astype(float)

    def run(self, matrix: Matrix, until: int, context: Context) -> None:
        """Go on up to round number `until`."""
        blocks, count, curve_fit = context.row_blocks(matrix), matrix.shape[0], self.curve_fit
        previous, last_step, streak = (self.model.mean, self.scatter), np.inf, 0
        self.converged = False
        while self.iterations < until:
            context.progress("fitting", self.iterations / (self.iterations + 10))
            self.iterations += 1
            sums = blocks.sum(_expect, self.model, curve_fit and curve_fit.censoring, count)
            mean, scatter = self._maximise(sums, count)
            whitened = self.model.precision @ (scatter - self.scatter)
            step = np.sqrt(abs(np.sum(whitened * whitened.T)) / len(mean))
            if curve_fit is not None:
                curve_fit.improve(sums.beliefs)
            # EM crawls where much is missing. Momentum builds up for as long as it does.
            streak = streak + 1 if 0.5 * last_step < step < 1.2 * last_step else 0
            momentum = min(streak / (streak + 2), _MOST_MOMENTUM)
            share = 1 - sums.gap_counts.mean() / count
            # A step is about the share observed of what is left to go. Under a limit, the column
            # with the fewest values has far to go from its start.
            least = max(1 - sums.gap_counts.max() / count, _LEAST_SHARE) if curve_fit else 1.0
            self.converged = step < _TOLERANCE * (1 - momentum / 2) * min(share**2, least**1.5)
            ahead = momentum * (scatter - previous[1])
            drift = momentum * (mean - previous[0])
            previous, last_step = (mean, scatter), step
            if momentum and _is_positive(0.7 * scatter + ahead):
                mean, scatter = mean + drift, scatter + ahead
            precision, self.ridge = _shrink(scatter, self.model.residual_sd, count * share)
            is_open = self.iterations <= _ROUNDS_TO_CHOOSE_TAIL
            tail = float(TAILS[sums.tails.argmax()]) if is_open else self.model.tail
            self.model = FullCovariance(mean, precision, tail)
            self.scatter = scatter
            if self.converged:
                return

    def _maximise(self, sums: _Sums, count: int) -> tuple[Floats, Floats]:
        move = sums.first / sums.weight
        spread = sums.spread + np.tril(sums.spread, -1).T
        # The gaps' covariance includes the ridge, which would otherwise pile up round after round.
        spread -= np.diag(np.minimum(sums.gap_counts * self.ridge, np.diag(spread)))
        scatter = sums.second / sums.weight - np.outer(move, move) + spread / count
        # A column with few values, or mostly one value, would otherwise lose all its variance.
        floor = np.maximum(self.columns.ignorance, _LEAST_VARIANCE)
        least = np.maximum(floor - np.diag(scatter) / self.columns.sd**2, _LEAST_NOISE)
        return self.model.mean + move, scatter + np.diag(least * self.columns.sd**2)


def _expect(block: Block, model: FullCovariance, censoring: Censoring | None, count: int) -> _Sums:
    gaps = gaps_of(block, censoring)
    solution = model.solve(gaps, with_variances=False)
    weights = robust_weights(solution.conditional.scale, count / len(model.mean))
    weighted = solution.deviations * np.sqrt(weights)[:, None]
    return _Sums(
        float(weights.sum()),
        weights @ solution.deviations,
        weighted.T @ weighted,
        solution.spread,
        np.bincount(gaps.columns, minlength=len(model.mean)).astype(float),
        tail_likelihoods(solution.distance, gaps.observed),
        [solution.conditional.beliefs] if censoring else [],
    )


def _shrink(scatter: Floats, unit: Floats, count: float) -> tuple[Floats, Floats]:
    """The precision and ridge under which the columns best predict each other, by generalised
    cross-validation. The ridge is a multiple of `unit` squared."""
    values, vectors = np.linalg.eigh(scatter / np.outer(unit, unit))
    values = np.maximum(values, 1e-14 * values[-1])
    inverses, squares = 1 / (values[:, None] + _RIDGES), vectors**2
    errors = squares @ (values[:, None] * inverses**2) / (squares @ inverses) ** 2
    freedom = values @ inverses * (1 - 1 / len(values))
    left = np.maximum(1 - (freedom + 1) / (count + 1), 1e-9)
    scores = np.log(errors).mean(axis=0) - 2 * np.log(left)
    # An average over the ridges that do well keeps the iteration from jumping between two.
    odds = np.exp((scores.min() - scores) * min(count * len(values) / 2, 2000))
    ridge = np.exp(odds @ np.log(_RIDGES) / odds.sum())
    ridge = min(ridge, _MOST_RIDGE * len(values) / count / np.mean(1 / values))
    roots = vectors / np.sqrt(values + ridge) / unit[:, None]
    return roots @ roots.T, ridge * unit**2


def _is_positive(matrix: Floats) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True
