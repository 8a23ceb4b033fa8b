"""Counts contingency tables for a tile of rows at once, and turns them into information."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Ints
from arraywise_plugins.iclust.arrays import Codes, Positions, Singles, aligned
from arraywise_plugins.iclust.information.extrapolation import CountTable, count_table
from arraywise_plugins.iclust.information.lanes import TILE, add_row, count_matches, count_ones
from arraywise_plugins.jit import frozen, kernel

# With fewer samples to a cell of the table than this, extrapolation no longer removes the bias.
FEWEST_SAMPLES_IN_CELL = 1.25
# Their counts fit a byte, and their codes the first-level cache.
_SAMPLES_IN_PASS = 128


@dataclass(frozen=True)
class Binned:
    """Rows cut into bins. Each estimate uses the samples that all of its rows have.

    `margin` takes that many standard deviations of the estimate for independent rows off it.
    """

    codes: Codes
    bins: Singles
    """How many bins each row uses."""
    table: CountTable

    @classmethod
    def of(cls, codes: Codes) -> "Binned":
        bins = np.maximum(codes.max(axis=1) + 1, 1).astype(np.float32)
        bins = np.append(bins, np.ones(-len(codes) % TILE, np.float32))
        return cls(codes, bins, count_table(codes.shape[1]))

    @cached_property
    def tiles(self) -> Codes:
        """The codes as tile by sample by row of the tile."""
        padded = np.pad(self.codes, ((0, -len(self.codes) % TILE), (0, 0)), constant_values=-1)
        return aligned(padded.reshape(-1, TILE, self.codes.shape[1]).transpose(0, 2, 1))

    @cached_property
    def planes(self) -> NDArray[np.uint64]:
        """Row by bin by word, with a bit for each sample that is in the bin."""
        (rows, samples), bins = self.codes.shape, int(self.bins.max())
        planes = np.zeros((rows, bins, 8 * -(-samples // 64)), np.uint8)
        for code in range(bins):
            planes[:, code, : -(-samples // 8)] = np.packbits(self.codes == code, axis=1)
        return planes.view(np.uint64)

    def information_at(
        self, rows: Ints, against: "Binned", columns: Positions, margin: float = 0
    ) -> Singles:
        """I(x; z) in bits, for each x in `rows` and the z that its row of `columns` lists; NaN
        for -1."""
        found = np.full(columns.shape, np.nan, np.float32)
        arrays: list[Any] = [self.planes[rows], self.bins[rows], against.planes, against.bins]
        arrays += [columns, *self.table, _spread(margin, self.bins[rows][None])]
        _fill_listed(found, *map(frozen, arrays))
        return found

    def information(
        self, rows: Ints, first_tile: int = 0, margin: float = 0, against: "Binned | None" = None
    ) -> Singles:
        """I(x; z) in bits, for each x in `rows` and each z from a tile onward, of these rows or
        of those `against`."""
        firsts = np.full(len(rows), first_tile * TILE)
        return self._estimate(rows[None], against or self, firsts, margin)

    def interaction(self, x: Ints, y: Ints, firsts: Ints, margin: float = 0) -> Singles:
        """For each pair (x, y), the multi-information with each z less the three pairwise terms.

        The columns run from the least of `firsts`. Before a pair's own first z, they may be NaN.
        """
        return self._estimate(np.array([x, y]), self, firsts, margin)

    def _estimate(self, given: Ints, z: "Binned", firsts: Ints, margin: float) -> Singles:
        given_bins = self.bins[given]
        bins = int(max(given_bins.max(), z.bins.max()))
        first_tile, skipped = divmod(int(firsts.min()), TILE)
        tiles, width = z.tiles[first_tile:], len(z.codes) - first_tile * TILE
        found = np.full((len(firsts), len(tiles) * TILE), np.nan, np.float32)
        _fill(
            *_samples_by_bin(frozen(self.codes), np.array(given, np.int64, order="C"), bins),
            firsts - first_tile * TILE,
            width,
            frozen(tiles),
            bins,
            *_margins(bins, len(given) + 1),
            frozen(self.table.entries),
            frozen(self.table.starts),
            given_bins.prod(axis=0),
            _spread(margin, given_bins),
            frozen(z.bins[first_tile * TILE :]),
            found,
        )
        return found[:, skipped:width]


def _spread(margin: float, given_bins: Singles) -> Singles:
    """Under independence, 2 n ln(2) times an estimate is chi-squared."""
    spread = margin * np.sqrt(2 * (given_bins - 1).prod(axis=0)) / (2 * np.log(2))
    return np.asarray(spread, np.float32)


@kernel
def _samples_by_bin(codes: Codes, given: Ints, bins: int) -> tuple[Positions, Ints]:
    """For each column of `given`: the samples in order of those rows' joint bin, gaps first, and
    where each bin ends."""
    count, size = given.shape[1], codes.shape[1]
    samples = np.empty((count, size), np.int32)
    ends = np.zeros((count, bins ** len(given) + 1), np.int64)
    joint = np.empty(size, np.int16)
    for i in range(count):
        joint[:] = 0
        for row in given[:, i]:
            own = codes[row]
            for j in range(size):
                joint[j] = -1 if (joint[j] < 0) | (own[j] < 0) else joint[j] * bins + own[j]
        filled, listed = ends[i], samples[i]
        for j in range(size):
            filled[np.uint16(joint[j] + 1)] += 1
        filled[:] = np.cumsum(filled) - filled
        for j in range(size):
            cell = np.uint16(joint[j] + 1)
            listed[np.uint64(filled[cell])] = j
            filled[cell] += 1
    return samples, ends


@cache
def _margins(bins: int, variables: int) -> tuple[Ints, Singles]:
    """Lay out a table's cells, then all its margins, with the grand total last.

    Returns the additions (target, source) that fill the margins, and the sign of each count in
    the estimate. The signs alternate, in mutual information and in interaction alike.
    """
    place: dict[tuple[tuple[int, int], ...], int] = {}
    additions: list[tuple[int, int]] = []
    signs: list[int] = []
    for size in range(variables, -1, -1):
        for kept in combinations(range(variables), size):
            for codes in product(range(bins), repeat=size):
                cell = tuple(zip(kept, codes, strict=True))
                place[cell] = len(signs)
                signs.append((-1) ** (variables - size))
                if size < variables:
                    summed = min(set(range(variables)) - set(kept))
                    parts = (tuple(sorted([*cell, (summed, code)])) for code in range(bins))
                    additions += [(place[cell], place[part]) for part in parts]
    return np.array(additions), np.array(signs, np.float32)


@kernel
def _fill(
    samples: Positions,
    ends: Ints,
    firsts: Ints,
    width: int,
    tiles: Codes,
    bins: int,
    additions: Ints,
    signs: Singles,
    entries: Singles,
    starts: NDArray[np.uint32],
    given_cells: Singles,
    spread: Singles,
    tile_bins: Singles,
    found: Singles,
) -> None:
    counts = np.empty((len(signs), TILE), np.uint32)
    flat, shared, total = counts.reshape(-1), counts[-1], np.empty(TILE, np.float32)
    for t in range(len(tiles)):
        tile, z_bins = tiles[t], tile_bins[t * TILE : (t + 1) * TILE]
        last_lane = min(width - t * TILE, TILE)
        for row in range(len(samples)):
            first_lane = max(firsts[row] - t * TILE, 0) // 4 * 4
            if first_lane >= last_lane:
                continue
            for i in range(len(flat)):
                flat[i] = 0
            listed = samples[row]
            for group in range(ends.shape[1] - 1):
                end = ends[row, group + 1]
                for begin in range(ends[row, group], end, _SAMPLES_IN_PASS):
                    stop = min(begin + _SAMPLES_IN_PASS, end)
                    for code in range(bins):
                        count_matches(tile, listed, begin, stop, code, counts, group * bins + code)
            for i in range(len(additions)):
                add_row(counts, additions[i, 0], additions[i, 1])
            # Four lanes at a time, so that the look-ups do not wait for one another.
            for lane in range(max(first_lane, 0), last_lane, 4):
                a, b = starts[shared[lane]], starts[shared[lane + 1]]
                c, d = starts[shared[lane + 2]], starts[shared[lane + 3]]
                sum_a = sum_b = sum_c = sum_d = np.float32(0)
                for i in range(len(signs)):
                    sum_a += signs[i] * entries[a + counts[i, lane]]
                    sum_b += signs[i] * entries[b + counts[i, lane + 1]]
                    sum_c += signs[i] * entries[c + counts[i, lane + 2]]
                    sum_d += signs[i] * entries[d + counts[i, lane + 3]]
                total[lane], total[lane + 1] = sum_a, sum_b
                total[lane + 2], total[lane + 3] = sum_c, sum_d
            out = found[row, t * TILE : (t + 1) * TILE]
            cells_of_row, spread_of_row = given_cells[row], spread[row]
            for lane in range(TILE):
                n = np.float32(shared[lane])
                value = _in_bits(total[lane], n, cells_of_row, z_bins[lane], spread_of_row)
                out[lane] = value if lane >= first_lane else np.float32(np.nan)


@kernel
def _in_bits(total: Any, n: Any, given_cells: float, z_bins: float, spread: float) -> Any:
    cells = given_cells * z_bins
    # Sparse tables vary more than chi-squared says, by about this much.
    noise = np.sqrt(z_bins - np.float32(1)) / (n - np.float32(0.5) * cells)
    is_enough = n >= np.float32(FEWEST_SAMPLES_IN_CELL) * cells
    return total / n - spread * noise if is_enough else np.float32(np.nan)


@kernel
def _fill_listed(
    found: Singles,
    x: NDArray[np.uint64],
    x_bins: Singles,
    z: NDArray[np.uint64],
    z_bins: Singles,
    columns: Positions,
    entries: Singles,
    starts: NDArray[np.uint32],
    spread: Singles,
) -> None:
    """The last row and column of `counts` are the table's margins."""
    high, wide, words = x.shape[1], z.shape[1], x.shape[2]
    counts = np.empty((high + 1, wide + 1), np.uint64)
    for row in range(len(columns)):
        for at in range(columns.shape[1]):
            if columns[row, at] < 0:
                continue
            other, n = np.uint32(columns[row, at]), np.uint64(0)
            for a in range(high):
                in_row = np.uint64(0)
                for b in range(wide):
                    count = count_ones(x[row, a, 0] & z[other, b, 0])
                    for word in range(1, words):
                        count += count_ones(
                            x[row, a, np.uint64(word)] & z[other, b, np.uint64(word)]
                        )
                    counts[a, b] = count
                    counts[high, b] = count + counts[high, b] if a else count
                    in_row += count
                counts[a, wide] = in_row
                n += in_row
            start = starts[n]
            total = entries[start + n]
            for a in range(high):
                part = -entries[start + counts[a, wide]]
                for b in range(wide):
                    part += entries[start + counts[a, b]]
                total += part
            for b in range(wide):
                total -= entries[start + counts[high, b]]
            found[row, at] = _in_bits(total, np.float32(n), x_bins[row], z_bins[other], spread[row])
