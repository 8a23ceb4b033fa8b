"""The loops over cells and lines that BLAS cannot do. NaN marks a gap."""

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Floats, Ints
from arraywise_plugins.jit import summing_kernel

# A cell has full weight up to the first of these squared standardised residuals and none beyond
# the second. On Gaussian noise that costs about 1% of efficiency.
FULL_WEIGHT = 2.5**2
NO_WEIGHT = 4.0**2

_LINES_IN_TILE = 64
_SINGULAR_PIVOT = 1e-11
_LEAST_FREEDOM = 1e-6
# Squares of standardised values must not overflow.
_LARGEST_VALUE = 1e30


@summing_kernel
def standardise(
    values: Floats,
    line_shift: Floats,
    line_unit: Floats,
    cell_shift: Floats,
    cell_unit: Floats,
    cell_level: Floats,
) -> Floats:
    out = np.empty(values.shape)
    for i in range(values.shape[0]):
        shift, unit = line_shift[i], line_unit[i]
        for j in range(values.shape[1]):
            y = (values[i, j] - (shift + cell_shift[j])) / (unit * cell_unit[j]) - cell_level[j]
            y = _LARGEST_VALUE if y > _LARGEST_VALUE else y
            out[i, j] = -_LARGEST_VALUE if y < -_LARGEST_VALUE else y
    return out


@summing_kernel
def weighted(y: Floats, kept: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """The weights as doubles, and the weights times the values, with zeros at the gaps."""
    weights, products = np.empty(y.shape), np.empty(y.shape)
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            weight = np.float64(kept[i, j])
            weights[i, j] = weight
            products[i, j] = weight * y[i, j] if weight > 0 else 0.0
    return weights, products


@summing_kernel
def solve_all(grams: Floats, moments: Floats) -> Floats:
    """Solve one symmetric system for each column, and leave the inverses in `grams`.

    A column of `grams` is a lower triangle, by rows. This is the sweep operator, run on a tile of
    systems at once so that it vectorises. A term that the others explain gets the coefficient 0.
    """
    terms, count = moments.shape
    solutions = np.zeros((count, terms))
    tile = np.zeros((len(grams), _LINES_IN_TILE))
    pivot_row = np.empty((terms, _LINES_IN_TILE))
    smallest = np.empty((terms, _LINES_IN_TILE))
    inverse = np.empty(_LINES_IN_TILE)
    for first in range(0, count, _LINES_IN_TILE):
        width = min(_LINES_IN_TILE, count - first)
        for entry in range(len(grams)):
            for i in range(width):
                tile[entry, i] = grams[entry, first + i]
        for p in range(terms):
            for i in range(width):
                smallest[p, i] = _SINGULAR_PIVOT * tile[p * (p + 3) // 2, i]
        for p in range(terms):
            for a in range(terms):
                entry = max(a, p) * (max(a, p) + 1) // 2 + min(a, p)
                for i in range(width):
                    pivot_row[a, i] = tile[entry, i]
                    tile[entry, i] = 0.0
            for i in range(width):
                pivot = pivot_row[p, i]
                inverse[i] = 1.0 / pivot if pivot > smallest[p, i] else 0.0
                pivot_row[p, i] = -1.0
            entry = 0
            for a in range(terms):
                for b in range(a + 1):
                    for i in range(width):
                        tile[entry, i] -= pivot_row[a, i] * pivot_row[b, i] * inverse[i]
                    entry += 1
        entry = 0
        for a in range(terms):
            for b in range(a + 1):
                for i in range(width):
                    value, line = -tile[entry, i], first + i
                    grams[entry, line] = value
                    solutions[line, a] += value * moments[b, line]
                    if b < a:
                        solutions[line, b] += value * moments[a, line]
                entry += 1
    return solutions


@summing_kernel
def studentise(
    y: Floats,
    fitted: Floats,
    leverage: Floats,
    kept: NDArray[np.float32],
    weight: Floats,
    precision: Floats,
    variance: Floats,
) -> Floats:
    """Square each cell's leave-one-out residual, over its variance. Count the small ones by line.

    The squares replace `fitted`, and each cell's degree of freedom replaces `leverage`. Leaving a
    cell out makes the verdict on it independent of the weight that it had.
    """
    counts = np.empty(y.shape[0])
    for i in range(y.shape[0]):
        count, line_variance = 0.0, variance[i]
        for j in range(y.shape[1]):
            residual, hat = y[i, j] - fitted[i, j], leverage[i, j]
            free = 1.0 - kept[i, j] * weight[j] * hat
            free = free if free > _LEAST_FREEDOM else _LEAST_FREEDOM
            square = residual * residual * precision[j] / (line_variance * free * (free + hat))
            fitted[i, j] = square
            leverage[i, j] = free
            count += 1.0 if (square <= FULL_WEIGHT) & (weight[j] > 0) else 0.0
        counts[i] = count
    return counts


@summing_kernel
def weigh(
    squares: Floats, freedom: Floats, cell_votes: Floats, line_votes: Floats
) -> tuple[NDArray[np.float32], Floats, Floats]:
    """New cell weights, and four sums along each line and across the lines.

    The sums are of freedom, of capped squares, of weighted freedom and of weighted squares.
    The cap keeps one bad cell from making a bad line.
    """
    lines, cells = squares.shape
    kept = np.empty((lines, cells), np.float32)
    along, across = np.empty((4, lines)), np.zeros((4, cells))
    terms = np.empty((4, cells))
    for i in range(lines):
        for j in range(cells):
            square = squares[i, j]
            free = freedom[i, j] if square >= 0 else 0.0
            square = square if square < NO_WEIGHT else NO_WEIGHT
            ramp = (NO_WEIGHT - square) / (NO_WEIGHT - FULL_WEIGHT)
            ramp = ramp if ramp < 1.0 else 1.0
            kept[i, j] = ramp * ramp
            terms[0, j] = free
            terms[1, j] = free * square
            terms[2, j] = free * ramp * ramp
            terms[3, j] = free * ramp * ramp * square
        vote = line_votes[i]
        for t in range(4):
            total = 0.0
            for j in range(cells):
                total += terms[t, j] * cell_votes[j]
                across[t, j] += terms[t, j] * vote
            along[t, i] = total
    return kept, along, across


@summing_kernel
def shortest_halves(ordered: Floats, counts: Ints, covered: Ints) -> Floats:
    """The middle of the shortest interval that holds `covered` of each line's sorted values."""
    middles = np.zeros(len(ordered))
    for i in range(len(ordered)):
        shortest = np.inf
        for first in range(counts[i] - covered[i] + (covered[i] > 0)):
            low, high = ordered[i, first], ordered[i, first + covered[i] - 1]
            # The margin makes the first of several equal intervals win, whatever the rounding.
            if high - low < shortest * (1 - 1e-9):
                shortest, middles[i] = high - low, (low + high) / 2
    return middles
