"""The objective F = <s> - T I(C;i), and the sequential updates that raise it.

The similarity of r items is the sum of their pairs' similarities, plus for r = 3 an interaction.
With n_c the sum of q(c|i) over items, N <s> is the sum over clusters of

    pair_sums[c] / n_c + triplet_sums[c] / n_c**2,

where each sum runs over ordered members, weighted by their q(c|i). Both are kept up to date.

In a large table an item has shares only in a shortlist of clusters: its own, and those that it is
most linked to. Otherwise all items have one list, of all clusters.
"""

from typing import Any, NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array, diags_array

from arraywise_core import Floats, Ints
from arraywise_plugins.iclust.arrays import Positions, Singles
from arraywise_plugins.iclust.search.pieces import between
from arraywise_plugins.jit import frozen, kernel, summing_kernel

# An item whose memberships would all change by less than this stays as it is.
_TOLERANCE = 1e-4
# Near a critical temperature F is flat, and memberships drift for long without changing it.
_NEGLIGIBLE_RISE = 1e-6
_MOST_HALVINGS = 12
_EMPTY = 1e-9
_SHORTLISTED = 4


class Triplets(NamedTuple):
    """Interactions of three different items, each listed once."""

    members: Positions
    weights: Singles


NO_TRIPLETS = Triplets(np.empty((0, 3), np.int32), np.empty(0, np.float32))


