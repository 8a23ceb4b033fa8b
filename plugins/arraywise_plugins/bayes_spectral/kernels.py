"""Many small positive definite systems, solved `LANES` at a time.

A batch of matrices is stored as `work[i * size + j, lane]`.
"""

import math

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.bayes_spectral.lanes import LANES, load, splat, sqrt, store
from arraywise_plugins.jit import kernel


@kernel
def _factor_and_solve(work: Floats, size: int) -> None:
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
def _invert_factored(work: Floats, size: int) -> None:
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
def _gather(
    work: Floats, size: int, lane: int, matrix: Floats, cells: Ints, side: Floats, sign: float
) -> None:
    """Load a lane with the system of some cells, padded to `size` with the identity."""
    for i in range(len(cells)):
        source = np.uint64(cells[i])
        for j in range(i + 1):
            work[np.uint64(i * size + j), lane] = matrix[source, np.uint64(cells[np.uint64(j)])]
        work[size * size + i, lane] = sign * side[source]
    for i in range(len(cells), size):
        for j in range(i + 1):
            work[i * size + j, lane] = i == j
        work[size * size + i, lane] = 0.0


@kernel
def _scatter(work: Floats, size: int, lane: int, total: Floats, cells: Ints) -> None:
    """Add a lane's lower triangle to that of `total`, at these rows and columns."""
    for i in range(len(cells)):
        target = np.uint64(cells[i])
        for j in range(i + 1):
            total[target, np.uint64(cells[np.uint64(j)])] += work[np.uint64(i * size + j), lane]


@kernel
def _log_determinant(work: Floats, size: int, lane: int, count: int) -> float:
    """Of a lane that is factored."""
    total, product = 0.0, 1.0
    for i in range(count):
        product *= work[i * size + i, lane]
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return -2 * (total + math.log(product))


@kernel
def _tilt(limits: Floats, gap: int, shift: float, variance: float) -> tuple[float, float]:
    """How being missing, or known to be detected, moves a normal value.

    The mean gains `variance * slope`, and the variance loses `variance**2 * curvature`.
    `limits` is from `DetectionCurve.limits`.
    """
    excess, width, odds, sign = limits[0, gap], limits[1, gap], limits[2, gap], limits[3, gap]
    spread = math.sqrt(variance + width * width)
    # Further out than this, the tail of a normal says nothing about real data.
    z = max(sign * (excess + shift) / spread, -6.0)
    chance = 0.5 * math.erfc(-z / math.sqrt(2.0)) + odds
    hazard = math.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * chance)
    return sign * hazard / spread, hazard * (hazard + z) / (spread * spread)


