"""Standardises the matrix, and transposes it if it is wide.

The start and the alternation see only this tall matrix: their rows are the samples if there are
more samples than features. Each row is fitted in its block, and only the columns' sums travel.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Bools, Context, Floats, Ints, Matrix, RowBlocks
from arraywise_plugins.jit import frozen, summing_kernel
from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.spread import MAD_TO_SD, row_medians
from arraywise_plugins.lts_rsvd.spread import median as median_of

_MEAN_DEVIATION_TO_SD = 1.2533
# Noise below this share of the data's spread, or this many units in the last place, is rounding.
_RESOLUTION = 1e-6
_ROUNDING = 64 * np.finfo(np.float64).eps
# Squares of standardised values must not overflow.
_LARGEST_VALUE = 1e30
_SAMPLE_CELLS = 60_000
_SAMPLE_ROWS = (300, 1000)
# A block's temporaries should stay in the cache. But each block returns sums for all the
# columns, which must not outweigh its own work.
_CELLS_IN_BLOCK, _ROWS_IN_WIDE_BLOCK = 110_000, 400


class Margin(NamedTuple):
    """What is known of the rows, or of the columns, before the fit."""

    shift: Floats
    unit: Floats
    usable: Bools
    """False for a feature with no spread: it is fitted, but has no say in the fit of the others."""

    @classmethod
    def neutral(cls, size: int) -> "Margin":
        return cls(np.zeros(size), np.ones(size), np.ones(size, bool))

    def take(self, index: slice | Ints | Bools) -> "Margin":
        return Margin(self.shift[index], self.unit[index], self.usable[index])


def standardised(values: Floats, rows: Margin, columns: Margin, level: Floats) -> Floats:
    values = frozen(np.ascontiguousarray(values))
    return _standardise(values, rows.shift, rows.unit, columns.shift, 1 / columns.unit, level)


@summing_kernel
def _standardise(
    values: Floats,
    row_shift: Floats,
    row_unit: Floats,
    shift: Floats,
    factor: Floats,
    level: Floats,
) -> Floats:
    out = np.empty(values.shape)
    for i in range(values.shape[0]):
        own_shift, own_factor = row_shift[i], 1 / row_unit[i]
        for j in range(values.shape[1]):
            y = (values[i, j] - (own_shift + shift[j])) * (own_factor * factor[j]) - level[j]
            y = _LARGEST_VALUE if y > _LARGEST_VALUE else y
            out[i, j] = -_LARGEST_VALUE if y < -_LARGEST_VALUE else y
    return out


@dataclass(frozen=True)
class Tall:
    blocks: RowBlocks
    is_transposed: bool
    rows: Margin
    columns: Margin
    sample: Floats
    """Some of the rows, as given."""
    sampled: Ints
    floor: float
    is_sparse: bool
    """Whether most features hold one value in most of their cells."""
    medians: Floats
    """Of each feature."""

    @property
    def features(self) -> Margin:
        return self.columns if self.is_transposed else self.rows

    @property
    def samples(self) -> Margin:
        return self.rows if self.is_transposed else self.columns

    @classmethod
    def of(cls, matrix: Matrix, options: LtsOptions, context: Context) -> "Tall":
        row_count, column_count = matrix.shape
        is_transposed = column_count > row_count
        blocks = _small_blocks(matrix, context)
        median, mad, deviation = np.concatenate(blocks.map(_summarise), axis=1)
        is_sparse = bool(np.count_nonzero(deviation) > 2 * np.count_nonzero(mad))
        usable = (deviation if is_sparse else mad) > 0
        spread = np.where(mad > 0, mad, deviation)
        if usable.any():
            typical = median_of(spread[usable])
        else:
            typical = float(np.ptp(median) or np.abs(median).max() or 1.0)
        # Rows with no spread have to make up the numbers if the others cannot carry the rank.
        usable |= np.count_nonzero(usable) <= (options.rank or 1)
        unit = (
            np.where(spread > 0, spread, typical) if options.scale else np.full(row_count, typical)
        )
        floor = max(_RESOLUTION, _ROUNDING * median_of(np.abs(median) / unit))

        if is_transposed:
            matrix = matrix.transposed()
            blocks = _small_blocks(matrix, context)
        size = int(np.clip(_SAMPLE_CELLS // matrix.shape[1], *_SAMPLE_ROWS))
        size = max(size, 4 * (options.rank or 0))
        picked = pick(np.ones(column_count, bool) if is_transposed else usable, size)
        sample = np.asarray(matrix.values[picked])
        features = Margin(median * (options.center in ("row", "both")), unit, usable)
        samples = Margin.neutral(column_count)
        if options.center == "grand":
            samples.shift[:] = np.nanmedian(sample)
        elif options.center in ("column", "both") and is_transposed:
            samples.shift[:] = np.concatenate(blocks.map(_medians, features.shift))
        elif options.center in ("column", "both"):
            centred = sample - features.shift[picked, None]
            unseen = np.isnan(sample).all(axis=0)
            samples.shift[:] = np.where(unseen, np.nanmedian(centred), row_medians(centred.T))
        rows, columns = (samples, features) if is_transposed else (features, samples)
        return cls(blocks, is_transposed, rows, columns, sample, picked, floor, is_sparse, median)


def pick(eligible: Bools, count: int) -> Ints:
    """At most `count` positions, the same on every run. A stride could alias a design."""
    positions = np.flatnonzero(eligible)
    if len(positions) <= count:
        return positions
    return np.sort(np.random.default_rng(0).choice(positions, count, replace=False))


def _small_blocks(matrix: Matrix, context: Context) -> RowBlocks:
    return context.row_blocks(matrix, max(_CELLS_IN_BLOCK // matrix.shape[1], _ROWS_IN_WIDE_BLOCK))


def _medians(block: Block, shift: Floats) -> Floats:
    return row_medians(block.values - shift)


def _summarise(block: Block) -> Floats:
    median = row_medians(block.values)
    deviations = np.abs(block.values - median[:, None])
    mad = MAD_TO_SD * row_medians(deviations)
    fallback = mad.copy()
    if not mad.all():
        fallback[mad == 0] = _MEAN_DEVIATION_TO_SD * np.nanmean(deviations[mad == 0], axis=1)
    return np.array([median, mad, fallback])
