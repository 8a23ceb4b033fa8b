"""Turns similarities into a sparse graph in which every item has about the same weight.

On raw information, the strongest items claim several clusters and all the weak ones share one.
Weighing each link by its rank among the item's links takes that scale away.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from arraywise_core import Floats
from arraywise_plugins.iclust.arrays import Positions, Singles
from arraywise_plugins.jit import frozen, summing_kernel

# A link's weight is 1 / (rank + 20), times how far it is above the item's mean. The long tail
# holds a cluster together across its tighter parts, at any size.
_RANK_OFFSET = 20
# For close neighbours it is exp(-rank / 16) from each side, up to a rank where little is left.
_CLOSE_SCALE, _CLOSE_RANKS = 16, 64
# Past this many links, the light ones are thinned and those that stay weigh more.
_FEWEST_LINKS_OF_ITEM, _LINKS_OF_SMALL_GRAPH = 128, 300_000
_RANK_BUCKETS = 2048


def links_of_item(items: int) -> int:
    return min(items, max(_FEWEST_LINKS_OF_ITEM, _LINKS_OF_SMALL_GRAPH // items))


def broad_links(strip: Singles, first_row: int) -> csr_array:
    """For some consecutive rows of a similarity matrix, links whose weights sum to 1."""
    by_rank = 1 / (np.arange(strip.shape[1]) + _RANK_OFFSET)
    return _links(strip, first_row, by_rank, True, links_of_item(strip.shape[1]))


def close_links(strip: Singles, first_row: int) -> csr_array:
    by_rank = np.exp(-np.arange(_CLOSE_RANKS) / _CLOSE_SCALE)
    return _links(strip, first_row, by_rank, False, 2 * _CLOSE_RANKS)


def _links(strip: Singles, first_row: int, by_rank: Floats, by_value: bool, most: int) -> csr_array:
    columns = np.empty(len(strip) * (most + 1), np.int32)
    weights, ends = np.empty(len(columns), np.float32), np.zeros(len(strip) + 1, np.int32)
    strip = frozen(np.ascontiguousarray(strip))
    _select(strip, first_row, by_rank, by_value, most, columns, weights, ends)
    return csr_array((weights[: ends[-1]], columns[: ends[-1]], ends), strip.shape, copy=True)


def degrees(graph: csr_array) -> Floats:
    return np.asarray(graph.sum(axis=1), np.float64)


def scaled(graph: csr_array, factors: Floats) -> csr_array:
    """Each link times the factors of both of its ends."""
    singles = factors.astype(np.float32)
    weights = graph.data * (np.repeat(singles, np.diff(graph.indptr)) * singles[graph.indices])
    return csr_array((weights, graph.indices, graph.indptr), graph.shape)


def balanced(graph: csr_array) -> csr_array:
    """Divided by the root of the degree at each end, so that the largest eigenvalue is 1."""
    return scaled(graph, np.maximum(degrees(graph), 1e-20) ** -0.5)


@summing_kernel
def _select(
    strip: Singles,
    first_row: int,
    by_rank: Floats,
    by_value: bool,
    most: int,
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
        values, item = strip[row], first_row + row
        total, known = 0.0, 0
        for j in range(items):
            is_known = (values[j] == values[j]) & (j != item)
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
            weight[at] = in_bucket[bucket[at]] * (excess[at] if by_value else np.float32(1))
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
