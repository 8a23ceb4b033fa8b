"""The completed matrix after each round, for curves of error against iteration."""

from collections.abc import Iterator

import numpy as np

from arraywise_core import Block, Context, Floats, Matrix
from arraywise_plugins.bayes_spectral import truncated
from arraywise_plugins.bayes_spectral.em import GaussianFit
from arraywise_plugins.bayes_spectral.gaps import Columns, Gaps


def completions(values: Floats, estimate: str, most: int, context: Context) -> Iterator[Floats]:
    """The completed matrix after each of at most `most` rounds, until the fit converges.

    The posterior is followed for one component, with every gap taken as random.
    """
    if values.shape[1] > values.shape[0]:
        yield from (c.T for c in completions(values.T.copy(), estimate, most, context))
        return
    blocks, columns, gaps = context.row_blocks(Matrix(values)), Columns.of(values), Gaps.of(values)
    if estimate == "truncated":
        for _ in truncated.rounds(blocks, len(values), columns.mean, None, most, context):
            yield gaps.filled(np.concatenate(blocks.map(_fills)))
        return
    fit = GaussianFit.start(values, columns)
    while fit.iterations < most and not fit.converged:
        fit.run(blocks, len(values), None, fit.iterations + 1, context)
        yield gaps.filled(fit.model.condition(gaps).fills)


def _fills(block: Block) -> Floats:
    fills: Floats = block.state["fills"]
    return fills
