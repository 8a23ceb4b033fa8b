"""The kernel of the factor form: a Bayesian regression for each row."""

import math

import numpy as np

from arraywise_core import Floats
from arraywise_plugins.bayes_spectral.cholesky import (
    factor_and_solve,
    invert_factored,
)
from arraywise_plugins.bayes_spectral.lanes import LANES, load, splat, store
from arraywise_plugins.jit import kernel
from arraywise_plugins.missingness.detection import match_moments


@kernel
def stand_ins(terms: Floats, fit: Floats, noise: Floats) -> Floats:
    """For each gap, a measurement that has the same pull on the fit, as in Newton's method.

    Two rows: its value, and its precision over a real value's. The value is NaN for a gap that says
    next to nothing.
    """
    found = np.zeros((2, len(fit)))
    for gap in range(len(fit)):
        slope, curvature = match_moments(terms, gap, fit[gap], noise[gap])
        # Where a random gap is as likely a cause, the curvature is too small for a safe step.
        variance = noise[gap] + terms[1, gap] ** 2
        curvature = max(curvature, abs(slope) / (3 * math.sqrt(variance)))
        if curvature * variance > 1e-3:
            found[0, gap], found[1, gap] = fit[gap] + slope / curvature, curvature * noise[gap]
        else:
            found[0, gap] = np.nan
    return found


@kernel
def regress_rows(
    deviations: Floats,
    shares: Floats,
    design: Floats,
    roots: Floats,
    doubts: Floats,
    shared_doubt: Floats,
    prior: Floats,
    pulls: Floats,
    noise: Floats,
    relief: Floats,
    metric: Floats,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Bayesian regression of each row's observed cells on the rows of `design`.

    Cell (r, j) has the precision `roots[j]**2 / noise[r]`, times `shares[r, j]` if there are any.
    Row j of the design is itself uncertain, with the covariance `doubts[j] * shared_doubt`, less
    what cell (r, j) has taught it: with c for r's last coefficients, `relief[r]` holds
    `shared_doubt @ c` and then `c @ shared_doubt @ c`.
    `prior` is the precision of the coefficients, and `pulls[r]` that times their prior mean.

    Returns the coefficients, the product of each row's covariance with `metric`, the sum of those
    covariances, the weighted product of each row's values and residuals, and their count.
    """
    count, size = pulls.shape
    coefficients, total = np.empty((count, size)), np.empty((size, size))
    traces, misfit, observed = np.empty(count), np.empty(count), np.empty(count)
    work = np.empty((size * (size + 2), LANES))
    kept = np.empty((len(design), size + 1))
    places, owns = np.empty(len(design), np.uint64), np.empty(len(design))
    sums, trace, live = np.zeros((size * size, LANES)), np.empty((1, LANES)), np.empty((1, LANES))
    sides = np.empty((LANES, size))
    for first in range(0, count, LANES):
        for lane in range(LANES):
            row, seen, doubt, relieved = min(first + lane, count - 1), 0, 0.0, 0.0
            trace[0, lane], live[0, lane] = 0.0, first + lane < count
            # Gaps fall at random, so a branch on each would be mispredicted.
            for j in range(len(design)):
                places[seen] = j
                seen += not math.isnan(deviations[row, j])
            along, unseen = relief[row, size], 1 - seen / len(design)
            observed[row] = 0.0
            for k in range(seen):
                at = places[k]
                share = shares[row, at] if len(shares) else 1.0
                root = roots[at] * math.sqrt(share)
                for i in range(size):
                    kept[k, i] = root * design[at, i]
                kept[k, size] = root * deviations[row, at]
                owns[k] = root * root * doubts[at]
                observed[row] += share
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
            misfit[row] = gram[size, size]
            for i in range(size):
                sides[lane, i] = gram[size, i]
                work[size * size + i, lane] = gram[size, i] * weight + pulls[row, i]
                for j in range(i + 1):
                    entry = gram[i, j] + doubt * shared_doubt[i, j]
                    entry -= relieved * relief[row, i] * relief[row, j]
                    work[i * size + j, lane] = entry * weight + prior[i, j]
        factor_and_solve(work, size)
        invert_factored(work, size)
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
            total[i, j] = sums[i * size + j].sum()
    return coefficients, traces, total, misfit, observed
