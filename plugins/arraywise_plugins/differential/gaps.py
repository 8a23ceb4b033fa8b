"""What the gaps say of each comparison, by the detection curve of `missingness`.

A feature's gaps follow its apparent level: its level, less an offset of its own. That is unknown,
so it is put on a grid. Where both sides have values, the gaps give a score for the difference.
Where one side has none, they give the chance of that.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from arraywise_core import Bools, Floats, Ints, Matrix
from arraywise_plugins.differential.design import Design
from arraywise_plugins.missingness import Missingness
from arraywise_plugins.missingness.blocks import members_of, renumbered

_GRID, _WIDTHS_SPANNED = 96, 5
# After the grid come states in which a feature is lost at one of these rates, whatever its level.
_RATES = (np.arange(24) + 0.5) / 24
_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_FEWEST_FOR_ON_OFF = 2
_BOUND_CHANCE = 0.05
_ROWS_FOR_SHARE, _ROWS_AT_ONCE = 20_000, 512
_DEEPEST = 300  # a log; products below this are subnormal numbers, which are slow


class _Rows(NamedTuple):
    """In the samples of one comparison."""

    seen: Bools
    missed: Floats
    """Without the gaps of a side that has no value."""
    level: Floats
    counts: Ints


@dataclass(frozen=True)
class GapEvidence:
    """By row, for one comparison."""

    score: Floats
    """The slope of the gaps' log likelihood in the difference, at a difference of 0."""
    information: Floats
    on_off: Bools
    p_value: Floats
    """This and the next two have entries for the on/off rows only."""
    bound: Floats
    se: Floats


