"""The finest clusters that are real, and the items that belong to none.

This comes before the search, whatever k is: unrelated items would take clusters for themselves.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from arraywise_core import Bools, Context, Floats, Ints
from arraywise_plugins.iclust.arrays import Singles, by_chunks, chunks, members_of
from arraywise_plugins.iclust.evidence.chance import (
    SIGNIFICANCE,
    Chance,
    Members,
    Null,
    crowding,
    log_p_values,
    offered_width,
    offers,
)
from arraywise_plugins.iclust.evidence.merging import (
    has_opposite,
    merged,
    merged_without_noisy_samples,
    stands_alone,
)
from arraywise_plugins.iclust.evidence.outliers import merged_without_wild_cells
from arraywise_plugins.iclust.search.pieces import communities, numbered, pieces_of
from arraywise_plugins.iclust.similarity.neighbours import among
from arraywise_plugins.iclust.similarity.profiles import Profiles
from arraywise_plugins.kmeans import sums_by_label

# Somewhat finer than modularity, since pieces can be merged but not split.
_RESOLUTION = 2.0
_MOST_ROUNDS, _SETTLED_SHARE = 15, 0.02
_MOST_LARGE_PIECES = 128


class Modules(NamedTuple):
    labels: Ints
    signs: Floats
    nearest: Ints
    """The module that suits each item best, however little; -1 if there are no modules."""
    takes_opposites: Bools
    """For each module."""
    is_opposed: Bools
    """Whether it does, and another module runs against it."""

    @property
    def k(self) -> int:
        return len(self.takes_opposites)


class Ties(NamedTuple):
    """How the members of some clusters are tied to their profiles."""

    means: Profiles
    null: Null
    statistics: Floats
    """Of each item, against the other members of its cluster."""
    typical: Floats
    """For each cluster, the mean z of its members."""
    sizes: Ints

    @classmethod
    def of(cls, chance: Chance, labels: Ints, signs: Floats) -> "Ties":
        means = chance.profiles.alike(Members.of(chance.profiles, signs).sums(labels).means)
        null, statistics = chance.null(means), chance.left_out(labels, signs)
        rows = np.flatnonzero(labels >= 0)
        sizes, z = np.bincount(labels[rows]), null.z(statistics[rows], rows, labels[rows])
        return cls(means, null, statistics, np.bincount(labels[rows], z) / sizes, sizes)

    def thresholds(self, unrelated: float, rivals: int, opposites: Bools) -> tuple[Floats, Floats]:
        """The statistic from which an item belongs: it is then likelier a member than one of the
        unrelated items, or else beyond what an unrelated item reaches against any of the rivals.
        Also that for a mirror image, which must be beyond chance, and is taken only by `opposites`.
        """
        typical = np.maximum(self.typical, 0.1)
        likelier = typical / 2 + np.log(unrelated / self.sizes) / typical
        tests = np.maximum(rivals, unrelated / self.sizes) * (1 + opposites)
        beyond_chance = -ndtri(SIGNIFICANCE / tests)
        along = self.null.statistic_at(np.minimum(likelier, beyond_chance))
        # Mirror images are rare, and one that came by chance would blur the sign of a whole module.
        opposed = self.null.statistic_at(-ndtri(SIGNIFICANCE / (tests * self.sizes)))
        return along, np.where(opposites, opposed, np.inf)


class Cores(NamedTuple):
    """The clusters without the members that only came along, and the evidence for each."""

    labels: Ints
    sizes: Ints
    evidence: Floats
    crowding: Floats

    @classmethod
    def of(
        cls, chance: Chance, labels: Ints, signs: Floats, ties: Ties, rng: np.random.Generator
    ) -> "Cores":
        items, samples = chance.profiles.rows.scores.shape
        crowded = [
            crowding(ties.statistics[rows], null, items, samples) if len(rows) > samples else 0
            for rows, null in zip(
                members_of(labels, len(ties.sizes)), ties.null.statistics, strict=True
            )
        ]
        halfway = ties.null.statistic_at(ties.typical / 2)
        labels = np.where(ties.statistics >= halfway[labels], labels, -1)
        sizes = np.bincount(labels[labels >= 0], minlength=len(crowded))
        return cls(labels, sizes, chance.evidence(labels, signs, ties.null, rng), np.array(crowded))

    def log_p_values(self, clusters: Ints) -> Floats:
        """If these are all the clusters there are. The better of the two tests is doubled."""
        named = log_p_values(self.evidence[clusters], self.sizes[clusters], len(self.labels))
        return np.asarray(np.minimum(np.minimum(named, -self.crowding[clusters]) + np.log(2), 0))


def find_modules(
    chance: Chance, graph: csr_array, opposite: str, fewest: int, context: Context
) -> Modules:
    """`opposite` "auto" joins mirror images that stand alone, unless that leaves under `fewest`."""
    profiles, signs, rng = chance.profiles, np.ones(graph.shape[0]), context.rng(6)
    labels = _real_cores(chance, pieces_of(graph, 1, rng), rng)
    context.progress("test against chance", 0.3)
    # Where relations are weak, only a large cluster has enough of them to stand out. So what fails
    # is tried in large pieces, for as long as that finds any.
    for _ in range(_MOST_ROUNDS):
        if len(rest := np.flatnonzero(labels < 0)) < 2:
            break
        large = np.full(len(labels), -1)
        large[rest] = _large_pieces(profiles, graph, rest, rng)
        real = _real_cores(chance, large, rng)
        # Where samples are few, only a whole cluster has enough.
        found = real if real.max() >= 0 else merged(profiles, large, rng)[0]
        labels = np.where(found >= 0, labels.max() + 1 + found, labels)
        if real.max() < 0:
            break
    # Tested first, or a module would take in noise, which has no profile to lose.
    labels = merged(profiles, _real_cores(chance, labels, rng), rng)[0]
    labels = merged_without_noisy_samples(profiles, labels, rng)
    labels = merged_without_wild_cells(profiles, labels, rng)
    context.progress("test against chance", 0.7)
    if labels.max() < 0:
        return Modules(labels, signs, labels, np.zeros(0, bool), np.zeros(0, bool))

    def may_mirror() -> Bools:
        alone = stands_alone(profiles.alike(Members.of(profiles, signs).sums(labels).means))
        return alone if opposite == "auto" else np.full(len(alone), opposite == "together")

    joined, turned = merged(profiles, labels, rng, may_mirror())
    if joined.max() < labels.max() and joined.max() + 1 < fewest and opposite == "auto":
        opposite = "apart"
    else:
        labels, signs = joined, turned
    modules = _with_every_member(chance, labels, signs, may_mirror(), rng)
    # Unrelated members make a module look looser, and so let others in: repeat while many leave.
    for _ in range(_MOST_ROUNDS):
        if np.mean(modules.labels[labels >= 0] < 0) < _SETTLED_SHARE or not modules.k:
            break
        labels = modules.labels
        modules = _with_every_member(chance, labels, modules.signs, modules.takes_opposites, rng)
    return modules


def _large_pieces(
    profiles: Profiles, graph: csr_array, rows: Ints, rng: np.random.Generator
) -> Ints:
    """Communities, after which each item moves to the mean of others that it is most like."""
    labels = communities(among(graph, rows), len(rows) / _RESOLUTION, rng)
    scores = profiles.rows.scores[rows]
    if not profiles.exhaustive and labels.max() >= _MOST_LARGE_PIECES:
        # Items without links are each alone. The smallest start out as one.
        labels = np.minimum(
            np.argsort(np.argsort(-np.bincount(labels), kind="stable")), _MOST_LARGE_PIECES
        )[labels]
    for _ in range(_MOST_ROUNDS):
        best = _most_alike(scores, labels)
        if np.array_equal(best, labels):
            break
        # If all moved at once, they could swap places for ever.
        labels = numbered(np.where(rng.random(len(rows)) < 0.7, best, labels))
    return labels


def _most_alike(scores: Singles, labels: Ints) -> Ints:
    sums = sums_by_label(scores, labels, labels.max() + 1)

    def best(rows: slice) -> Ints:
        products, own = scores[rows] @ sums.T, (np.arange(len(labels[rows])), labels[rows])
        squares = np.tile((sums**2).sum(axis=1), (len(products), 1))
        squares[own] += 1 - 2 * products[own]
        products[own] -= 1
        return np.asarray((products / np.sqrt(np.maximum(squares, 0.01))).argmax(axis=1))

    return by_chunks(best, len(scores), 8 * len(sums))


def _real_cores(chance: Chance, labels: Ints, rng: np.random.Generator) -> Ints:
    """The pieces that pass the test, without the members that only came along."""
    if labels.max() < 0:
        return labels
    signs = np.ones(len(labels))
    cores = Cores.of(chance, labels, signs, Ties.of(chance, labels, signs), rng)
    real = np.flatnonzero(cores.sizes > 1)
    # Each piece that fails raises the price for the others.
    while not (passes := cores.log_p_values(real) < np.log(SIGNIFICANCE)).all():
        real = real[passes]
    return numbered(np.where(np.isin(cores.labels, real), cores.labels, -1))


def _with_every_member(
    chance: Chance, cores: Ints, signs: Floats, opposites: Bools, rng: np.random.Generator
) -> Modules:
    """Keep each item that belongs where it is, and offer the others every module."""
    ties, parts = Ties.of(chance, cores, signs), []
    offered = offers(chance.profiles, ties.means, rng)
    for rows in chunks(len(cores), offered_width(ties.means)):
        # The first column is the item's own module, without the item.
        modules, signed = offered(rows)
        own = np.where(cores[rows] >= 0, (ties.statistics * signs)[rows], signed[:, 0])[:, None]
        home = np.where(cores[rows] >= 0, cores[rows], modules[:, 0])[:, None].astype(np.int32)
        signed = np.hstack([own, np.where(modules == home, own, signed)], dtype=np.float32)
        parts.append((np.hstack([home, modules]), signed))
    modules, signed = map(np.vstack, zip(*parts, strict=True))
    # Half of the unrelated items do worse than the median of the shuffled ones (Storey, 2002).
    offered, width = offers(chance.shuffled, ties.means, rng), offered_width(ties.means)
    shuffled = by_chunks(lambda rows: offered(rows)[1].max(axis=1), chance.shuffled.size, width)
    best_fits = np.maximum(signed.max(axis=1), np.where(signs < 0, -signed[:, 0], -np.inf))
    unrelated = max(2 * int(np.sum(best_fits < np.median(shuffled))), 1)
    along, opposed = ties.thresholds(unrelated, len(opposites), opposites)
    is_opposite = -signed >= opposed[modules]
    belongs = is_opposite | (signed >= along[modules])
    stays = (cores >= 0) & (belongs[:, 0] | (ties.statistics >= along[cores]))
    best = np.where(belongs, np.where(is_opposite, -signed, signed), -np.inf).argmax(axis=1)
    chosen = np.arange(len(cores)), np.where(stays, 0, best)
    labels = np.where(stays | belongs.any(axis=1), modules[chosen], -1).astype(np.int64)
    signs = np.where((labels >= 0) & opposites[labels] & (signed[chosen] < 0), -1.0, 1.0)
    used = np.isin(np.arange(len(opposites)), labels)
    nearest = modules[chosen[0], np.where(used[modules], signed, -np.inf).argmax(axis=1)]
    nearest = np.where(labels >= 0, labels, np.where(used[nearest], nearest, used.argmax()))
    is_opposed = opposites & has_opposite(ties.means)
    return Modules(numbered(labels), signs, numbered(nearest), opposites[used], is_opposed[used])
