"""The direct estimate of the mutual information between all rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arraywise_core import Context
from arraywise_plugins.iclust.binning import Ranks
from arraywise_plugins.iclust.counting import TILE, Binned, Singles

# With this many samples to a cell, shuffled rows average within 0.01 bits of zero.
_SAMPLES_IN_CELL = 5.5
_MOST_BINS = 8


def automatic_bins(ranks: Ranks, variables: int = 2) -> int:
    share = np.median(ranks.counts) / ranks.level.shape[1]
    shared = ranks.level.shape[1] * share**variables
    return int(np.clip((shared / _SAMPLES_IN_CELL) ** (1 / variables), 2, _MOST_BINS))


def information_strip(tile: int, binned: Binned) -> Singles:
    rows = np.arange(tile * TILE, min((tile + 1) * TILE, len(binned.codes)))
    return binned.with_rows(rows, tile)


def symmetric_matrix(
    strip_of: Callable[..., Singles], size: int, dtype: DTypeLike, context: Context, *shared: Any
) -> NDArray[Any]:
    """Assemble `strip_of(tile, *shared)`: a tile's rows, from the diagonal to the right edge."""
    matrix = np.empty((size, size), dtype)
    for tile, strip in enumerate(context.stream(strip_of, range(-(-size // TILE)), *shared)):
        start, height = tile * TILE, len(strip)
        corner = strip[:, :height]
        strip[:, :height] = np.where(np.tri(height, dtype=bool), corner.T, corner)
        matrix[start : start + height, start:] = strip
        matrix[start:, start : start + height] = strip.T
        context.progress("information", 1 - (1 - (start + height) / size) ** 2)
    return matrix
