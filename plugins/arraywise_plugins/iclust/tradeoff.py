"""The curve of mean similarity against I(C;i)."""

from collections.abc import Sequence

import numpy as np

from arraywise_core import Context, Findings, Floats
from arraywise_core.findings import table
from arraywise_plugins.iclust import PairSimilarityOptions
from arraywise_plugins.iclust.limits import check_size, usable_rows
from arraywise_plugins.iclust.problem import pair_problem
from arraywise_plugins.iclust.search import (
    Partition,
    best_at,
    natural_temperature,
    partitions,
    warm_to,
)
from arraywise_plugins.iclust.sweeps import Similarity

# Multiples of the natural temperature, from nearly hard clusters to none.
_TRADEOFF_TEMPERATURES = (0.25, 1, 2, 3, 4.5, 7, 10, 16, 32, 128)


def tradeoff_curve(
    values: Floats,
    ks: Sequence[int],
    temperatures: Sequence[float] | None,
    options: PairSimilarityOptions,
    context: Context,
) -> Findings:
    """The similarity made for the largest k serves every k, so all points are on one scale."""
    check_size(values.shape, max(ks), options, context)
    usable = usable_rows(values, max(ks), options.input_kind == "profiles")
    problem = pair_problem(values[usable], max(ks), options, context)
    points, converged = [], True
    for k in ks:
        found = partitions(problem.similarity, problem.spectrum, k, options, context)
        natural = natural_temperature(found)
        ladder = temperatures or [natural * multiple for multiple in _TRADEOFF_TEMPERATURES]
        starts = [(t, best_at(found, t)) for t in sorted(ladder)]
        for t, information, mean, settled in context.stream(
            _tradeoff_point, starts, problem.similarity, options.max_sweeps
        ):
            points.append((k, t, information, mean))
            converged &= settled
            context.progress("trade-off", len(points) / (len(ks) * len(ladder)))
    names = ("k", "temperature", "information", "mean_similarity")
    return Findings(
        values={"opposite": problem.opposite},
        arrays=table("curve", "point", names, points),
        converged=converged,
    )


def _tradeoff_point(
    start: tuple[float, Partition], s: Similarity, max_sweeps: int
) -> tuple[float, float, float, bool]:
    state, temperature, converged = warm_to(*start, s, max_sweeps)
    return temperature, state.information / np.log(2), state.mean_similarity, converged
