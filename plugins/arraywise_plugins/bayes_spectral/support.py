"""How many of a fit's components the observed cells themselves support.

With many gaps, a fit spreads its noise over further components. They hardly move the fills, but
they cost time and would count toward the rank. Residuals with zeros in the gaps have no such bias:
if they are noise, their spectrum ends at the edge of the Marchenko-Pastur law.
"""

from functools import cache

import numpy as np

from arraywise_core import Floats
from arraywise_plugins.bayes_spectral.gaps import Columns
from arraywise_plugins.bayes_spectral.low_rank import Regression

# A fit keeps its rank if more of its cells are observed, if it has fewer components for each value
# of a row, or if two columns share this many rows for each column.
_MOSTLY_OBSERVED, _FEW_PER_VALUE, _AMPLE_ROWS = 0.95, 0.05, 12
# Below this, the residuals' spectrum misses components that the fit rightly finds.
_FEWEST_SHARED_ROWS = 40
_FAR_FEWER = 1.25
MOST_TESTED_RANK = 32
# Chance and uneven gaps stay below this multiple of the edge.
_STRONG = 2.0
# The largest eigenvalue of noise passes the edge by this many of Tracy and Widom's units once in
# some thousand tries.
_PAST_THE_EDGE = 3.0
# Fitting a short row leaves its residuals uneven, which moves the edge by this much times the share
# of its values that the components use up.
_UNEVENNESS = 0.6
_REFITS = 4
_RIDGE = 1e-3


def supported_rank(values: Floats, columns: Columns, factors: Floats, rank: int) -> int:
    """`rank`, unless far fewer of the leading directions of `factors` leave only noise."""
    (count, size), share = values.shape, 1 - np.isnan(values).mean()
    is_prone = share <= _MOSTLY_OBSERVED and rank > _FEW_PER_VALUE * share * size
    if not is_prone or not _FEWEST_SHARED_ROWS <= count * share**2 < _AMPLE_ROWS * size:
        return rank
    left = np.linalg.svd(factors / columns.units[:, None], full_matrices=False)[0]
    directions = (left * (columns.units / columns.sd)[:, None])[:, : int(share * size * 2 / 3)]
    deviations = (values - columns.mean) / columns.sd
    found = _first_rank_with_noise(deviations, directions[:, :MOST_TESTED_RANK])
    return found if found is not None and rank > _FAR_FEWER * found + 1 else rank


def leaves_strong_components(values: Floats, columns: Columns, factors: Floats) -> bool:
    residuals = _residuals((values - columns.mean) / columns.sd, factors / columns.sd[:, None])
    return _above_noise(residuals, factors.shape[1], _STRONG) > 0


def _first_rank_with_noise(deviations: Floats, directions: Floats) -> int | None:
    values_in_row = np.count_nonzero(~np.isnan(deviations)) / len(deviations)

    @cache
    def left_over(rank: int) -> int:
        allowance = 1 + _UNEVENNESS * rank / values_in_row
        return _above_noise(_residuals(deviations, directions[:, :rank]), rank, allowance)

    rank, most = 0, directions.shape[1]
    while failed := next((k + left_over(k) for k in _ahead(rank, most) if left_over(k)), 0):
        if rank == most:
            return None
        rank = min(failed, most)
    while rank and not left_over(rank - 1):
        rank -= 1
    return rank


def _ahead(rank: int, most: int) -> range:
    """In short rows, a few components that are left over can pass for noise together."""
    return range(rank, min(rank + 2, most) + 1)


def _residuals(deviations: Floats, loadings: Floats) -> Floats:
    """After alternating least squares from these loadings, with rows and columns on one scale."""
    count, size = deviations.shape
    missing, residuals = np.isnan(deviations), deviations
    counts, mean = count - missing.sum(axis=0), np.zeros(size)
    freedom = np.maximum(size - missing.sum(axis=1) - loadings.shape[1], 0)
    row_weights, column_weights = np.ones(count), np.ones(size)
    for refit in range(_REFITS + 1):
        if loadings.shape[1]:
            loadings = np.linalg.qr(loadings)[0] * np.sqrt(size)
            scores = _least_squares(deviations - mean, loadings, column_weights)
            residuals = deviations - mean - scores @ loadings.T
        basis = np.linalg.qr(loadings * np.sqrt(column_weights)[:, None])[0]
        leverage = np.vecdot(basis, basis)
        # Each column's degrees of freedom. A row's gaps raise the leverage of its other cells.
        spare = counts / (1 + leverage / (1 - leverage + 1e-9) * deviations.size / counts.sum())
        residuals = np.where(missing, 0.0, residuals)
        squares = residuals**2
        row_weights = _precisions(squares @ column_weights, freedom)
        column_weights = _precisions(row_weights @ squares, spare)
        if refit < _REFITS and loadings.shape[1]:
            design = np.column_stack([scores, np.ones(count)])
            found = _least_squares(deviations.T, design, row_weights)
            loadings, mean = found[:, :-1], found[:, -1]
    residuals *= np.sqrt(column_weights)
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-100
    informative: Floats = residuals[freedom > 0]
    return informative


def _precisions(squares: Floats, counts: Floats) -> Floats:
    """Relative to the pooled variance, which counts as a few cells in each."""
    pooled = squares.sum() / max(counts.sum(), 1) + 1e-100
    precisions: Floats = (counts + 4) / (squares / pooled + 4)
    return precisions


def _least_squares(values: Floats, design: Floats, weights: Floats) -> Floats:
    count, terms = len(values), design.shape[1]
    certain = (np.zeros(len(design)), np.zeros((terms, terms)))
    prior = _RIDGE * np.mean(design**2, axis=0) + 1e-100
    return Regression.of(
        values, design, weights, certain, prior, np.ones(count), np.zeros((count, terms))
    ).coefficients


def _above_noise(residuals: Floats, rank: int, multiple: float = 1.0) -> int:
    """How many eigenvalues lie past a multiple of the edge."""
    count, size = np.maximum(np.subtract(residuals.shape, (rank + 1, rank)), 1)
    values = np.linalg.eigvalsh(residuals.T @ residuals)
    roots = np.sqrt(count) + np.sqrt(size)
    edge = roots**2 + _PAST_THE_EDGE * roots * (count**-0.5 + size**-0.5) ** (1 / 3)
    return int(np.count_nonzero(values > multiple * edge * values.sum() / (count * size)))
