"""Averaged mixtures: clusters of rows have their own covariance, shrunk toward the global one."""

from dataclasses import dataclass

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.bayes_spectral.em import robust_weights
from arraywise_plugins.bayes_spectral.gaussian import Gaussian, invert
from arraywise_plugins.bayes_spectral.view import Source, View

# Each mixture's number of clusters, and how far it whitens the rows before clustering them.
# Unlike partitions averaged do better than one refined by EM.
_PARTITIONS = ((4, 0.2), (8, 1.0), (12, 0.6), (24, 1.0), (6, 0.6), (16, 0.3))
_CLUSTERED_COMPONENTS = 20
_K_MEANS_ROUNDS = 4
_FEWEST_ROWS_IN_CLUSTER = 15
# A row is weighed against this many of the nearest clusters.
_CANDIDATES = 3
# The global covariance counts as this many rows for each column.
_PRIOR_ROWS = 0.5
# Responsibilities are tempered by one more for each this many observed cells: the clusters are
# not really normal, so their likelihoods are overconfident.
_CELLS_PER_TEMPERATURE = 40
# All the components together hold at most this many numbers.
_MOST_ENTRIES = 1 << 22


@dataclass(frozen=True)
class _Partition:
    axes: Floats
    centres: Floats
    components: list[Gaussian]
    log_weights: Floats
    """The log of each cluster's share, plus half the log determinant of its precision."""


@dataclass(frozen=True)
class Mixtures:
    partitions: list[_Partition]

    @classmethod
    def of(cls, source: Source) -> "Mixtures":
        model, filled = source.view.model, source.view.filled
        variances, axes = source.principal_axes(_CLUSTERED_COMPONENTS)
        plans, room = [], _MOST_ENTRIES // model.precision.size
        for number, (count, whitening) in enumerate(_PARTITIONS):
            count = min(count, len(filled) // _FEWEST_ROWS_IN_CLUSTER, room)
            if count > 1:
                plans.append(
                    (
                        count,
                        axes * variances ** (-whitening / 2),
                        np.random.default_rng([source.seed, number]),
                    )
                )
                room -= count
        spread = model.solve(source.view.gaps, with_variances=False).spread / len(filled)
        spread += np.tril(spread, -1).T
        weights = robust_weights(source.view.conditional.scale, len(filled) / len(spread))
        shared = (filled - model.mean, weights, spread, model, model.covariance)
        return cls(source.context.map(_partition, plans, *shared))

    def correction(self, view: View) -> Floats:
        if not self.partitions:
            return np.zeros(len(view.gaps.flat))
        deviations = view.filled - view.model.mean
        shifts = [_shift(partition, view, deviations) for partition in self.partitions]
        return view.beyond_plain(np.mean(shifts, axis=0))


def _closeness(points: Floats, centres: Floats) -> Floats:
    closeness: Floats = points @ centres.T - (centres**2).sum(axis=1) / 2
    return closeness


def _k_means(points: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    centres = points[rng.choice(len(points), count, replace=False)]
    for _ in range(_K_MEANS_ROUNDS):
        labels = np.unique(_closeness(points, centres).argmax(axis=1), return_inverse=True)[1]
        members = np.eye(labels.max() + 1)[labels]
        centres = members.T @ points / members.sum(axis=0)[:, None]
    return centres, labels


def _partition(
    plan: tuple[int, Floats, np.random.Generator],
    deviations: Floats,
    weights: Floats,
    spread: Floats,
    model: Gaussian,
    covariance: Floats,
) -> _Partition:
    count, axes, rng = plan
    centres, labels = _k_means(deviations @ axes, count, rng)
    prior_rows, components, log_weights = _PRIOR_ROWS * len(covariance), [], []
    for cluster in range(len(centres)):
        rows, own = deviations[labels == cluster], weights[labels == cluster]
        own = own / own.mean()
        mean = own @ rows / (len(rows) + 1)
        rows = (rows - mean) * np.sqrt(own)[:, None]
        scatter = rows.T @ rows + len(rows) * spread
        size = (np.sum(scatter * model.precision) / len(covariance) + 1) / (len(rows) + 1)
        precision = invert((scatter + prior_rows * size * covariance) / (len(rows) + prior_rows))
        components.append(Gaussian(model.mean + mean, precision, model.tail))
        log_weights.append(np.log(len(rows)) + np.linalg.slogdet(precision)[1] / 2)
    return _Partition(axes, centres, components, np.array(log_weights))


def _shift(partition: _Partition, view: View, deviations: Floats) -> Floats:
    """From `view.filled` to the mean under this mixture."""
    gaps, tail = view.gaps, view.model.tail
    order = gaps.order[gaps.observed[gaps.order] < deviations.shape[1]]
    closeness = _closeness((deviations @ partition.axes)[order], partition.centres)
    nearest = np.argsort(-closeness, axis=1)[:, :_CANDIDATES]
    shifts = np.zeros((nearest.shape[1], len(gaps.flat)))
    logs = np.zeros((nearest.shape[1], len(deviations)))
    for cluster, component in enumerate(partition.components):
        at, places = np.nonzero(nearest == cluster)
        rows = order[at]
        distance, log_determinant = component.shift(gaps, rows, view.filled, shifts, places)
        fit = (tail + gaps.observed[rows]) * np.log1p(distance / tail) + log_determinant
        logs[places, rows] = partition.log_weights[cluster] - fit / 2
    odds = np.exp((logs - logs.max(axis=0)) / (1 + gaps.observed / _CELLS_PER_TEMPERATURE))
    shift: Floats = np.einsum("cg,cg->g", (odds / odds.sum(axis=0))[:, gaps.rows], shifts)
    return shift