@kernel
def tilt_each(limits: Floats, variance: Floats) -> Floats:
    """The slopes and curvatures of `_tilt`, as two rows."""
    moves = np.empty((2, len(variance)))
    for gap in range(len(variance)):
        moves[0, gap], moves[1, gap] = _tilt(limits, gap, 0.0, variance[gap])
    return moves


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
    pull: Floats,
    shifts: Floats,
    places: Ints,
    distance: Floats,
    log_determinant: Floats,
    tail: float,
    per_gap: Floats,
    spread: Floats,
    limits: Floats,
) -> None:
    """Condition the gaps of `rows` on their observed cells, under a Student t with this precision.

    The gaps of row r are `columns[starts[r]:starts[r + 1]]`, and `rows` is sorted by their number.
    With d for a row minus the mean, `pull` holds d @ precision and `distance` d @ precision @ d,
    in the order of `rows`. Each gap's shift to its conditional mean goes to the row of `shifts`
    that `places` names. `distance` becomes that of the observed cells, and `log_determinant` is
    that of the gaps' precision.

    Unless `per_gap` is empty, its first row gets the variances at unit scale, and the lower
    triangle of `spread` gains the covariances. Unless `limits` is empty, the gaps are first
    tilted in turn, and rows 1 and 2 of `per_gap` get each one's shift and variance just before its
    own tilt. Rows 3 and 4 get the final shift, and the final variance at unit scale.
    """
    most = starts[rows[-1] + 1] - starts[rows[-1]] if len(rows) else 0
    work = np.empty((most * (most + 2), LANES))
    steps = np.empty((2, LANES))
    for first in range(0, len(rows), LANES):
        used = min(LANES, len(rows) - first)
        size = starts[rows[first + used - 1] + 1] - starts[rows[first + used - 1]]
        side = size * size
        for lane in range(LANES):
            at = first + min(lane, used - 1)
            cells = columns[starts[rows[at]] : starts[rows[at] + 1]]
            _gather(work, size, lane, precision, cells, pull[at], -1.0)
        _factor_and_solve(work, size)
        for lane in range(used):
            at = first + lane
            start, count = starts[rows[at]], starts[rows[at] + 1] - starts[rows[at]]
            for i in range(count):
                shifts[places[at], start + i] = work[side + i, lane]
                distance[at] += work[side + i, lane] * pull[at, columns[start + i]]
            distance[at] = max(distance[at], 0.0)
            log_determinant[at] = _log_determinant(work, size, lane, count)
        if not len(per_gap):
            continue
        _invert_factored(work, size)
        for lane in range(used):
            start = starts[rows[first + lane]]
            for i in range(starts[rows[first + lane] + 1] - start):
                per_gap[0, start + i] = work[i * size + i, lane]
        for i in range(size if len(limits) else 0):
            for lane in range(LANES):
                at = first + min(lane, used - 1)
                gap, stop = starts[rows[at]] + i, starts[rows[at] + 1]
                steps[0, lane] = steps[1, lane] = 0.0
                if gap < stop:
                    observed = len(precision) - stop + starts[rows[at]]
                    scale = (tail + distance[at]) / (tail + observed)
                    moved, variance = work[side + i, lane], scale * work[i * size + i, lane]
                    per_gap[1, gap], per_gap[2, gap] = moved, variance
                    slope, bend = _tilt(limits, gap, moved, variance)
                    steps[0, lane], steps[1, lane] = scale * slope, scale * bend
            _condition_on_step(work, size, i, steps)
        for lane in range(used):
            start, stop = starts[rows[first + lane]], starts[rows[first + lane] + 1]
            for i in range(stop - start):
                per_gap[3, start + i] = work[side + i, lane]
                per_gap[4, start + i] = work[i * size + i, lane]
            _scatter(work, size, lane, spread, columns[start:stop])


@kernel
def solve_observed(
    covariance: Floats,
    starts: Ints,
    columns: Ints,
    rows: Ints,
    deviations: Floats,
    shifts: Floats,
    places: Ints,
    distance: Floats,
    log_determinant: Floats,
    variance: Floats,
    inverses: Floats,
) -> None:
    """`solve_gaps` for rows that are mostly gaps, from the covariance of their observed cells.

    `log_determinant` is that covariance's. Unless they are empty, the lower triangle of `inverses`
    gains its inverse, and `variance` gets each gap's at unit scale.
    """
    width = len(covariance)
    most = width - starts[rows[0] + 1] + starts[rows[0]]
    work, seen = np.empty((most * (most + 2), LANES)), np.empty((LANES, width), np.int64)
    counts, is_gap, means = np.empty(LANES, np.int64), np.empty(width, np.bool_), np.empty(width)
    for first in range(0, len(rows), LANES):
        used = min(LANES, len(rows) - first)
        size = width - starts[rows[first] + 1] + starts[rows[first]]
        side = size * size
        for lane in range(LANES):
            at, count = first + min(lane, used - 1), 0
            is_gap[:] = False
            for gap in range(starts[rows[at]], starts[rows[at] + 1]):
                is_gap[columns[gap]] = True
            for j in range(width):
                seen[lane, count] = j
                count += not is_gap[j]
            counts[lane] = count
            _gather(work, size, lane, covariance, seen[lane, :count], deviations[at], 1.0)
        _factor_and_solve(work, size)
        for lane in range(used):
            at, means[:], total = first + lane, 0.0, 0.0
            for i in range(counts[lane]):
                weight, across = work[side + i, lane], covariance[seen[lane, i]]
                total += weight * deviations[at, seen[lane, i]]
                for j in range(width):
                    means[j] += weight * across[j]
            for gap in range(starts[rows[at]], starts[rows[at] + 1]):
                shifts[places[at], gap] = means[columns[gap]] - deviations[at, columns[gap]]
            distance[at] = max(total, 0.0)
            log_determinant[at] = _log_determinant(work, size, lane, counts[lane])
        if not len(inverses):
            continue
        _invert_factored(work, size)
        for lane in range(used):
            count, row = counts[lane], rows[first + lane]
            _scatter(work, size, lane, inverses, seen[lane, :count])
            if not len(variance):
                continue
            inverse, given = np.empty((count, count)), np.empty((count, width))
            for i in range(count):
                for j in range(count):
                    inverse[i, j] = work[i * size + j, lane]
                for j in range(width):
                    given[i, j] = covariance[seen[lane, i], j]
            solved, means[:] = np.dot(inverse, given), 0.0
            for i in range(count):
                for j in range(width):
                    means[j] += solved[i, j] * given[i, j]
            for gap in range(starts[row], starts[row + 1]):
                variance[gap] = covariance[columns[gap], columns[gap]] - means[columns[gap]]


