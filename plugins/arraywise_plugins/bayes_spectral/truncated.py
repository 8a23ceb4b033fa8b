"""The paper's own loop: fill, truncate the SVD at the most probable rank, restore, repeat."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Context, Floats, Matrix, RowBlocks
from arraywise_plugins.bayes_spectral.calibration import choose_cells
from arraywise_plugins.bayes_spectral.censoring import gaps_of
from arraywise_plugins.bayes_spectral.gaps import Columns, Sample
from arraywise_plugins.bayes_spectral.rank import rank_posterior

# Converged when a round moves the fills by less than this share of the data's sd. The paper
# gives no rule.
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


def fit(
    matrix: Matrix, sample: Sample, rank: int | None, most: int, context: Context
) -> tuple[RowBlocks, Round, float]:
    """Blocks that hold the fills and their sd, the last round, and that sd.

    The loop has no notion of its own error, so that is measured on held-out cells.
    """
    columns, hidden = Columns.of(sample.values), choose_cells(sample.values, context.rng(2))
    training, seen = sample.without(hidden), ~np.isnan(sample.values)
    start = np.sum(sample.values, 0, where=seen) / np.maximum(seen.sum(axis=0), 1)
    blocks = context.row_blocks(training.matrix)
    *_, last = rounds(blocks, len(sample.values), start, rank, most, context)
    at = np.searchsorted(np.flatnonzero(np.isnan(training.values)), hidden)
    errors = np.concatenate(blocks.map(fills_of))[at] - np.take(sample.values, hidden)
    sd = float(np.sqrt(np.mean(errors**2) if len(errors) else np.mean(columns.sd**2)))
    del training
    blocks = context.row_blocks(matrix)
    *_, last = rounds(blocks, matrix.shape[0], start, rank, most, context)
    blocks.map(_set_sd, sd)
    return blocks, last, sd


def fills_of(block: Block) -> Floats:
    fills: Floats = block.state["fills"]
    return fills


def _set_sd(block: Block, sd: float) -> None:
    block.state["sd"] = sd


def _project(block: Block, mean: Floats, basis: Floats) -> tuple[Floats, Floats, float, int]:
    gaps = gaps_of(block, None)
    origin = mean[gaps.columns]
    before = block.state.get("fills", origin) - origin
    deviations = gaps.put(block.values - mean, before)
    after = np.take(deviations @ basis @ basis.T, gaps.flat)
    block.state["fills"] = origin + after
    gaps.put(deviations, after)
    change = float(np.sum((after - before) ** 2))
    return deviations.sum(axis=0), deviations.T @ deviations, change, len(after)
