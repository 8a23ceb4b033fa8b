"""How the noise varies from line to line: what is typical, and what is too far from that."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from arraywise_core import Floats, Ints

MAD_TO_SD = 1.4826

# On the log scale. With thousands of cells a line that is 2% noisier is significant, but not bad.
_LEAST_VARIATION = 0.04
# How many cells' worth of evidence the typical noise counts for in a line's own.
_PRIOR_FREEDOM = (1.0, 20.0)
_TRIMMING_RATE = 0.0025
# Lines this many times as noisy as the typical one are damped: early on, and in any case.
_DAMPED_GENTLY, _DAMPED_ALWAYS = 1.25, 3.0
# Weights fall to zero over this factor past the cutoff; a sharp edge would make the fit cycle.
_RAMP = 1.2


def order_statistic(values: Floats, ranks: Ints) -> Floats:
    """Each line's value of the given rank, counting from 1. Gaps sort last."""
    ordered = np.sort(values, axis=1)
    found: Floats = ordered[np.arange(len(values)), np.maximum(ranks, 1) - 1]
    return found


def line_medians(values: Floats) -> Floats:
    """The median of each line's observed cells; 0 if it has none."""
    ordered, lines = np.sort(values, axis=1), np.arange(len(values))
    counts = np.count_nonzero(values == values, axis=1)
    medians: Floats = ordered[lines, (counts - 1) // 2] / 2 + ordered[lines, counts // 2] / 2
    return np.nan_to_num(medians)


def median(values: Floats) -> float:
    """On the short vectors of each pass, numpy's own takes several times as long."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def median_and_mad(values: Floats) -> tuple[float, float]:
    middle = median(values)
    return middle, MAD_TO_SD * median(np.abs(values - middle))


@dataclass(frozen=True)
class Spread:
    """The distribution over lines of a root mean square, taken as log-normal."""

    typical: float
    variation: float
    """The standard deviation of its log, beyond what sampling explains."""
    freedom: float
    """The degrees of freedom of a typical line."""

    @classmethod
    def of(cls, sizes: Floats, freedom: Floats, floor: float) -> "Spread":
        informative = freedom >= min(1.0, freedom.max(initial=0.0))
        if not informative.any():
            return cls(floor, _LEAST_VARIATION, 1.0)
        freedom = np.maximum(freedom[informative], 1.0)
        # Wilson and Hilferty's median of a chi-square.
        logs = np.log(np.maximum(sizes[informative] / (1 - 2 / (9 * freedom)) ** 1.5, floor))
        middle, deviation = median_and_mad(logs)
        # A minority of bad lines would still widen both, so take them again without it.
        middle, deviation = median_and_mad(logs[logs <= middle + 3 * deviation + _LEAST_VARIATION])
        usual = median(freedom)
        excess = deviation**2 - 0.5 / usual
        return cls(float(np.exp(middle)), float(np.sqrt(max(excess, _LEAST_VARIATION**2))), usual)

    @property
    def prior_freedom(self) -> float:
        return float(np.clip(0.5 / self.variation**2, *_PRIOR_FREEDOM))

    def moderate(self, sizes: Floats, freedom: Floats, floor: float) -> Floats:
        """Shrink each line's own noise toward the typical one, by empirical Bayes."""
        prior = self.prior_freedom
        variance = (prior * self.typical**2 + freedom * sizes**2) / (prior + freedom)
        return np.maximum(np.sqrt(variance), floor)

    def distances(self, sizes: Floats, freedom: Floats) -> Floats:
        """Sizes over the typical one, drawn toward 1 for short lines so that one cutoff serves."""
        exponent = np.minimum(self._log_sd(self.freedom) / self._log_sd(freedom), 1.0)
        distances: Floats = (sizes / self.typical) ** exponent
        return distances

    def cutoff(self, false_alarm_rate: float) -> float:
        """From cube roots: between the log, which suits noise levels, and ROBPCA's power 2/3."""
        return float((1 - ndtri(false_alarm_rate) * self._log_sd(self.freedom) / 3) ** 3)

    def _log_sd(self, freedom: Any) -> Any:
        return np.sqrt(self.variation**2 + 0.5 / np.maximum(freedom, 1e-3))


@dataclass(frozen=True)
class Trimming:
    """Turns a line's orthogonal distance into its weight in the regressions of the other side."""

    spread: Spread
    damped_from: float
    """Past this distance the weight is the inverse of the variance."""
    dropped_from: float

    @classmethod
    def of(
        cls, sizes: Floats, freedom: Floats, floor: float, coverage: float, gentle: bool
    ) -> "Trimming":
        """`gentle` drops no line but damps all noisy ones, for a fit that still lacks terms."""
        spread = Spread.of(sizes, freedom, floor)
        if coverage == 1 or not len(sizes):
            return cls(spread, np.inf, np.inf)
        if gentle:
            return cls(spread, _DAMPED_GENTLY, np.inf)
        cutoff = spread.cutoff(_TRIMMING_RATE)
        covered = np.sort(spread.distances(sizes, freedom))[int(coverage * (len(sizes) - 1) + 0.5)]
        return cls(spread, min(cutoff, _DAMPED_ALWAYS), max(cutoff, float(covered)))

    def weights(self, sizes: Floats, freedom: Floats) -> Floats:
        distances = self.spread.distances(sizes, freedom)
        ramp = np.clip((_RAMP - distances / self.dropped_from) / (_RAMP - 1), 0, 1)
        weights: Floats = ramp / np.maximum(distances / self.damped_from, 1) ** 2
        return weights
