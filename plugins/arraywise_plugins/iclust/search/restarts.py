"""Finds the memberships: restarts at T = 0 from joined pieces, then the best one is warmed up."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from arraywise_core import Context, Ints
from arraywise_plugins.iclust import SimilarityOptions
from arraywise_plugins.iclust.search.pieces import between, coarsened, cut, joins, pieces_of
from arraywise_plugins.iclust.search.sweeps import Similarity, State

# T starts at the least distinct cluster's contrast, over this. It is then halved until the soft
# clusters are still the ones that were found.
_CONTRAST_OVER_TEMPERATURE = 6
_MOST_COOLINGS = 10
# Among thousands of items, a few on a border drift for many sweeps after all others have settled.
_RESTLESS_SHARE = 0.001
_LARGEST_RELABELLED_SHARE = 0.08
_LEAST_KEPT_OF_CLUSTER = 0.7
_MOST_PIECES_COMPARED = 2000
# Moves change which clusters an item is linked to, so the shortlists are drawn up this often.
_SHORTLISTINGS = 3


class Partition(NamedTuple):
    """Hard clusters that no single move improves, if `converged`."""

    labels: Ints
    mean_similarity: float
    information: float
    contrast: float
    converged: bool

    def state(self, s: Similarity) -> State:
        return State.hard(s, self.labels)


class Fit(NamedTuple):
    state: State
    temperature: float
    converged: bool


def partitions(
    s: Similarity, graph: csr_array, k: int, options: SimilarityOptions, context: Context
) -> list[Partition]:
    generators = [context.rng(2, k, restart) for restart in range(options.restarts)]
    found: list[Partition] = []
    for partition in context.stream(_restart, generators, s, graph, k, options.max_sweeps):
        found.append(partition)
        context.progress("restarts", len(found) / len(generators))
    return found


def _restart(
    rng: np.random.Generator, s: Similarity, graph: csr_array, k: int, max_sweeps: int
) -> Partition:
    return refined(s, joined_to(k, pieces_of(graph, k, rng), graph, s.exhaustive), max_sweeps)


def joined_to(k: int, pieces: Ints, graph: csr_array, exhaustive: bool) -> Ints:
    if not exhaustive:
        pieces = coarsened(graph, pieces, max(k, _MOST_PIECES_COMPARED))
    if pieces.max() < k:
        return pieces
    order = joins(between(graph, pieces).toarray(), np.bincount(pieces).astype(float))
    return cut(order, k)[pieces]


def refined(s: Similarity, labels: Ints, max_sweeps: int) -> Partition:
    for _ in range(1 if s.exhaustive else _SHORTLISTINGS):
        state = State.hard(s, labels)
        converged = _settle(partial(state.hard_sweep, s), max_sweeps)
        earlier, labels = labels, state.labels
        if np.mean(earlier != labels) <= _RESTLESS_SHARE:
            break
    # A lone item has no contrast of its own, and must not freeze all the others.
    contrasts = state.contrasts(s)
    contrast = max(contrasts.min(), np.median(contrasts) / 8)
    return Partition(labels, state.mean_similarity, state.information, float(contrast), converged)


def _settle(sweep: Callable[[], int], max_sweeps: int, restless: int = 0) -> bool:
    return any(sweep() <= restless for _ in range(max_sweeps))


def natural_temperature(found: list[Partition]) -> float:
    best = best_at(found, 0)
    is_flat = best.contrast <= 1e-6 * abs(best.mean_similarity)
    return 1.0 if is_flat else best.contrast / _CONTRAST_OVER_TEMPERATURE


def best_at(found: list[Partition], temperature: float) -> Partition:
    return max(found, key=lambda p: p.mean_similarity - temperature * p.information)


def warm_to(
    temperature: float,
    start: Partition,
    s: Similarity,
    max_sweeps: int,
    goes_on: Callable[[State], bool] = lambda state: True,
) -> Fit:
    state, restless = start.state(s), int(_RESTLESS_SHARE * len(start.labels))
    settled = _settle(lambda: goes_on(state) and state.sweep(s, temperature), max_sweeps, restless)
    return Fit(state, temperature, settled and start.converged)


def best_fit(
    s: Similarity, found: list[Partition], given: float | None, max_sweeps: int, context: Context
) -> Fit:
    """At the given temperature, or else at one that leaves no cluster empty or collapsed."""
    temperature = given or natural_temperature(found)
    start = best_at(found, temperature)

    def is_acceptable(state: State) -> bool:
        context.progress("softening", 0)
        return given is not None or _keeps_clusters(start.labels, state)

    for _ in range(_MOST_COOLINGS):
        fit = warm_to(temperature, start, s, max_sweeps, is_acceptable)
        if is_acceptable(fit.state):
            return fit
        temperature /= 2
    return Fit(start.state(s), 0.0, start.converged)


def _keeps_clusters(labels: Ints, state: State) -> bool:
    kept = np.bincount(labels, state.q[state.places_of(labels)]) / np.bincount(labels)
    soft_labels = state.labels
    return bool(
        np.mean(soft_labels != labels) <= _LARGEST_RELABELLED_SHARE
        and kept.min() > _LEAST_KEPT_OF_CLUSTER
        and np.bincount(soft_labels, minlength=len(kept)).all()
    )
