"""Cells held out of a fit, and what their errors say of the form, the shifts and the sd."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from arraywise_core import Block, Bools, Floats, Ints, RowBlocks
from arraywise_plugins.bayes_spectral.censoring import Censoring, Layout, gaps_of
from arraywise_plugins.bayes_spectral.gaps import Columns, Conditional, Gaps
from arraywise_plugins.bayes_spectral.refinements import stacking

# Few enough that the fit hardly notices, and enough to measure a gain of a part in a thousand.
_SHARE, _MOST_CELLS = 0.06, 40_000
# A small matrix gives up to twice that share, to reach this many.
_WANTED_CELLS = 1200
# One wild value should not widen every interval: squared standard errors are cut off here.
_LARGEST_SQUARE = 25.0
# The model's own variances count as this many held-out cells.
_PRIOR_CELLS = 3
# So many gross errors may be slips, of which the gaps need have none.
_SLIPS = 10
# Factors win if their squared error is within this factor of the other form's. The refinements
# were weighed on the very cells that judge them, which gains about so many cells. Tuned.
_SIMPLICITY, _LUCK = 1.02, 15
# Of the log of the factor, which is left free, and of the two slopes, as seen on large matrices.
_PRIOR_SD = np.array([100.0, 0.2, 0.3])


def choose_cells(values: Floats, rng: np.random.Generator, layout: Layout | None = None) -> Ints:
    """Flat positions in ascending order, which leave every row a value and every column two."""
    seen = ~np.isnan(values)
    observed = np.flatnonzero(seen)
    usual = int(np.ceil(_SHARE * len(observed)))
    size = min(np.clip(_WANTED_CELLS, usual, 2 * usual), _MOST_CELLS, len(observed))
    cells = np.sort(rng.choice(observed, size, replace=False))
    if layout and layout.is_turned and layout.lost.any():
        cells = _like_losses(cells, seen, layout, rng)
    for axis, fewest in ((1, 1), (0, 2)):
        at = np.divmod(cells, values.shape[1])[1 - axis]
        left = seen.sum(axis=axis) - np.bincount(at, minlength=values.shape[1 - axis])
        cells = cells[left[at] >= fewest]
    return cells


def _like_losses(cells: Ints, seen: Bools, layout: Layout, rng: np.random.Generator) -> Ints:
    """Trades single cells for a feature's values in a whole block, in the share that the gaps do.

    Where the samples are the rows, a single cell is predicted with its feature's batch effect,
    learnt from the rest of the block. A lost feature has no such help.
    """
    share = layout.lost[:, layout.block].sum() / np.count_nonzero(~seen)
    is_whole = rng.random(layout.lost.shape) < share * len(cells) / np.count_nonzero(seen)
    is_whole[:, -1] = False
    whole = np.flatnonzero(is_whole[:, layout.block].T & seen)
    return np.union1d(whole, cells[rng.random(len(cells)) >= share])


def covariates(found: Conditional, gaps: Gaps, columns: Columns) -> Floats:
    """What a gap's error may depend on beyond its variance: its row's scale, and its level."""
    level = (found.fills - columns.mean[gaps.columns]) / columns.sd[gaps.columns]
    return np.array([np.log(found.scale)[gaps.rows], np.clip(level, -2.5, 2.5)])


class Calibration(NamedTuple):
    """Multiplies a variance by `factor * exp(slopes @ covariates)`."""

    factor: float
    slopes: Floats
    ignorance: float
    """The share of its column's variance that is added, because few cells tested the model."""
    error_factor: float
    """Turns the mean variance of some gaps into their mean squared error."""

    def apply(self, variance: Floats, covariates: Floats) -> Floats:
        return self.factor * variance * np.exp(self.slopes @ covariates)


def gross_variance(values: Floats, winsorised: Floats, columns: Columns) -> float:
    """What recurring gross errors add to a cell's mean square. Held-out cells lack them."""
    if winsorised is values:
        return 0.0
    excess = (values - columns.mean) ** 2 - (winsorised - columns.mean) ** 2
    excess = np.sort(excess[~np.isnan(excess)])
    return float(np.minimum(excess, excess[-_SLIPS:][0]).mean())


