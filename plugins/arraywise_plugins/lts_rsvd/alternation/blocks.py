"""What a block of rows does in each pass. Its rows' markers, scales and weights stay with it."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from arraywise_core import Block, Bools, Floats, Ints
from arraywise_plugins.jit import kernel
from arraywise_plugins.lts_rsvd.alternation import algebra, kernels
from arraywise_plugins.lts_rsvd.alternation.basis import Basis
from arraywise_plugins.lts_rsvd.spread import MAD_TO_SD, Scales, Trimming, row_medians
from arraywise_plugins.lts_rsvd.tall import Margin, standardised

# About this many rows report their scales in each pass.
_REPORTING_ROWS = 4000
# With fewer degrees of freedom, a row cannot tell its markers from a bad cell.
_SPARE_CELLS = 1.5
_NOISE_SHARE = 0.1
# Markers are a row's own if its noise alone would give larger ones with less than this chance.
# Trimming picks the cells that fit, so it counts as noise of this many times the variance.
_CHANCE, _GAIN_OF_TRIMMING = 1e-4, 3.0


class RowSums(NamedTuple):
    objective: float
    across: Floats
    """The sums of `Scales.of` for each column."""
    reports: list[Floats]
    """The `Scales` of some rows, and then the length of their markers."""


class ColumnSums(NamedTuple):
    """The columns' normal equations, on the rows' coefficients followed by a 1."""

    grams: Floats
    moments: Floats
    second: Floats
    """The weighted sum over the rows of the expected products of those coefficients."""
    fourth: Floats
    """Sums of the markers' fourth powers, and of 1. Damped rows are the tails, so count fully."""


class Weighing(NamedTuple):
    """How the rows get their weights."""

    trimming: Trimming
    precision_bounds: tuple[float, float]
    """Within these, a row is weighted by its inverse noise variance, over a typical row's."""
    longest: float
    """Markers longer than this have no more leverage than if they were this long."""


def begin(block: Block, basis: Basis, usable_rows: int) -> int:
    """The block's state holds the fields of its rows' `Margin`."""
    margin, count = Margin(*(block.state[name] for name in Margin._fields)), len(block.values)
    drawn = margin.usable
    if usable_rows > _REPORTING_ROWS:
        chance = _REPORTING_ROWS / usable_rows
        drawn = drawn & (np.random.default_rng(block.start).random(count) < chance)
    block.state.update(
        margin=margin,
        reports=np.flatnonzero(drawn),
        weight=margin.usable * 1.0,
        scale=np.full(count, basis.noise.typical * np.exp(basis.noise.variation)),
        kept=np.ones(block.values.shape, bool),
    )
    return count


def values_of(block: Block, basis: Basis) -> Floats:
    return standardised(block.values, block.state["margin"], basis.margin, basis.level)


def residuals_of(block: Block, basis: Basis, rows: Bools | Ints | None = None) -> Floats:
    chosen = slice(None) if rows is None else rows
    margin = block.state["margin"].take(chosen)
    y = standardised(block.values[chosen], margin, basis.margin, basis.level)
    y -= block.state["coefficients"][chosen] @ basis.terms.T
    return y


