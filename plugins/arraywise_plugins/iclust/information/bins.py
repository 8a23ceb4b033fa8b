"""Cuts rows into bins of equal population. No monotone transform of a row changes them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.iclust.arrays import Codes
from arraywise_plugins.jit import frozen, kernel, summing_kernel


class _Rule(NamedTuple):
    most_bins: int
    most_levels: int
    samples_for_level_cell: float


# With this many samples to a cell of the table, shuffled rows average within 0.01 bits of zero.
_SAMPLES_IN_CELL = 5.5
# The caps keep time linear in the samples. Merging the levels of a discrete row can erase a
# relation outright, so those are kept down to fewer samples a cell.
_RULES = {2: _Rule(8, 16, 2.5), 3: _Rule(4, 7, 1.4)}


class Sorted(NamedTuple):
    values: Floats
    ascending: Floats
    """With the gaps last."""
    counts: Ints
    levels: Ints
    """How many distinct values each row has."""

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Sorted":
        values = frozen(np.ascontiguousarray(values, np.float64))
        ascending, (counts, levels) = np.sort(values), np.zeros((2, len(values)), np.int64)
        _count(ascending, counts, levels)
        return cls(values, ascending, counts, levels)

    def automatic_bins(self, variables: int = 2, fewest: int = 2) -> Ints:
        """For each row, as many bins as the samples that it shares with others can fill."""
        rule, shared = _RULES[variables], self._shared(variables)
        bins = ((shared / _SAMPLES_IN_CELL) ** (1 / variables)).astype(np.int64)
        affordable = ((shared / rule.samples_for_level_cell) ** (1 / variables)).astype(np.int64)
        bins = np.clip(bins, np.clip(affordable, 2, fewest), rule.most_bins)
        levels = self.levels
        return np.where(levels <= np.minimum(affordable, rule.most_levels), levels, bins)

    def _shared(self, variables: int) -> Floats:
        """The mean number of samples that each row has in common with others."""
        if self.counts.min() == self.values.shape[1]:
            return self.counts.astype(float)
        observed, rows = self.values == self.values, np.count_nonzero(self.counts)
        chance = (observed.sum(axis=0, dtype=np.int32) / max(rows, 1)) ** (variables - 1)
        shared = _sums_where(observed, chance)
        # Rows with only a few more gaps than most get the same bins, and so the same scale.
        usual = np.median(shared[self.counts > 0]) if rows else 0
        return np.where(shared > 0.7 * usual, usual, shared)

    def codes(self, bins: Ints) -> Codes:
        """Ties stay together, and a discrete row keeps its levels."""
        codes = np.empty(self.values.shape, np.int8)
        _fill_codes(self.values, self.ascending, self.counts, self.levels, bins, codes)
        return codes


@kernel
def _count(ascending: Floats, counts: Ints, levels: Ints) -> None:
    for row in range(len(ascending)):
        values, count, rises = ascending[row], 0, 0
        for j in range(len(values)):
            count += values[j] == values[j]
        for j in range(len(values) - 1):
            rises += values[j] < values[j + 1]
        counts[row], levels[row] = count, rises + (count > 0)


@summing_kernel
def _sums_where(observed: Bools, terms: Floats) -> Floats:
    sums = np.zeros(len(observed))
    for row in range(len(observed)):
        total = 0.0
        for j in range(len(terms)):
            total += terms[j] * observed[row, j]
        sums[row] = total
    return sums


@kernel
def _run_at(ascending: Floats, row: int, count: int, place: int) -> tuple[int, int]:
    """Where the ties with the value at this place begin and end."""
    first, end = place, place + 1
    while first and ascending[row, first - 1] == ascending[row, place]:
        first -= 1
    while end < count and ascending[row, end] == ascending[row, place]:
        end += 1
    return first, end


@kernel
def _fill_codes(
    values: Floats, ascending: Floats, counts: Ints, levels: Ints, bins: Ints, codes: Codes
) -> None:
    """A value's code is the number of cuts that it reaches, so no bin is empty."""
    for row in range(len(codes)):
        count, wanted, own, out = counts[row], bins[row], values[row], codes[row]
        for j in range(len(own)):
            out[j] = np.int8(0) if own[j] == own[j] else np.int8(-1)
        if levels[row] < 2:
            continue
        # Cutting outward from the median, which itself joins the side of the first other value,
        # gives a row and its negative the same bins.
        median, other = ascending[row, count // 2], 0
        while not (own[other] < median or own[other] > median):
            other += 1
        place, code, is_discrete = 0, -1, levels[row] <= wanted
        while place < count:
            first, end = _run_at(ascending, row, count, place)
            rank = first + end - count
            outward = max(abs(rank) * wanted + count * (wanted % 2) - 1, 0) // (2 * count)
            is_upper = rank > 0 if rank else own[other] > median
            found = wanted // 2 + outward if is_upper else (wanted - 1) // 2 - outward
            if place and (is_discrete or found != code):
                cut = ascending[row, place]
                for j in range(len(own)):
                    out[j] += np.int8(own[j] >= cut)
            # No value before the bin's edge has a later code, unless it is tied with one past it.
            place, code, edge = end, found, (found + 1) * count // wanted - 2
            if end < edge and not is_discrete:
                place = _run_at(ascending, row, count, edge)[0]
