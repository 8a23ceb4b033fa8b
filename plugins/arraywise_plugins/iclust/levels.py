"""Coarser clusterings, nested in the one that was fitted."""

import numpy as np
from scipy.sparse import csr_array

from arraywise_core import Array, Findings, Floats, Ints
from arraywise_core.findings import table
from arraywise_plugins.iclust.evidence.chance import Members
from arraywise_plugins.iclust.search.pieces import cut, joins, within
from arraywise_plugins.iclust.similarity.correlation import UnitRows
from arraywise_plugins.iclust.similarity.graphs import strip_of, tiles
from arraywise_plugins.iclust.similarity.relations import Relations
from arraywise_plugins.kmeans import k_means, sums_by_label

_LADDER = (*range(2, 13), 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 300, 500, 1000)
# More clusters than this are first grouped by their profiles, since the joins compare all pairs.
_MOST_JOINED = 2000


def levels(
    relations: Relations,
    totals: csr_array,
    kept: Ints,
    labels: Ints,
    signs: Floats,
    rng: np.random.Generator,
) -> Findings:
    """`level_labels` has a row for each of the `kept` items. `totals` are between their clusters.

    Clusters are joined by the plain similarity, on which they lose least as in Ward's method.
    On the normalised one every tight cluster is worth the same, so small ones would outlast all.
    """
    sizes, k = np.bincount(labels).astype(float), int(labels.max()) + 1
    groups = np.arange(k)
    if k > _MOST_JOINED and relations.around is not None and not relations.exhaustive:
        means = Members.of(relations.around.profiles, signs).take(kept).sums(labels).means
        groups = k_means(UnitRows.of(means).scores, _MOST_JOINED, rng, 3, spread=False)[1]
    order = joins(
        _plain_totals(relations, kept, groups[labels], signs),
        np.bincount(groups[labels]).astype(float),
    )
    ks, columns, rows = [*(size for size in _LADDER if size < k), k], [], []
    for size in ks:
        level = cut(order, size)[groups] if size < k else np.arange(k)
        counts = np.bincount(level, sizes)
        columns.append(
            np.argsort(np.argsort(-counts, kind="stable"))[level][labels] if size < k else labels
        )
        mean = np.sum(within(totals, level) / counts) / len(kept)
        rows.append((size, mean, np.log2(len(kept) / counts) @ counts / len(kept)))
    arrays = table("levels", "level", ("k", "mean_similarity", "information"), rows)
    arrays["level_labels"] = Array(np.column_stack(columns), ("row", "level"))
    return Findings(arrays=arrays, names={"level": tuple(map(str, ks))})


def _plain_totals(relations: Relations, kept: Ints, labels: Ints, signs: Floats) -> Floats:
    """The summed similarity between each two clusters."""
    k, sizes = labels.max() + 1, np.bincount(labels)
    if relations.around is None or relations.around.signals is not None:
        strips = (relations.plain_strip(rows)[:, kept].T for rows in tiles(kept))
        linked = np.hstack([sums_by_label(strip, labels, k) for strip in strips])
        return sums_by_label(linked.T, labels, k)
    profiles = relations.around.profiles
    means = Members.of(profiles, signs).take(kept).sums(labels).means
    strengths = strip_of(profiles.alike(means), np.arange(k)).astype(float)
    if relations.around.together.all():
        strengths = np.abs(strengths)
    np.fill_diagonal(strengths, 1)
    lengths = sizes * np.nanstd(means, axis=1)
    return np.asarray((strengths + strengths.T) / 2 * np.outer(lengths, lengths))
