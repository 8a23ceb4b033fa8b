"""Cells held out of a fit, and what their errors say of the model's variances."""

from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Floats, Ints
from arraywise_plugins.bayes_spectral.gaps import Gaps

# Few enough that the fit hardly notices, and enough to measure a gain of a part in a thousand.
_SHARE_IN_FOLD = 0.06
_MOST_CELLS = 40_000
# Small matrices are fitted several times, to reach this many.
_WANTED_CELLS = 1500
# One wild value should not widen every interval: squared standard errors are cut off here.
_LARGEST_SQUARE = 25.0
# The model's own variances count as this many held-out cells.
_PRIOR_CELLS = 3
_CELLS_FOR_QUANTILE = 300
_POWERS = np.linspace(-0.8, 0.2, 11)
_POWER_SD = 0.2


def choose_folds(values: Floats, most_folds: int, rng: np.random.Generator) -> list[Ints]:
    """At least one list, maybe empty, of flat positions in ascending order.

    Each leaves a value in every row, and two in every column.
    """
    seen = ~np.isnan(values)
    observed = np.flatnonzero(seen)
    size = min(int(np.ceil(_SHARE_IN_FOLD * len(observed))), _MOST_CELLS)
    count = min(most_folds, -(-_WANTED_CELLS // size), len(observed) // size)
    folds = []
    for picked in rng.choice(len(observed), (count, size), replace=False):
        cells = np.sort(observed[picked])
        for axis, fewest in ((1, 1), (0, 2)):
            at = np.divmod(cells, values.shape[1])[1 - axis]
            left = seen.sum(axis=axis) - np.bincount(at, minlength=values.shape[1 - axis])
            cells = cells[left[at] >= fewest]
        folds.append(cells)
    return folds


def positions_of(hidden: Ints, block: Block, gaps: Gaps) -> Ints:
    """Which of a block's gaps are among the `hidden` cells of the whole sample."""
    own = hidden - block.start * block.values.shape[1]
    positions: Ints = np.searchsorted(gaps.flat, own[(own >= 0) & (own < block.values.size)])
    return positions


class Calibration(NamedTuple):
    """Corrects a variance, and how much it follows the scale of its row."""

    factor: float = 1.0
    power: float = 0.0
    ignorance: float = 0.0
    """The share of its column's variance that is added, because few cells tested the model."""

    def apply(self, variance: Floats, scale: Floats) -> Floats:
        return self.factor * variance * scale**self.power


def calibrate(
    errors: Floats, earlier: Floats, variance: Floats, scale: Floats
) -> tuple[Calibration, float]:
    """What makes intervals cover, and the mean squared error over the mean corrected variance.

    `earlier` is each cell's variance under the fit that made the error, and `variance` that under
    the final fit, which has seen the cell. Alone, the first gives intervals that can be too narrow,
    and the second too wide.
    """
    if not errors.any():
        return Calibration(ignorance=0.5 ** len(errors)), 1.0
    squares, logs = errors**2 / (np.sqrt(earlier) * np.sqrt(variance)), np.log(scale)
    trust = len(errors) / (len(errors) + _PRIOR_CELLS)
    losses = [
        len(errors) * np.log(_typical(squares * np.exp(-power * logs)))
        + power * logs.sum()
        + (power / _POWER_SD) ** 2
        for power in _POWERS
    ]
    power = float(_POWERS[np.argmin(losses)])
    squares *= np.exp(-power * logs)
    factor = _typical(squares)
    if len(errors) >= _CELLS_FOR_QUANTILE:
        # Errors are seldom normal: go halfway to the factor under which 95% intervals just cover.
        factor = np.sqrt(factor * max(np.quantile(squares, 0.95) / 1.96**2, factor / 4))
    # Shrunk as a log, because on noise-free data the factor is rightly tiny.
    found = Calibration(float(max(factor, 1e-6) ** trust), power, 0.5 ** len(errors))
    return found, float((np.sum(errors**2) / found.apply(variance, scale).sum()) ** trust)


def _typical(squares: Floats) -> float:
    mean = squares.mean()
    for _ in range(3):
        mean = np.minimum(squares, _LARGEST_SQUARE * mean).mean()
    return float(mean)
