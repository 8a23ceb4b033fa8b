"""The kernel that conditions each row's gaps on its observed cells, and on a detection limit."""

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.bayes_spectral.cholesky import (
    factor_and_solve,
    gather,
    invert_factored,
    log_determinant_of,
    scatter,
)
from arraywise_plugins.bayes_spectral.lanes import LANES, load, store
from arraywise_plugins.jit import kernel
from arraywise_plugins.missingness.detection import match_moments


@kernel
def _condition_on_step(work: Floats, size: int, cell: int, steps: Floats) -> None:
    """Pass one cell's slope and curvature on to the means and the lower triangle."""
    side, column = size * size, size * size + size
    slope, curvature = load(steps, 0), load(steps, 1)
    for i in range(size):
        store(work, column + i, load(work, max(i, cell) * size + min(i, cell)))
    for i in range(size):
        store(work, side + i, load(work, side + i) + load(work, column + i) * slope)
        factor = load(work, column + i) * curvature
        for j in range(i + 1):
            store(work, i * size + j, load(work, i * size + j) - factor * load(work, column + j))


@kernel
def solve_gaps(
    precision: Floats,
    starts: Ints,
    columns: Ints,
    rows: Ints,
    places: Ints,
    pull: Floats,
    distance: Floats,
    tail: float,
    per_gap: Floats,
    spread: Floats,
    limits: Floats,
) -> Floats:
    """Condition the gaps of `rows` on their observed cells, under a Student t with this precision.

    The gaps of row r are `columns[starts[r]:starts[r + 1]]`, and `rows` is sorted by their number.
    With d for a row minus the mean, `pull` holds d @ precision and `distance` d @ precision @ d,
    in the order of `rows`. Each gap's shift to its conditional mean goes to the row of `per_gap`
    that `places` names, and `distance` becomes that of the observed cells. Returns the log
    determinants of the gaps' precisions.

    Unless `spread` is empty, its lower triangle gains the gaps' covariances at unit scale, and row
    1 of `per_gap` gets their variances. Unless `limits` is empty, the fact that each gap is missing
    is then taken in by matching moments, one gap after another (assumed-density filtering). Rows 2
    and 3 get each one's shift and variance just before its own turn, and rows 4 and 5 the final
    shift and the final variance at unit scale.
    """
    most = starts[rows[-1] + 1] - starts[rows[-1]] if len(rows) else 0
    work = np.empty((most * (most + 2), LANES))
    steps, log_determinant = np.empty((2, LANES)), np.empty(len(rows))
    for first in range(0, len(rows), LANES):
        used = min(LANES, len(rows) - first)
        size = starts[rows[first + used - 1] + 1] - starts[rows[first + used - 1]]
        side = size * size
        for lane in range(LANES):
            at = first + min(lane, used - 1)
            cells = columns[starts[rows[at]] : starts[rows[at] + 1]]
            gather(work, size, lane, precision, cells, pull[at])
        factor_and_solve(work, size)
        for lane in range(used):
            at = first + lane
            start, count = starts[rows[at]], starts[rows[at] + 1] - starts[rows[at]]
            for i in range(count):
                per_gap[places[at], start + i] = work[side + i, lane]
                distance[at] += work[side + i, lane] * pull[at, columns[start + i]]
            distance[at] = max(distance[at], 0.0)
            log_determinant[at] = log_determinant_of(work, size, lane, count)
        if not len(spread):
            continue
        invert_factored(work, size)
        for lane in range(used):
            start = starts[rows[first + lane]]
            for i in range(starts[rows[first + lane] + 1] - start):
                per_gap[1, start + i] = work[i * size + i, lane]
        for i in range(size if len(limits) else 0):
            for lane in range(LANES):
                at = first + min(lane, used - 1)
                gap, stop = starts[rows[at]] + i, starts[rows[at] + 1]
                steps[0, lane] = steps[1, lane] = 0.0
                if gap < stop:
                    observed = len(precision) - stop + starts[rows[at]]
                    scale = (tail + distance[at]) / (tail + observed)
                    moved, variance = work[side + i, lane], scale * work[i * size + i, lane]
                    per_gap[2, gap], per_gap[3, gap] = moved, variance
                    slope, bend = match_moments(limits, gap, moved, variance)
                    steps[0, lane], steps[1, lane] = scale * slope, scale * bend
            _condition_on_step(work, size, i, steps)
        for lane in range(used):
            start, stop = starts[rows[first + lane]], starts[rows[first + lane] + 1]
            for i in range(stop - start):
                per_gap[4, start + i] = work[side + i, lane]
                per_gap[5, start + i] = work[i * size + i, lane]
            scatter(work, size, lane, spread, columns[start:stop])
    return log_determinant
