"""Patterns that a few rows share over several columns, and that the fit takes for outliers.

The worst-fitted rows are compared by the cosine of their residuals. If outliers stand alone, a
row has no more close neighbours than it has once its cells are shuffled: a permutation test.
Two samples with many bad cells have some in the same rows, and those are expected as well.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import pdtrc

from arraywise_core import Block, Bools, Floats, Ints
from arraywise_plugins.lts_rsvd.alternation.basis import Basis, with_level
from arraywise_plugins.lts_rsvd.alternation.blocks import residuals_of
from arraywise_plugins.lts_rsvd.alternation.passes import Alternation
from arraywise_plugins.lts_rsvd.spread import median, row_medians

# So many rows are compared for their large residuals, and as many for their trimmed cells.
_SUSPECTS = 128
_COSINES = np.array([0.6, 0.75, 0.88, 0.96])
_SEEDS_FOR_EACH_COSINE = 3
_FEWEST_ROWS = 3
_SHUFFLES = (20, 400)
"""To choose among the seeds, and to test the best."""
# The chance of a false pattern in one search.
_LEVEL = 0.005
# The shuffles allow for columns with up to this many times the usual number of lone bad cells.
_PRONE = 3
# A direction with this squared cosine to a single column is that column's own.
_ONE_COLUMN = 0.8
# Rows with many gaps have so few directions left that their residuals are alike by chance.
_LEAST_FREEDOM, _SHARE_OF_FULL_FREEDOM = 2.5, 0.7


def shared_patterns(fit: Alternation, most: int) -> Floats:
    """Up to `most` directions over the columns, the surest first."""
    basis = fit.basis
    found = np.zeros((len(basis.scale), 0))
    if not most:
        return found
    (residuals, odds), span = _suspects(fit), _span(basis)
    shapes = _shapes(residuals, basis)
    while found.shape[1] < most and (direction := _surest(shapes, span, odds)) is not None:
        members = np.abs(_unit(shapes, span) @ direction) > _COSINES[0]
        # Without the clipping, or the column that changes most would stay trimmed.
        multiples = residuals[members] / (shapes[members] @ direction)[:, None]
        found = np.column_stack([found, row_medians(multiples.T) * basis.margin.usable])
        residuals, shapes = residuals[~members], shapes[~members]
        span = np.column_stack([span, direction])
    return found


def sharing_rows(block: Block, basis: Basis, directions: Floats) -> Bools:
    """Which rows have a residual that is large, and mostly along one of the directions."""
    span = _span(basis)
    residuals = _shapes(residuals_of(block, basis), basis)
    directions = _unit(directions.T / basis.scale, span).T
    is_along = np.abs(_unit(residuals, span) @ directions) > _COSINES[0]
    is_large = (residuals @ directions) ** 2 > 2 * basis.cost * basis.noise.typical**2
    shares: Bools = (is_along & is_large).any(axis=1)
    return shares


def _span(basis: Basis) -> Floats:
    """With a level, because cells that are all too high are alike in that."""
    return np.linalg.qr(with_level(basis.markers, True) / basis.scale[:, None])[0]


def _unit(residuals: Floats, span: Floats) -> Floats:
    rest = residuals - (residuals @ span) @ span.T
    unit: Floats = rest / (np.sqrt(np.vecdot(rest, rest))[:, None] + 1e-300)
    return unit


def _shapes(residuals: Floats, basis: Basis) -> Floats:
    """Clipped at each row's second largest, so that a lone cell makes no shape."""
    z = np.where(np.isnan(residuals) | ~basis.margin.usable, 0, residuals) / basis.scale
    second = np.partition(np.abs(z), -min(2, z.shape[1]), axis=1)[:, -2:][:, :1]
    return np.clip(z, -second, second)


