"""Least trimmed squares for many lines at once, by concentration steps from fixed starts."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from arraywise_core import Floats, Ints
from arraywise_plugins.lts_rsvd import kernels
from arraywise_plugins.lts_rsvd.regression import Basis, Scales, Weights
from arraywise_plugins.lts_rsvd.spread import order_statistic

# Once the noise is known, residuals within this many times it are never trimmed.
_TOLERATED = 2.5
# In short lines bad cells have the leverage to hide, so those get more starts: if they have at
# most the first number of cells and lose any, or the second and are still not explained.
_SHORT_LINE, _MIDDLING_LINE = 30, 80
_SUBSET_STARTS = 24
_STEPS_FROM_START, _LAST_STEPS = 2, 3
_PRIOR_FREEDOM = 20
# With fewer cells than this a step is mostly Python's overhead, so starts are tried together.
_CELLS_AT_ONCE = 30_000


class _Trial(NamedTuple):
    kept: Weights
    edge: Floats
    """The largest absolute residual among the covered cells."""
    loss: Floats

    def adopt(self, trial: "_Trial", lines: Ints) -> Ints:
        """Take over a trial of some lines where it is better, and return those lines."""
        better = trial.loss < self.loss[lines] * (1 - 1e-6)
        improved = lines[better]
        self.kept[improved] = trial.kept[better]
        self.edge[improved] = trial.edge[better]
        self.loss[improved] = trial.loss[better]
        return improved


class _Search:
    def __init__(self, y: Floats, basis: Basis, noise: float) -> None:
        self.y, self.basis, self.all_lines = y, basis, np.arange(len(y))
        self.counts, self.covered = basis.coverage_counts(y)
        if not noise:
            # With no noise to judge by, only a clear majority of cells rules out an exact fit.
            majority = np.minimum((self.counts + basis.design.shape[1] + 1) // 2, self.counts)
            self.covered = np.maximum(self.covered, majority)
        self.noise = noise
        self.unit = np.where(basis.weight > 0, basis.scale, np.nan)
        self.tolerated = max(_TOLERATED * noise, basis.floor)

    def residuals(self, kept: Weights, lines: Ints) -> tuple[Floats, Floats]:
        y = self.y if np.array_equal(lines, self.all_lines) else self.y[lines]
        coefficients = self.basis.regress(y, kept)[0]
        fitted = coefficients @ self.basis.design.T
        return np.subtract(y, fitted, out=fitted), coefficients[:, : self.basis.rank]

    def densest(self, values: Floats, lines: Ints) -> Weights:
        """The cells where the values lie closest together; one-sided outliers shift a median."""
        ordered = np.sort(values + 0 * self.unit, axis=1)
        middles = kernels.shortest_halves(ordered, self.counts[lines], self.covered[lines])
        return self.trim(values - middles[:, None], lines).kept

    def trim(self, residuals: Floats, lines: Ints) -> _Trial:
        residuals /= self.unit
        sizes = np.abs(residuals, out=residuals)
        edge = np.nan_to_num(order_statistic(sizes, self.covered[lines]))
        # The margin keeps cells that tie with the edge but for rounding.
        limit = np.maximum(edge * (1 + 1e-9), self.tolerated)
        kept = (sizes <= limit[:, None]).astype(np.float32)
        capped = np.fmin(sizes, limit[:, None], out=sizes)
        gaps = sizes.shape[1] - self.counts[lines]
        return _Trial(kept, edge, np.vecdot(capped, capped) - gaps * limit**2)

    def concentrate(self, kept: Weights, lines: Ints, steps: int) -> _Trial:
        for _ in range(steps):
            residuals, markers = self.residuals(kept, lines)
            trial = self.trim(residuals, lines)
            kept = trial.kept
        # Between fits that trim as many cells, the more ordinary markers win: a Student prior.
        squares = np.vecdot(markers @ self.basis.penalty, markers) / self.basis.noise.typical**2
        surprise = (_PRIOR_FREEDOM + self.basis.rank) * np.log1p(squares / _PRIOR_FREEDOM)
        return trial._replace(loss=trial.loss + self.noise**2 * surprise)

    def improve(self, best: _Trial, start: Weights, lines: Ints, steps: int) -> Ints:
        """Try a start for some lines, and return those for which it was better."""
        return best.adopt(self.concentrate(start, lines, steps), lines)

    def try_subsets(self, best: _Trial, observed: Weights, lines: Ints) -> None:
        width, together = observed.shape[1], max(_CELLS_AT_ONCE // observed.size, 1)
        for subsets in np.split(_subsets(width), range(together, _SUBSET_STARTS, together)):
            starts = (subsets[:, None] * observed).reshape(-1, width)
            trials = self.concentrate(starts, np.tile(lines, len(subsets)), _STEPS_FROM_START)
            for first in range(0, len(starts), len(lines)):
                trial = _Trial._make(part[first : first + len(lines)] for part in trials)
                best.adopt(trial, lines)


def trimmed_start(y: Floats, basis: Basis, noise: float) -> tuple[Weights, Scales]:
    """The cells that least trimmed squares keeps, and each line's raw scale.

    `noise` is that of a typical line, or 0 if it is not known yet.
    """
    search, terms = _Search(y, basis, noise), basis.design.shape[1]
    counts, lines = search.counts, search.all_lines
    observed = (y == y).astype(np.float32)
    best = search.concentrate(search.densest(search.residuals(observed, lines)[0], lines), lines, 1)
    if len(doubtful := np.flatnonzero(2 * best.edge > search.tolerated)):
        search.improve(best, search.densest(y[doubtful], doubtful), doubtful, _STEPS_FROM_START)
    is_short = (counts <= _SHORT_LINE) & (best.kept.sum(axis=1) < counts)
    is_unexplained = best.edge > search.tolerated * np.exp(2 * basis.noise.variation)
    is_unexplained &= counts <= _MIDDLING_LINE
    if noise and len(doubtful := np.flatnonzero(is_short | is_unexplained)):
        search.try_subsets(best, observed[doubtful], doubtful)
    for _ in range(_LAST_STEPS if noise else 1):
        if len(lines):
            lines = search.improve(best, best.kept[lines], lines, 1)
            lines = lines[2 * best.edge[lines] > search.tolerated]

    # The edge as a Gaussian quantile, with a factor for small samples like Rousseeuw and Leroy's.
    freedom = np.maximum(counts - terms, 0).astype(np.float64)
    share = np.maximum(search.covered - terms, 0.5) / (freedom + 1)
    raw = best.edge / ndtri(0.5 + share / 2) * (1 + min(terms, 5) / (freedom + 1))
    if noise:
        # Bad cells inflate this, and a scale that starts too high takes them in for good. One that
        # starts too low just grows.
        raw = np.clip(noise * np.exp(2 * basis.noise.variation), raw / 2, raw)
    return best.kept, Scales(raw, freedom / 2, raw, freedom)


def _subsets(cells: int) -> Weights:
    """Halves of the cells, the same on every run."""
    alternate = np.tile(np.arange(cells) % 2, (_SUBSET_STARTS // 2, 1))
    halves = np.random.default_rng(0).permuted(alternate, axis=1)
    return np.concatenate([halves, 1 - halves]).astype(np.float32)
