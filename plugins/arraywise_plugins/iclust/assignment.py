"""The model, and how it places new items.

It holds the mean profile of each cluster, and of each module within one, since a large cluster
need not be round. A new feature joins the profile that it is most related to, by the fit's
measure. A new sample joins the nearest, whatever its own level.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from arraywise_core import Array, Bools, Clustering, Floats, Ints, Model
from arraywise_plugins.iclust import IclustOptions
from arraywise_plugins.iclust.arrays import Positions, Singles
from arraywise_plugins.iclust.evidence.chance import Members
from arraywise_plugins.iclust.evidence.cores import Ties
from arraywise_plugins.iclust.evidence.offers import offers
from arraywise_plugins.iclust.evidence.samples import FOREIGN_VARIANCE
from arraywise_plugins.iclust.evidence.support import Support
from arraywise_plugins.iclust.limits import FEWEST_VALUES
from arraywise_plugins.iclust.nuisance import Nuisance
from arraywise_plugins.iclust.search.pieces import numbered
from arraywise_plugins.iclust.similarity.profiles import Profiles
from arraywise_plugins.iclust.similarity.relations import Relations

# The mean of fewer members is too noisy to add to their cluster's, and too near to being data.
_FEWEST_IN_PART = 5
# With more profiles than this, a new item is offered those that it is likely related to.
_MOST_PROFILES_COMPARED = 4096

_Evidence: TypeAlias = Iterator[tuple[Positions, Floats, Bools]]
"""For one run of items after another: the profiles that each is offered, the log likelihood ratio
of those that it belongs to, and whether as their opposite."""


def state_of(
    relations: Relations,
    support: Support,
    labels: Ints,
    k: int,
    options: IclustOptions,
) -> dict[str, NDArray[Any]]:
    if relations.around is None:
        return {}
    if support.chance is None:
        return _state_of_samples(relations.values, relations.centre, labels, k, options.assign_all)
    samples = relations.values.shape[1]
    members, partitions = Members.of(relations.around.profiles, support.signs), []
    if labels.max() >= 0:
        partitions.append((labels, Ties.of(support.chance, labels, support.signs)))
        if options.k and (parts := _parts(labels, support.modules)).max() >= 0:
            partitions.append((parts, Ties.of(support.chance, parts, support.signs)))
    means, clusters, thresholds = [np.empty((0, samples))], [np.empty(0, int)], [np.empty((0, 2))]
    rivals = sum(len(found.sizes) for _, found in partitions)
    for parts, found in partitions:
        placed = np.flatnonzero(parts >= 0)
        means.append(members.sums(parts).means.astype(float))
        clusters.append(labels[placed[np.unique(parts[placed], return_index=True)[1]]])
        opposites = np.bincount(parts[placed], support.takes_opposites[placed]) > found.sizes / 2
        # A new item is taken to be as likely unrelated as not.
        thresholds.append(np.column_stack(found.thresholds(len(placed), rivals, opposites)))
    threshold, opposite_threshold = np.vstack(thresholds).T
    if options.assign_all:
        threshold[:] = -np.inf
    return {
        "profiles": np.vstack(means),
        "clusters": np.concatenate(clusters),
        "thresholds": threshold,
        "opposite_thresholds": opposite_threshold,
        "k": np.array(k),
        "by_information": np.array(relations.kind == "information"),
    }


def _state_of_samples(
    values: Floats, centre: Floats | None, labels: Ints, k: int, assign_all: bool
) -> dict[str, NDArray[Any]]:
    values = values[labels >= 0] + (0 if centre is None else centre)
    clusters, labels = np.unique(labels[labels >= 0], return_inverse=True)
    parts = np.nan_to_num(values), (~np.isnan(values)).astype(float)
    means, reach = Members(*parts).sums(labels).means, np.inf
    sizes = np.bincount(labels)[labels]
    if not assign_all and (sizes > 1).any():
        # A member is nearer to a mean that it is part of than a new sample would be.
        distances = _distances(values, means)[np.arange(len(labels)), labels]
        reach = FOREIGN_VARIANCE * np.median(
            (distances * (sizes + 1))[sizes > 1] / (sizes[sizes > 1] - 1)
        )
    return {"profiles": means, "clusters": clusters, "k": np.array(k), "reach": np.array(reach)}


def _distances(values: Floats, means: Floats | Singles) -> Floats:
    """The variance of the difference, over the shared cells; infinite if those are too few."""
    found = np.full((len(values), len(means)), np.inf)
    for cluster, mean in enumerate(means):
        differences = values - mean
        enough = np.count_nonzero(~np.isnan(differences), axis=1) >= FEWEST_VALUES
        found[enough, cluster] = np.nanvar(differences[enough], axis=1)
    return found


def _parts(labels: Ints, modules: Ints) -> Ints:
    """What the clusters have in common with the modules, where that is not a whole cluster."""
    placed = labels >= 0
    _, cells, sizes = np.unique(
        (labels * (modules.max() + 1) + modules)[placed], return_inverse=True, return_counts=True
    )
    whole = np.bincount(labels[placed])[labels[placed]]
    parts = np.full(len(labels), -1)
    is_part = (sizes[cells] >= _FEWEST_IN_PART) & (sizes[cells] <= whole - _FEWEST_IN_PART)
    parts[placed] = np.where(is_part, cells, -1)
    return numbered(parts)


def assign(model: Model, new: Floats) -> Clustering:
    stored, k = model.arrays, int(model.arrays["k"])
    varies = np.fmin.reduce(new, axis=1) < np.fmax.reduce(new, axis=1)
    rows = np.flatnonzero(varies & ((~np.isnan(new)).sum(axis=1) >= FEWEST_VALUES))
    membership, sign = csr_array((len(new), k)), np.full(len(new), np.nan)
    if len(rows) and len(stored["profiles"]):
        parts, signs = [], []
        found = (_of_samples if "reach" in stored else _of_features)(model, new[rows])
        for profiles, evidence, is_opposite in found:
            parts.append(_shares(stored["clusters"][profiles], evidence, k))
            best = np.arange(len(evidence)), evidence.argmax(axis=1)
            signs.append(np.where(np.isfinite(evidence[best]), 1 - 2 * is_opposite[best], np.nan))
        shares, sign[rows] = vstack(parts, format="coo"), np.concatenate(signs)
        membership = csr_array((shares.data, (rows[shares.row], shares.col)), membership.shape)
    return Clustering(membership, arrays={"sign": Array(sign, ("row",))})


def _shares(clusters: Ints, evidence: Floats, k: int) -> csr_array:
    """Each cluster has a share in proportion to the likelihood ratio of its best profile."""
    rows, places = np.nonzero(np.isfinite(evidence))
    cells, cell = np.unique(rows * k + clusters[rows, places], return_inverse=True)
    ratios, ends = np.zeros(len(cells)), np.divmod(cells, k)
    np.maximum.at(ratios, cell, np.exp(evidence[rows, places] - evidence.max(axis=1)[rows]))
    return csr_array((ratios / np.bincount(ends[0], ratios)[ends[0]], ends), (len(evidence), k))


def _of_features(model: Model, new: Floats) -> _Evidence:
    stored = model.arrays
    exhaustive = len(stored["profiles"]) <= _MOST_PROFILES_COMPARED
    profiles = Profiles.of(
        Nuisance.stored(stored).removed(new), bool(stored["by_information"]), exhaustive
    )
    means = profiles.alike(stored["profiles"])
    for listed, signed in offers(profiles, np.arange(len(new)), means):
        is_opposite = -signed >= stored["opposite_thresholds"][listed]
        belongs = is_opposite | (signed >= stored["thresholds"][listed])
        evidence = np.where(is_opposite, -signed, signed) * np.abs(signed) / 2
        yield listed, np.where(belongs, evidence, -np.inf), is_opposite


def _of_samples(model: Model, new: Floats) -> _Evidence:
    distances = _distances(new, model.arrays["profiles"])
    counts = np.count_nonzero(~np.isnan(new), axis=1)[:, None]
    evidence = -(counts - 1) / 2 * np.log(np.maximum(distances, 1e-300))
    evidence[~(distances <= model.arrays["reach"])] = -np.inf
    yield np.indices(evidence.shape, np.int32)[1], evidence, np.zeros(evidence.shape, bool)
