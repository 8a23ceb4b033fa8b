"""Detection limits: P(missing | x) = floor + (1 - floor) * Phi((limit - x) / width).

Each column has its own limit and floor, shrunk toward shared ones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.bayes_spectral.conditioning import tilt_each
from arraywise_plugins.bayes_spectral.gaps import Columns, Gaps

# Censoring is accepted if cells predicted in the lowest tenth are missing this much more often
# than the others, by this many standard errors.
_LOW_SHARE = 0.1
_LEAST_RATIO = 1.4
_LEAST_Z = 3.5
# Prior standard deviations of a column's limit (in units of the data) and log odds of its floor.
_LIMIT_SD = 0.5
_FLOOR_SD = 0.3
# In units of the data. A narrower curve makes no difference to the fills, and is slow to fit.
_WIDTHS = (0.02, 1.5)
_SCORING_STEPS = 3


class Cells(NamedTuple):
    """A sample of cells, each with a normal belief about its value."""

    columns: Ints
    mean: Floats
    variance: Floats
    missed: Bools
    weight: Floats


@dataclass(frozen=True)
class DetectionCurve:
    limit: Floats
    width: Floats
    floor: Floats

    def limits(self, gaps: Gaps, origin: Floats) -> Floats:
        """For each gap: `origin` minus the limit, the width, the odds of a random gap, and a sign
        that is 1 where the value is known to be detected and -1 elsewhere."""
        odds = np.where(gaps.at_random, 0.0, (self.floor / (1 - self.floor))[gaps.columns])
        sign = np.where(gaps.at_random, 1.0, -1.0)
        return np.array([origin - self.limit[gaps.columns], self.width[gaps.columns], odds, sign])

    def tilt(self, gaps: Gaps, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of independent normal beliefs, once their gaps are known."""
        slope, curvature = tilt_each(self.limits(gaps, mean), variance)
        return mean + variance * slope, variance * (1 - variance * curvature)

    def below(self, columns: Ints, mean: Floats, variance: Floats | float = 0.0) -> Floats:
        """The chance that a normal value goes undetected."""
        spread = np.sqrt(self.width[columns] ** 2 + variance)
        chance: Floats = ndtr((self.limit[columns] - mean) / spread)
        return chance

    def missing(self, columns: Ints, mean: Floats, variance: Floats | float = 0.0) -> Floats:
        floor = self.floor[columns]
        return floor + (1 - floor) * self.below(columns, mean, variance)


def is_censored(predicted: Floats, missed: Bools, compare_columns: bool) -> bool:
    """Whether cells go missing more often where the rest of their row predicts a low value.

    This needs no assumption about the shape of the tail, unlike the curve's own likelihood.
    `compare_columns` also accepts that the columns with low values have the most gaps.
    """
    low = predicted < np.quantile(predicted, _LOW_SHARE, axis=0)
    # Gaps come in clumps, so whole rows are the units of evidence.
    by_row = ((low - low.mean(axis=0)) * (missed - missed.mean(axis=0))).sum(axis=1)
    if by_row.sum() > _LEAST_Z * np.linalg.norm(by_row) and _is_far_more_often(missed, low):
        return True
    if not compare_columns:
        return False
    low = predicted < np.quantile(predicted, _LOW_SHARE)
    lows, misses = (a.mean(axis=0) - a.mean() for a in (low, missed))
    error = np.linalg.norm(lows) * np.linalg.norm(misses) / np.sqrt(len(lows))
    return bool(lows @ misses > _LEAST_Z * error) and _is_far_more_often(missed, low)


def _is_far_more_often(missed: Bools, low: Bools) -> bool:
    among_low, elsewhere = missed[low].mean(), missed[~low].mean()
    return bool(among_low * (1 - elsewhere) > _LEAST_RATIO * elsewhere * (1 - among_low))


