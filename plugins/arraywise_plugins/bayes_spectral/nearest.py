"""The kernel that lends each gap the residuals of the most similar rows."""

import math

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.jit import kernel


@kernel
def borrow_residuals(
    cosines: Floats, count: int, starts: Ints, columns: Ints, residuals: Floats, out: Floats
) -> None:
    """For each gap, a weighted mean of its column's residuals in the `count` most similar rows.

    `cosines` has a row for each entry of `starts` but the last, and a column for each row of
    `residuals`, which holds NaN at its own gaps.
    """
    best, nearest = np.empty(count + 1), np.empty(count + 1, np.int64)
    for row in range(len(cosines)):
        best[:], nearest[:], least = 0.0, 0, 0.0
        for other in range(cosines.shape[1] if starts[row + 1] > starts[row] else 0):
            cosine = cosines[row, other]
            # A cosine of 1 is the row itself.
            if least < cosine < 1 - 1e-10:
                at = count
                while at and best[at - 1] < cosine:
                    best[at], nearest[at] = best[at - 1], nearest[at - 1]
                    at -= 1
                best[at], nearest[at] = cosine, other
                least = best[count]
        # Weights fall to zero at the last neighbour, so that it does not matter which that is.
        for i in range(count + 1):
            best[i] = (best[i] ** 2 / (1.001 - best[i] ** 2)) ** 2
        for gap in range(starts[row], starts[row + 1]):
            total, weight = 0.0, 1e-300
            for i in range(count):
                residual, share = residuals[nearest[i], columns[gap]], best[i] - best[count]
                weight += 0.3 * share
                if not math.isnan(residual):
                    total, weight = total + share * residual, weight + share
            out[gap] = total / weight
