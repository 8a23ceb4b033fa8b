"""Turns similarities into a sparse graph in which every item has about the same weight.

On raw information, the strongest items claim several clusters and all the weak ones share one.
Weighing each link by its rank among the item's links takes that scale away.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from arraywise_core import Floats, Ints
from arraywise_plugins.iclust.arrays import Positions, Singles, parts_of
from arraywise_plugins.iclust.similarity.cells import keep_largest
from arraywise_plugins.jit import frozen, kernel, summing_kernel

# A link's weight is 1 / (rank + 20), times how far it is above the item's mean. The long tail
# holds a cluster together across its tighter parts, at any size.
_RANK_OFFSET = 20
# Past this many links, the light ones are thinned and those that stay weigh more.
_FEWEST_LINKS_OF_ITEM, _LINKS_OF_SMALL_GRAPH = 128, 300_000
_RANK_BUCKETS = 2048


def links_of_item(items: int) -> int:
    return min(items, max(_FEWEST_LINKS_OF_ITEM, _LINKS_OF_SMALL_GRAPH // items))


def broad_links(strip: Singles, rows: Ints, most: int | None = None, chosen: int = 0) -> csr_array:
    """For some rows of a similarity matrix, about `most` links whose weights sum to 1.

    The first `chosen` columns were picked for being near, and do not count toward a row's mean.
    """
    by_rank = 1 / (np.arange(strip.shape[1]) + _RANK_OFFSET)
    most = most or links_of_item(strip.shape[1])
    columns = np.empty(len(strip) * (most + 1), np.int32)
    weights, ends = np.empty(len(columns), np.float32), np.zeros(len(strip) + 1, np.int32)
    strip = frozen(np.ascontiguousarray(strip))
    _select(strip, frozen(rows), by_rank, most, chosen, columns, weights, ends)
    return csr_array((weights[: ends[-1]], columns[: ends[-1]], ends), strip.shape, copy=True)


def nearest(strip: Singles, rows: Ints, count: int, by_size: bool) -> Ints:
    """The columns of each row's largest entries, or largest in size, with its own left out."""
    found = np.full((len(rows), count + 1), -1, np.int32)
    kept, names = np.full(found.shape, -np.inf, np.float32), frozen(np.arange(strip.shape[1]))
    keep_largest(np.ascontiguousarray(strip), np.arange(len(rows)), names, by_size, kept, found)
    is_past_own = np.logical_or.accumulate(found[:, :-1] == rows[:, None], axis=1)
    return np.where(is_past_own, found[:, 1:], found[:, :-1]).astype(np.int64)


def degrees(graph: csr_array) -> Floats:
    return np.asarray(graph.sum(axis=1), np.float64)


def scaled(graph: csr_array, factors: Floats) -> csr_array:
    """Each link times the factors of both of its ends."""
    weights = np.empty(len(graph.data), np.float32)
    _scale(*parts_of(graph), factors.astype(np.float32), weights)
    return csr_array((weights, graph.indices, graph.indptr), graph.shape)


def among(graph: csr_array, kept: Ints) -> csr_array:
    return graph if len(kept) == graph.shape[0] else graph[kept][:, kept]


def balanced(graph: csr_array) -> csr_array:
    """Divided by the root of the degree at each end, so that the largest eigenvalue is 1."""
    return scaled(graph, np.maximum(degrees(graph), 1e-20) ** -0.5)


@summing_kernel
def _select(
    strip: Singles,
    rows: Ints,
    by_rank: Floats,
    most: int,
    chosen: int,
    columns: Positions,
    weights: Singles,
    ends: NDArray[np.int32],
) -> None:
    """Ranks come from a histogram, which is quicker than a sort and treats ties alike."""
    items, filled = strip.shape[1], 0
    above, excess = np.empty(items + 1, np.int32), np.empty(items + 1, np.float32)
    bucket, weight = np.empty(items, np.uint32), np.empty(items, np.float32)
    in_bucket = np.empty(_RANK_BUCKETS + 1, np.float32)
    for row in range(len(strip)):
        values, item = strip[row], rows[row]
        total, known = 0.0, 0
        for j in range(items):
            is_known = (values[j] == values[j]) & (j != item) & (j >= chosen)
            total += values[j] if is_known else 0.0
            known += is_known
        mean, count, top = np.float32(total / max(known, 1)), 0, np.float32(0)
        for j in range(items):
            above[count], excess[count] = j, values[j] - mean
            count += (values[j] > mean) & (j != item)
        for at in range(count):
            top = max(top, excess[at])
        for at in range(count):
            bucket[at] = np.uint32(_RANK_BUCKETS * np.sqrt(abs(1 - excess[at] / top)))
        in_bucket[:] = 0
        for at in range(count):
            in_bucket[bucket[at]] += 1
        rank = 0
        for b in range(len(in_bucket)):
            tied = int(in_bucket[b])
            middle = min(rank + (tied - 1) // 2, len(by_rank) - 1)
            in_bucket[b] = by_rank[middle] if rank < len(by_rank) else 0
            rank += tied
        total = 0.0
        for at in range(count):
            weight[at] = in_bucket[bucket[at]] * excess[at]
            total += weight[at]
        # Systematic sampling, from a different phase in each row.
        step, owed = (total / most if count > most else 0.0), item * 0.6180339887 % 1
        owed *= step
        for at in range(count):
            owed += min(weight[at], step)
            if owed >= step and weight[at] > 0:
                owed -= step
                columns[filled], weights[filled] = above[at], max(weight[at], step) / total
                filled += 1
        ends[row + 1] = filled


@kernel
def _scale(ends: Ints, others: Positions, weights: Singles, factors: Singles, out: Singles) -> None:
    for i in range(len(factors)):
        for at in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
            out[at] = weights[at] * (factors[i] * factors[np.uint32(others[at])])
