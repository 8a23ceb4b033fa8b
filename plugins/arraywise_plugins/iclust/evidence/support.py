"""Which items are clustered, and how they part if k is not given, for each kind of input."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from arraywise_core import Bools, Context, Floats, Ints
from arraywise_plugins.iclust import IclustOptions
from arraywise_plugins.iclust.evidence.chance import Chance
from arraywise_plugins.iclust.evidence.modules import find_modules
from arraywise_plugins.iclust.evidence.samples import are_foreign
from arraywise_plugins.iclust.evidence.separation import separated
from arraywise_plugins.iclust.nuisance import Nuisance
from arraywise_plugins.iclust.search.pieces import numbered
from arraywise_plugins.iclust.similarity.relations import Relations


class Support(NamedTuple):
    modules: Ints
    """-1 for an item that is left out."""
    signs: Floats
    takes_opposites: Bools
    """For each item, whether its module does."""
    is_opposed: Bools
    """And whether another module then runs against it."""
    synergy: Floats
    """For an item that triplets hold in its module, the -log p of its strongest; else 0."""
    chance: Chance | None = None
    """For features."""

    def ignoring_sign(self, k: int | None) -> Bools:
        """The items of modules that hold mirror images; or if k makes modules share clusters, of
        those that run against another."""
        is_mixed = np.isin(self.modules, self.modules[self.signs < 0])
        must_share = k is not None and k <= self.modules.max()
        return np.asarray((is_mixed | (self.is_opposed & must_share)) & (self.modules >= 0))


def support_of(
    relations: Relations, options: IclustOptions, context: Context, nuisance: Nuisance
) -> Support:
    items = len(relations.values)
    if relations.around is None or options.axis == "columns":
        labels, never = _standing_apart(relations, options, context), np.zeros(items, bool)
        labels, synergy = _with_synergy(labels, relations)
        return Support(numbered(labels), np.ones(items), never, never, synergy)

    chance = Chance.of(relations.values, relations.around.profiles, context.rng(3), nuisance)
    graph = (replace(relations, k=None) if relations.k else relations).graph(np.arange(items))
    found = find_modules(
        chance, graph, _opposite(relations), options.k or 1, nuisance.spent, context
    )
    labels, synergy = _with_synergy(found.labels, relations)
    if options.assign_all:
        labels = np.where(labels >= 0, labels, found.nearest if found.k else max(labels.max(), 0))
    takes_opposites, is_opposed = (
        np.append(flags, False)[found.nearest]
        for flags in (found.takes_opposites, found.is_opposed)
    )
    return Support(numbered(labels), found.signs, takes_opposites, is_opposed, synergy, chance)


def _opposite(relations: Relations) -> str:
    """Left to itself, only information ignores sign."""
    options = relations.options
    if relations.around is not None and relations.around.together.all():
        return "together"
    return options.opposite if relations.kind == "information" else "apart"


def _standing_apart(relations: Relations, options: IclustOptions, context: Context) -> Ints:
    labels = np.zeros(len(relations.values), np.int64)
    if relations.around is not None and not options.assign_all:
        labels -= are_foreign(relations)
    if options.k is None:
        labels[labels == 0] = separated(relations, np.flatnonzero(labels == 0), context.rng(3))
    # The search moves these to where they fit.
    return labels.clip(0) if options.assign_all else labels


def _with_synergy(labels: Ints, relations: Relations) -> tuple[Ints, Floats]:
    """Items that are tied more by triplets than by pairs make modules of their own, connected by
    the triplets that are beyond chance. A module that loses most members to them goes along."""
    items = len(labels)
    evidence = np.zeros(items)
    if relations.synergy is None:
        return labels, evidence
    interactions, share = relations.synergy
    members, weights = interactions.certain
    holds = share[members].mean(axis=1) > 0.5
    members, weights = members[holds], weights[holds]
    np.maximum.at(evidence, members.ravel(), np.repeat(weights, 3).astype(float))
    lost = np.bincount(labels + 1, evidence > 0) > np.bincount(labels + 1) / 2
    along = np.flatnonzero(lost[labels + 1] & (labels >= 0))
    # Each module is one more node, after the items.
    ends = np.append(members[:, :2], along), np.append(members[:, 1:], items + labels[along])
    links = coo_array((np.ones(len(ends[0])), ends), (2 * items, 2 * items))
    groups = labels.max() + 1 + connected_components(links, directed=False)[1][:items]
    is_grouped = evidence > 0
    is_grouped[along] = True
    return np.where(is_grouped, groups, labels), evidence
