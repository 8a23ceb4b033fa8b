"""How well each cluster survives a change of samples.

The items' links are found afresh from a random half of the samples, and each item goes to the
cluster that Iclust's update then favours. Stability is the Jaccard overlap of a cluster with what
it becomes (Hennig, 2007), pooled over the halves.
"""

import numpy as np

from arraywise_core import Bools, Context, Floats, Ints
from arraywise_plugins.iclust.arrays import members_of
from arraywise_plugins.iclust.information.counting import Binned
from arraywise_plugins.iclust.limits import FEWEST_VALUES
from arraywise_plugins.iclust.search.pieces import within
from arraywise_plugins.iclust.similarity.candidates import in_turn
from arraywise_plugins.iclust.similarity.graphs import Neighbourhoods, links_of_tile, tiles
from arraywise_plugins.iclust.similarity.interactions import Interactions
from arraywise_plugins.iclust.similarity.neighbours import degrees
from arraywise_plugins.iclust.similarity.relations import Relations

_HALVES = 6
_TRIALS_OF_CLUSTER, _TRIALS_IN_LARGE = 60, 30
# Each half relinks all the items, or as many as make this many pairs, or its share of the trials.
_PAIRS_IN_HALF = 1 << 19
# A triplet holds while its synergy is this many standard deviations above chance.
_TRIPLET_MARGIN = 2.5


def stability(
    relations: Relations, kept: Ints, labels: Ints, by_triplets: Bools, context: Context
) -> Floats:
    """`labels` and `by_triplets` go with the `kept` items. NaN where no samples can be left out."""
    k, samples, rng = labels.max() + 1, relations.values.shape[1], context.rng(4)
    if relations.around is None or samples <= FEWEST_VALUES:
        return np.full(k, np.nan)
    graph = relations.graph(kept)
    cohesion = within(graph, labels) / np.bincount(labels) / (degrees(graph).mean() or 1)
    del graph
    wanted = min(len(kept), (_TRIALS_OF_CLUSTER if relations.exhaustive else _TRIALS_IN_LARGE) * k)
    count = min(len(kept), max(-(-wanted // _HALVES), _PAIRS_IN_HALF // len(kept)))
    # Every cluster gets the same number of trials, as far as its members go.
    shuffled = rng.permutation(len(kept))
    place = np.empty(len(kept), np.int64)
    for rows in members_of(labels[shuffled], k):
        place[rows] = np.arange(len(rows))
    asked = np.resize(shuffled[np.argsort(place, kind="stable")], (_HALVES, count))
    trials = np.bincount(labels[asked.ravel()], minlength=k)
    halves = [np.sort(rng.permutation(samples)[: max(samples // 2, FEWEST_VALUES)]) for _ in asked]
    around = relations.around
    settings = (
        relations.kind == "information",
        around.together[kept],
        around.signals is not None,
    )
    shared = relations.values, kept, (*settings, around.profiles.exhaustive), relations.k
    votes, searches = [], [context.rng(7, half) for half in range(_HALVES)]
    for vote in context.stream(
        _relinked, zip(halves, asked, searches, strict=True), *shared, labels, cohesion
    ):
        votes.append(vote)
        context.progress("stability", len(votes) / _HALVES)
    if relations.interactions is not None and by_triplets.any():
        for half, rows, vote in zip(halves, asked, votes, strict=True):
            held = rows[by_triplets[rows]]
            holds = _still_held(relations.interactions, kept[held], half)
            vote[by_triplets[rows]] = np.where(holds, labels[held], k)
    before, after = labels[asked.ravel()], np.concatenate(votes)
    stands_for = (np.bincount(labels) / np.maximum(trials, 1))[before]
    both = np.bincount(before, stands_for * (before == after), k)
    were, are = np.bincount(labels), np.bincount(after, stands_for, k)[:k]
    return np.asarray(both / (were + are - both))


def _relinked(
    task: tuple[Ints, Ints, np.random.Generator],
    values: Floats,
    kept: Ints,
    settings: tuple[bool, Bools, bool, bool],
    k: int | None,
    labels: Ints,
    cohesion: Floats,
) -> Ints:
    """The cluster of each item that is asked about; one past the last if it has no link left."""
    (half, asked, rng), sizes, votes = task, np.bincount(labels), []
    around = Neighbourhoods.of(values[np.ix_(kept, half)], *settings).searched(asked, rng, in_turn)
    for rows in around.tiles(asked):
        links = links_of_tile(rows, around).weights(k).tocoo()
        cells, cell = np.unique(
            links.row * np.int64(len(sizes)) + labels[links.col], return_inverse=True
        )
        linked, (row, cluster) = np.bincount(cell, links.data), np.divmod(cells, len(sizes))
        shares = linked / np.maximum(np.bincount(row, linked), 1e-20)[row]
        order = np.lexsort(((cohesion[cluster] - 2 * shares) / sizes[cluster], row))
        order = order[linked[order] > 0]
        best = order[np.diff(row[order], prepend=-1) > 0]
        votes.append(np.full(len(rows), len(sizes)))
        votes[-1][row[best]] = cluster[best]
    return np.concatenate(votes)


def _still_held(interactions: Interactions, items: Ints, half: Ints) -> Bools:
    """Whether each item's strongest triplet still shows its synergy in these samples."""
    members, weights = interactions.certain
    strongest = np.zeros(len(interactions.strongest), np.int64)
    weakest_first = np.argsort(weights, kind="stable")
    strongest[members[weakest_first].ravel()] = np.repeat(weakest_first, 3)
    holds = np.zeros(len(items), bool)
    for some in tiles(np.arange(len(items))):
        rows, place = members[strongest[items[some]]].T.ravel(), np.arange(len(some))
        for binned in interactions.binnings:
            part = Binned.of(np.ascontiguousarray(binned.codes[np.ix_(rows, half)]))
            thirds = np.full(len(some), 2 * len(some))
            found = part.interaction(place, place + len(some), thirds, _TRIPLET_MARGIN)
            holds[some] |= found.diagonal() > 0
    return holds
