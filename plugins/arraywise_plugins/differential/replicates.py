"""Technical replicates that nobody named: samples of one group that share much of their noise.

Candidates are sets of samples that are all alike. A batch makes such sets too, but it recurs in the
other groups, and so can be removed as a shared factor. The noise that replicates share is their
own, and lies along the comparison as much as it does anywhere else.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import eigh, null_space
from scipy.sparse.csgraph import connected_components

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.missingness.blocks import members_of

_MOST_ROWS, _FEWEST_ROWS = 2000, 8
_FEWEST_SAMPLES = 4
# The means of the sets vary by this multiple of what their members' own noise gives, in three
# quarters of all directions. A batch in two groups raises only half, and where there are signs
# of one, the multiple is doubled.
_LEAST_EXCESS, _LEAST_Z = 1.4, 3.0
# Sets are likely if this share of the samples is in one. Otherwise their squared distances must be
# under this share of those to any other sample.
_MOST_SAMPLES, _CLOSE, _VERY_CLOSE = 0.75, 0.7, 0.3
_COPY = 0.03  # of the typical squared distance, in a group of any size
_MOST_PAIRS = 0.9
_RECURRING = 0.4  # as a correlation
_CLIP = 3.0


def find_replicates(values: Floats, tested: Floats, basis: Floats) -> Ints | None:
    """A number for each sample that its replicates share. `values` are levelled, `tested` are the
    design's columns without the covariates, and `basis` spans all of it."""
    cell = np.unique(tested, axis=0, return_inverse=True)[1].ravel()
    are_pairs = np.equal.outer(cell, cell) & ~np.eye(len(cell), dtype=bool)
    residuals = _scaled_residuals(values, basis)
    if len(residuals) < _FEWEST_ROWS:
        return None
    scatter = residuals.T @ residuals / len(residuals)
    expected = _distances(np.eye(len(basis)) - basis @ basis.T)
    distances = _distances(scatter) / np.maximum(expected, 1e-6)
    are_pairs &= expected > 1e-6
    if not are_pairs.any():
        return None
    are_copies = are_pairs & (distances < _COPY * np.median(distances[are_pairs]))
    recurs = _recurs(scatter, cell)
    least_excess = _LEAST_EXCESS * np.exp(_LEAST_Z * np.sqrt(2 / len(residuals)))
    least_excess *= 2 if recurs.mean() > 1 / 3 else 1
    candidates: list[tuple[Callable[[Floats], Bools], float]] = [
        (_alike, _MOST_SAMPLES),
        (partial(_before_a_leap, most=_CLOSE), _MOST_SAMPLES),
        (partial(_before_a_leap, most=_VERY_CLOSE), 0),
    ]
    for link, least_share in candidates:
        linked = np.eye(len(cell), dtype=bool)
        for c in np.flatnonzero(np.bincount(cell) >= _FEWEST_SAMPLES):
            linked[np.ix_(cell == c, cell == c)] |= link(distances[np.ix_(cell == c, cell == c)])
        if not least_share:
            linked &= np.eye(len(cell), dtype=bool) | ~recurs
        unit: Ints = connected_components(linked | are_copies)[1].astype(np.int64)
        sizes = np.bincount(unit)
        if (
            np.mean(sizes[unit] > 1) > least_share
            and (linked | are_copies).sum() - len(unit) >= _MOST_PAIRS * (sizes @ (sizes - 1))
            and _excess(scatter, basis, unit) > least_excess
        ):
            return unit
    return None


def _scaled_residuals(values: Floats, basis: Floats) -> Floats:
    """Of the fullest rows, each with a variance near 1."""
    gaps = np.isnan(values).sum(axis=1)
    rows = np.flatnonzero(gaps <= np.quantile(gaps, 0.25))
    cells = values[rows[:: -(-len(rows) // _MOST_ROWS)]]
    is_gap = np.isnan(cells)
    fitted = np.nanmean(cells, axis=1, keepdims=True)
    for _ in range(5 if is_gap.any() else 1):
        filled = np.where(is_gap, fitted, cells)
        fitted = filled @ basis @ basis.T
    residuals = filled - fitted
    variance = (residuals**2).mean(axis=1)
    varies = variance > 1e-20 * (filled**2).mean(axis=1)
    return np.asarray(np.clip(residuals[varies] / np.sqrt(variance[varies, None]), -_CLIP, _CLIP))


def _distances(scatter: Floats) -> Floats:
    return np.maximum(np.add.outer(np.diag(scatter), np.diag(scatter)) - 2 * scatter, 0)


def _alike(distances: Floats) -> Bools:
    """The pairs that covary at least half as much as a sample and its closest one do. U-centring
    (Szekely and Rizzo 2014, Ann Stat 42:2382) takes each sample's own noise out of its distances,
    so that the good runs do not seem alike beside a poor one."""
    count = len(distances)
    own = (distances.sum(axis=1) - distances.sum() / (2 * count - 2)) / (count - 2)
    likeness = np.add.outer(own, own) - distances
    np.fill_diagonal(likeness, 0)
    return np.asarray(likeness > np.median(likeness.max(axis=1)) / 2)


def _before_a_leap(distances: Floats, most: float) -> Bools:
    """The pairs that lie before the greatest leap in each other's sorted distances, if that is
    from under `most` of the next."""
    nearest = np.sort(distances, axis=1)[:, 1 : len(distances) // 2 + 1] + 1e-9
    ratios = nearest[:, :-1] / nearest[:, 1:]
    reach = nearest[np.arange(len(nearest)), ratios.argmin(axis=1)] * (ratios.min(axis=1) < most)
    return np.asarray(distances < np.minimum.outer(reach, reach))


def _recurs(scatter: Floats, cell: Ints) -> Bools:
    """For each sample, that its noise shows in another group too."""
    sds = np.sqrt(np.diag(scatter)) + 1e-12
    across = scatter / np.outer(sds, sds) * np.not_equal.outer(cell, cell)
    return np.asarray(across.max(axis=1) > _RECURRING)


def _excess(scatter: Floats, basis: Floats, unit: Ints) -> float:
    members = members_of(unit)
    between = members @ null_space(basis.T @ members, rcond=1e-8)
    within = null_space(np.hstack([members, basis]).T, rcond=1e-8)
    if not between.size or not within.size:
        return 0.0
    noise = np.trace(within.T @ scatter @ within) / within.shape[1]
    spreads = eigh(between.T @ scatter @ between, between.T @ between, eigvals_only=True)
    return float(spreads[len(spreads) // 4] / max(noise, 1e-12))
