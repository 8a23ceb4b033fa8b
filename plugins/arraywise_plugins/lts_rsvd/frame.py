"""Standardises the matrix, and turns it so that its longer side runs down the blocks.

Each line of the long side is then fitted where it lies, and only the short side's sums travel.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Bools, Context, Floats, Ints, Matrix, RowBlocks
from arraywise_plugins.jit import frozen
from arraywise_plugins.lts_rsvd import LtsOptions, kernels
from arraywise_plugins.lts_rsvd.spread import MAD_TO_SD, line_medians

_MEAN_DEVIATION_TO_SD = 1.2533
# Noise below this share of the data's spread, or this many units in the last place, is rounding.
_RESOLUTION = 1e-6
_ROUNDING = 64 * np.finfo(np.float64).eps
_SAMPLE_CELLS = 130_000
_SAMPLE_LINES = (600, 2000)
# A block's temporaries should stay in the cache. But each block returns sums for the whole short
# side, which must not outweigh its own work.
_CELLS_IN_BLOCK, _LINES_IN_WIDE_BLOCK = 110_000, 400


class Margin(NamedTuple):
    """What is known of the rows, or of the columns, before the fit."""

    shift: Floats
    unit: Floats
    usable: Bools
    """False for a row with no spread: it is fitted, but has no say in the fit of the others."""

    @classmethod
    def neutral(cls, size: int) -> "Margin":
        return cls(np.zeros(size), np.ones(size), np.ones(size, bool))

    def take(self, index: slice | Ints) -> "Margin":
        return Margin(self.shift[index], self.unit[index], self.usable[index])


def standardised(values: Floats, lines: Margin, cells: Margin, level: Floats) -> Floats:
    values = frozen(np.ascontiguousarray(values))
    return kernels.standardise(values, lines.shift, lines.unit, cells.shift, cells.unit, level)


@dataclass(frozen=True)
class Frame:
    blocks: RowBlocks
    is_transposed: bool
    long: Margin
    short: Margin
    sample: Floats
    """Some lines of the long side, as given."""
    sample_lines: Margin
    floor: float
    is_sparse: bool
    """Whether most rows hold one value in most of their cells."""

    @property
    def rows(self) -> Margin:
        return self.short if self.is_transposed else self.long

    @property
    def columns(self) -> Margin:
        return self.long if self.is_transposed else self.short

    @classmethod
    def of(cls, matrix: Matrix, options: LtsOptions, context: Context) -> "Frame":
        row_count, column_count = matrix.shape
        is_transposed = column_count > row_count
        blocks = _small_blocks(matrix, context)
        median, mad, deviation = np.concatenate(blocks.map(_summarise), axis=1)
        is_sparse = bool(np.count_nonzero(deviation) > 2 * np.count_nonzero(mad))
        usable = (deviation if is_sparse else mad) > 0
        spread = np.where(mad > 0, mad, deviation)
        if usable.any():
            typical = float(np.median(spread[usable]))
        else:
            typical = float(np.ptp(median) or np.abs(median).max() or 1.0)
        # Rows with no spread have to make up the numbers if the others cannot carry the rank.
        usable |= np.count_nonzero(usable) <= (options.rank or 1)
        unit = (
            np.where(spread > 0, spread, typical) if options.scale else np.full(row_count, typical)
        )
        floor = max(_RESOLUTION, _ROUNDING * float(np.median(np.abs(median) / unit)))

        if is_transposed:
            matrix = matrix.transposed()
            blocks = _small_blocks(matrix, context)
        picked = pick(
            np.ones(column_count, bool) if is_transposed else usable, _sample_size(matrix)
        )
        sample = np.asarray(matrix.values[picked])
        rows = Margin(median * (options.center == "row"), unit, usable)
        columns = Margin.neutral(column_count)
        if options.center == "grand":
            columns.shift[:] = np.nanmedian(sample)
        elif options.center == "column" and is_transposed:
            columns.shift[:] = np.concatenate(blocks.map(_medians))
        elif options.center == "column":
            unseen = np.isnan(sample).all(axis=0)
            columns.shift[:] = np.where(unseen, np.nanmedian(sample), line_medians(sample.T))
        long, short = (columns, rows) if is_transposed else (rows, columns)
        return cls(blocks, is_transposed, long, short, sample, long.take(picked), floor, is_sparse)


def pick(eligible: Bools, count: int) -> Ints:
    """At most `count` positions, the same on every run. A stride could alias a design."""
    positions = np.flatnonzero(eligible)
    if len(positions) <= count:
        return positions
    return np.sort(np.random.default_rng(0).choice(positions, count, replace=False))


def _small_blocks(matrix: Matrix, context: Context) -> RowBlocks:
    return context.row_blocks(matrix, max(_CELLS_IN_BLOCK // matrix.shape[1], _LINES_IN_WIDE_BLOCK))


def _sample_size(matrix: Matrix) -> int:
    return int(np.clip(_SAMPLE_CELLS // matrix.shape[1], *_SAMPLE_LINES))


def _medians(block: Block) -> Floats:
    return line_medians(block.values)


def _summarise(block: Block) -> Floats:
    median = line_medians(block.values)
    deviations = np.abs(block.values - median[:, None])
    mad = MAD_TO_SD * line_medians(deviations)
    fallback = mad.copy()
    fallback[mad == 0] = _MEAN_DEVIATION_TO_SD * np.nanmean(deviations[mad == 0], axis=1)
    return np.array([median, mad, fallback])
