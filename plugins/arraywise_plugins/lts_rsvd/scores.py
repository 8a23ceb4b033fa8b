"""Outliers among the markers: minorities with a direction of their own, and score distances."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, fdtri, logit, ndtri

from arraywise_core import Bools, Floats
from arraywise_plugins.jit import kernel
from arraywise_plugins.lts_rsvd.alternation.algebra import outer_products
from arraywise_plugins.lts_rsvd.alternation.regression import invert, place, scratch
from arraywise_plugins.lts_rsvd.spread import median_and_mad, row_medians
from arraywise_plugins.lts_rsvd.tall import pick

# A minority is foreign if, in some direction, it multiplies the variance by this much.
_VARIANCE_RATIO = 6.0
# Markers that vary less than this many times their errors' variance are mostly error.
_MOSTLY_ERROR = 2.0
_FOREIGN_RATE = 1e-4
_POINT_STARTS = 8
_CONCENTRATION_STEPS = 4
_REWEIGHTING_STEPS = 8
_SEARCHED_POINTS = 500
_MEASURED_POINTS = 20_000
_SCATTER_RATE = 0.0025


@dataclass(frozen=True)
class Metric:
    """The Mahalanobis distance in the scatter of `count` sound points."""

    center: Floats
    whitening: Floats
    count: int

    @classmethod
    def of(cls, markers: Floats, floor: float) -> "Metric":
        center = np.ones(len(markers)) @ markers / len(markers)
        deviations = markers - center
        variances, axes = np.linalg.eigh(deviations.T @ deviations / max(len(markers) - 1, 1))
        least = max(floor**2, 1e-14 * variances.max(initial=0))
        return cls(center, axes / np.sqrt(np.maximum(variances, least)), len(markers))

    def squares(self, markers: Floats, members: Bools | None = None) -> Floats:
        """Squared distances. Those of `members` are to the others, as if they were new."""
        white = (markers - self.center) @ self.whitening
        squares: Floats = np.vecdot(white, white)
        count = self.count
        if members is not None and self._freedom > 0:
            leverage = np.minimum(squares[members] * count / (count - 1) ** 2, 1 - 1e-9)
            squares[members] = count * (count - 2) / (count - 1) * leverage / (1 - leverage)
        return squares

    def cutoff(self, rate: float, squares: Floats) -> float:
        """Hotelling's bound on a sound point's squared distance, or more if `squares` spread wider.

        Real markers have heavier tails than Gaussian ones, whose cube roots are nearly Gaussian.
        """
        rank, freedom = len(self.center), max(self._freedom, 1)
        gaussian = rank * (freedom + rank + 1) / freedom * fdtri(rank, freedom, 1 - rate)
        middle, deviation = median_and_mad(np.cbrt(squares))
        return float(max(gaussian, (middle - ndtri(rate) * deviation) ** 3))

    @property
    def _freedom(self) -> int:
        return self.count - len(self.center) - 1


def foreign_minority(markers: Floats, eligible: Bools, coverage: float, floor: float) -> Bools:
    """The points of a minority that brings a direction which the majority all but lacks.

    If the rest then split in the same way, the data are several groups and no group is foreign.
    """
    picked = pick(eligible, _SEARCHED_POINTS)
    # Strictly fewer, so that one of four equal groups is no minority at the usual coverage.
    spare = max(int(np.ceil((1 - coverage) * len(picked) - 1e-9)) - 1, 0)
    points = markers[picked]
    minority, ratio = _minority(points, spare, _FOREIGN_RATE, floor)
    if ratio < _VARIANCE_RATIO:
        return np.zeros(len(markers), bool)
    rest, terms = points[~minority], points.shape[1] + 1
    spare_in_rest = min(spare, (len(rest) - 1) // 2)
    # With fewer points left, this rate gives about the same cutoff as before.
    exponent = max(len(rest) - spare_in_rest - terms, 1) / (len(points) - spare - terms)
    second, second_ratio = _minority(rest, spare_in_rest, _FOREIGN_RATE**exponent, floor)
    is_alike = (
        second_ratio > max(_VARIANCE_RATIO, ratio**0.5) and 2 * second.sum() >= minority.sum()
    )
    if is_alike and minority.sum() + second.sum() > spare:
        return np.zeros(len(markers), bool)
    metric = Metric.of(points[~minority], floor)
    squares = metric.squares(markers)
    foreign = squares > metric.cutoff(_FOREIGN_RATE, squares[picked[~minority]])
    foreign[picked] = minority
    return foreign


def sound_points(markers: Floats, eligible: Bools, coverage: float, floor: float) -> Bools:
    """Those that make up the reweighted scatter of the eligible points."""
    foreign = foreign_minority(markers, eligible, coverage, floor)
    picked = pick(eligible & ~foreign, _MEASURED_POINTS)
    least = int(np.ceil(coverage * len(picked)))
    members = np.zeros(len(markers), bool)
    everyone = np.ones(len(picked), bool)
    members[picked] = _reweight(markers[picked], everyone, least, _SCATTER_RATE, floor)
    return members


def without_noise_of_majority(markers: Floats, members: Bools, errors: Floats) -> Floats:
    """Shrink the markers along each direction that only points other than `members` have.

    There the members' markers are their errors, and fitting those would add noise to them all. A
    point's share of the direction is its posterior mean if it is one of two Gaussian kinds.
    """
    if members.all() or members.sum() <= markers.shape[1]:
        return markers
    deviations = markers - markers[members].mean(axis=0)
    own = deviations[members]
    variances, axes = np.linalg.eigh(own.T @ own / len(own))
    error, outside = np.mean(errors[members] ** 2), 1 - members.mean()
    for variance, axis in zip(variances, axes.T, strict=True):
        if variance > _MOSTLY_ERROR * error:
            break
        along, signal = deviations @ axis, max(variance - error, 0)
        if np.mean(along**2) > _VARIANCE_RATIO * max(variance, error):
            narrow, wide = signal + errors**2, np.mean(along[~members] ** 2) + errors**2
            log_odds = (along**2 * (1 / narrow - 1 / wide) + np.log(narrow / wide)) / 2
            is_member = expit(-log_odds - logit(outside))
            markers = markers - np.outer(along * is_member * errors**2 / narrow, axis)
    return markers


def _reweight(points: Floats, members: Bools, least: int, rate: float, floor: float) -> Bools:
    for _ in range(_REWEIGHTING_STEPS):
        metric = Metric.of(points[members], floor)
        squares = metric.squares(points, members)
        before = members
        edge = np.partition(squares, least - 1)[least - 1]
        members = squares <= max(metric.cutoff(rate, squares[members]), edge)
        if np.array_equal(members, before):
            break
    return members


def _minority(points: Floats, spare: int, rate: float, floor: float) -> tuple[Bools, float]:
    """At most `spare` far points, and the most by which they multiply a variance of the rest."""
    count, rank = points.shape
    if not spare or not rank or count - spare < rank + 3:
        return np.zeros(count, bool), 1.0
    core = _least_determinant(points, count - spare, floor)
    members = _reweight(points, core, count - spare, rate, floor)
    white = (points - points.mean(axis=0)) @ Metric.of(points[members], floor).whitening
    return ~members, float(np.linalg.eigvalsh(white.T @ white / count)[-1])


def _least_determinant(points: Floats, covered: int, floor: float) -> Bools:
    """The subset of minimum covariance determinant, by concentration steps from fixed starts."""
    centred = points - row_medians(points.T)
    centred /= np.maximum(row_medians(np.abs(centred.T)), floor)
    whole = Metric.of(points, floor)
    white = (points - whole.center) @ whole.whitening
    norms = np.vecdot(white, white)
    farthest = white[np.argsort(-norms, kind="stable")[:_POINT_STARTS]]
    along = np.vstack([centred.T[:_POINT_STARTS], farthest @ white.T, white @ (norms @ white)])
    # A large minority drags the median along, so each end of a direction is a start as well.
    central = np.abs(along - row_medians(along)[:, None])
    distances = np.vstack([central, along, -along, norms, np.vecdot(centred, centred)])
    ridge = floor**2 * np.vecdot(whole.whitening.T, whole.whitening.T) + 1e-12
    # A subset's moments, and the distances from it, are both linear in each point's products.
    products = outer_products(np.column_stack([white, np.ones(len(white))]))
    for _ in range(_CONCENTRATION_STEPS):
        subsets = _nearest(distances, covered)
        forms = subsets @ products / covered
        log_determinants = _invert_moments(forms, ridge)
        distances = forms @ products.T
    best = distances[np.argmin(log_determinants)]
    core: Bools = best <= np.partition(best, covered - 1)[covered - 1]
    return core


def _nearest(distances: Floats, count: int) -> Floats:
    """In each row, ones at so many of the least."""
    subsets = np.zeros(distances.shape)
    subsets[np.arange(len(subsets))[:, None], distances.argpartition(count - 1)[:, :count]] = 1
    return subsets


@kernel
def _invert_moments(moments: Floats, ridge: Floats) -> Floats:
    """Turn each row, the packed moments of points followed by a 1, into a quadratic form.

    It gives the squared Mahalanobis distance plus 1. Returns the scatters' log determinants.
    """
    size, log_determinants = len(ridge) + 1, np.empty(len(moments))
    packed, column = scratch(moments.shape[1]), scratch(size)
    for k in range(len(moments)):
        for e in range(len(packed)):
            packed[e] = moments[k, e]
        for a in range(len(ridge)):
            packed[place(a, a)] += ridge[a]
        log_determinants[k] = invert(packed, column)
        for a in range(size):
            for b in range(a + 1):
                moments[k, place(a, b)] = packed[place(a, b)] * (1 + (a != b))
    return log_determinants
