"""The direct estimate of the mutual information between all rows, and its shuffle check."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arraywise_core import Context
from arraywise_plugins.iclust.arrays import Codes, Singles
from arraywise_plugins.iclust.information.counting import Binned
from arraywise_plugins.iclust.information.lanes import TILE

# The estimates for long rows scatter little, so fewer of them are shuffled.
_SHUFFLED_CELLS, _FEWEST_SHUFFLED = 1 << 16, 12
# Few rows are cut into about this many strips, so that the threads share them evenly.
_FEWEST_STRIPS, _FEWEST_CELLS_IN_STRIP = 8, 1 << 18


class ShuffleCheck(NamedTuple):
    """The estimate between rows whose values were shuffled; NaN if no pair has enough samples."""

    mean: float
    sd: float

    @classmethod
    def of(cls, codes: Codes, rng: np.random.Generator) -> "ShuffleCheck":
        """Gaps stay where they are, so that pairs share as many samples as the real ones."""
        half = int(np.clip(_SHUFFLED_CELLS // codes.shape[1], _FEWEST_SHUFFLED, TILE))
        shuffled = codes[np.resize(rng.permutation(len(codes)), 2 * half)]
        for row in shuffled:
            row[row >= 0] = rng.permutation(row[row >= 0])
        found = Binned.of(shuffled[:half]).information(
            np.arange(half), against=Binned.of(shuffled[half:])
        )
        found = found[~np.isnan(found)].astype(float)
        return cls(found.mean(), found.std()) if len(found) else cls(np.nan, np.nan)


def information_matrix(
    binned: Binned, dtype: DTypeLike, context: Context, offset: float = 0
) -> NDArray[Any]:
    size = len(binned.codes)
    matrix = np.empty((size, size), dtype)
    height = min(
        max(size // _FEWEST_STRIPS, _FEWEST_CELLS_IN_STRIP // binned.codes.shape[1], 1), TILE
    )
    starts = range(0, size, height)
    for start, strip in zip(
        starts, context.stream(_strip, starts, height, binned, offset), strict=True
    ):
        stop = start + len(strip)
        matrix[start:stop, start:] = strip
        for left in range(0, size - start, TILE):
            matrix[start + left : start + left + TILE, start:stop] = strip[:, left : left + TILE].T
        context.progress("information", 1 - (1 - stop / size) ** 2)
    return matrix


def _strip(start: int, height: int, binned: Binned, offset: float) -> Singles:
    """Some rows, from the diagonal to the right edge."""
    rows = np.arange(start, min(start + height, len(binned.codes)))
    strip = binned.information(rows, start // TILE)[:, start % TILE :]
    # The two orders of a pair are summed differently, and must not differ in the last digit.
    corner = strip[:, : len(rows)]
    corner[:] = np.where(np.tri(len(rows), dtype=bool), corner.T, corner)
    if offset:
        strip -= np.float32(offset)
    return strip
