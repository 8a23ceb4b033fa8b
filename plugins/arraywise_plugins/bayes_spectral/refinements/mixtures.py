"""Averaged mixtures: clusters of rows have their own covariance, shrunk toward the global one."""

from typing import NamedTuple

import numpy as np

from arraywise_core import Context, Floats, Ints
from arraywise_plugins.bayes_spectral.covariance.em import robust_weights
from arraywise_plugins.bayes_spectral.covariance.model import FullCovariance, invert
from arraywise_plugins.bayes_spectral.refinements.view import Settings, View, principal_axes
from arraywise_plugins.kmeans import closeness, k_means

# Each partition's number of clusters, and how far it whitens the rows before clustering them.
# Unlike partitions averaged do better than one refined by EM. Tuned, as are the limits below.
_PLANS = ((4, 0.2), (8, 1.0), (12, 0.6), (24, 1.0), (6, 0.6), (16, 0.3))
_CLUSTERED_COMPONENTS, _K_MEANS_ROUNDS = 20, 4
# The fewest rows in a cluster: on average, and at all, as a saved centre must be no row.
_USUAL_ROWS, _FEWEST_ROWS = 15, 4
# The most numbers in all the covariances, and in those that are saved.
_MOST_ENTRIES, _MOST_SAVED = 1 << 22, 1 << 17


class Partition(NamedTuple):
    axes: Floats
    centres: Floats
    """In the coordinates of `axes`."""

    def nearness(self, deviations: Floats) -> Floats:
        return closeness(deviations @ self.axes, self.centres)


class Mixture(NamedTuple):
    axes: Floats
    centres: Floats
    means: Floats
    precisions: Floats
    log_weights: Floats
    """The log of each cluster's share, plus half the log determinant of its precision."""


def find_partitions(
    view: View, units: Floats, seed: int
) -> tuple[list[Partition], list[Partition]]:
    """Coarse ones, whose covariances may be saved, and fine ones, whose covariances may not.

    The covariance of a cluster with fewer rows than columns would give away the span of its rows.
    """
    deviations, (count, size) = view.solution.deviations, view.gaps.values.shape
    variances, axes = principal_axes(view.model, units, _CLUSTERED_COMPONENTS)
    coarse: list[Partition] = []
    fine: list[Partition] = []
    room, saved_room = _MOST_ENTRIES // size**2, min(_MOST_SAVED, count * size) // size**2
    for number, (k, whitening) in enumerate(_PLANS):
        if k * _USUAL_ROWS > count or (k := min(k, room)) < 2:
            continue
        whitened, rng = axes * variances ** (-whitening / 2), np.random.default_rng([seed, number])
        points = deviations @ whitened
        centres = k_means(points, k, rng, _K_MEANS_ROUNDS, spread=False)[0]
        sizes = np.bincount(closeness(points, centres).argmax(axis=1), minlength=k)
        is_coarse = k <= saved_room and count >= 4 * k * max(size, _USUAL_ROWS)
        fewest = max(size + 1, _USUAL_ROWS) if is_coarse else _FEWEST_ROWS
        (coarse if is_coarse else fine).append(Partition(whitened, centres[sizes >= fewest]))
        room, saved_room = room - k, saved_room - k * is_coarse
    return coarse, fine


def fit_mixtures(
    partitions: list[Partition], view: View, settings: Settings, context: Context
) -> list[Mixture]:
    if not partitions:
        return []
    deviations, lower = view.solution.deviations, view.solution.spread
    spread = (lower + np.tril(lower, -1).T) / len(deviations)
    weights = robust_weights(view.conditional.scale, len(deviations) / len(spread))
    return context.map(_fit, partitions, deviations, weights, spread, view.model, settings)


def _fit(
    partition: Partition,
    deviations: Floats,
    weights: Floats,
    spread: Floats,
    model: FullCovariance,
    settings: Settings,
) -> Mixture:
    labels, size = partition.nearness(deviations).argmax(axis=1), len(spread)
    prior_rows, clusters, parts = settings.prior_rows * size, np.unique(labels), []
    for cluster in clusters:
        rows, own = deviations[labels == cluster], weights[labels == cluster]
        own = own / own.mean()
        mean = own @ rows / (len(rows) + 1)
        rows = (rows - mean) * np.sqrt(own)[:, None]
        scatter = rows.T @ rows + len(rows) * spread
        volume = (np.sum(scatter * model.precision) / size + 1) / (len(rows) + 1)
        scatter += prior_rows * volume * model.covariance
        precision = invert(scatter / (len(rows) + prior_rows))
        log_weight = np.log(len(rows)) + np.linalg.slogdet(precision)[1] / 2
        parts.append((model.mean + mean, precision, log_weight))
    means, precisions, log_weights = map(np.array, zip(*parts, strict=True))
    return Mixture(partition.axes, partition.centres[clusters], means, precisions, log_weights)


def mean_shift(mixtures: list[Mixture], settings: Settings, view: View) -> Floats:
    gaps = view.gaps
    order = gaps.order[gaps.observed[gaps.order] < gaps.values.shape[1]]
    return view.beyond_plain(np.mean([_shift(m, settings, view, order) for m in mixtures], axis=0))


def _shift(mixture: Mixture, settings: Settings, view: View, order: Ints) -> Floats:
    """From `view.filled` to the mean under this mixture, for the rows in `order`."""
    gaps, tail = view.gaps, view.model.tail
    nearness = Partition(mixture.axes, mixture.centres).nearness(view.solution.deviations[order])
    nearest = np.argsort(-nearness, axis=1)[:, : settings.candidates]
    shifts = np.zeros((nearest.shape[1], len(gaps.flat)))
    logs = np.zeros((nearest.shape[1], len(gaps.values)))
    for cluster in np.unique(nearest):
        at, places = np.nonzero(nearest == cluster)
        rows, mean = order[at], mixture.means[cluster]
        component = FullCovariance(mean, mixture.precisions[cluster], tail)
        distance, log_det = component.shift(gaps, rows, view.filled[rows] - mean, shifts, places)
        fit = (tail + gaps.observed[rows]) * np.log1p(distance / tail) + log_det
        logs[places, rows] = mixture.log_weights[cluster] - fit / 2
    temperature = 1 + gaps.observed / settings.cells_per_temperature
    odds = np.exp((logs - logs.max(axis=0)) / temperature)
    shift: Floats = np.einsum("cg,cg->g", (odds / odds.sum(axis=0))[:, gaps.rows], shifts)
    return shift
