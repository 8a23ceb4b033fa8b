"""The test against chance: of each item's tie to a profile, and of each cluster.

Chance is what the items do once their values are shuffled, so no distribution is assumed.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, log_ndtr, ndtri, ndtri_exp, rel_entr

from arraywise_core import Floats, Ints
from arraywise_plugins.iclust.arrays import Singles, by_chunks, members_of
from arraywise_plugins.iclust.nuisance import Nuisance
from arraywise_plugins.iclust.similarity.profiles import Profiles
from arraywise_plugins.jit import frozen, kernel
from arraywise_plugins.kmeans import sums_by_label

SIGNIFICANCE = 0.01
_MOST_SHUFFLED_ROWS, _FEWEST_SHUFFLED_ROWS, _MOST_SHUFFLED_CELLS = 2048, 512, 1 << 17
# Statistics this close are taken for a tie, which counts against the item.
_TIE = 1e-3


class Members(NamedTuple):
    """The items as they count toward a profile, which is the mean of those that have a value."""

    scores: NDArray[Any]
    seen: NDArray[Any]

    @classmethod
    def of(cls, profiles: Profiles, signs: Floats) -> "Members":
        scores = profiles.rows.standardised()
        scores *= signs.astype(np.float32)[:, None]
        return cls(scores, (~profiles.rows.gaps).astype(np.float32))

    def take(self, rows: Ints) -> "Members":
        return Members(self.scores[rows], self.seen[rows])

    def sums(self, labels: Ints) -> "Members":
        k = int(labels.max(initial=-1)) + 1
        return Members(*(sums_by_label(part, labels + 1, k + 1)[1:] for part in self))

    def less(self, others: "Members") -> "Members":
        return Members(self.scores - others.scores, self.seen - others.seen)

    @property
    def means(self) -> Singles:
        return np.asarray(self.scores / np.where(self.seen > 0, self.seen, np.nan))


class Null(NamedTuple):
    """What shuffled items reach against each of some profiles."""

    statistics: Singles
    """Profiles by shuffled items, ascending."""
    highest: Floats
    """For each item, the z of the one best arrangement of its values."""

    def z(self, statistics: Floats, rows: Ints, profiles: Ints) -> Floats:
        """Standard normal under chance. Past the shuffled items it grows in proportion."""
        count = self.statistics.shape[1]
        above = count - _places(frozen(self.statistics), frozen(profiles), statistics - _TIE)
        z = -ndtri((above + 1) / (count + 2))
        stretch = np.maximum(statistics / np.maximum(self.statistics[profiles, -1], 1), 1)
        return np.asarray(np.minimum(z * stretch, self.highest[rows]))

    def statistic_at(self, z: Floats) -> Floats:
        """The inverse, for one z to each profile."""
        count = self.statistics.shape[1]
        place = np.ceil(np.exp(log_ndtr(z)) * (count + 2)).astype(int) - 2
        at = self.statistics[np.arange(len(z)), place.clip(0, count - 1)].astype(float) + _TIE
        return np.where(place < 0, -np.inf, at * np.maximum(z / -ndtri(1 / (count + 2)), 1))


class Chance(NamedTuple):
    profiles: Profiles
    shuffled: Profiles
    highest: Floats
    items: int
    """In the whole table, of which `profiles` may be a part."""

    @classmethod
    def of(
        cls, values: Floats, profiles: Profiles, rng: np.random.Generator, nuisance: Nuisance
    ) -> "Chance":
        """Each feature's values are shuffled among the samples. Its gaps stay where they are.

        They then lose their batches as the features did, and so as many degrees of freedom.
        """
        drawn = nuisance.with_chance_batches(values[_drawn(values.shape, rng)], rng)
        gaps = np.isnan(drawn)
        mixed = np.take_along_axis(drawn, (rng.random(drawn.shape) + gaps).argsort(axis=1), axis=1)
        np.put_along_axis(drawn, gaps.argsort(axis=1, kind="stable"), mixed, axis=1)
        # Ties leave few arrangements, and rare ones would escape the shuffled rows.
        most_tied = by_chunks(lambda rows: _most_tied(np.sort(values[rows])), *values.shape)
        is_tied = most_tied > 1
        arrangements = gammaln(profiles.rows.counts + 1) - gammaln(most_tied + 1)
        highest = np.where(is_tied, -ndtri_exp(-np.maximum(arrangements, np.log(2))), np.inf)
        shuffled = Profiles.of(nuisance.without_batches(drawn), profiles.binned is not None)
        return cls(profiles, shuffled, highest, len(values))

    def null(self, means: Profiles) -> Null:
        def ascending(some: slice) -> Singles:
            found = self.shuffled.statistics(np.arange(self.shuffled.size), means.take(some))
            return np.sort(found.T.astype(np.float32, order="C"))

        return Null(by_chunks(ascending, means.size, 8 * self.shuffled.size), self.highest)

    def left_out(self, labels: Ints, signs: Floats) -> Floats:
        """Each item's statistic against the mean of the other members; 0 if it has no cluster."""
        members, rows = Members.of(self.profiles, signs), np.flatnonzero(labels >= 0)
        sums, found = members.sums(labels), np.zeros(len(labels))

        def others(part: slice) -> Floats:
            some = rows[part]
            return np.asarray(
                sums.take(labels[some]).less(members.take(some)).means * signs[some, None]
            )

        found[rows] = self.profiles.paired_statistics(rows, others)
        return found

    def evidence(self, labels: Ints, signs: Floats, null: Null, rng: np.random.Generator) -> Floats:
        """For each cluster, -log p if its members had been named beforehand.

        They are taken in a random order, and each is tested against the mean of those before it.
        Under chance those tests are independent. The sum of their z (Stouffer's method) suits
        loose clusters and that of their p (Edgington's) sharp ones; the better p is doubled.
        """
        k = len(null.statistics)
        order = np.concatenate([rng.permutation(rows) for rows in members_of(labels, k)])
        means = _means_before(*Members.of(self.profiles, signs), order, labels[order])
        later = np.flatnonzero(np.diff(labels[order]) == 0) + 1
        if not len(rows := order[later]):
            return np.zeros(k)
        statistics = self.profiles.paired_statistics(
            rows, lambda part: means[later[part]] * signs[rows[part], None]
        )
        z, found = null.z(statistics, rows, labels[rows]), np.zeros(k)
        tested, firsts, counts = np.unique(labels[rows], return_index=True, return_counts=True)
        by_p = counts * np.logaddexp.reduceat(log_ndtr(-z), firsts) - gammaln(counts + 1)
        by_z = log_ndtr(-np.add.reduceat(z, firsts) / np.sqrt(counts))
        found[tested] = -np.minimum(by_z, by_p) - np.log(2)
        return found


