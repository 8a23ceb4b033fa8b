"""Fits the detection curve to normal beliefs about the cells, by Fisher scoring.

The objective is the sum over cells of log P(missing or seen), with each value integrated out, plus
the log priors of the limits and of the chances.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.jit import kernel
from arraywise_plugins.missingness.detection import Detection, probit_terms

# Limits follow a Student t about their common value, so that a failed run's can lie far out.
_LIMIT_SCALE, _LIMIT_FREEDOM = 0.5, 3.0
# The common chance of a random gap counts as this many such gaps in each sample.
_PRIOR_GAPS = 10.0
# In units of the data. A narrower curve makes no difference to the fills, and is slow to fit.
_WIDTHS = (0.04, 3.0)
# The curve is fitted to about this many cells, or this many for each limit if that is more.
_CELLS, _CELLS_PER_LIMIT = 12_000, 96
_NO_FLOOR = -1e300


class Cells(NamedTuple):
    """Some cells of a matrix, with a normal belief about each value."""

    feature: Ints
    sample: Ints
    mean: Floats
    variance: Floats
    missed: Bools
    weight: Floats

    @classmethod
    def of(cls, values: Floats, missed: Bools, per_feature: bool, thin: bool = True) -> "Cells":
        """Gaps and other cells, each thinned evenly. Their means are `values`, without doubt."""
        owners = missed.shape[0 if per_feature else 1]
        most = max(_CELLS, _CELLS_PER_LIMIT * owners) // 2 if thin else missed.size
        positions, weights = [], []
        for cells in (np.flatnonzero(missed), np.flatnonzero(~missed)):
            if (count := len(cells)) > most:
                # Steps of the golden ratio fall into no rhythm with the columns.
                places = np.sort(np.arange(most) * 0.6180339887498949 % 1)
                cells = cells[(places * count).astype(int)]
            positions.append(cells)
            weights.append(np.full(len(cells), count / max(len(cells), 1)))
        at, weight = np.divmod(np.concatenate(positions), missed.shape[1]), np.concatenate(weights)
        return cls(*at, values[at], np.zeros(len(weight)), missed[at], weight)


@kernel
def _score(
    cells: Cells, owner: Ints, limit: Floats, width: Floats, of_samples: Floats
) -> tuple[Floats, Floats]:
    """For each limit: the log likelihood, its slopes in the limit and in the log of the width, and
    their information (limit, both, width). For each sample: its random gaps, its values, and the
    slope and information of its shift."""
    odds, floor, shift = of_samples[0], of_samples[1], of_samples[2]
    sums, counts = np.zeros((len(limit), 6)), np.zeros((4, len(odds)))
    for cell in range(len(cells.mean)):
        at, sample, weight = owner[cell], cells.sample[cell], cells.weight[cell]
        missed, squared = cells.missed[cell], width[at] ** 2
        precision = 1 / (squared + cells.variance[cell])
        by_limit = math.sqrt(precision) * (1.0 if missed else -1.0)
        z = (limit[at] + shift[sample] - cells.mean[cell]) * by_limit
        if missed and floor[sample] > limit[at] + shift[sample]:
            z, by_limit = (floor[sample] - cells.mean[cell]) * by_limit, 0.0
        counts[1, sample] += weight * (not missed)
        if z > 5.0 and not missed:
            continue
        # Small odds for a value too, so that a stray one far below the limit does not move it.
        total, slope, share = probit_terms(z, odds[sample] if missed else 1e-5)
        # The curvature as if it were known which gaps are random, which is never negative.
        curvature = weight * slope * (slope / share + max(z, -6.0))
        by_width = -z * squared * precision
        sums[at, 0] += weight * math.log(total)
        sums[at, 1] += weight * slope * by_limit
        sums[at, 2] += weight * slope * by_width
        sums[at, 3] += curvature * by_limit * by_limit
        sums[at, 4] += curvature * by_limit * by_width
        sums[at, 5] += curvature * by_width * by_width
        counts[2, sample] += weight * slope * by_limit
        counts[3, sample] += curvature * by_limit * by_limit
        if missed:
            # Gaps that are random and would otherwise have been seen.
            counts[0, sample] += weight * max(1 - share - odds[sample] * share, 0.0)
    return sums, counts


@dataclass(frozen=True)
class Curve:
    """A `Detection` as it is fitted: each limit is `centre + unit * position`."""

    centre: Floats
    unit: Floats
    position: Floats
    odds: Floats
    """Of a random gap, for each sample."""
    per_feature: bool
    width: float = 0.4
    common: float = -2.0
    """The position that the prior is centred on."""
    scale: float = _LIMIT_SCALE
    freedom: float = _LIMIT_FREEDOM
    prior_gaps: float = _PRIOR_GAPS
    floor: Floats | None = None
    """Beside the features' limits, a limit for each sample, which binds only in a failed run."""
    shift: Floats | None = None
    """As in `Detection`. Its prior is the limits' Student t, about zero."""

    @classmethod
    def start(cls, values: Floats, per_feature: bool, share_units: bool = True) -> "Curve":
        """Each limit starts near the least value of its owner. `values` has features in rows."""
        own = values if per_feature else values.T
        centre, unit, lowest = _describe(own)
        if share_units and not per_feature:
            centre, unit = (np.full_like(a, np.median(a)) for a in (centre, unit))
        position = (lowest - centre) / unit
        odds = np.full(values.shape[1], max(np.isnan(values).mean(), 1e-4) / 10)
        common = float(np.median(position))
        floor = floors(values, centre, unit) if per_feature else None
        return cls(centre, unit, position, odds, per_feature, common=common, floor=floor)

    @property
    def detection(self) -> Detection:
        limit, chance = self.centre + self.unit * self.position, self.odds / (1 + self.odds)
        width = self.unit * self.width
        return Detection(limit, width, chance, self.per_feature, self.floor, self.shift)

    def improved(self, cells: Cells, steps: int) -> tuple["Curve", float]:
        """By Fisher scoring. Also returns Laplace's log evidence."""
        curve, (best, sums, counts) = self, self._objective(cells)
        enough = 1e-3 * cells.weight[cells.missed].sum()
        for _ in range(steps):
            before = best
            for length in (1.0, 0.3):
                trial = curve._stepped(sums, counts, length)
                if (found := trial._objective(cells))[0] > best:
                    curve, (best, sums, counts) = trial, found
                    break
            if best - before < enough:
                break
        volume = np.log1p(sums[:, 3] * (curve.unit * curve.scale) ** 2).sum() / 2
        return curve, best - float(volume)

    def pooled(self) -> "Curve":
        """Only what the owners of the limits have in common."""
        centre, unit = (np.median(a, keepdims=True) for a in (self.centre, self.unit))
        odds = self.odds if self.per_feature else self.odds.mean(keepdims=True)
        return replace(self, centre=centre, unit=unit, position=np.array([self.common]), odds=odds)

    def for_new_owners(self, values: Floats) -> "Curve":
        """From a pooled curve, the start for the samples or features of another matrix."""
        own = values if self.per_feature else values.T
        centre, unit, lowest = _describe(own, self.centre[0], self.unit[0])
        if not self.per_feature:
            centre, unit = np.full(len(own), self.centre[0]), np.full(len(own), self.unit[0])
        odds = np.resize(self.odds, values.shape[1])
        return replace(self, centre=centre, unit=unit, position=(lowest - centre) / unit, odds=odds)

    def with_own_limits(self, cells: Cells, pooled: "Curve") -> "Curve":
        """A step for each owner, by its own cells alone."""
        _, sums, counts = self._objective(cells)
        slope, information, _ = self._for_positions(sums)
        odds = self.odds if self.per_feature else self._odds_given(counts, pooled.odds[0])
        return replace(self, position=self.position + self._bounded(slope / information), odds=odds)

    def with_own_shifts(self, cells: Cells, pooled: "Curve") -> "Curve":
        return self._shifted(self._objective(cells)[2], 1.0)

    def _shifted(self, counts: Floats, length: float) -> "Curve":
        if self.shift is None:
            return self
        unit = float(np.median(self.unit))
        pull = self._pull(self.shift / unit) / unit**2
        step = (counts[2] - pull * self.shift) / (counts[3] + pull)
        return replace(self, shift=self.shift + length * unit * np.clip(step / unit, -0.5, 0.5))

    def _odds_given(self, counts: Floats, common: float) -> Floats:
        odds: Floats = (counts[0] + self.prior_gaps) / (counts[1] + self.prior_gaps / common)
        return odds

    def _objective(self, cells: Cells) -> tuple[float, Floats, Floats]:
        found, owner = self.detection, cells.feature if self.per_feature else cells.sample
        floor = np.full(len(self.odds), _NO_FLOOR) if self.floor is None else self.floor
        shift = np.zeros(len(self.odds)) if self.shift is None else self.shift
        of_samples = np.array([self.odds, floor, shift])
        sums, counts = _score(cells, owner, found.limit, found.width, of_samples)
        totals = np.bincount(cells.sample, cells.weight, len(self.odds))
        distance = np.append(self.position - self.common, shift / np.median(self.unit)) / self.scale
        prior = -(self.freedom + 1) / 2 * np.log1p(distance**2 / self.freedom).sum()
        ratio = self.odds / self.odds.mean()
        prior += self.prior_gaps * np.log(ratio).sum()
        return float(sums[:, 0].sum() - totals @ np.log1p(self.odds) + prior), sums, counts

    def _pull(self, distance: Floats) -> Floats:
        """The precision of the normal prior that touches the Student t here."""
        return (self.freedom + 1) / (self.freedom * self.scale**2 + distance**2)

    def _for_positions(self, sums: Floats) -> tuple[Floats, Floats, Floats]:
        pull = self._pull(self.position - self.common)
        slope = sums[:, 1] * self.unit - pull * (self.position - self.common)
        return slope, sums[:, 3] * self.unit**2 + pull, pull

    def _bounded(self, step: Floats) -> Floats:
        """The likelihood is flat a few widths from a limit, so a long step would be a blind one."""
        return np.clip(step, -2 * self.width, 2 * self.width)

    def _stepped(self, sums: Floats, counts: Floats, length: float) -> "Curve":
        # Each limit touches only the width and the common position, so it is eliminated first.
        slope, information, pull = self._for_positions(sums)
        coupling = np.array([sums[:, 4] * self.unit, -pull])
        shared = np.linalg.solve(
            np.diag([sums[:, 5].sum(), pull.sum()])
            + np.eye(2)
            - coupling / information @ coupling.T,
            np.array([sums[:, 2].sum(), pull @ (self.position - self.common)])
            - coupling @ (slope / information),
        )
        shared /= max(1.0, 2 * np.abs(shared).max())
        shared[0] = np.clip(shared[0], *np.log(np.divide(_WIDTHS, self.width)))
        step = self._bounded((slope - shared @ coupling) / information)
        odds = self._odds_given(counts, max(counts[0].sum() / counts[1].sum(), 1e-6))
        return replace(
            self._shifted(counts, length),
            position=self.position + length * step,
            odds=self.odds * (odds / self.odds) ** length,
            width=self.width * math.exp(length * shared[0]),
            common=self.common + length * shared[1],
        )


