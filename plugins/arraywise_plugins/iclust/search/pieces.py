"""Where the search starts: small tight pieces of the graph, joined two at a time."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from arraywise_core import Floats, Ints
from arraywise_plugins.iclust.arrays import Positions, Singles, parts_of
from arraywise_plugins.jit import kernel

# Items stay in one piece while their links are as dense as if each item spread its weight evenly
# over this many times the root of all items. The pieces then have about ten items, and their
# number stays within what can be compared in pairs.
_SPREAD = 2.5
_MOST_SWEEPS = 12
# The last few moves change little, and cost a whole sweep each.
_SETTLED_SHARE = 0.01


def pieces_of(graph: csr_array, fewest: int, rng: np.random.Generator) -> Ints:
    """At least `fewest` small communities."""
    items = graph.shape[0]
    spread = min(items / 3, _SPREAD * items**0.5)
    while spread > 1:
        labels = communities(graph, spread, rng)
        if labels.max() + 1 >= fewest:
            return labels
        spread *= min(0.7, (labels.max() + 1) / fewest)
    return np.arange(items)


def communities(graph: csr_array, spread: float, rng: np.random.Generator) -> Ints:
    """By the Louvain method (Blondel et al., 2008). A `spread` of all items gives modularity."""
    degrees = np.asarray(graph.sum(axis=1), float)
    penalty = 1 / (spread * (degrees.mean() or 1))

    def settled(links: csr_array, labels: Ints, weights: Floats) -> Ints:
        _move_items(*parts_of(links), weights, penalty, rng.permutation(len(labels)), labels)
        return numbered(labels)

    labels = settled(graph, np.arange(len(degrees)), degrees)
    while True:
        count = labels.max() + 1
        joined = settled(
            between(graph, labels), np.arange(count), np.bincount(labels, degrees).astype(float)
        )
        if joined.max() + 1 > (1 - _SETTLED_SHARE) * count:
            return joined[labels]
        labels = settled(graph, joined[labels], degrees)


def numbered(labels: Ints) -> Ints:
    """From 0 with none skipped. -1 stays."""
    used = np.bincount(labels + 1, minlength=1) > 0
    used[0] = False
    return np.asarray((np.cumsum(used) - 1)[labels + 1], np.int64)


def between(graph: csr_array, labels: Ints) -> csr_array:
    """The total weight from each cluster to each."""
    k = int(labels.max()) + 1
    order = np.argsort(labels, kind="stable")
    weights, others, ends = _between(*parts_of(graph), labels.astype(np.int32), order, k)
    return csr_array((weights, others, ends.astype(graph.indptr.dtype)), (k, k))


def within(graph: csr_array, labels: Ints) -> Floats:
    """The diagonal of `between`."""
    return np.asarray(
        np.bincount(labels, _linked_to_own(*parts_of(graph), labels.astype(np.int32))), float
    )


def coarsened(graph: csr_array, pieces: Ints, most: int) -> Ints:
    """Join linked pieces in rounds until `most` are left, for more than `joins` can compare.

    A round joins only pairs that lose as little <s> as the best quarter of pieces can.
    """
    totals, sizes = between(graph, pieces), np.bincount(pieces).astype(float)
    while len(sizes) > most:
        joined, links = np.arange(len(sizes)), (*parts_of(totals), totals.diagonal() / sizes, sizes)
        _match(*links, max(min(len(sizes) - most, len(sizes) // 4), 1), joined)
        joined = numbered(joined)
        pieces, totals, sizes = joined[pieces], between(totals, joined), np.bincount(joined, sizes)
    return pieces


def joins(totals: Floats, sizes: Floats) -> Ints:
    """Join clusters two at a time, each time with the least loss of <s>, until one is left.

    `totals` holds the summed similarity between clusters. Each row of the result is a cluster
    and the one that it takes in.
    """
    order = np.empty((len(sizes) - 1, 2), np.int64)
    _join(np.array(totals, float, order="C"), np.array(sizes, float), order)
    return order


def cut(order: Ints, k: int) -> Ints:
    """Each cluster's label once `joins` has left only k."""
    labels = np.arange(len(order) + 1)
    for kept, taken in order[: len(labels) - k][::-1]:
        labels[taken] = labels[kept]
    return numbered(labels)


@kernel
def _move_items(
    ends: Ints,
    others: Positions,
    weights: Singles,
    degrees: Floats,
    penalty: float,
    order: Ints,
    labels: Ints,
) -> None:
    totals, linked = np.zeros(len(labels)), np.zeros(len(labels))
    touched = np.empty(len(labels) + 1, np.int64)
    for i in range(len(labels)):
        totals[labels[i]] += degrees[i]
    for _ in range(_MOST_SWEEPS):
        moved = 0
        for i in order:
            count = 0
            home, cost = labels[i], penalty * degrees[i]
            for at in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
                label, weight = np.uint64(labels[np.uint32(others[at])]), weights[at]
                weight *= others[at] != i
                touched[count] = label
                count += (linked[label] == 0) & (weight > 0)
                linked[label] += weight
            totals[home] -= degrees[i]
            best, best_gain = home, linked[home] - cost * totals[home]
            for place in range(count):
                near = touched[place]
                gain = linked[near] - cost * totals[near]
                if gain > best_gain:
                    best, best_gain = near, gain
                linked[near] = 0
            labels[i] = best
            totals[best] += degrees[i]
            moved += best != home
        if moved <= _SETTLED_SHARE * len(labels):
            return


