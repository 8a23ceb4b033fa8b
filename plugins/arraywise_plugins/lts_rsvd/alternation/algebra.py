"""The arithmetic of a pass, apart from the search in each row.

These are kernels because numpy's calls outlast their work on a small matrix, and so do its
temporaries on a thin one. Symmetric matrices are packed as lower triangles.
"""

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Bools, Floats
from arraywise_plugins.jit import kernel
from arraywise_plugins.lts_rsvd.alternation.regression import invert, multiply, place, scratch

# A marker that keeps less of its length than this, off the earlier ones, has fallen in with them.
_COLLAPSED = 1e-7


@kernel
def outer_products(terms: Floats) -> Floats:
    """Of each row with itself."""
    size = terms.shape[1]
    products = np.empty((len(terms), size * (size + 1) // 2))
    for i in range(len(terms)):
        for a in range(size):
            start = place(a, 0)
            for b in range(a + 1):
                products[i, np.uintp(start + b)] = terms[i, a] * terms[i, b]
    return products


@kernel
def leverages(terms: Floats, weight: Floats) -> Floats:
    """Of the rows of `terms`, whose columns are orthogonal under the weights, or nearly."""
    found = np.zeros(len(terms))
    for a in range(terms.shape[1]):
        norm = 1e-100
        for j in range(len(terms)):
            norm += weight[j] * terms[j, a] ** 2
        for j in range(len(terms)):
            found[j] += terms[j, a] ** 2 / norm
    return found


@kernel
def expected_squares(coefficients: Floats, covariance: NDArray[np.float32], turn: Floats) -> Floats:
    """Of the markers. `turn` takes the last row step's, followed by a 1, to the present axes."""
    rank = len(turn) - 1
    squares, markers = np.zeros((len(coefficients), turn.shape[1])), np.empty(turn.shape[1])
    for i in range(len(squares)):
        for b in range(len(markers)):
            markers[b] = turn[rank, b]
        for a in range(rank):
            marker, variance = coefficients[i, a], covariance[i, place(a, a)]
            for b in range(len(markers)):
                markers[b] += marker * turn[a, b]
                squares[i, b] += variance * turn[a, b] ** 2
        for b in range(len(markers)):
            squares[i, b] += markers[b] ** 2
    return squares


@kernel
def lengths(coefficients: Floats, rank: int) -> Floats:
    """Of the markers, which come first."""
    found = np.zeros(len(coefficients))
    for i in range(len(found)):
        for a in range(rank):
            found[i] += coefficients[i, a] ** 2
        found[i] = np.sqrt(found[i])
    return found


@kernel
def kept_values(y: Floats, kept: Bools) -> Floats:
    """Put zeros in `y` where it is not kept, and return `kept` as doubles."""
    weights = np.empty(y.shape)
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            weights[i, j] = kept[i, j]
            y[i, j] = y[i, j] if kept[i, j] else 0.0
    return weights


@kernel
def row_moments(
    coefficients: Floats, covariance: NDArray[np.float32], weight: Floats, rank: int
) -> tuple[Floats, Floats, Floats]:
    """Each row's weighted coefficients, followed by a 1, and their weighted expected products.

    Then, over the rows that have any weight, the sums of the markers' fourth powers and of 1.
    """
    count, size = coefficients.shape
    terms, fourth = np.ones((count, size + 1)), np.zeros(rank + 1)
    for i in range(count):
        for a in range(size):
            terms[i, a] = coefficients[i, a]
    products = outer_products(terms)
    for i in range(count):
        own = weight[i]
        for a in range(rank + 1 if own > 0 else 0):
            fourth[a] += terms[i, a] ** 4 if a < rank else 1.0
        for e in range(covariance.shape[1]):
            products[i, e] += covariance[i, e]
        for e in range(products.shape[1]):
            products[i, e] *= own
        for a in range(size + 1):
            terms[i, a] *= own
    return terms, products, fourth


@kernel
def solve_columns(
    grams: Floats, moments: Floats, ridge: Floats, rank: int, has_level: bool
) -> tuple[Floats, Floats]:
    """Each column's markers and change of level, and the sum of what they leave of its cells.

    The equations are on the rows' markers, any level of theirs, and then a 1.
    """
    one, size = moments.shape[1] - 1, rank + has_level
    solved, left = np.zeros((len(grams), rank + 1)), np.empty(len(grams))
    system, sides, found = scratch(size * (size + 1) // 2), scratch(rank + 1), scratch(size)
    for j in range(len(grams)):
        for a in range(rank + 1):
            term = a if a < rank else one
            # A row's level has the coefficient 1 in every column.
            sides[a] = moments[j, term] - (grams[j, place(term, rank)] if one > rank else 0.0)
            if a < size:
                for b in range(a + 1):
                    system[place(a, b)] = grams[j, place(term, b if b < rank else one)]
                system[place(a, a)] *= 1 + 1e-12
                system[place(a, a)] += ridge[j] if a < rank else 1e-12
        invert(system, found)
        multiply(system, sides[:size], found)
        left[j] = sides[rank]
        for a in range(size):
            solved[j, a] = found[a]
            left[j] -= found[a] * grams[j, place(one, a if a < rank else one)]
    return solved, left


@kernel
def orthonormalised(markers: Floats, share: Floats, is_centred: bool) -> tuple[Floats, Floats]:
    """Gram and Schmidt's factors Q and R under weights that sum to 1, after any centring.

    Where markers have fallen together, Q gets a direction that they lack, and R a zero.
    """
    (count, rank), first = markers.shape, int(is_centred)
    unit, factors = np.ones((first + rank, count)), np.zeros((rank, rank))
    for a in range(rank):
        own, size = unit[first + a], 0.0
        for j in range(count):
            own[j] = markers[j, a]
            size += share[j] * own[j] ** 2
        parts, length = _set_apart(own, unit[: first + a], share)
        for b in range(a):
            factors[b, a] = parts[first + b]
        if length > _COLLAPSED * np.sqrt(size):
            factors[a, a] = length
            continue
        freest, most = 0, -1.0
        for j in range(count):
            free, own[j] = 1.0 * (share[j] > 0), 0.0
            for b in range(first + a):
                free -= share[j] * unit[b, j] ** 2
            if free > most + 1e-9:
                freest, most = j, free
        own[freest] = 1.0
        _set_apart(own, unit[: first + a], share)
    return unit[first:].T, factors


@kernel
def _set_apart(vector: Floats, others: Floats, share: Floats) -> tuple[Floats, float]:
    """Make it orthogonal to the others and of unit length. Returns its parts, and that length."""
    parts, square = np.zeros(len(others)), 1e-200
    for b in range(len(others)):
        for j in range(len(vector)):
            parts[b] += share[j] * vector[j] * others[b, j]
        for j in range(len(vector)):
            vector[j] -= parts[b] * others[b, j]
    for j in range(len(vector)):
        square += share[j] * vector[j] ** 2
    for j in range(len(vector)):
        vector[j] /= np.sqrt(square)
    return parts, np.sqrt(square)
