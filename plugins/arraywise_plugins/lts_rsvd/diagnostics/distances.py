"""How far each feature and sample lies within the fit (score distance) and off it (orthogonal)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from arraywise_core import Array, Bools, Floats
from arraywise_core.options import Value
from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.alternation.blocks import AxisFit
from arraywise_plugins.lts_rsvd.scores import Metric, sound_points
from arraywise_plugins.lts_rsvd.spread import Spread, median_and_mad

# With thousands of cells, a sample a fifth noisier than the rest is significant, but not bad.
_LEAST_CUTOFF = 1.3
# If a limit cut the rank short, as it does for smooth spectra, the faintest components each follow
# a sample or two. Less than this share of a feature's spread then makes no sample extreme, nor
# noisy if its residuals are at most this many times the usual ones.
_SLIGHT, _SLIGHTLY_NOISY = 0.1, 4.0


def flag_cells(residuals: Floats, cutoff: float) -> Bools:
    # Two comparisons need no second array of doubles.
    return np.logical_or(residuals > cutoff, residuals < -cutoff)


def prediction_factor(count: int, rate: float) -> float:
    """At `rate`, a new Gaussian value passes the mean of `count` by so many deviations."""
    return float(-stdtrit(max(count - 1, 1), rate) * np.sqrt(1 + 1 / count))


@dataclass(frozen=True)
class Distances:
    whitened: Floats
    """The markers, centred and of unit scatter among the sound ones."""
    score: Floats
    score_cutoff: float
    orthogonal: Floats
    orthogonal_cutoff: float

    @property
    def fits_badly(self) -> Bools:
        return self.orthogonal > self.orthogonal_cutoff

    @property
    def is_extreme(self) -> Bools:
        return (self.score > self.score_cutoff) & ~self.fits_badly

    def arrays(self, dim: str) -> dict[str, Array]:
        return {
            f"{dim}_score_distance": Array(self.score, (dim,)),
            f"{dim}_orthogonal_distance": Array(self.orthogonal, (dim,)),
        }

    def values(self, dim: str) -> dict[str, Value]:
        return {
            f"{dim}_score_cutoff": self.score_cutoff,
            f"{dim}_orthogonal_cutoff": self.orthogonal_cutoff,
        }


def measure(
    fit: AxisFit,
    usable: Bools,
    noise: float,
    floor: float,
    options: LtsOptions,
    of_features: bool,
    is_cut_short: bool,
) -> tuple[Distances, Bools]:
    """The distances, and whose markers define the score distance.

    The markers and `noise` are in standardised units; `floor` is in those of `fit.distance`.
    """
    rate = options.false_alarm_rate / 2
    spread = Spread.of(fit.distance[usable], fit.freedom[usable], floor)
    orthogonal = spread.distances(fit.distance, fit.freedom)
    slight = _SLIGHT * (is_cut_short and not of_features)
    most = max(spread.cutoff(rate), _LEAST_CUTOFF, min(slight / noise, _SLIGHTLY_NOISY))
    eligible = usable & (orthogonal <= most)
    eligible = eligible if eligible.any() else usable
    error = max(noise / np.sqrt(spread.freedom + fit.markers.shape[1] + 1), slight / -ndtri(rate))
    members = sound_points(fit.markers, eligible, options.coverage, error)
    metric = Metric.of(fit.markers[members], error)
    squares = metric.squares(fit.markers, members)
    cutoff = metric.cutoff(rate, squares[eligible])
    if of_features:
        # Features differ in amplitude by orders of magnitude, so theirs is judged as log-normal.
        middle, deviation = median_and_mad(np.log(np.maximum(squares[eligible], 1e-2)))
        cutoff = max(cutoff, np.exp(middle - ndtri(rate) * deviation))
    whitened = (fit.markers - metric.center) @ metric.whitening
    found = Distances(whitened, np.sqrt(squares), float(cutoff**0.5), orthogonal, most)
    return found, members
