"""Counts contingency tables for many rows at once, and turns them into information."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from arraywise_plugins.iclust.extrapolation import count_table
from arraywise_plugins.jit import kernel

Codes = NDArray[np.int8]
"""Each cell's bin, or -1 where it is missing."""
Singles = NDArray[np.float32]

TILE = 128
"""Rows that are counted together: their indicators stay in the second-level cache."""
_SAMPLES_IN_PASS = 6
_SAMPLES_IN_BYTE = 252


class Binned(NamedTuple):
    codes: Codes
    indicators: NDArray[np.uint8]
    """Tile by sample by (bin, row of the tile). One further sample is all zero, as padding."""
    entries: Singles
    starts: NDArray[np.uint32]
    fewest_shared: int

    @classmethod
    def of(cls, codes: Codes, fewest_shared: int) -> "Binned":
        (rows, samples), bins = codes.shape, max(1, int(codes.max()) + 1)
        padded = np.pad(codes, ((0, -rows % TILE), (0, 1)), constant_values=-1)
        tiles = padded.reshape(-1, TILE, samples + 1).transpose(0, 2, 1).copy()
        indicators = tiles[:, :, None, :] == np.arange(bins, dtype=np.int8)[:, None]
        flat = indicators.view(np.uint8).reshape(len(tiles), samples + 1, bins * TILE)
        return cls(codes, flat, *count_table(samples), fewest_shared)

    def with_rows(self, rows: NDArray[np.int64], first_tile: int = 0) -> Singles:
        """The information of each of `rows` with every row from a tile onward."""
        return self._information(self.codes[rows], 1, first_tile)

    def with_pairs(
        self, j: NDArray[np.int64], k: NDArray[np.int64], first_tile: int = 0
    ) -> Singles:
        """The multi-information of each pair (j, k) with every row from a tile onward."""
        bins = self.indicators.shape[2] // TILE
        first, second = self.codes[j], self.codes[k]
        joint = np.where((first < 0) | (second < 0), np.int8(-1), first * np.int8(bins) + second)
        return self._information(joint, bins, first_tile)

    def _information(self, given: Codes, second_bins: int, first_tile: int) -> Singles:
        tiles = self.indicators[first_tile:]
        found = np.empty((len(given), len(tiles) * TILE), np.float32)
        arrays = (_frozen(array) for array in (tiles, self.entries, self.starts))
        _fill_information(given, second_bins, *arrays, self.fewest_shared, found)
        return found[:, : len(self.codes) - first_tile * TILE]


def _frozen(array: NDArray[np.generic]) -> NDArray[np.generic]:
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _fill_information(
    given: Codes,
    second_bins: int,
    indicators: NDArray[np.uint8],
    entries: Singles,
    starts: NDArray[np.uint32],
    fewest_shared: int,
    found: Singles,
) -> None:
    """`given` holds the joint bins of x and y; the rows of the tiles are z.

    Fills in H(x) + H(y) + H(z) - H(x, y, z). With one bin for y, that is I(x; z).
    """
    samples, width = given.shape[1], indicators.shape[2]
    bins = width // TILE
    groups = bins * second_bins
    members = np.empty((len(given), samples + groups * _SAMPLES_IN_PASS), np.uint32)
    ends = np.zeros((len(given), groups + 1), np.int64)
    for row in range(len(given)):
        _group_samples(given[row], members[row], ends[row])

    cells = np.empty((groups, width), np.uint32)
    flat_cells = cells.reshape(groups * bins, TILE)
    margins = np.empty((2 * bins + second_bins, TILE), np.uint32)
    scratch = np.empty(width, np.uint8)
    shared, start = np.empty(TILE, np.uint32), np.empty(TILE, np.uint32)
    total = np.empty(TILE, np.float32)
    for tile in range(len(indicators)):
        for row in range(len(given)):
            _count_cells(indicators[tile], members[row], ends[row], scratch, cells)
            margins[:] = 0
            for cell in range(groups * bins):
                group = cell // bins
                z, x = margins[cell % bins], margins[bins + group // second_bins]
                counts = flat_cells[cell]
                for lane in range(TILE):
                    z[lane] += counts[lane]
                for lane in range(TILE):
                    x[lane] += counts[lane]
                if second_bins > 1:
                    y = margins[2 * bins + group % second_bins]
                    for lane in range(TILE):
                        y[lane] += counts[lane]
            shared[:] = 0
            for z_bin in range(bins):
                for lane in range(TILE):
                    shared[lane] += margins[z_bin, lane]
            variables = 3 if second_bins > 1 else 2
            for lane in range(TILE):
                start[lane] = starts[shared[lane]]
                total[lane] = (variables - 1) * entries[start[lane] + shared[lane]]
            _add_entries(entries, start, flat_cells, np.float32(1), total)
            _add_entries(entries, start, margins[: variables * bins], np.float32(-1), total)
            out = found[row, tile * TILE : (tile + 1) * TILE]
            for lane in range(TILE):
                value = total[lane] / np.float32(shared[lane])
                out[lane] = value if shared[lane] >= fewest_shared else np.float32(np.nan)


@kernel
def _group_samples(codes: Codes, members: NDArray[np.uint32], ends: NDArray[np.int64]) -> None:
    """List the samples of each bin in turn, padded to whole passes with the all-zero sample."""
    filled = 0
    for group in range(len(ends) - 1):
        for sample in range(len(codes)):
            members[filled] = sample
            filled += codes[sample] == group
        while filled % _SAMPLES_IN_PASS:
            members[filled] = len(codes)
            filled += 1
        ends[group + 1] = filled


@kernel
def _count_cells(
    tile: NDArray[np.uint8],
    members: NDArray[np.uint32],
    ends: NDArray[np.int64],
    scratch: NDArray[np.uint8],
    cells: NDArray[np.uint32],
) -> None:
    """Add up the indicators of each group's samples, in bytes for as long as those can hold it."""
    width = len(scratch)
    cells[:] = 0
    for group in range(len(cells)):
        for begin in range(ends[group], ends[group + 1], _SAMPLES_IN_BYTE):
            scratch[:] = 0
            for at in range(begin, min(begin + _SAMPLES_IN_BYTE, ends[group + 1]), 6):
                a, b, c = members[at], members[at + 1], members[at + 2]
                d, e, f = members[at + 3], members[at + 4], members[at + 5]
                for i in range(width):
                    scratch[i] += (
                        tile[a, i] + tile[b, i] + tile[c, i] + tile[d, i] + tile[e, i] + tile[f, i]
                    )
            for i in range(width):
                cells[group, i] += scratch[i]


@kernel
def _add_entries(
    entries: Singles,
    start: NDArray[np.uint32],
    counts: NDArray[np.uint32],
    sign: np.float32,
    total: Singles,
) -> None:
    for lane in range(0, TILE, 4):
        a, b, c, d = start[lane], start[lane + 1], start[lane + 2], start[lane + 3]
        sum_a = sum_b = sum_c = sum_d = np.float32(0)
        for cell in range(len(counts)):
            sum_a += entries[a + counts[cell, lane]]
            sum_b += entries[b + counts[cell, lane + 1]]
            sum_c += entries[c + counts[cell, lane + 2]]
            sum_d += entries[d + counts[cell, lane + 3]]
        total[lane] += sign * sum_a
        total[lane + 1] += sign * sum_b
        total[lane + 2] += sign * sum_c
        total[lane + 3] += sign * sum_d
