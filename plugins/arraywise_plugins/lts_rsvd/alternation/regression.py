"""The regression of one row on the column markers, with each cell's leverage."""

from typing import NamedTuple

import numpy as np
from numba import uintp  # As an index it needs no test for a negative value.
from numpy.typing import NDArray

from arraywise_core import Floats
from arraywise_plugins.jit import inner_kernel, summing_kernel

# Below this, a cell's leverage is taken from a complete row, which saves most of the work.
_SMALL_LEVERAGE = 0.15
_LEAST_FREEDOM = 1e-6
_LEAST_RIDGE, _LEAST_PIVOT = 1e-11, 1e-14
_MARGIN = 128  # Doubles: more than the widest unrolled step of a vectorised loop.


class Design(NamedTuple):
    """The columns as a row's regression sees them. Its terms are the markers, then any level."""

    terms: Floats
    """Terms by columns."""
    products: Floats
    """For each column, the lower triangle of the outer product of its terms."""
    gram: Floats
    """Their weighted sum."""
    weight: Floats
    variance: Floats
    """A cell's noise variance is this times its row's."""
    leverage: Floats
    """In a complete row. Infinity asks for the exact one."""


class Row(NamedTuple):
    """Room for one regression."""

    values: Floats
    seen: Floats
    cost: Floats
    """Of trimming each cell."""
    penalty: Floats
    inverse: Floats
    """Of the Gram matrix, as a packed lower triangle."""
    packed: Floats
    moments: Floats
    coefficients: Floats
    residuals: Floats
    leverage: Floats
    freedom: Floats
    squares: Floats
    """Each cell's squared leave-one-out residual, over its variance."""
    spare: Floats
    lost: NDArray[np.uint32]


@summing_kernel
def scratch(size: int) -> Floats:
    """Zeros with unused room on both sides.

    A vectorised loop falls back to scalar code, which adds in another order, if an array that it
    writes starts near one that it reads. The result must not depend on where they were allocated.
    """
    return np.zeros(size + 2 * _MARGIN)[_MARGIN : _MARGIN + size]


@summing_kernel
def new_row(terms: int, cells: int) -> Row:
    return Row(
        scratch(cells),
        scratch(cells),
        scratch(cells),
        scratch(terms * terms).reshape(terms, terms),
        scratch(terms * (terms + 1) // 2),
        scratch(terms * (terms + 1) // 2),
        scratch(terms),
        scratch(terms),
        scratch(cells),
        scratch(cells),
        scratch(cells),
        scratch(cells),
        scratch(cells),
        np.zeros(cells, np.uint32),
    )


@inner_kernel
def place(a: int, b: int) -> int:
    """Of an entry of a symmetric matrix in its packed lower triangle."""
    return a * (a + 1) // 2 + b if a >= b else b * (b + 1) // 2 + a


@inner_kernel
def invert(packed: Floats, column: Floats) -> float:
    """In place, by bordering. Returns the log determinant; `column` is room for one column."""
    log_determinant, product, start = 0.0, 1.0, uintp(0)
    for p in range(len(column)):
        # The first p rows hold the inverse of their own block, and row p borders it.
        multiply(packed, packed[start : start + uintp(p)], column)
        pivot = packed[start + uintp(p)]
        for a in range(p):
            pivot -= column[a] * packed[start + uintp(a)]
        pivot = max(pivot, _LEAST_PIVOT * packed[start + uintp(p)], 1e-100)
        # A logarithm for each pivot would take most of the time.
        if not 1e-100 < (product := product * pivot) < 1e100:
            log_determinant, product = log_determinant + np.log(product), 1.0
        e, reciprocal = uintp(0), 1 / pivot
        for a in range(p):
            factor = column[a] * reciprocal
            for b in range(a + 1):
                packed[e + uintp(b)] += factor * column[b]
            packed[start + uintp(a)] = -factor
            e += uintp(a + 1)
        packed[start + uintp(p)] = reciprocal
        start += uintp(p + 1)
    return float(log_determinant + np.log(product))


@inner_kernel
def multiply(packed: Floats, vector: Floats, product: Floats) -> None:
    """The leading block of a symmetric matrix, as large as `vector` is long, times that."""
    start = uintp(0)
    for a in range(len(vector)):
        total, own = 0.0, vector[a]
        for b in range(a):
            total += packed[start + uintp(b)] * vector[b]
            product[b] += packed[start + uintp(b)] * own
        product[a] = total + packed[start + uintp(a)] * own
        start += uintp(a + 1)


@inner_kernel
def regress(design: Design, row: Row, kept: Floats) -> float:
    """Penalised least squares on the cells `kept`. Returns the Gram matrix's log determinant."""
    terms, cells = design.terms.shape
    packed, inverse, weight = row.packed, row.inverse, design.weight
    whole = used = 0.0
    for j in range(cells):
        row.spare[j] = kept[j] * weight[j] * row.values[j]
        whole += weight[j]
        used += kept[j] * weight[j]
    for e in range(len(packed)):
        inverse[e] = design.gram[e]
    # The cells that are not kept are listed first, as a branch for each would be mispredicted.
    count = 0
    for j in range(cells):
        row.lost[count] = j
        count += kept[j] < 1
    for j in row.lost[:count]:
        lost = (1 - kept[j]) * weight[j]
        for e in range(len(packed)):
            inverse[e] -= lost * design.products[j, e]
    for a in range(terms):
        total = 0.0
        for j in range(cells):
            total += design.terms[a, j] * row.spare[j]
        row.moments[a] = total
        for b in range(a + 1):
            inverse[uintp(place(a, 0) + b)] += row.penalty[a, b]
        inverse[place(a, a)] += _LEAST_RIDGE * design.gram[place(a, a)]
    log_determinant = invert(inverse, row.coefficients)

    for j in range(cells):
        row.residuals[j] = row.values[j]
    multiply(inverse, row.moments, row.coefficients)
    for e in range(len(packed)):
        packed[e] = 2 * inverse[e]
    for a in range(terms):
        packed[place(a, a)] /= 2
        coefficient = row.coefficients[a]
        for j in range(cells):
            row.residuals[j] -= coefficient * design.terms[a, j]
    stretch = whole / max(used, 1e-9)
    large = 0
    for j in range(cells):
        row.leverage[j] = design.leverage[j] * stretch
        large += row.leverage[j] > _SMALL_LEVERAGE
    for j in range(cells if large else 0):
        if row.leverage[j] > _SMALL_LEVERAGE:
            leverage = 0.0
            for e in range(len(packed)):
                leverage += packed[e] * design.products[j, e]
            row.leverage[j] = leverage
    for j in range(cells):
        free = 1.0 - kept[j] * weight[j] * row.leverage[j]
        row.freedom[j] = free if free > _LEAST_FREEDOM else _LEAST_FREEDOM
    return log_determinant