class CurveFit:
    """Improves a curve by Fisher scoring, a few steps each time that the beliefs change.

    The parameters are the shared limit, log odds of the floor and log width, then each column's
    departure from the first two.
    """

    def __init__(self, columns: Columns, missed_share: float) -> None:
        self._centre, self._unit = columns.mean, columns.sd
        size = len(columns.mean)
        if columns.share_units:
            self._centre = np.full(size, columns.mean.mean())
            self._unit = np.full(size, np.sqrt(np.mean(columns.sd**2) + columns.mean.var()))
        shared = [ndtri(missed_share / 2), logit(missed_share / 3), np.log(0.5)]
        self._parameters = np.concatenate([shared, np.zeros(2 * size)])
        self._prior = np.repeat([0.01, _LIMIT_SD**-2, _FLOOR_SD**-2], [3, size, size])

    @property
    def curve(self) -> DetectionCurve:
        return self._curve_at(self._parameters)

    def improve(self, cells: Cells) -> float:
        """Returns the gain in log likelihood."""
        start = best = self._objective(self._parameters, cells)
        for _ in range(_SCORING_STEPS):
            step, before = self._step(cells), best
            for length in (1.0, 0.3, 0.1):
                trial = self._parameters + length * step
                trial[2] = np.clip(trial[2], *np.log(_WIDTHS))
                if (value := self._objective(trial, cells)) > best:
                    self._parameters, best = trial, value
                    break
            if best - before < 1e-3 * cells.weight[cells.missed].sum():
                break
        return best - start

    def _curve_at(self, parameters: Floats) -> DetectionCurve:
        limits, floors = parameters[3:].reshape(2, -1) + parameters[:2, None]
        return DetectionCurve(
            self._centre + self._unit * limits,
            self._unit * np.exp(parameters[2]),
            np.clip(expit(floors), 1e-6, 0.999),
        )

    def _objective(self, parameters: Floats, cells: Cells) -> float:
        missing = self._curve_at(parameters).missing(cells.columns, cells.mean, cells.variance)
        logs = np.log(np.where(cells.missed, missing, 1 - missing) + 1e-12)
        return float(cells.weight @ logs - self._prior @ parameters**2 / 2)

    def _step(self, cells: Cells) -> Floats:
        curve, at, size = self.curve, cells.columns, len(self._unit)
        width, floor = curve.width[at], curve.floor[at]
        spread = np.sqrt(width**2 + cells.variance)
        z = (curve.limit[at] - cells.mean) / spread
        missing = floor + (1 - floor) * ndtr(z)
        slope = (1 - floor) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        scores = np.array(
            [
                slope * self._unit[at] / spread,
                (1 - missing) * floor,
                -slope * z * (width / spread) ** 2,
            ]
        )
        scores /= np.where(cells.missed, missing + 1e-12, missing - 1 - 1e-12)
        weighted = scores * cells.weight
        gradient = np.array([np.bincount(at, score, size) for score in weighted]).T
        information = np.empty((size, 3, 3))
        for i, j in zip(*np.tril_indices(3), strict=True):
            products = np.bincount(at, weighted[i] * scores[j], size)
            information[:, i, j] = information[:, j, i] = products

        # Each column's two parameters touch only the shared three, so they are eliminated first.
        penalty = self._prior * self._parameters
        own = np.linalg.inv(information[:, :2, :2] + np.diag([_LIMIT_SD**-2, _FLOOR_SD**-2]))
        own_step = np.einsum("cij,cj->ci", own, gradient[:, :2] - penalty[3:].reshape(2, -1).T)
        coupling = own @ information[:, :2]
        shared = np.linalg.solve(
            (information - information[:, :, :2] @ coupling).sum(axis=0) + np.eye(3),
            gradient.sum(axis=0)
            - penalty[:3]
            - np.einsum("cij,cj->i", information[:, :, :2], own_step),
        )
        step = np.concatenate([shared, (own_step - coupling @ shared).T.ravel()])
        bounded: Floats = step / max(1.0, np.abs(shared).max())
        return bounded
