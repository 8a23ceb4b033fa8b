"""The finest clusters that are real, and the items that belong to none.

This comes before the search, whatever k is: unrelated items would take clusters for themselves.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from arraywise_core import Bools, Context, Floats, Ints
from arraywise_plugins.iclust.arrays import Singles, by_chunks
from arraywise_plugins.iclust.evidence.chance import (
    Chance,
    Members,
)
from arraywise_plugins.iclust.evidence.cores import Ties, real_cores
from arraywise_plugins.iclust.evidence.merging import (
    has_opposite,
    merged,
    merged_without_noisy_samples,
    merged_without_shared_noise,
    stands_alone,
)
from arraywise_plugins.iclust.evidence.offers import offers
from arraywise_plugins.iclust.evidence.outliers import merged_without_wild_cells
from arraywise_plugins.iclust.search.pieces import communities, numbered, pieces_of
from arraywise_plugins.iclust.similarity.neighbours import among
from arraywise_plugins.iclust.similarity.profiles import Profiles
from arraywise_plugins.kmeans import sums_by_label

# Somewhat finer than modularity, since pieces can be merged but not split.
_RESOLUTION = 2.0
_MOST_ROUNDS, _SETTLED_SHARE = 15, 0.02
_MOST_ROUNDS_IN_LARGE, _MOST_LARGE_PIECES = 4, 128
# The usual pieces grow with the table, until a module of five or ten is lost in one. So a large
# table is first cut into pieces of about six, however large it is.
_FINEST_SPREAD = 100.0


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


def find_modules(
    chance: Chance, graph: csr_array, opposite: str, fewest: int, spent: int, context: Context
) -> Modules:
    """`opposite` "auto" joins mirror images that stand alone, unless that leaves under `fewest`."""
    # The tests have a null that lost the `spent` degrees of freedom too. Merging has none.
    profiles = chance.profiles._replace(spent=spent)
    signs, rng = np.ones(graph.shape[0]), context.rng(6)
    tested, labels = (
        partial(real_cores, chance, rng=rng, stream=context.stream),
        np.full(len(signs), -1),
    )
    if not profiles.exhaustive:
        labels = tested(communities(graph, _FINEST_SPREAD, rng))
    if len(rest := np.flatnonzero(labels < 0)) > 1:
        small = np.full(len(labels), -1)
        small[rest] = pieces_of(among(graph, rest), 1, rng)
        labels = _with(labels, tested(small))
    context.progress("test against chance", 0.3)
    rounds = _MOST_ROUNDS if profiles.exhaustive else _MOST_ROUNDS_IN_LARGE
    # Where relations are weak, only a large cluster has enough of them to stand out. So what fails
    # is tried in large pieces, for as long as that finds any.
    for _ in range(rounds):
        if len(rest := np.flatnonzero(labels < 0)) < 2:
            break
        large = np.full(len(labels), -1)
        large[rest] = _large_pieces(profiles, graph, rest, rng)
        real = tested(large)
        # Where samples are few, only a whole cluster has enough.
        labels = _with(labels, real if real.max() >= 0 else merged(profiles, large, rng)[0])
        if real.max() < 0:
            break
    # Tested first, or a module would take in noise, which has no profile to lose.
    labels = merged(profiles, tested(labels), rng)[0]
    labels = merged_without_noisy_samples(profiles, labels, rng)
    labels = merged_without_shared_noise(profiles, labels, rng)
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
    modules = _with_every_member(chance, labels, signs, may_mirror(), context)
    # Unrelated members make a module look looser, and so let others in: repeat while many leave.
    for _ in range(rounds):
        if np.mean(modules.labels[labels >= 0] < 0) < _SETTLED_SHARE or not modules.k:
            break
        labels = modules.labels
        modules = _with_every_member(
            chance, labels, modules.signs, modules.takes_opposites, context
        )
    return modules


def _with(labels: Ints, found: Ints) -> Ints:
    return np.where(found >= 0, labels.max() + 1 + found, labels)


def _large_pieces(
    profiles: Profiles, graph: csr_array, rows: Ints, rng: np.random.Generator
) -> Ints:
    """Communities, after which each item moves to the mean of others that it is most like."""
    labels = communities(among(graph, rows), len(rows) / _RESOLUTION, rng)
    scores = profiles.rows.scores[rows]
    if not profiles.exhaustive and labels.max() >= _MOST_LARGE_PIECES:
        # Items without links are each alone. The smallest start out as one.
        by_size = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
        labels = np.minimum(by_size, _MOST_LARGE_PIECES)[labels]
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


def _with_every_member(
    chance: Chance, cores: Ints, signs: Floats, opposites: Bools, context: Context
) -> Modules:
    """Keep each item that belongs where it is, and offer the others every module."""
    ties, k = Ties.of(chance, cores, signs), len(opposites)
    offered = partial(offers, means=ties.means, seed=context.seed, stream=context.stream)
    shuffled = offered(chance.shuffled, np.arange(chance.shuffled.size))
    by_chance = np.median(np.concatenate([found.max(axis=1) for _, found in shuffled]))
    # These stay however many items turn out to be unrelated.
    strictest = np.maximum(ties.thresholds(2 * len(cores), k, opposites)[0], by_chance)
    is_sure = (cores >= 0) & (signs > 0) & (ties.statistics >= strictest[cores])
    rows = np.flatnonzero(~is_sure)
    listed = ((some, found.astype(np.float32)) for some, found in offered(chance.profiles, rows))
    modules, signed = map(np.vstack, zip(*listed, strict=True))
    # The first column is the item's own module, without the item.
    is_placed, ties_to_own = cores[rows] >= 0, ties.statistics[rows]
    home = np.where(is_placed, cores[rows], modules[:, 0]).astype(np.int32)[:, None]
    own = np.where(is_placed, ties_to_own * signs[rows], signed[:, 0]).astype(np.float32)[:, None]
    modules, signed = (
        np.hstack([home, modules]),
        np.hstack([own, np.where(modules == home, own, signed)]),
    )
    # Half of the unrelated items do worse than the median of the shuffled ones (Storey, 2002).
    best_fits = np.maximum(signed.max(axis=1), np.where(signs[rows] < 0, -signed[:, 0], -np.inf))
    along, opposed = ties.thresholds(max(2 * int(np.sum(best_fits < by_chance)), 1), k, opposites)
    is_opposite = -signed >= opposed[modules]
    belongs = is_opposite | (signed >= along[modules])
    stays = is_placed & (belongs[:, 0] | (ties_to_own >= along[modules[:, 0]]))
    best = np.where(belongs, np.where(is_opposite, -signed, signed), -np.inf).argmax(axis=1)
    chosen, labels, signs = (
        (np.arange(len(rows)), np.where(stays, 0, best)),
        cores.copy(),
        np.ones(len(cores)),
    )
    labels[rows] = np.where(stays | belongs.any(axis=1), modules[chosen], -1)
    signs[rows] -= 2 * ((labels[rows] >= 0) & opposites[labels[rows]] & (signed[chosen] < 0))
    used, nearest = np.isin(np.arange(k), labels), labels.copy()
    suited = modules[chosen[0], np.where(used[modules], signed, -np.inf).argmax(axis=1)]
    nearest[rows] = np.where(
        labels[rows] >= 0, labels[rows], np.where(used[suited], suited, used.argmax())
    )
    is_opposed = opposites & has_opposite(ties.means)
    return Modules(numbered(labels), signs, numbered(nearest), opposites[used], is_opposed[used])
