"""How the noise varies among the rows, or the columns: what is typical, and what is too far.

Each pass needs these, so they are kernels: on a small matrix numpy's calls outlast their work.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from arraywise_core import Bools, Floats
from arraywise_plugins.jit import inner_kernel, kernel

MAD_TO_SD = 1.4826
CONSISTENCY = 0.983
"""The variance of standard Gaussian noise that is trimmed at the usual cost."""
LEAST_KEPT = 0.35
CAP = 4.0**2
"""No squared residual counts for more in a distance, so that one bad cell makes no bad row."""

# On the log scale. With thousands of cells a row that is 2% noisier is significant, but not bad.
LEAST_VARIATION = 0.04
# How many cells' worth of evidence the typical noise counts for in a row's own.
_PRIOR_FREEDOM = (1.0, 20.0)
_TRIMMING_RATE = 0.0025
# Rows this many times as noisy as the typical one are damped: early on, and in any case.
_DAMPED_GENTLY, _DAMPED_ALWAYS = 1.25, 3.0
# Weights fall to zero over this factor past the cutoff; a sharp edge would make the fit cycle.
_RAMP = 1.2


def cell_cutoff(false_alarm_rate: float) -> float:
    return float(-ndtri(false_alarm_rate / 2))


def row_medians(values: Floats) -> Floats:
    """The median of each row's observed cells; 0 if it has none."""
    ordered = np.array(values, np.float64, order="C")
    ordered.sort(axis=1)
    return _middles(ordered)