@kernel
def regress_rows(
    deviations: Floats,
    design: Floats,
    roots: Floats,
    doubts: Floats,
    shared_doubt: Floats,
    prior: Floats,
    noise: Floats,
    relief: Floats,
    coefficients: Floats,
    metric: Floats,
    traces: Floats,
    total: Floats,
    misfit: Floats,
    observed: Ints,
) -> None:
    """Bayesian regression of each row's observed cells on the rows of `design`.

    Cell (r, j) has the precision `roots[j]**2 / noise[r]`. Row j of the design is itself uncertain,
    with the covariance `doubts[j] * shared_doubt`, less what cell (r, j) has taught it: with c for
    r's last coefficients, `relief[r]` holds `shared_doubt @ c` and then `c @ shared_doubt @ c`.
    `prior` is the precision of the coefficients.
    Their covariances are added to `total`, and `traces` gets the product of each with `metric`.
    `misfit` gets the weighted product of each row's values and residuals, `observed` their count.
    """
    count, size = coefficients.shape
    work = np.empty((size * (size + 2), LANES))
    kept = np.empty((len(design), size + 1))
    places, owns = np.empty(len(design), np.uint64), np.empty(len(design))
    sums, trace, live = np.zeros((size * size, LANES)), np.empty((1, LANES)), np.empty((1, LANES))
    rooted, sides = np.empty(design.shape), np.empty((LANES, size))
    for j in range(len(design)):
        for i in range(size):
            rooted[j, i] = roots[j] * design[j, i]
    for first in range(0, count, LANES):
        for lane in range(LANES):
            row, seen, doubt, relieved = min(first + lane, count - 1), 0, 0.0, 0.0
            trace[0, lane], live[0, lane] = 0.0, first + lane < count
            # Gaps fall at random, so a branch on each would be mispredicted.
            for j in range(len(design)):
                places[seen] = j
                seen += not math.isnan(deviations[row, j])
            along, unseen = relief[row, size], 1 - seen / len(design)
            for k in range(seen):
                at = places[k]
                for i in range(size):
                    kept[k, i] = rooted[at, i]
                kept[k, size] = roots[at] * deviations[row, at]
                owns[k] = roots[at] * roots[at] * doubts[at]
                doubt += owns[k]
            if along > 0:
                for k in range(seen):
                    # The shared doubt is a mean over rows that have and have not seen r.
                    mixed = owns[k] * (along / noise[row])
                    gap = math.sqrt((1 - mixed) ** 2 + 4 * unseen * mixed)
                    owns[k] *= 1 - 2 / (1 + mixed + gap)
                for k in range(seen):
                    relieved += owns[k]
                relieved /= along
            gram, weight = np.dot(kept[:seen].T, kept[:seen]), 1 / noise[row]
            misfit[row], observed[row] = gram[size, size], seen
            for i in range(size):
                sides[lane, i] = gram[size, i]
                work[size * size + i, lane] = gram[size, i] * weight
                for j in range(i + 1):
                    entry = gram[i, j] + doubt * shared_doubt[i, j]
                    entry -= relieved * relief[row, i] * relief[row, j]
                    work[i * size + j, lane] = entry * weight
                work[i * size + i, lane] += prior[i]
        _factor_and_solve(work, size)
        _invert_factored(work, size)
        for lane in range(min(LANES, count - first)):
            for i in range(size):
                coefficients[first + lane, i] = work[size * size + i, lane]
                misfit[first + lane] -= work[size * size + i, lane] * sides[lane, i]
        for i in range(size):
            for j in range(size):
                entry = load(work, i * size + j)
                store(sums, i * size + j, load(sums, i * size + j) + entry * load(live, 0))
                store(trace, 0, load(trace, 0) + entry * splat(metric[i, j]))
        for lane in range(min(LANES, count - first)):
            traces[first + lane] = trace[0, lane]
    for i in range(size):
        for j in range(size):
            for lane in range(LANES):
                total[i, j] += sums[i * size + j, lane]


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
