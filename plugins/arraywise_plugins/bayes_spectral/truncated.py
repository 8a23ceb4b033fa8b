"""The paper's own loop: fill, truncate the SVD at the most probable rank, restore, repeat."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Context, Floats, RowBlocks
from arraywise_plugins.bayes_spectral.gaps import Gaps
from arraywise_plugins.bayes_spectral.rank import rank_posterior

# Converged when a round moves the fills by less than this share of the data's sd.
_TOLERANCE = 2e-3


class Round(NamedTuple):
    number: int
    posterior: Floats
    converged: bool


def rounds(
    blocks: RowBlocks, count: int, start: Floats, rank: int | None, most: int, context: Context
) -> Iterator[Round]:
    """After each round, the blocks' `state["fills"]` holds its fills.

    The paper starts from zero on centred data; here `start`, the column means, takes that place.
    """
    mean, basis = start, np.empty((len(start), 0))
    first, second, _, gap_count = blocks.sum(_project, mean, basis)
    for number in range(1, most + 1):
        context.progress("fitting", number / (number + 10))
        move = first / count
        values, vectors = np.linalg.eigh(second / count - np.outer(move, move))
        posterior = rank_posterior(values[::-1], count, 1 - gap_count / count / len(mean))
        mean, basis = mean + move, vectors[:, ::-1][:, : rank or posterior.argmax()]
        first, second, change, _ = blocks.sum(_project, mean, basis)
        converged = bool(change <= _TOLERANCE**2 * values.mean() * gap_count)
        yield Round(number, posterior, converged)
        if converged:
            return


def _project(block: Block, mean: Floats, basis: Floats) -> tuple[Floats, Floats, float, int]:
    gaps = Gaps.in_block(block)
    origin = mean[gaps.columns]
    before = block.state.get("fills", origin) - origin
    deviations = gaps.put(block.values - mean, before)
    after = np.take(deviations @ basis @ basis.T, gaps.flat)
    block.state["fills"] = origin + after
    gaps.put(deviations, after)
    change = float(np.sum((after - before) ** 2))
    return deviations.sum(axis=0), deviations.T @ deviations, change, len(after)
