"""Pearson's correlation over the cells that each pair of rows shares.

One matrix product gives the sums of products. The sums and squares that a row loses to its
partner's gaps are then taken off, at a cost that grows with the gaps alone.

A correlation is 0 where two rows share under three cells, or one is constant in those. If they
share fewer than are `enough`, it is shrunk to about the value that would be as significant.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.iclust.arrays import Positions, Singles, chunks
from arraywise_plugins.jit import frozen, inner_kernel, kernel, summing_kernel

# The sums for this many rows against as many stay in the second-level cache.
_TILE = 64
# Below this, what is left of a unit row's variance is rounding error.
_FLAT = 1e-5


class _Tiled(NamedTuple):
    parts: Singles
    """Tile by sample by row of the tile: the scores, then their squares, then 1 for each gap."""
    gap_ends: Ints
    gap_samples: Ints
    counts: Singles


@dataclass(frozen=True)
class UnitRows:
    scores: Singles
    """Centred and of length 1, with 0 in the gaps."""
    gaps: Bools
    counts: Floats

    @classmethod
    def of(cls, values: Floats | Singles) -> "UnitRows":
        scores, counts = np.zeros(values.shape, np.float32), np.zeros(len(values))
        for rows in chunks(*values.shape):
            doubles = np.ascontiguousarray(values[rows], np.float64)
            _fill_scores(frozen(doubles), scores[rows], counts[rows])
        return cls(scores, np.isnan(values), counts)

    def take(self, rows: Ints | slice) -> "UnitRows":
        return UnitRows(self.scores[rows], self.gaps[rows], self.counts[rows])

    def standardised(self) -> Singles:
        """With a variance of 1, however many gaps a row has."""
        return np.asarray(self.scores * np.sqrt(self.counts, dtype=np.float32)[:, None])

    def correlations(self, others: "UnitRows", enough: Floats) -> Singles:
        products: Singles = self.scores @ others.scores.T
        if min(self.counts.min(), others.counts.min()) < self.scores.shape[1]:
            own, theirs = (
                _Tiled(*map(frozen, cast(tuple[Any, ...], rows._tiled))) for rows in (self, others)
            )
            _keep_to_shared_cells(products, own, theirs, enough.astype(np.float32))
        return products

    def correlations_at(self, others: "UnitRows", columns: Positions, enough: Floats) -> Singles:
        """Each row with the others that its row of `columns` lists; NaN for -1."""
        found = products_at(self.scores, others.scores, columns)
        if min(self.counts.min(), others.counts.min()) < self.scores.shape[1]:
            arrays: list[Any] = [columns, self.scores, *self._gaps_listed, others.scores]
            arrays += [*others._gaps_listed, enough.astype(np.float32)]
            _keep_listed_to_shared_cells(found, *map(frozen, arrays))
        return found

    def paired(self, partners: Floats | Singles) -> Singles:
        """Each row with its own row of `partners`. Only all of a row's cells are enough."""
        own = np.arange(len(partners), dtype=np.int32)[:, None]
        return self.correlations_at(UnitRows.of(partners), own, self.counts)[:, 0]

    @cached_property
    def _gaps_listed(self) -> tuple[Ints, Ints]:
        samples = self.scores.shape[1]
        ends = np.concatenate([[0], np.cumsum(samples - self.counts)]).astype(np.int64)
        return ends, np.flatnonzero(self.gaps) % samples

    @cached_property
    def _tiled(self) -> _Tiled:
        (rows, samples), counts = self.scores.shape, self.counts.astype(np.float32)
        parts = np.zeros((-(-rows // _TILE), samples, 3 * _TILE), np.float32)
        _fill_tiles(frozen(self.scores), frozen(np.ascontiguousarray(self.gaps)), parts)
        return _Tiled(parts, *self._gaps_listed, counts)


def products_at(x: Singles, y: Singles, columns: Positions) -> Singles:
    """Of each row of x with the rows of y that its row of `columns` lists; NaN for -1."""
    found = np.full(columns.shape, np.nan, np.float32)
    _fill_products(frozen(x), frozen(y), frozen(columns), found)
    return found


@summing_kernel
def _fill_products(x: Singles, y: Singles, columns: Positions, found: Singles) -> None:
    for row in range(len(columns)):
        for at in range(columns.shape[1]):
            if columns[row, at] >= 0:
                other, total = np.uint32(columns[row, at]), np.float32(0)
                for sample in range(x.shape[1]):
                    total += x[row, sample] * y[other, sample]
                found[row, at] = total


@summing_kernel
def _fill_scores(values: Floats, scores: Singles, counts: Floats) -> None:
    for i in range(len(values)):
        row, count, total, low, high, squares = values[i], 0, 0.0, np.inf, -np.inf, 0.0
        for j in range(len(row)):
            if row[j] == row[j]:
                count, total = count + 1, total + row[j]
                low, high = min(low, row[j]), max(high, row[j])
        counts[i] = count
        if low < high:
            # In units of the range, so that no square overflows.
            mean, each = total / count, 1 / (high - low)
            for j in range(len(row)):
                scores[i, j] = (row[j] - mean) * each if row[j] == row[j] else 0.0
            for j in range(len(row)):
                squares += scores[i, j] * scores[i, j]
            factor = np.float32(squares**-0.5)
            for j in range(len(row)):
                scores[i, j] *= factor


@kernel
def _fill_tiles(scores: Singles, gaps: Bools, parts: Singles) -> None:
    for i in range(len(scores)):
        tile, lane = parts[i // _TILE], i % _TILE
        for sample in range(scores.shape[1]):
            tile[sample, lane], tile[sample, _TILE + lane] = (
                scores[i, sample],
                scores[i, sample] ** 2,
            )
            tile[sample, 2 * _TILE + lane] = gaps[i, sample]


@kernel
def _sum_over_gaps(rows: _Tiled, first: int, count: int, tile: Singles, lost: Singles) -> None:
    for i in range(count):
        for lane in range(3 * _TILE):
            lost[i, lane] = 0
        for at in range(rows.gap_ends[first + i], rows.gap_ends[first + i + 1]):
            sample = np.uint64(rows.gap_samples[at])
            for lane in range(3 * _TILE):
                lost[i, lane] += tile[sample, lane]


@summing_kernel
def _keep_to_shared_cells(products: Singles, x: _Tiled, y: _Tiled, enough: Singles) -> None:
    x_lost, y_lost = (
        np.zeros((_TILE, 3 * _TILE), np.float32),
        np.zeros((_TILE, 3 * _TILE), np.float32),
    )
    work = np.zeros(2 * _TILE, np.float32)
    for left in range(0, products.shape[1], _TILE):
        width = min(_TILE, products.shape[1] - left)
        y_counts = y.counts[left : left + width]
        for top in range(0, len(products), _TILE):
            height = min(_TILE, len(products) - top)
            _sum_over_gaps(x, top, height, y.parts[left // _TILE], y_lost)
            _sum_over_gaps(y, left, width, x.parts[top // _TILE], x_lost)
            for i in range(height):
                out, lost = products[top + i, left : left + width], y_lost[i]
                x_gaps = np.float32(x.parts.shape[1]) - x.counts[top + i]
                wanted = enough[top + i]
                for j in range(_TILE):
                    work[j], work[_TILE + j] = x_lost[j, i], x_lost[j, _TILE + i]
                for j in range(width):
                    shared = y_counts[j] - x_gaps + lost[2 * _TILE + j]
                    out[j] = _of_shared_cells(
                        out[j], shared, wanted, work[j], work[_TILE + j], lost[j], lost[_TILE + j]
                    )


@inner_kernel
def _of_shared_cells(
    product: Any, shared: Any, enough: Any, x_sum: Any, x_squares: Any, y_sum: Any, y_squares: Any
) -> Any:
    """From the sums and squares that each unit row loses to the other's gaps."""
    one, two, flat = np.float32(1), np.float32(2), np.float32(_FLAT)
    each, wanted = one / shared, enough - two if enough - two > one else one
    x_spread = one - x_squares - x_sum * x_sum * each
    y_spread = one - y_squares - y_sum * y_sum * each
    freedom = shared - two if shared - two < wanted else wanted
    r = (product - x_sum * y_sum * each) * np.sqrt(abs(freedom / (wanted * x_spread * y_spread)))
    return r if (shared > two) & (x_spread > flat) & (y_spread > flat) else np.float32(0)


@kernel
def _keep_listed_to_shared_cells(
    products: Singles,
    columns: Positions,
    x: Singles,
    x_ends: Ints,
    x_gaps: Ints,
    y: Singles,
    y_ends: Ints,
    y_gaps: Ints,
    enough: Singles,
) -> None:
    is_seen = np.ones(x.shape[1], np.int64)
    for row in range(len(columns)):
        for gap in range(x_ends[row], x_ends[row + 1]):
            is_seen[x_gaps[gap]] = 0
        for at in range(columns.shape[1]):
            if columns[row, at] < 0:
                continue
            other = np.uint32(columns[row, at])
            shared = x.shape[1] - x_ends[row + 1] + x_ends[row]
            x_sum = x_squares = y_sum = y_squares = np.float32(0)
            for gap in range(np.uint64(y_ends[other]), np.uint64(y_ends[other + 1])):
                sample = np.uint64(y_gaps[gap])
                x_sum, x_squares = x_sum + x[row, sample], x_squares + x[row, sample] ** 2
                shared -= is_seen[sample]
            for gap in range(np.uint64(x_ends[row]), np.uint64(x_ends[row + 1])):
                lost = y[other, np.uint64(x_gaps[gap])]
                y_sum, y_squares = y_sum + lost, y_squares + lost * lost
            products[row, at] = _of_shared_cells(
                products[row, at],
                np.float32(shared),
                enough[row],
                x_sum,
                x_squares,
                y_sum,
                y_squares,
            )
        is_seen[:] = 1