def _variances(covariance: Floats, rank: int) -> Floats:
    return covariance[:, np.arange(rank) * (np.arange(rank) + 3) // 2]


def expected_squares(block: Block, turn: Floats) -> Floats:
    return algebra.expected_squares(block.state["coefficients"], block.state["covariance"], turn)


def row_step(block: Block, basis: Basis, effort: int, turn: Floats) -> RowSums:
    state = block.state
    is_fresh = effort >= kernels.RESTART
    expected = (
        np.empty((len(block.values), basis.rank)) if is_fresh else expected_squares(block, turn)
    )
    kept, coefficients, covariance, objective, along, across = kernels.fit_rows(
        values_of(block, basis),
        state["kept"],
        expected,
        state["scale"],
        (state["weight"] > 0) * 1.0,
        basis.design,
        basis.rules(effort),
    )
    scales = Scales.of(along, state["scale"])
    state.update(kept=kept, coefficients=coefficients, covariance=covariance, scales=scales)
    state["lengths"] = algebra.lengths(coefficients, basis.rank)
    reports = np.array([*scales, state["lengths"]]).take(state["reports"], axis=1)
    return RowSums(objective @ (state["weight"] * state["scale"] ** 2), across, [reports])


def column_sums(block: Block, basis: Basis, weighing: Weighing | None) -> ColumnSums:
    """With `weighing`, the rows first get new scales and weights."""
    state = block.state
    if weighing is not None:
        scales: Scales = state["scales"]
        scale = basis.noise.moderate(scales.noise, scales.noise_freedom, basis.floor)
        weight = weighing.trimming.weights(scales.distance, scales.freedom, state["margin"].usable)
        noise = scale / basis.noise.typical
        _weigh(weight, noise, scales.noise_freedom, state["lengths"], *weighing[1:])
        state.update(scale=scale, weight=weight)
    y = values_of(block, basis)
    kept = algebra.kept_values(y, state["kept"])
    terms, products, fourth = algebra.row_moments(
        state["coefficients"], state["covariance"], state["weight"], basis.rank
    )
    return ColumnSums(kept.T @ products, y.T @ terms, products.sum(axis=0), fourth)


@kernel
def _weigh(
    weight: Floats,
    noise: Floats,
    freedom: Floats,
    lengths: Floats,
    precision_bounds: tuple[float, float],
    longest: float,
) -> None:
    """Takes the weights that the rows' distances give, and changes them in place."""
    for i in range(len(weight)):
        precision = min(max(1 / noise[i] ** 2, precision_bounds[0]), precision_bounds[1])
        # A noisy row is damped for its distance already, and is not damped twice.
        weight[i] = min(weight[i] * max(precision, 1.0), precision)
        weight[i] /= max(lengths[i] / longest, 1.0) ** 2
        # A row with no cell to spare fits any basis, so it says little of this one.
        weight[i] *= min(max(freedom[i], 1e-3), 1.0)


class AxisFit(NamedTuple):
    """The rows, or the columns, of a fit, in standardised units."""

    markers: Floats
    level: Floats
    weight: Floats
    scale: Floats
    noise_freedom: Floats
    distance: Floats
    freedom: Floats

    @classmethod
    def join(cls, parts: list["AxisFit"]) -> "AxisFit":
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def final_rows(block: Block, basis: Basis, turn: Floats) -> AxisFit:
    """The rows as they are reported. Their standardised residuals stay in the state.

    The prior enters as the root of the share of its cells that a row has lost: a complete row gets
    plain least squares, and one with two cells gets modest markers.
    """
    state, y = block.state, values_of(block, basis)
    lost = 1 - state["kept"] @ basis.weight / basis.weight.sum()
    share = np.sqrt(np.maximum(lost, 1e-24))
    usual = basis.prior_freedom * basis.prior_variance
    expected = (usual + expected_squares(block, turn)) / share[:, None] - usual
    _, coefficients, covariance, *_ = kernels.fit_rows(
        y,
        state["kept"],
        expected,
        state["scale"],
        state["weight"],
        basis.design,
        basis.rules(kernels.KEEP),
    )
    state["residuals"] = y.astype(np.float32)
    markers, level = coefficients[:, : basis.rank], coefficients[:, basis.rank :].sum(axis=1)
    is_bad = (state["weight"] == 0) & state["margin"].usable
    # A scale may still lag behind the residuals of a row that is far noisier than the rest.
    lag = np.maximum(MAD_TO_SD * row_medians(np.abs(y[is_bad])), 1)[:, None]
    variances = _variances(covariance[is_bad], basis.rank) * lag**2
    markers[is_bad] = _without_chance(markers[is_bad], variances, basis)
    if len(few := np.flatnonzero(state["scales"].noise_freedom < _SPARE_CELLS * (lost > 0))):
        markers[few], level[few] = _fit_unchecked(block, basis, few)
    return AxisFit(markers, level, state["weight"], state["scale"], *state["scales"][1:])


def _without_chance(markers: Floats, variances: Floats, basis: Basis) -> Floats:
    """Shrink what noise explains of a trimmed row's markers: it would distort u, d and v."""
    chance = _GAIN_OF_TRIMMING * chdtri(basis.rank, _CHANCE) * variances.max(axis=1, initial=0)
    prior = basis.prior_variance + np.maximum(np.vecdot(markers, markers) - chance, 0)[:, None]
    shrunk: Floats = markers * prior / (prior + variances)
    return shrunk


def _fit_unchecked(block: Block, basis: Basis, rows: Ints) -> tuple[Floats, Floats]:
    """The markers and levels of rows that have no cell to spare, under a Gaussian prior.

    Under heavy tails, two cells would be fitted exactly by a huge marker on a weak term. Such a row
    cannot tell signal from noise either, so some of its own variation counts as noise.
    """
    margin, kept = block.state["margin"].take(rows), block.state["kept"][rows]
    y = standardised(block.values[rows], margin, basis.margin, basis.level)
    variation = np.sum(np.where(kept, y, 0) ** 2, axis=1) / np.maximum(kept.sum(axis=1), 1)
    scale = np.sqrt(block.state["scale"][rows] ** 2 + _NOISE_SHARE * variation)
    expected, rules = np.tile(basis.prior_variance, (len(y), 1)), basis.rules(kernels.KEEP)
    coefficients = kernels.fit_rows(y, kept, expected, scale, scale, basis.design, rules)[1]
    return coefficients[:, : basis.rank], coefficients[:, basis.rank :].sum(axis=1)
