"""Many small positive definite systems, solved `LANES` at a time.

A batch of matrices is stored as `work[i * size + j, lane]`.
"""

import math

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.bayes_spectral.lanes import load, splat, sqrt, store
from arraywise_plugins.jit import kernel


@kernel
def factor_and_solve(work: Floats, size: int) -> None:
    """Cholesky in the lower triangle, with reciprocals on the diagonal.

    Row `size` holds a right-hand side, and gets the solution.
    """
    for j in range(size):
        top = j * size
        pivot = load(work, top + j)
        for k in range(j):
            pivot = pivot - load(work, top + k) * load(work, top + k)
        scale = splat(1.0) / sqrt(pivot)
        store(work, top + j, scale)
        # Two rows at a time hide the latency of the sums. An odd last row is done twice.
        for i in range(j + 1, size + 1, 2):
            one, two = i * size, min(i + 1, size) * size
            first, second = load(work, one + j), load(work, two + j)
            for k in range(j):
                shared = load(work, top + k)
                first = first - shared * load(work, one + k)
                second = second - shared * load(work, two + k)
            store(work, one + j, first * scale)
            store(work, two + j, second * scale)
    side = size * size
    for j in range(size - 1, -1, -1):
        solved = load(work, side + j) * load(work, j * size + j)
        store(work, side + j, solved)
        for k in range(j):
            store(work, side + k, load(work, side + k) - solved * load(work, j * size + k))


@kernel
def invert_factored(work: Floats, size: int) -> None:
    """Overwrite a Cholesky factor with the whole inverse of its matrix."""
    # Column j of the factor moves to row j, so that every sum below runs along memory.
    for j in range(size):
        scale = load(work, j * size + j)
        for k in range(j + 1, size):
            store(work, j * size + k, load(work, k * size + j) * scale)
    column = size * size + size
    for j in range(size - 1, -1, -1):
        top = j * size
        for k in range(j + 1, size):
            store(work, column + k, load(work, top + k))
        diagonal = load(work, top + j) * load(work, top + j)
        for i in range(j + 1, size, 2):
            after = min(i + 1, size - 1)
            first = second = splat(0.0)
            for k in range(j + 1, size):
                shared = load(work, column + k)
                first = first - shared * load(work, i * size + k)
                second = second - shared * load(work, after * size + k)
            store(work, top + i, first)
            store(work, top + after, second)
        for i in range(j + 1, size):
            store(work, i * size + j, load(work, top + i))
            diagonal = diagonal - load(work, top + i) * load(work, column + i)
        store(work, top + j, diagonal)


@kernel
def gather(work: Floats, size: int, lane: int, matrix: Floats, cells: Ints, side: Floats) -> None:
    """Load a lane with `matrix @ x = -side` at some cells, padded to `size` with the identity."""
    for i in range(len(cells)):
        source = np.uint64(cells[i])
        for j in range(i + 1):
            work[np.uint64(i * size + j), lane] = matrix[source, np.uint64(cells[np.uint64(j)])]
        work[size * size + i, lane] = -side[source]
    for i in range(len(cells), size):
        for j in range(i + 1):
            work[i * size + j, lane] = i == j
        work[size * size + i, lane] = 0.0


@kernel
def scatter(work: Floats, size: int, lane: int, total: Floats, cells: Ints) -> None:
    """Add a lane's lower triangle to that of `total`, at these rows and columns."""
    for i in range(len(cells)):
        target = np.uint64(cells[i])
        for j in range(i + 1):
            total[target, np.uint64(cells[np.uint64(j)])] += work[np.uint64(i * size + j), lane]


@kernel
def log_determinant_of(work: Floats, size: int, lane: int, count: int) -> float:
    """Of a lane that is factored."""
    total, product = 0.0, 1.0
    for i in range(count):
        product *= work[i * size + i, lane]
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return -2 * (total + math.log(product))