def _suspects(fit: Alternation) -> tuple[Floats, Floats]:
    """Their residuals, and odds: two columns' product is how many are bad in both by chance."""
    misfits, lone, whole = fit.total(_misfit)
    distance, scale, freedom = np.concatenate(misfits, axis=1)
    full = np.sort(freedom)[int(0.9 * len(freedom))]
    least = max(_LEAST_FREEDOM, _SHARE_OF_FULL_FREEDOM * full)
    # On exact data, the residuals of the other rows are rounding.
    eligible = np.flatnonzero((freedom >= least) & (distance > 3 * fit.basis.floor))
    chosen = np.zeros(len(distance), bool)
    for misfit in (distance, distance / scale):
        chosen[eligible[_largest(misfit[eligible].astype(np.float32), _SUSPECTS)]] = True
    pairs = (lone.sum() ** 2 - lone @ lone) / 2
    is_prone = lone > _PRONE * (median(lone * 1.0) + _FEWEST_ROWS)
    odds = is_prone * lone / np.sqrt(max(whole, pairs / (2 * _SUSPECTS), 1))
    return np.concatenate(fit.total(_residuals, fit.basis, np.flatnonzero(chosen))), odds


def _largest(values: NDArray[np.float32], count: int) -> Ints:
    # The first, if some tie.
    if len(values) <= count:
        return np.arange(len(values))
    places = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return places[np.argsort(-values[places], stable=True)[:count]]


def _misfit(block: Block) -> tuple[list[Floats], Ints, int]:
    """Also how many rows have just one trimmed cell, in each column, and how many have none."""
    scales, usable = block.state["scales"], block.state["margin"].usable
    trimmed = (block.values == block.values) > block.state["kept"]
    counts = np.count_nonzero(trimmed, axis=1)
    misfit = np.array([scales.distance, block.state["scale"], scales.freedom * usable])
    return [misfit], trimmed[counts == 1].sum(axis=0), int(np.sum(counts == 0))


def _residuals(block: Block, basis: Basis, rows: Ints) -> list[Floats]:
    first, last = rows.searchsorted([block.rows.start, block.rows.stop])
    return [residuals_of(block, basis, rows[first:last] - block.start)]


def _surest(residuals: Floats, span: Floats, odds: Floats) -> Floats | None:
    if len(residuals) < _FEWEST_ROWS:
        return None
    unit, rng = _unit(residuals, span), np.random.default_rng(0)
    cosines = unit @ unit.T
    neighbours = (np.abs(cosines) > _COSINES[:, None, None]).sum(axis=2) - 1
    free = np.maximum(1 - np.vecdot(span, span), 1e-9)
    neighbours[:, (unit**2 / free).max(axis=1) > _ONE_COLUMN] = 0

    def chance(seeds: list[int], shuffles: int) -> Floats:
        """Of as many neighbours, for each cosine and seed."""
        shuffled = rng.permuted(np.repeat(residuals[seeds], shuffles, axis=0), axis=1)
        null = np.abs(_unit(shuffled, span) @ unit.T).reshape(len(seeds), -1)
        expected = (np.count_nonzero(null > _COSINES[:, None, None], axis=2) + 1) / shuffles
        expected += odds[np.argsort(np.abs(residuals[seeds]), stable=True)[:, -2:]].prod(axis=1)
        counts = neighbours[:, seeds]
        return np.where(counts >= _FEWEST_ROWS - 1, pdtrc(np.maximum(counts - 1, 0), expected), 1)

    if not (seeds := sorted(set(_seeds(neighbours)))):
        return None
    rough = chance(seeds, _SHUFFLES[0]).min(axis=0)
    seed = seeds[int(np.argmin(rough))]
    if rough.min() > _LEVEL:
        return None
    chances = chance([seed], _SHUFFLES[1])[:, 0]
    if chances.min() * neighbours.size > _LEVEL:
        return None
    members = np.abs(cosines[seed]) > _COSINES[np.argmin(chances)]
    direction: Floats = _unit((np.sign(cosines[seed]) * members)[None] @ unit, span)[0]
    return None if (direction**2 / free).max() > _ONE_COLUMN else direction


def _seeds(neighbours: Floats) -> Iterator[int]:
    for counts in neighbours:
        best = np.argsort(-counts, stable=True)[:_SEEDS_FOR_EACH_COSINE]
        yield from best[counts[best] >= _FEWEST_ROWS - 1].tolist()