@kernel
def _between(
    ends: Ints, others: Positions, weights: Singles, labels: Positions, order: Ints, k: int
) -> tuple[Singles, Positions, Ints]:
    most = min(len(others), k * k) + 1
    totals, columns = np.empty(most, np.float32), np.empty(most, np.int32)
    linked, last_met_by = np.zeros(k), np.full(k, -1, np.int32)
    filled, count, next_item = np.zeros(k + 1, np.int64), 0, 0
    for cluster in range(k):
        while next_item < len(order) and labels[order[next_item]] == cluster:
            i = order[next_item]
            next_item += 1
            for at in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
                label = np.uint32(labels[np.uint32(others[at])])
                columns[count] = label
                count += last_met_by[label] != cluster
                last_met_by[label] = cluster
                linked[label] += weights[at]
        for place in range(filled[cluster], count):
            totals[place], linked[columns[place]] = linked[columns[place]], 0
        filled[cluster + 1] = count
    return totals[:count], columns[:count], filled


@kernel
def _linked_to_own(ends: Ints, others: Positions, weights: Singles, labels: Positions) -> Floats:
    found = np.zeros(len(labels))
    for i in range(len(labels)):
        for at in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
            found[i] += weights[at] * (labels[np.uint32(others[at])] == labels[i])
    return found


@kernel
def _match(
    ends: Ints,
    others: Positions,
    totals: Singles,
    cohesions: Floats,
    sizes: Floats,
    wanted: int,
    joined: Ints,
) -> None:
    """The first pass finds each piece's best gain, and the second takes the best pairs."""
    gains, is_free = np.empty(len(sizes)), np.ones(len(sizes), np.bool_)
    order, least = np.arange(len(sizes)), np.inf
    for _ in range(2):
        for a in order:
            best, gains[a] = -1, -np.inf
            # The last partner tried is the next piece, so that one without links has one too.
            for at in range(ends[a], ends[a + 1] + 1):
                is_link = at < ends[a + 1]
                b = int(others[at] if is_link else (a + 1) % len(sizes))
                total = totals[at] if is_link else 0.0
                lost = cohesions[a] * sizes[b] + cohesions[b] * sizes[a]
                gain = (2 * total - lost) / (sizes[a] + sizes[b])
                if gain > gains[a] and is_free[b] and b != a:
                    best, gains[a] = b, gain
            if gains[a] >= least and is_free[a] and wanted:
                joined[best], is_free[a], is_free[best] = a, False, False
                wanted -= 1
        if least == np.inf:
            order = np.argsort(-gains, kind="mergesort")[:wanted]
            least = gains[order[-1]]


@kernel
def _best_partner(
    totals: Floats, own: Floats, sizes: Floats, a: int, is_left: NDArray[np.bool_]
) -> tuple[int, float]:
    best, best_gain = -1, -np.inf
    for b in range(len(sizes)):
        joint = (own[a] + own[b] + 2 * totals[a, b]) / (sizes[a] + sizes[b])
        gain = joint - own[a] / sizes[a] - own[b] / sizes[b]
        if gain > best_gain and is_left[b] and b != a:
            best, best_gain = b, gain
    return best, best_gain


@kernel
def _join(totals: Floats, sizes: Floats, order: Ints) -> None:
    """A pair's gain changes only when one of the two does, so the best pair is always known to
    whichever of them looked last."""
    own, is_left = np.diag(totals).copy(), np.ones(len(sizes), np.bool_)
    partners, gains = np.empty(len(sizes), np.int64), np.empty(len(sizes))
    is_stale = np.ones(len(sizes), np.bool_)
    gains[:] = np.inf
    for step in range(len(order)):
        a = int(np.argmax(gains))
        while is_stale[a]:
            partners[a], gains[a] = _best_partner(totals, own, sizes, a, is_left)
            is_stale[a] = False
            a = int(np.argmax(gains))
        b = partners[a]
        order[step, 0], order[step, 1] = a, b
        own[a] += own[b] + 2 * totals[a, b]
        sizes[a] += sizes[b]
        for c in range(len(sizes)):
            totals[c, a] = totals[a, c] = totals[a, c] + totals[b, c]
            is_stale[c] |= (partners[c] == a) | (partners[c] == b)
        is_left[b], gains[b], gains[a] = False, -np.inf, np.inf
