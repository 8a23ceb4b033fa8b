"""Ranks, and the equal-population bins and normal scores that follow from them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.iclust.arrays import Codes, Positions, by_chunks, chunks
from arraywise_plugins.jit import frozen, kernel


class _Rule(NamedTuple):
    most_bins: int
    most_levels: int
    samples_for_level_cell: float


# With this many samples to a cell of the table, shuffled rows average within 0.01 bits of zero.
_SAMPLES_IN_CELL = 5.5
# The caps keep time linear in the samples. Merging the levels of a discrete row can erase a
# relation outright, so those are kept down to fewer samples a cell.
_RULES = {2: _Rule(8, 16, 2.5), 3: _Rule(4, 7, 1.4)}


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

    @property
    def observed(self) -> Bools:
        return self.level >= 0

    def automatic_bins(self, variables: int = 2, fewest: int = 2) -> Ints:
        """For each row, as many bins as the samples that it shares with others can fill."""
        rule, shared = _RULES[variables], self._shared(variables)
        bins = ((shared / _SAMPLES_IN_CELL) ** (1 / variables)).astype(np.int64)
        affordable = ((shared / rule.samples_for_level_cell) ** (1 / variables)).astype(np.int64)
        bins = np.clip(bins, np.clip(affordable, 2, fewest), rule.most_bins)
        levels = self.level.max(axis=1) + 1
        return np.where(levels <= np.minimum(affordable, rule.most_levels), levels, bins)

    def _shared(self, variables: int) -> Floats:
        """The mean number of samples that each row has in common with others."""
        observed = self.observed[self.counts > 0]
        chance = (observed.sum(axis=0) / max(len(observed), 1)) ** (variables - 1)
        shared = by_chunks(lambda rows: (self.level[rows] >= 0) @ chance, *self.level.shape)
        # Rows with only a few more gaps than most get the same bins, and so the same scale.
        usual = np.median(shared[self.counts > 0]) if len(observed) else 0
        return np.where(shared > 0.7 * usual, usual, shared)

    def codes(self, bins: Ints) -> Codes:
        """Bins of equal population. Ties stay together, and a discrete row keeps its levels."""
        codes = np.empty(self.level.shape, np.int8)
        _fill_codes(self.centred, self.level, self.counts, bins, codes)
        return codes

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


@kernel
def _fill_codes(
    centred: Positions, level: Positions, counts: Ints, bins: Ints, codes: Codes
) -> None:
    for row in range(len(codes)):
        count, wanted, highest, lean = counts[row], bins[row], 0, 0
        for sample in range(codes.shape[1]):
            highest = max(highest, level[row, sample])
            lean = lean or centred[row, sample]
        used = np.zeros(wanted + 1, np.int64)
        for sample in range(codes.shape[1]):
            code, rank = int(level[row, sample]), centred[row, sample]
            if code >= 0 and highest >= wanted:
                # Cutting outward from the median, which itself joins the side of the first other
                # value, gives a row and its negative the same bins.
                outward = max(abs(rank) * wanted + count * (wanted % 2) - 1, 0) // (2 * count)
                is_upper = (rank or lean) > 0
                code = wanted // 2 + outward if is_upper else (wanted - 1) // 2 - outward
            codes[row, sample], used[code + 1] = code, 1
        # Ties can leave a bin empty: number the others without it.
        used[0] = -1
        for code in range(wanted):
            used[code + 1] += used[code]
        for sample in range(codes.shape[1]):
            codes[row, sample] = used[codes[row, sample] + 1]