def crowding(statistics: Floats, null: Singles, items: int, samples: int) -> float:
    """-log p that so many items come as near to some profile as these members do to theirs.

    This is a G test of the items against the shuffled ones, at the best distance. It is corrected
    for every such region, each of which is fixed by as many items as there are free dimensions.
    With few samples and large clusters, that costs far less than naming each member.
    """
    nearest_first = np.sort(statistics)[::-1]
    real = np.maximum(np.arange(1, len(statistics) + 1) - (samples - 1), 0)
    shuffled = len(null) - np.searchsorted(null, nearest_first - _TIE)
    share = (real + shuffled) / (items + len(null))
    g = sum(
        rel_entr(near, total * share) + rel_entr(total - near, total * (1 - share))
        for near, total in ((real, items), (shuffled, len(null)))
    )
    best = np.max(g, where=real * len(null) > shuffled * items, initial=0)
    return float(best - (samples - 1) * np.log(items))


def log_p_values(evidence: Floats, sizes: Ints, items: int) -> Floats:
    """Corrected for every way of picking such clusters out of the items.

    There are at most exp(N I(C;i)) ways, with the items in no cluster as one more class. Each
    cluster pays for its own members, and by its size for those that are left out.
    """
    sizes, left = np.maximum(sizes, 1), max(items - int(sizes.sum()), 1)
    cost = sizes * (np.log(items / sizes) + left * np.log(items / left) / max(sizes.sum(), 1))
    return np.asarray(np.minimum(cost + np.log(max(len(sizes), 1)) - evidence, 0))


def _drawn(shape: tuple[int, ...], rng: np.random.Generator) -> Ints:
    count = np.clip(_MOST_SHUFFLED_CELLS // shape[1], _FEWEST_SHUFFLED_ROWS, _MOST_SHUFFLED_ROWS)
    return np.resize(rng.permutation(shape[0]), count)


@kernel
def _places(ascending: Singles, rows: Ints, values: Floats) -> Ints:
    """How many entries of its own row are below each value."""
    found = np.zeros(len(rows), np.int64)
    for at in range(len(rows)):
        high = ascending.shape[1]
        while found[at] < high:
            middle = (found[at] + high) // 2
            if ascending[rows[at], middle] < values[at]:
                found[at] = middle + 1
            else:
                high = middle
    return found


@kernel
def _most_tied(ascending: Floats) -> Ints:
    found = np.ones(len(ascending), np.int64)
    for row in range(len(ascending)):
        run = 1
        for j in range(1, ascending.shape[1]):
            run = run + 1 if ascending[row, j] == ascending[row, j - 1] else 1
            found[row] = max(found[row], run)
    return found


@kernel
def _means_before(scores: Singles, seen: Singles, order: Ints, labels: Ints) -> Singles:
    """For each item in the order, the mean of those before it that have its label."""
    means = np.empty((len(order), scores.shape[1]), np.float32)
    sums, counts = np.empty(scores.shape[1], np.float32), np.empty(scores.shape[1], np.float32)
    for at, item in enumerate(order):
        if at == 0 or labels[at] != labels[at - 1]:
            sums[:], counts[:] = 0, 0
        for j in range(len(sums)):
            means[at, j] = sums[j] / counts[j]
            sums[j] += scores[item, j]
            counts[j] += seen[item, j]
    return means