@kernel
def _middles(ordered: Floats) -> Floats:
    middles = np.zeros(len(ordered))
    for i in range(len(ordered)):
        count = ordered.shape[1]
        while count and np.isnan(ordered[i, count - 1]):
            count -= 1
        if count:
            middles[i] = ordered[i, (count - 1) // 2] / 2 + ordered[i, count // 2] / 2
    return middles


def median(values: Floats) -> float:
    """On the short vectors of each pass, numpy's own takes several times as long."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def median_and_mad(values: Floats) -> tuple[float, float]:
    middle = median(values)
    return middle, MAD_TO_SD * median(np.abs(values - middle))


class Scales(NamedTuple):
    """What the residuals say of each row, or of each column."""

    noise: Floats
    """From the kept cells."""
    noise_freedom: Floats
    distance: Floats
    """The root mean square of all the residuals, with large ones capped."""
    freedom: Floats

    @classmethod
    def of(cls, sums: Floats, scale: Floats, consistency: float = CONSISTENCY) -> "Scales":
        """From residuals over `scale`: the sums of their degrees of freedom and of their capped
        squares, and then the same two for the kept cells."""
        return cls(*_scales(sums, scale, consistency))


@kernel
def _scales(sums: Floats, scale: Floats, consistency: float) -> tuple[Floats, ...]:
    found = np.empty(sums.shape)
    for i in range(len(scale)):
        freedom, kept = sums[0, i], sums[2, i]
        # Rounding in a singular regression can leave these below zero.
        capped, squares = max(sums[1, i], 0.0), max(sums[3, i], 0.0)
        # Where most cells are lost the scale is too small, and the share kept tells by how much.
        unseen = CAP * (max(LEAST_KEPT * freedom / (kept + 1), 1.0) ** 2 - 1)
        found[0, i] = scale[i] * np.sqrt(squares / max(kept, 1e-9) / consistency + unseen)
        found[1, i] = max(kept, LEAST_KEPT * freedom)
        found[2, i] = scale[i] * np.sqrt(capped / max(freedom, 1e-9) + unseen)
        found[3, i] = freedom
    return found[0], found[1], found[2], found[3]


@kernel
def _log_normal(sizes: Floats, freedom: Floats, floor: float) -> tuple[float, float, float, float]:
    """The fields of a `Spread`."""
    logs, degrees, count = np.empty(len(sizes)), np.empty(len(sizes)), 0
    least = min(1.0, freedom.max()) if len(sizes) else 0.0
    for i in range(len(sizes)):
        if freedom[i] >= least:
            degrees[count] = max(freedom[i], 1.0)
            # Wilson and Hilferty's median of a chi-square.
            shrinkage = 1 - 2 / (9 * degrees[count])
            logs[count] = np.log(max(sizes[i] / (shrinkage * np.sqrt(shrinkage)), floor))
            count += 1
    if not count:
        return floor, LEAST_VARIATION, 1.0, np.inf
    logs, usual = logs[:count], float(np.median(degrees[:count]))
    # A minority of bad rows would still widen both, so they are taken again without it.
    for _ in range(2):
        middle = np.median(logs)
        deviation = MAD_TO_SD * np.median(np.abs(logs - middle))
        logs = logs[logs <= middle + 3 * deviation + LEAST_VARIATION]
    variation = np.sqrt(max(deviation**2 - 0.5 / usual, LEAST_VARIATION**2))
    return np.exp(middle), variation, usual, float(count)


class Spread(NamedTuple):
    """The distribution over rows of a root mean square, taken as log-normal."""

    typical: float
    variation: float
    """The standard deviation of its log, beyond what sampling explains."""
    freedom: float
    """The degrees of freedom of a typical row."""
    rows: float = np.inf
    """How many it was estimated from."""

    @classmethod
    def of(cls, sizes: Floats, freedom: Floats, floor: float) -> "Spread":
        return cls(*_log_normal(sizes, freedom, floor))

    @property
    def prior_freedom(self) -> float:
        return min(max(0.5 / self.variation**2, _PRIOR_FREEDOM[0]), _PRIOR_FREEDOM[1])

    def moderate(self, sizes: Floats, freedom: Floats, floor: float) -> Floats:
        """Shrink each row's own noise toward the typical one, by empirical Bayes."""
        return _moderate(sizes, freedom, self.typical, self.prior_freedom, floor)

    def distances(self, sizes: Floats, freedom: Floats) -> Floats:
        """Sizes over the typical one, drawn toward 1 for short rows so that one cutoff serves."""
        return _distances(sizes, freedom, self.typical, self.variation, self.freedom)

    def cutoff(self, false_alarm_rate: float) -> float:
        """From cube roots: between the log, which suits noise levels, and ROBPCA's power 2/3."""
        # A median deviation has about half the degrees of freedom of a standard one.
        quantile = _t_quantile(max(self.rows / 2, 3), false_alarm_rate)
        return float((1 - quantile * _log_sd(self.variation, self.freedom) / 3) ** 3)


@lru_cache(maxsize=256)
def _t_quantile(freedom: float, share: float) -> float:
    return float(stdtrit(freedom, share))


@inner_kernel
def _log_sd(variation: float, freedom: float) -> float:
    return float(np.sqrt(variation**2 + 0.5 / max(freedom, 1e-3)))


@kernel
def _moderate(sizes: Floats, freedom: Floats, typical: float, prior: float, floor: float) -> Floats:
    found = np.empty(len(sizes))
    for i in range(len(sizes)):
        variance = (prior * typical**2 + freedom[i] * sizes[i] ** 2) / (prior + freedom[i])
        found[i] = max(np.sqrt(variance), floor)
    return found


@kernel
def _distances(
    sizes: Floats, freedom: Floats, typical: float, variation: float, usual_freedom: float
) -> Floats:
    found = np.empty(len(sizes))
    for i in range(len(sizes)):
        exponent = _log_sd(variation, usual_freedom) / _log_sd(variation, freedom[i])
        found[i] = (sizes[i] / typical) ** exponent if exponent < 1 else sizes[i] / typical
    return found


class Trimming(NamedTuple):
    """Turns a row's orthogonal distance into its weight in the regressions of the columns."""

    spread: Spread
    damped_from: float
    """Past this distance the weight is the inverse of the variance."""
    dropped_from: float

    @classmethod
    def of(
        cls, sizes: Floats, freedom: Floats, floor: float, coverage: float, is_growing: bool
    ) -> "Trimming":
        """A fit that `is_growing` still lacks terms: it drops no row, but damps all noisy ones."""
        spread = Spread.of(sizes, freedom, floor)
        if coverage == 1 or not len(sizes):
            return cls(spread, np.inf, np.inf)
        if is_growing:
            return cls(spread, _DAMPED_GENTLY, np.inf)
        cutoff = spread.cutoff(_TRIMMING_RATE)
        covered = np.sort(spread.distances(sizes, freedom))[int(coverage * (len(sizes) - 1) + 0.5)]
        return cls(spread, min(cutoff, _DAMPED_ALWAYS), max(cutoff, float(covered)))

    def weights(self, sizes: Floats, freedom: Floats, usable: Bools) -> Floats:
        distances = self.spread.distances(sizes, freedom)
        return _weights(distances, usable, self.damped_from, self.dropped_from)


@kernel
def _weights(distances: Floats, usable: Bools, damped_from: float, dropped_from: float) -> Floats:
    weights = np.empty(len(distances))
    for i in range(len(distances)):
        ramp = min(max(_RAMP - distances[i] / dropped_from, 0.0) / (_RAMP - 1), 1.0)
        weights[i] = usable[i] * ramp / max(distances[i] / damped_from, 1.0) ** 2
    return weights
