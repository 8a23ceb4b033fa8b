"""Ranks, and the normal scores that follow from them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Floats, Ints
from arraywise_plugins.iclust.arrays import Positions, by_chunks, chunks
from arraywise_plugins.jit import frozen, kernel


class Ranks(NamedTuple):
    """All that is used of the data, so no monotone transform of a row changes an estimate."""

    centred: Positions
    """Observed values below a cell minus those above it; 0 in a gap."""
    level: Positions
    """Distinct values below a cell; -1 in a gap."""
    counts: Ints

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Ranks":
        centred, level = np.zeros(values.shape, np.int32), np.full(values.shape, -1, np.int32)
        counts = np.empty(len(values), np.int64)
        for rows in chunks(*values.shape):
            doubles = np.ascontiguousarray(values[rows], np.float64)
            gaps = np.isnan(doubles)
            # numpy's fast sort does not take NaN.
            order = np.argsort(np.where(gaps, np.inf, doubles), axis=1)
            counts[rows] = doubles.shape[1] - gaps.sum(axis=1)
            _fill_ranks(frozen(doubles), order, counts[rows], centred[rows], level[rows])
        return cls(centred, level, counts)

    def normal_scores(self) -> Floats:
        """Each value as a Gaussian quantile."""
        from scipy.special import ndtri

        # A row's quantiles depend on its count alone, and few counts occur.
        counts, kinds = np.unique(self.counts, return_inverse=True)
        ranks = np.arange(-self.level.shape[1], self.level.shape[1])
        table = ndtri(0.5 + ranks / (2 * counts[:, None] + 2))
        middles = kinds[:, None] * len(ranks) + len(ranks) // 2

        def scores(rows: slice) -> Floats:
            return np.where(
                self.level[rows] >= 0, table.take(middles[rows] + self.centred[rows]), np.nan
            )

        return by_chunks(scores, *self.level.shape)


@kernel
def _fill_ranks(
    values: Floats, order: Ints, counts: Ints, centred: Positions, level: Positions
) -> None:
    for row in range(len(values)):
        first = distinct = 0
        while first < counts[row]:
            end, value = first + 1, values[row, order[row, first]]
            while end < counts[row] and values[row, order[row, end]] == value:
                end += 1
            for place in range(first, end):
                centred[row, order[row, place]] = first + end - counts[row]
                level[row, order[row, place]] = distinct
            first, distinct = end, distinct + 1