def floors(values: Floats, centre: Floats, unit: Floats) -> Floats:
    """Just under a sample's least value, if a quarter of the features lie well below that."""
    least = np.fmin.reduce(values, axis=0) - _WIDTHS[0] * np.median(unit)
    return np.where(least > np.quantile(centre + unit, 0.25), least, _NO_FLOOR)


def _describe(
    values: Floats, usual_centre: float | None = None, usual_unit: float | None = None
) -> tuple[Floats, Floats, Floats]:
    """A robust centre, an sd that is never zero, and the 2% quantile of each row's values."""
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=1) - 1, 0)
    places = np.outer(last, [0.02, 0.07, 0.5, 0.93]).round().astype(int)
    lowest, low, median, high = np.take_along_axis(np.sort(values, axis=1), places, axis=1).T
    # The 7% and 93% quantiles of a normal are three standard deviations apart.
    centre, unit, is_seen = (low + median + high) / 3, (high - low) / 3, ~np.isnan(median)
    is_known = (unit > 0) & (last > 2)
    if usual_centre is None or usual_unit is None:
        usual_centre = float(np.nanmedian(centre))
        usual_unit = float(np.median(unit[is_known]) if is_known.any() else np.nanstd(values) or 1)
    centre = np.where(is_seen, centre, usual_centre)
    return centre, np.where(is_known, unit, usual_unit), np.where(is_seen, lowest, centre)
