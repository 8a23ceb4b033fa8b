"""Lone wild cells, such as typing slips. The factor form would give each a component of its own,
beside which the rest of the matrix can be lost in rounding."""

from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Bools, Context, Floats, Matrix, RowBlocks
from arraywise_plugins.bayes_spectral.gaps import sample_rows, usual_range

_ROWS_FOR_RANGE = 2048
# More wild cells than this in one row may be a pattern.
_MOST_IN_ROW = 2


class Slips(NamedTuple):
    low: Floats
    high: Floats

    @classmethod
    def of(cls, sample: Floats) -> "Slips":
        return cls(*usual_range(sample[sample_rows(len(sample), _ROWS_FOR_RANGE)]))

    def find(self, values: Floats) -> Bools:
        far = (values < self.low) | (values > self.high)
        lone: Bools = far & (np.count_nonzero(far, axis=1) <= _MOST_IN_ROW)[:, None]
        return lone

    def hidden(self, values: Floats) -> Floats:
        found = self.find(values)
        return np.where(found, np.nan, values) if found.any() else values

    def hidden_blocks(
        self, matrix: Matrix, rows: RowBlocks, context: Context
    ) -> tuple[RowBlocks, RowBlocks]:
        """Blocks of the rows and of the columns, with gaps for the slips. `rows` hold `matrix`."""
        if rows.sum(_count, self):
            matrix = Matrix(rows.collect(_hidden, self, row_shape=(matrix.shape[1],)))
            rows = context.row_blocks(matrix)
        return rows, context.row_blocks(Matrix(matrix.values.T))


def _count(block: Block, slips: Slips) -> int:
    return int(np.count_nonzero(slips.find(block.values)))


def _hidden(block: Block, slips: Slips) -> Floats:
    return slips.hidden(block.values)