class Similarity(NamedTuple):
    """By item: its links, and the interactions that it is part of."""

    link_ends: Ints
    link_items: Positions
    link_weights: Singles
    diagonal: Floats
    triplet_ends: Ints
    triplet_others: Positions
    triplet_weights: Singles
    exhaustive: bool
    """Whether each item is weighed against every cluster. Triplets need that."""

    @classmethod
    def of(
        cls, graph: csr_array, diagonal: Floats, triplets: Triplets | None, exhaustive: bool = True
    ) -> "Similarity":
        """`graph` is symmetric with nothing on its diagonal. With `triplets`, r is 3."""
        pairs = 1 if triplets is None else 3
        members, weights = triplets or NO_TRIPLETS
        order = np.argsort(members.ravel(), kind="stable")
        others = members[:, [1, 2, 0, 2, 0, 1]].reshape(-1, 2)[order]
        counts = np.bincount(members.ravel(), minlength=len(diagonal))
        return cls(
            graph.indptr.astype(np.int64),
            graph.indices.astype(np.int32, copy=False),
            graph.data if triplets is None else graph.data * np.float32(pairs),
            diagonal.astype(np.float64) * pairs,
            np.concatenate([[0], counts.cumsum()]),
            others,
            weights[order // 3],
            exhaustive,
        )

    def totals(self, labels: Ints) -> csr_array:
        """Between each two clusters, with the diagonal. Items with the label -1 are left out."""
        arrays = self.link_weights, self.link_items, self.link_ends
        totals = between(csr_array(arrays, (len(labels),) * 2), labels + 1)
        return csr_array(totals + diags_array(np.bincount(labels + 1, self.diagonal)))[1:, 1:]

    def frozen(self) -> "Similarity":
        arrays = cast(tuple[Any, ...], self)[:-1]
        return Similarity._make([*map(frozen, arrays), self.exhaustive])


class State(NamedTuple):
    """Memberships q(c|i), and the sums that the updates keep in step with them."""

    clusters: Positions
    """Each item's shortlist, or one row for all. `q` and `linked` have their columns."""
    q: Floats
    linked: Floats
    """The sum over other items j of s(i, j) q(c|j)."""
    sizes: Floats
    pair_sums: Floats
    triplet_sums: Floats

    @classmethod
    def of(cls, s: Similarity, q: Floats) -> "State":
        clusters = np.arange(q.shape[1], dtype=np.int32)[None]
        state = cls(clusters, np.zeros(q.shape), np.zeros(q.shape), *np.zeros((3, q.shape[1])))
        _fill(s.frozen(), state, frozen(np.ascontiguousarray(q)))
        return state

    @classmethod
    def hard(cls, s: Similarity, labels: Ints) -> "State":
        k = labels.max() + 1
        if len(s.triplet_weights):
            return cls.of(s, (labels[:, None] == np.arange(k)).astype(float))
        is_whole, sizes = s.exhaustive or k <= _SHORTLISTED, np.bincount(labels).astype(float)
        shape = len(labels), k if is_whole else _SHORTLISTED
        clusters = np.arange(k, dtype=np.int32)[None] if is_whole else np.empty(shape, np.int32)
        state = cls(clusters, np.zeros(shape), np.zeros(shape), sizes, *np.zeros((2, k)))
        (_link_to_all if is_whole else _shortlist)(s.frozen(), labels.astype(np.int32), state)
        own = state.places_of(labels)
        state.q[own] = 1
        state.pair_sums[:] = np.bincount(labels, state.linked[own] + s.diagonal)
        return state

    def places_of(self, start: Ints) -> tuple[Ints, Ints]:
        """Where `q` has each item's share in the cluster that it had at the hard `start`."""
        return np.arange(len(start)), start * (len(self.clusters) == 1)

    @property
    def labels(self) -> Ints:
        clusters = np.broadcast_to(self.clusters, self.q.shape)
        return np.asarray(clusters[np.arange(len(self.q)), self.q.argmax(axis=1)], np.int64)

    @property
    def shares(self) -> csr_array:
        """q(c|i), items by clusters."""
        rows, places = np.nonzero(self.q)
        ends = rows, np.broadcast_to(self.clusters, self.q.shape)[rows, places]
        return csr_array((self.q[rows, places], ends), (len(self.q), len(self.sizes)))

    @property
    def mean_similarity(self) -> float:
        sizes = np.maximum(self.sizes, _EMPTY)
        return float((self.pair_sums / sizes + self.triplet_sums / sizes**2).sum() / len(self.q))

    @property
    def information(self) -> float:
        """I(C;i) in nats, the unit that the update implies."""
        return max(0.0, _plogp(self.q) / len(self.q) - _plogp(self.sizes / len(self.q)))

    def objective(self, temperature: float) -> float:
        return self.mean_similarity - temperature * self.information

    def contrasts(self, s: Similarity) -> Floats:
        """For each cluster, s(c) less the mean similarity of its members to the other items."""
        outside = (_degrees(s.frozen()) + s.diagonal) @ self.shares - self.pair_sums
        others = np.maximum(len(self.q) - self.sizes, 1)
        within = (self.pair_sums + self.triplet_sums / self.sizes) / self.sizes
        contrasts: Floats = (within - outside / others) / self.sizes
        return contrasts

    def sweep(self, s: Similarity, temperature: float) -> int:
        """Update each item in turn, and count those that raised F notably. F never falls."""
        return _soft_sweep(s.frozen(), self, temperature)

    def hard_sweep(self, s: Similarity) -> int:
        """The limit of T = 0: move each item wholly to where it raises <s> most."""
        return _hard_sweep(s.frozen(), self)


def _plogp(p: Floats) -> float:
    return float(p[p > 0] @ np.log(p[p > 0]))


@kernel
def _fill(s: Similarity, state: State, q: Floats) -> None:
    joint, changes = np.empty(q.shape[1]), np.zeros(q.shape[1])
    for i in range(len(q)):
        _interactions(s, state.q, i, joint)
        _move(s, state, i, q[i].copy(), joint, changes)


@kernel
def _degrees(s: Similarity) -> Floats:
    found = np.zeros(len(s.diagonal))
    for i in range(len(found)):
        for at in range(np.uint64(s.link_ends[i]), np.uint64(s.link_ends[i + 1])):
            found[i] += s.link_weights[at]
    return found


@kernel
def _link_to_all(s: Similarity, labels: Positions, state: State) -> None:
    for i in range(len(labels)):
        for at in range(np.uint64(s.link_ends[i]), np.uint64(s.link_ends[i + 1])):
            state.linked[i, labels[s.link_items[at]]] += s.link_weights[at]


@kernel
def _shortlist(s: Similarity, labels: Positions, state: State) -> None:
    """An item's own cluster, then those whose mean member it is most linked to."""
    k, places = len(state.sizes), state.q.shape[1]
    linked, means = np.zeros(k), np.empty(places)
    for i in range(len(labels)):
        first, last = np.uint64(s.link_ends[i]), np.uint64(s.link_ends[i + 1])
        for at in range(first, last):
            linked[np.uint32(labels[np.uint32(s.link_items[at])])] += s.link_weights[at]
        listed, sums = state.clusters[i], state.linked[i]
        listed[:], means[:] = -1, 0
        listed[0], means[0], sums[0], linked[labels[i]] = labels[i], np.inf, linked[labels[i]], 0
        for at in range(first, last):
            c, place = np.uint32(labels[np.uint32(s.link_items[at])]), places - 1
            if linked[c] > means[place] * state.sizes[c]:
                while means[place - 1] * state.sizes[c] < linked[c]:
                    listed[place], sums[place] = listed[place - 1], sums[place - 1]
                    means[place] = means[place - 1]
                    place -= 1
                listed[place], sums[place], means[place] = c, linked[c], linked[c] / state.sizes[c]
            linked[c] = 0
        # Places that are left go to clusters that it has no link to.
        for place in range(1, places):
            spare = labels[i]
            while listed[place] < 0:
                spare = (spare + 1) % k
                listed[place] = -1 if (listed == spare).any() else spare


@summing_kernel
def _interactions(s: Similarity, q: Floats, i: int, joint: Floats) -> None:
    """For each cluster, the sum over ordered (j, k) of the interaction times q(c|j) q(c|k)."""
    joint[:] = 0
    for at in range(s.triplet_ends[i], s.triplet_ends[i + 1]):
        j, k, weight = s.triplet_others[at, 0], s.triplet_others[at, 1], s.triplet_weights[at]
        for c in range(len(joint)):
            joint[c] += 2 * weight * q[j, c] * q[k, c]


@summing_kernel
def _move(
    s: Similarity, state: State, i: int, target: Floats, joint: Floats, changes: Floats
) -> None:
    """`changes` is room for each cluster's, and is all zeros before and after."""
    q, linked, clusters, count = state.q, state.linked, state.clusters, 0
    changed, listed = np.empty(len(target), np.uint32), clusters[min(i, len(clusters) - 1)]
    for place in range(len(target)):
        c, change = listed[place], target[place] - q[i, place]
        if change != 0:
            state.sizes[c] += change
            state.pair_sums[c] += change * (
                2 * linked[i, place] + (target[place] + q[i, place]) * s.diagonal[i]
            )
            state.triplet_sums[c] += 3 * change * joint[place]
            q[i, place], changed[count], changes[c] = target[place], c, change
            count += 1
    # Each linked item's sums are fetched from memory once, whatever the number of changes.
    for at in range(np.uint64(s.link_ends[i]), np.uint64(s.link_ends[i + 1])):
        item, weight = np.uint32(s.link_items[at]), s.link_weights[at]
        if len(clusters) == 1:
            for j in range(count):
                linked[item, changed[j]] += changes[changed[j]] * weight
        else:
            for j in range(_SHORTLISTED):
                linked[item, j] += changes[np.uint32(clusters[item, j])] * weight
    for j in range(count):
        changes[changed[j]] = 0


@kernel
def _gain(
    state: State, i: int, place: int, c: int, change: float, diagonal: float, joint: float
) -> float:
    """How much cluster c's part of N <s> rises if q(c|i) changes."""
    size, pairs, triplets = max(state.sizes[c], _EMPTY), state.pair_sums[c], state.triplet_sums[c]
    before = (pairs + triplets / size) / size
    pairs += change * (2 * state.linked[i, place] + (2 * state.q[i, place] + change) * diagonal)
    triplets += 3 * change * joint
    size = max(size + change, _EMPTY)
    return float((pairs + triplets / size) / size - before)


@kernel
def _hard_sweep(s: Similarity, state: State) -> int:
    places, moved = state.q.shape[1], 0
    joint, target, changes = np.zeros(places), np.zeros(places), np.zeros(len(state.sizes))
    for i in range(len(state.q)):
        home, listed = 0, state.clusters[min(i, len(state.clusters) - 1)]
        while state.q[i, home] == 0:
            home += 1
        if state.sizes[listed[home]] < 2:
            continue
        if len(s.triplet_weights):
            _interactions(s, state.q, i, joint)
        loss = -_gain(state, i, home, listed[home], -1.0, s.diagonal[i], joint[home])
        best, best_gain = home, loss + 1e-9 * (abs(loss) + abs(s.diagonal[i]))
        for place in range(places):
            gain = _gain(state, i, place, listed[place], 1.0, s.diagonal[i], joint[place])
            if place != home and gain > best_gain:
                best, best_gain = place, gain
        if best != home:
            target[best] = 1
            _move(s, state, i, target, joint, changes)
            target[best] = 0
            moved += 1
    return moved


@kernel
def _soft_sweep(s: Similarity, state: State, temperature: float) -> int:
    q, sizes, places, moved = state.q, state.sizes, state.q.shape[1], 0
    joint, target, coldness = np.zeros(places), np.empty(places), 1 / temperature
    pair_sums, triplet_sums, changes = state.pair_sums, state.triplet_sums, np.zeros(len(sizes))
    for i in range(len(q)):
        if len(s.triplet_weights):
            _interactions(s, q, i, joint)
        # q(c|i) is proportional to q(c) exp((r s(c;i) - (r - 1) s(c)) / T).
        own, linked, diagonal = q[i], state.linked[i], s.diagonal[i]
        listed, highest, total = state.clusters[min(i, len(state.clusters) - 1)], -np.inf, 0.0
        for at in range(places):
            c = np.uint32(listed[at])
            each = 1 / sizes[c]
            pairs = 2 * (linked[at] + own[at] * diagonal) - pair_sums[c] * each
            triplets = (3 * joint[at] - 2 * triplet_sums[c] * each) * each
            target[at] = (pairs + triplets) * each * coldness if sizes[c] > _EMPTY else -np.inf
        for at in range(places):
            highest = target[at] if target[at] > highest else highest
        for at in range(places):
            # Exact zeros spare most clusters the update of their sums.
            exponent = target[at] - highest
            target[at] = sizes[listed[at]] * np.exp(exponent) if exponent > -25 else 0.0
            total += target[at]
        largest, share = 0.0, 1 / total
        for at in range(places):
            target[at] *= share
            largest = max(largest, abs(target[at] - own[at]))
        # The step points uphill, but can overshoot unless s is a kernel: shorten it until F rises.
        for _ in range(_MOST_HALVINGS):
            if largest < _TOLERANCE:
                break
            rise = 0.0
            for at in range(places):
                change = target[at] - own[at]
                if change != 0:
                    size = sizes[listed[at]]
                    rise += _gain(state, i, at, listed[at], change, diagonal, joint[at])
                    entropy = _xlogx(target[at]) - _xlogx(own[at])
                    rise -= temperature * (entropy - _xlogx(size + change) + _xlogx(size))
            if rise >= 0:
                _move(s, state, i, target, joint, changes)
                moved += rise > _NEGLIGIBLE_RISE * temperature
                break
            largest /= 2
            for at in range(places):
                target[at] = (target[at] + own[at]) / 2
    return moved


@kernel
def _xlogx(x: float) -> float:
    return float(x * np.log(x)) if x > 0 else 0.0