class HeldOut(NamedTuple):
    """What a form, fitted without them, says of some cells. They run along the last axes."""

    errors: Floats
    variance: Floats
    covariates: Floats
    units: Floats
    terms: dict[str, Floats]
    """Those that each refinement proposes."""

    @classmethod
    def of(
        cls, blocks: RowBlocks, cells: Ints, truth: Floats, columns: Columns, *model: Any
    ) -> "HeldOut":
        parts = blocks.map(_predict, cells, columns, *model)
        terms = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
        found, units = terms.pop("form"), columns.units[cells % len(columns.sd)]
        return cls(truth - found[0], found[1], found[2:], units, terms)

    def weigh(self, names: Iterable[str]) -> dict[str, Floats]:
        proposed = {name: self.terms[name] for name in names if name in self.terms}
        return stacking.weigh(proposed, self.errors, self.variance)

    def errors_with(self, weights: Mapping[str, Floats]) -> Floats:
        return self.errors - sum(pair @ self.terms[name] for name, pair in weights.items())

    def is_as_good_as(self, refined: "HeldOut", weights: Mapping[str, Floats]) -> bool:
        # Dividing by the sd keeps a wild row from deciding alone.
        trust = 1 / (self.units * np.sqrt(self.variance + refined.variance))
        own, other = trust @ self.errors**2, trust @ refined.errors_with(weights) ** 2
        return bool(own < other * (_SIMPLICITY + _LUCK / (len(trust) + _LUCK)))

    def calibrate(
        self, weights: Mapping[str, Floats], final: "HeldOut", gross: float
    ) -> Calibration:
        """What makes intervals cover, by a gamma regression of the squared standard errors.

        `final` has the same cells under the final fit, which has seen them. Its variances alone
        would give intervals that are too wide, and those of the first fit too narrow.
        """
        errors, count = self.errors_with(weights), len(self.errors)
        if not errors.any():
            return Calibration(1.0, np.zeros(2), 0.5**count, 1.0)
        squares = errors**2 / (np.sqrt(self.variance) * np.sqrt(final.variance))
        design, prior = np.vstack([np.ones(count), final.covariates]), np.diag(_PRIOR_SD**-2)
        # Heavy tails make a squared error about twice as variable as a normal one's.
        inverse, typical = np.linalg.inv(design @ design.T / 4 + prior), _typical(squares)
        logs = np.zeros(3)
        for _ in range(8):
            ratios = np.minimum(squares / typical * np.exp(-logs @ design), _LARGEST_SQUARE)
            logs += np.clip(inverse @ (design @ (ratios - 1) / 4 - prior @ logs), -0.5, 0.5)
        # As a Student t allows for an estimated variance.
        factor = _typical(squares * np.exp(-logs[1:] @ final.covariates)) * (1 + 4 / (count + 4))
        found = Calibration(max(factor, 1e-6), logs[1:], 0.5**count, 1.0)
        ratio = np.mean(errors**2 + gross) / found.apply(final.variance, final.covariates).mean()
        return found._replace(error_factor=(count * ratio + _PRIOR_CELLS) / (count + _PRIOR_CELLS))


def _predict(
    block: Block,
    cells: Ints,
    columns: Columns,
    form: stacking.Form,
    censoring: Censoring | None,
    shifts: dict[str, stacking.Shift],
) -> dict[str, Floats]:
    gaps, own = gaps_of(block, censoring), cells - block.start * block.values.shape[1]
    found, terms = stacking.propose(form, gaps, shifts)
    terms["form"] = np.vstack([found.fills, found.variance, covariates(found, gaps, columns)])
    at = np.searchsorted(gaps.flat, own[(own >= 0) & (own < block.values.size)])
    return {name: entry[:, at] for name, entry in terms.items()}


def _typical(squares: Floats) -> float:
    mean = squares.mean()
    for _ in range(3):
        mean = np.minimum(squares, _LARGEST_SQUARE * mean).mean()
    return float(mean)
