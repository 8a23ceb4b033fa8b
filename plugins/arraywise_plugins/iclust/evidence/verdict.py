"""The test of what the search returned, which need not be the modules that it started from."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from arraywise_core import Bools, Context, Floats, Ints
from arraywise_plugins.iclust import IclustOptions
from arraywise_plugins.iclust.arrays import members_of
from arraywise_plugins.iclust.evidence.chance import SIGNIFICANCE
from arraywise_plugins.iclust.evidence.cores import Cores, Ties
from arraywise_plugins.iclust.evidence.samples import log_p_of_samples
from arraywise_plugins.iclust.evidence.support import Support
from arraywise_plugins.iclust.similarity.relations import Relations


class Verdict(NamedTuple):
    labels: Ints
    """Those of the search, with -1 for what did not pass."""
    p_values: Floats
    """For each cluster of the search."""


def verdict(
    relations: Relations, support: Support, labels: Ints, options: IclustOptions, context: Context
) -> Verdict:
    """`labels` skip no number."""
    k, rng, chance = labels.max() + 1, context.rng(5), support.chance
    if relations.around is None:
        return Verdict(labels, np.full(k, np.nan))
    if chance is None:
        log_p = log_p_of_samples(relations.values, labels, rng)
    else:
        ties = Ties.of(chance, labels, support.signs)
        log_p = Cores.of(chance, labels, support.signs, ties, rng).log_p_values(np.arange(k))
    placed = labels >= 0
    np.minimum.at(log_p, labels[placed], -support.synergy[placed])
    is_real = log_p < np.log(SIGNIFICANCE)
    if options.assign_all:
        passes = placed
    elif chance is None:
        passes = placed & is_real.any()
    else:
        # The search puts an item that fits nowhere in the largest cluster, where it harms least.
        beyond_chance = ties.null.statistic_at(np.full(k, -ndtri(SIGNIFICANCE / k)))
        is_tied = np.abs(ties.statistics) >= np.maximum(beyond_chance, 0)[labels]
        passes = placed & (is_tied | _with_their_modules(labels, support.modules))
        passes &= is_real[labels] | (options.k is not None)
    return Verdict(np.where(passes, labels, -1), np.exp(log_p))


def _with_their_modules(labels: Ints, modules: Ints) -> Bools:
    """Whether each item is in the cluster that has most of its module."""
    lists = members_of(modules, modules.max() + 1)
    homes = np.array([np.bincount(labels[rows]).argmax() for rows in lists])
    return np.asarray(homes[modules] == labels)