@dataclass(frozen=True)
class Gaps:
    values: Floats
    sd: Floats
    missed: Floats
    """1 at a gap that may be a low value, and 0 at one that is known to be something else."""
    grid: Floats
    missing: Floats
    """Grid by samples: the chance of a gap."""
    offset_variance: float
    spread: float
    """Of the curve for one feature, with a typical feature's noise."""

    @classmethod
    def of(cls, matrix: Matrix, sd: Floats, design: Design) -> "Gaps":
        """`matrix` is levelled, and `sd` is each row's noise."""
        is_gap = np.isnan(matrix.values)
        missed = is_gap if matrix.at_random is None else is_gap & ~matrix.at_random
        level = np.nanmean(matrix.values, axis=1, keepdims=True)
        variance = float(np.median(sd[is_gap.any(axis=1)]) ** 2)
        model = _missingness(matrix, level, variance, design)
        weights = missed.astype(float)
        if len(model.loss_rate):
            weights *= 1 - model.lost(missed, level, variance)

        whole, samples = model.detection, np.arange(matrix.shape[1])
        width = float(np.median(whole.width))
        reach = _WIDTHS_SPANNED * np.sqrt(width**2 + variance)
        grid = np.linspace(whole.limit.min() - reach, whole.limit.max() + reach, _GRID)
        own = replace(whole, width=whole.width * np.sqrt(1 - model.clumping))
        missing = np.clip(own.missing(samples, samples, grid[:, None], variance), 1e-9, 1 - 1e-9)
        spread = np.sqrt(width**2 * (1 - model.clumping) + variance)
        return cls(matrix.values, sd, weights, grid, missing, model.clumping * width**2, spread)

    def evidence(self, side: Floats, adjusted: Floats, drift: float) -> GapEvidence:
        """`side` and `adjusted` are one comparison's columns of the design's arrays, and `drift` is
        the variance of the drift between its sides."""
        used = np.flatnonzero(side)
        values, missed, missing = (a[:, used] for a in (self.values, self.missed, self.missing))
        seen, side, adjusted = ~np.isnan(values), side[used], adjusted[used]
        above, below = (np.count_nonzero(seen[:, at], axis=1) for at in (side > 0, side < 0))
        counts, on_both = above + below, np.minimum(above, below) > 0
        level = np.nansum(values, axis=1) / np.maximum(counts, 1)
        on_off = ~on_both & (counts >= _FEWEST_FOR_ON_OFF)
        absent = (on_off[:, None] & ((side > 0) == (above == 0)[:, None])) * missed
        on_off &= absent.sum(axis=1) > 0.5

        states = np.vstack([missing, np.repeat(_RATES[:, None], len(used), axis=1)])
        has_gaps = on_both & missed.any(axis=1)
        follows_level, place, belief = self._belief(
            _Rows(seen, missed - absent, level, counts), states, on_both, has_gaps, on_off
        )

        score, information = np.zeros((2, len(level)))
        rows = np.flatnonzero(has_gaps)
        at = np.rint(place[rows]).astype(int)
        slope = -np.gradient(missing, self.grid, axis=0)[at] * follows_level[rows, None]
        score[rows], information[rows] = _score(
            seen[rows], missed[rows], missing[at], slope, adjusted, drift
        )

        # Absences count for less as far as a covariate also sets that side apart.
        share = min(1, np.sum(adjusted**2) / np.sum((side - side.mean()) ** 2))
        chance = np.exp(share * absent[on_off] @ np.log(states).T)
        blur = np.exp(
            -0.5 * np.subtract.outer(self.grid, self.grid) ** 2 / (drift + 1e-9 * self.spread**2)
        )
        chance[:, :_GRID] = chance[:, :_GRID] @ (blur / blur.sum(axis=0))
        p_value = np.minimum(2 * (belief * chance).sum(axis=1), 1)
        drop = self._least_drop(place[on_off], chance[:, :_GRID], level[on_off])
        variance = self.sd[on_off] ** 2 / counts[on_off]
        variance += self.spread**2 / absent[on_off].sum(axis=1)
        bound, se = np.where(above[on_off] > 0, drop, -drop), np.sqrt(variance)
        step = side[side > 0].mean() - side[side < 0].mean()
        return GapEvidence(score, information, on_off, p_value, bound / step, se / step)

    def _belief(
        self, rows: _Rows, states: Floats, on_both: Bools, wanted: Bools, on_off: Bools
    ) -> tuple[Floats, Floats, Floats]:
        """The posterior chance that a row's gaps follow its level, and its mean place on the grid
        if so: in the `wanted` and on/off rows. And the on/off rows' posterior over the `states`.

        Most features' offsets are normal. Some features are erratic, and have any share of gaps at
        any level; without those, their gaps would pass for switching whenever they lined up.
        """
        level, count = rows.level, len(rows.level)
        by_offset = 1e-12 - np.gradient(self.missing.mean(axis=1))
        erratic = np.append(by_offset / by_offset.sum(), np.ones(len(_RATES)) / len(_RATES)) / 2
        step = self.grid[1] - self.grid[0]
        variance = self.offset_variance + self.sd**2 / np.maximum(rows.counts, 1) + step**2 / 2
        centre = np.clip(level, self.grid[0], self.grid[-1])

        def joint(at: Ints) -> tuple[Floats, Floats]:
            """Of each state and these rows' gaps, if they are usual and if they are erratic."""
            logs = rows.missed[at] @ np.log(states).T + rows.seen[at] @ np.log1p(-states).T
            likelihood = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -_DEEPEST))
            usual = (self.grid - centre[at, None]) ** 2 / (2 * variance[at, None])
            usual = np.exp(-np.minimum(usual, _DEEPEST))
            return likelihood[:, :_GRID] * usual / usual.sum(axis=1)[:, None], likelihood * erratic

        # For each kind of row: the likelihood, its part on the grid, and that times the place.
        moments, sampled = np.ones((2, count, 3)), on_both.copy()
        sampled[np.arange(count) % -(-count // _ROWS_FOR_SHARE) > 0] = False
        on_grid = np.arange(len(states)) < _GRID
        powers = np.column_stack([np.ones(len(states)), on_grid, on_grid * np.arange(len(states))])
        needed = np.flatnonzero(sampled | wanted | on_off)
        for at in np.array_split(needed, len(needed) // _ROWS_AT_ONCE + 1):
            moments[:, at] = [part @ powers[: part.shape[1]] for part in joint(at)]
        odds = moments[1, :, 0] / (moments[0, :, 0] + 1e-100)

        centres = np.quantile(level[rows.counts > 0] if rows.counts.any() else level, _QUANTILES)
        share = _erratic_share(odds, level, centres, sampled, prior_rows=1)
        # Gaps on the side that has the feature show that it comes and goes for other reasons.
        among_on_off = _erratic_share(odds, level, centres, on_off, prior_rows=0)
        share = np.where(on_off, np.maximum(share, among_on_off), share)[:, None]
        total, followed, placed = ((1 - share) * moments[0] + share * moments[1]).T
        usual, belief = joint(np.flatnonzero(on_off))
        belief *= share[on_off]
        belief[:, :_GRID] += (1 - share[on_off]) * usual
        return followed / total, placed / (followed + 1e-300), belief / total[on_off, None]

    def _least_drop(self, place: Floats, chance: Floats, level: Floats) -> Floats:
        """How much lower the absent side must be before its absence is plausible."""
        apparent = np.interp(place, np.arange(_GRID), self.grid)
        apparent += np.maximum(level - self.grid[-1], 0)
        drops = np.empty(len(level))
        for row, curve in enumerate(chance):
            here = np.interp(apparent[row], self.grid, curve)
            plausible = here + _BOUND_CHANCE * (curve[0] - here)
            drops[row] = apparent[row] - np.interp(-plausible, -curve, self.grid)
        # Below the lowest value, the curve is guesswork.
        return np.maximum(np.minimum(drops, level - np.nanmin(self.values)), 1e-3 * self.spread)


class _ByLevel(Missingness):
    """All cells of a row have one mean here, so their chances can be read from a table."""

    def cell_logs(self, missed: Bools, mean: Floats, variance: Floats | float) -> Floats:
        if len(missed) <= 2 * _GRID:
            return super().cell_logs(missed, mean, variance)
        levels, size = np.linspace(mean[:, 0].min(), mean[:, 0].max(), _GRID), missed.shape[1]
        outcomes = np.repeat([False, True], _GRID)[:, None].repeat(size, axis=1)
        table = super().cell_logs(outcomes, np.tile(levels, 2)[:, None], float(np.max(variance)))
        at = np.searchsorted((levels[1:] + levels[:-1]) / 2, mean[:, :1]) + _GRID * missed
        return np.asarray(table.reshape(len(table), -1).take(at * size + np.arange(size), axis=1))


def _missingness(matrix: Matrix, level: Floats, variance: float, design: Design) -> Missingness:
    """Absences from whole groups are what is tested. They must neither bend the curve, nor be
    excused as the losses of a batch."""
    fit = partial(_ByLevel.fit, matrix.values, level, variance, at_random=matrix.at_random)
    model = fit(batches=matrix.batches)
    if matrix.batches is not None:
        return model
    group, sizes = design.alike, np.bincount(design.alike)
    inside = members_of(model.block).T @ members_of(group)
    is_batch = np.asarray(((inside > 0) & (inside < sizes)).any(axis=1))
    if not is_batch.any():
        model = fit(batches=list(map(str, group)))
        is_batch = np.zeros(len(model.loss_rate), bool)
    block = renumbered(model.block, is_batch)
    return replace(model, block=block, loss_rate=model.loss_rate[is_batch])


def _erratic_share(
    odds: Floats, level: Floats, centres: Floats, rows: Bools, prior_rows: int
) -> Floats:
    """At each row's level, by EM on `rows` in bins about `centres`. `odds` is each row's
    likelihood ratio for being erratic."""
    bins, count = np.searchsorted((centres[1:] + centres[:-1]) / 2, level[rows]), len(centres)
    share, sizes = np.full(count, 0.05), np.bincount(bins, minlength=count)
    for _ in range(20):
        is_erratic = 1 - 1 / (1 + odds[rows] * (share / (1 - share))[bins])
        share = (np.bincount(bins, is_erratic, count) + prior_rows) / (sizes + 1 + prior_rows)
    return np.asarray(np.interp(level, centres, share))


def _score(
    seen: Bools, missed: Floats, missing: Floats, slope: Floats, side: Floats, drift: float
) -> tuple[Floats, Floats]:
    """The efficient score of a binary regression of the gaps on `side`, and its information."""
    if_seen, if_missed = slope / (1 - missing), slope / missing
    weights = (seen + missed) * if_seen * if_missed + 1e-300
    centred = side - (weights @ side / weights.sum(axis=1))[:, None]
    score = (centred * (seen * if_seen - missed * if_missed)).sum(axis=1)
    information = (weights * centred**2).sum(axis=1)
    # Where the limit is higher, the values that pass it are higher too. This takes that back.
    among_seen = side - (seen @ side / seen.sum(axis=1))[:, None]
    truncation = (seen * among_seen * if_seen).sum(axis=1)
    dispersion = 1 + information * drift
    return score / dispersion - truncation, information / dispersion
