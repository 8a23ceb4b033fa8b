"""How the members of clusters are tied to them, and which clusters that makes real."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.iclust.arrays import members_of
from arraywise_plugins.iclust.evidence.chance import (
    SIGNIFICANCE,
    Chance,
    Members,
    Null,
    crowding,
    log_p_values,
)
from arraywise_plugins.iclust.search.pieces import numbered
from arraywise_plugins.iclust.similarity.candidates import Stream
from arraywise_plugins.iclust.similarity.profiles import Profiles

_PIECES_IN_TASK = 2048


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
        items, samples = chance.items, chance.profiles.rows.scores.shape[1]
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


def real_cores(chance: Chance, labels: Ints, rng: np.random.Generator, stream: Stream) -> Ints:
    """The pieces that pass the test, without the members that only came along."""
    if labels.max() < 0:
        return labels
    if chance.profiles.exhaustive:
        cores = _cores_of((np.arange(len(labels)), labels, rng), chance)
    else:
        lists = members_of(labels // _PIECES_IN_TASK, labels.max() // _PIECES_IN_TASK + 1)
        own = (labels[rows] % _PIECES_IN_TASK for rows in lists)
        parts = list(stream(_cores_of, zip(lists, own, rng.spawn(len(lists)), strict=True), chance))
        is_core = np.zeros(len(labels), bool)
        is_core[np.concatenate(lists)] = np.concatenate([part.labels for part in parts]) >= 0
        _, *by_piece = map(np.concatenate, zip(*parts, strict=True))
        cores = Cores(np.where(is_core, labels, -1), *by_piece)
    real = np.flatnonzero(cores.sizes > 1)
    # Each piece that fails raises the price for the others.
    while not (passes := cores.log_p_values(real) < np.log(SIGNIFICANCE)).all():
        real = real[passes]
    return numbered(np.where(np.isin(cores.labels, real), cores.labels, -1))


def _cores_of(task: tuple[Ints, Ints, np.random.Generator], chance: Chance) -> Cores:
    (rows, labels, rng), signs = task, np.ones(len(task[0]))
    chance = chance._replace(profiles=chance.profiles.take(rows), highest=chance.highest[rows])
    return Cores.of(chance, labels, signs, Ties.of(chance, labels, signs), rng)
