"""Finds the memberships: restarts at T = 0 from spectral seeds, then the best one is warmed up."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arraywise_core import Context, Ints
from arraywise_plugins.iclust import SimilarityOptions
from arraywise_plugins.iclust.spectrum import Spectrum
from arraywise_plugins.iclust.sweeps import Similarity, State

# T starts at the similarity that clustering gains, over this. It is then halved until the soft
# clusters are still the ones that were found.
_GAIN_OVER_TEMPERATURE = 20
_MOST_COOLINGS = 10
_LARGEST_RELABELLED_SHARE = 0.03
_LEAST_KEPT_OF_CLUSTER = 0.7


class Partition(NamedTuple):
    """Hard clusters that no single move improves, if `converged`."""

    labels: Ints
    mean_similarity: float
    information: float
    converged: bool

    def state(self, s: Similarity) -> State:
        return _hard_state(s, self.labels)


class Fit(NamedTuple):
    state: State
    temperature: float
    converged: bool


def partitions(
    s: Similarity, spectrum: Spectrum, k: int, options: SimilarityOptions, context: Context
) -> list[Partition]:
    generators = [context.rng(2, k, restart) for restart in range(options.restarts)]
    found: list[Partition] = []
    for partition in context.stream(_restart, generators, s, spectrum, k, options.max_sweeps):
        found.append(partition)
        context.progress("restarts", len(found) / len(generators))
    return found


def _restart(
    rng: np.random.Generator, s: Similarity, spectrum: Spectrum, k: int, max_sweeps: int
) -> Partition:
    state = _hard_state(s, spectrum.seed_labels(k, rng))
    converged = _settle(lambda: state.hard_sweep(s), max_sweeps)
    return Partition(state.q.argmax(axis=1), state.mean_similarity, state.information, converged)


def _hard_state(s: Similarity, labels: Ints) -> State:
    return State.of(s, (labels[:, None] == np.arange(labels.max() + 1)).astype(float))


def _settle(sweep: Callable[[], int], max_sweeps: int) -> bool:
    return any(sweep() == 0 for _ in range(max_sweeps))


def natural_temperature(s: Similarity, found: list[Partition]) -> float:
    gain = max(partition.mean_similarity for partition in found) - s.overall_mean
    # One cluster gains nothing, and then any temperature gives the same.
    return gain / _GAIN_OVER_TEMPERATURE if gain > 1e-6 * abs(s.overall_mean) else 1.0


def best_at(found: list[Partition], temperature: float) -> Partition:
    return max(found, key=lambda p: p.mean_similarity - temperature * p.information)


def warm_to(
    temperature: float,
    start: Partition,
    s: Similarity,
    max_sweeps: int,
    between_sweeps: Callable[[], None] = lambda: None,
) -> Fit:
    state = start.state(s)

    def sweep() -> int:
        between_sweeps()
        return state.sweep(s, temperature)

    return Fit(state, temperature, _settle(sweep, max_sweeps) and start.converged)


def best_fit(
    s: Similarity, found: list[Partition], given: float | None, max_sweeps: int, context: Context
) -> Fit:
    """At the given temperature, or else at one that leaves no cluster empty or collapsed."""
    temperature = given or natural_temperature(s, found)
    start = best_at(found, temperature)
    for _ in range(_MOST_COOLINGS):
        fit = warm_to(temperature, start, s, max_sweeps, lambda: context.progress("softening", 0))
        if given or _keeps_clusters(start.labels, fit.state):
            return fit
        temperature /= 2
    return Fit(start.state(s), 0.0, start.converged)


def _keeps_clusters(labels: Ints, state: State) -> bool:
    kept = np.bincount(labels, state.q[np.arange(len(labels)), labels]) / np.bincount(labels)
    soft_labels = state.q.argmax(axis=1)
    return bool(
        np.mean(soft_labels != labels) <= _LARGEST_RELABELLED_SHARE
        and kept.min() > _LEAST_KEPT_OF_CLUSTER
        and len(np.unique(soft_labels)) == len(kept)
    )
