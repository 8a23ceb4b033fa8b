"""Finds the nearest of many unit vectors without comparing all: an inverted file.

The vectors are sorted into cells around some of them, and a query is compared only with the cells
whose centres are nearest to it (Sivic and Zisserman, 2003). With about 2 sqrt(N) cells, N queries
take time in proportion to N^1.5, nearly all of it in matrix products.
"""

from typing import NamedTuple

import numpy as np

from arraywise_core import Ints
from arraywise_plugins.iclust.arrays import Positions, Singles, members_of
from arraywise_plugins.iclust.information.lanes import trailing_zeros
from arraywise_plugins.jit import frozen, kernel

# Up to this many vectors, cells would save little.
_MOST_IN_ONE_CELL = 4096
# Near copies crowd into one cell. A query then meets this many times a usual cell of them.
_MOST_OVER_USUAL = 6
# The products of this many queries and vectors stay in the second-level cache.
_QUERIES_IN_BLOCK, _VECTORS_IN_BLOCK = 256, 768
# Most runs of this many products hold none that is kept, which one vector comparison shows.
_RUN = 32


class Cells(NamedTuple):
    centres: Singles
    vectors: Singles
    """In the order of their cells."""
    rows: Ints
    """Where each was in the order given."""
    ends: Ints
    by_size: bool
    """Whether a mirror image is as near as a copy."""

    @classmethod
    def of(cls, vectors: Singles, queries: int, by_size: bool, rng: np.random.Generator) -> "Cells":
        """For so many `queries`. If they or the vectors are few, the search is exact."""
        count = int(2 * len(vectors) ** 0.5)
        if len(vectors) <= _MOST_IN_ONE_CELL or queries <= count:
            return cls.whole(vectors, by_size)
        rows = rng.permutation(len(vectors))
        centres = vectors[rows[:count]]
        cells = cls.whole(centres, by_size).nearest(vectors, 1)[rows, 0]
        rows = rows[np.argsort(cells, kind="stable")]
        ends = np.append(0, np.bincount(cells, minlength=count).cumsum())
        return cls(centres, vectors[rows], rows, ends, by_size)

    @classmethod
    def whole(cls, vectors: Singles, by_size: bool) -> "Cells":
        ends = np.array([0, len(vectors)])
        return cls(vectors[:1], vectors, np.arange(len(vectors)), ends, by_size)

    def nearest(self, queries: Singles, count: int, probes: int = 1) -> Positions:
        """The nearest first, from the `probes` nearest cells; -1 where those hold too few."""
        found = np.full((len(queries), count), -1, np.int32)
        kept = np.full(found.shape, -np.inf, np.float32)
        if len(self.centres) == 1:
            visitors, most = [np.arange(len(queries))], len(self.vectors)
        else:
            probed = Cells.whole(self.centres, self.by_size).nearest(queries, probes).ravel()
            visitors = [places // probes for places in members_of(probed, len(self.centres))]
            most = _MOST_OVER_USUAL * len(self.vectors) // len(self.centres)
        for asking, first, last in zip(visitors, self.ends[:-1], self.ends[1:], strict=True):
            for top in range(0, len(asking), _QUERIES_IN_BLOCK):
                some = asking[top : top + _QUERIES_IN_BLOCK]
                begin = first + some[0] * most % max(last - first - most + 1, 1)
                block, end = queries[some], min(begin + most, last)
                for left in range(begin, end, _VECTORS_IN_BLOCK):
                    part = slice(left, min(left + _VECTORS_IN_BLOCK, end))
                    products = block @ self.vectors[part].T
                    keep_largest(products, some, frozen(self.rows[part]), self.by_size, kept, found)
        return found


@kernel
def keep_largest(
    strip: Singles, rows: Ints, names: Ints, by_size: bool, kept: Singles, found: Positions
) -> None:
    """Merge each row of the strip into its row of `kept`, which descends, and their `names` into
    `found`. The first of equals wins, and NaN never does."""
    width, last = np.uint64(strip.shape[1]), kept.shape[1] - 1
    turn = np.float32(-1 if by_size else 1)
    for at in range(len(strip)):
        row = rows[at]
        least = kept[row, last]
        for start in range(np.uint64(0), width, np.uint64(_RUN)):
            first = np.uint64(start)
            if first + np.uint64(_RUN) <= width:
                larger = np.uint32(0)
                for j in range(_RUN):
                    entry = strip[at, first + np.uint64(j)]
                    larger |= np.uint32((entry > least) | (turn * entry > least)) << np.uint32(j)
            else:
                larger = np.uint32((1 << int(width - first)) - 1)
            while larger:
                column = first + np.uint64(trailing_zeros(larger))
                larger &= larger - np.uint32(1)
                if (value := abs(strip[at, column]) if by_size else strip[at, column]) > least:
                    place = last
                    while place and kept[row, place - 1] < value:
                        kept[row, place] = kept[row, place - 1]
                        found[row, place] = found[row, place - 1]
                        place -= 1
                    kept[row, place], found[row, place] = value, names[column]
                    least = kept[row, last]
