"""A fit to a bounded sample of the rows, to which terms are added and from which removed."""

from copy import copy
from typing import Any

import numpy as np

from arraywise_core import Block, Bools, Floats
from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.alternation import blocks, kernels
from arraywise_plugins.lts_rsvd.alternation.basis import COST, Basis, principal_axes
from arraywise_plugins.lts_rsvd.alternation.blocks import AxisFit
from arraywise_plugins.lts_rsvd.alternation.passes import Alternation, Level
from arraywise_plugins.lts_rsvd.scores import foreign_minority
from arraywise_plugins.lts_rsvd.spread import Spread, median
from arraywise_plugins.lts_rsvd.start.patterns import shared_patterns
from arraywise_plugins.lts_rsvd.start.spectrum import hard_threshold, leftover
from arraywise_plugins.lts_rsvd.tall import Tall

ROUGH, MOST_PASSES = 3e-3, 40
"""The tolerance of a fit that only has to show what it lacks, and its limit of passes."""

# Of the data's spread. On exact data a finer one only sets the rows that converge first against
# those that converge last.
_COARSE_FLOOR = 1e-3
# Trimming at two standard deviations, with the scale taken from what is left, comes to rest on
# 84% of Gaussian noise. It sheds bad cells that a scale taken from all would pass for noise.
_STRICT_COST, _STRICT_TOLERANCE, _STRICT_PASSES = 4.0, 0.06, 12
# With a third of the cells bad it rests on the mixture instead. Cells spread evenly up to c scales
# have c^2 / 3 times the variance, so below c^2 = 3 the scale shrinks until only a core is left.
# That also sheds sound cells of high leverage, so it must find the noise so many times smaller.
_HARSH_COST, _HARSH_GAIN = 2.0, 2.0
# A mixture has a dense core: half its residuals lie within this span; Gaussian ones need 1.35.
_DENSE_CORE = 1.2
# A fit that trims this share of the cells, and still leaves this much of the data's spread as
# noise, may have taken in many more bad ones.
_MANY_TRIMMED, _MUCH_NOISE = 0.05, 0.5
# In fewer cells than this, bad ones can hide a term until it is fitted.
_SMALL_SAMPLE = 10_000
# A round adds this many terms at most, or doubles them: weaker ones are still blurred by trimming.
_FIRST_TERMS = 4
# A column with this leverage, or a row with this share of a term, could hold that term up alone.
_LONE_COLUMN, _LONE_ROW = 0.7, 0.35
_WINSORISED_FROM = 0.96
# Noise gives no residual of this size. So many are added to each sign, or a few would decide.
_SURELY_BAD, _FEW_CELLS = 5.0, 2
# The skewed tails of sound data give a lesser ratio of the two signs than this.
_ONE_SIDED = 3
# Rows and columns with less weight are too noisy to have a say in which terms remain.
_LEAST_WEIGHT = 0.1
# Of the share that `coverage` leaves: under a third, by default.
_LARGER_MINORITY = 4 / 3


class Pilot:
    def __init__(self, tall: Tall, options: LtsOptions) -> None:
        self.block = Block(0, np.ascontiguousarray(tall.sample))
        self.block.state.update(tall.rows.take(tall.sampled)._asdict())
        count, width = tall.sample.shape

        # Between features in different units, only a feature's own level is additive.
        features = options.center in ("row", "both")
        samples = options.center in ("column", "both") and not options.scale
        rows, columns = (samples, features) if tall.is_transposed else (features, samples)
        is_grand = options.center == "grand" and not options.scale
        level: Level = "column" if columns else "grand" if is_grand else "fixed"
        basis = Basis(
            margin=tall.columns,
            markers=np.zeros((width, 0)),
            level=np.zeros(width),
            scale=np.ones(width),
            weight=tall.columns.usable.astype(float),
            prior_variance=np.zeros(0),
            prior_freedom=np.zeros(0),
            rows_have_level=rows,
            cell_coverage=1.0 if tall.is_sparse else options.cell_coverage,
            noise=Spread(1.0, 0.3, 1.0),
            floor=max(tall.floor, _COARSE_FLOOR),
        )
        blocks.begin(self.block, basis, count)
        self.fit = Alternation(self._call, basis, level, options.coverage)
        self.has_patterns = False
        self._cost = _STRICT_COST
        self.most_terms = min(count - columns, int(tall.columns.usable.sum()) - rows)
        self.fit.change(cost=_STRICT_COST)
        self.fit.adapt(_STRICT_TOLERANCE, 2, kernels.RESTART)
        self.fit.change(cost=COST)
        self.fit.adapt(ROUGH, 1)

    def _call(self, function: Any, *shared: Any) -> Any:
        return function(self.block, *shared)

    @property
    def rank(self) -> int:
        return self.fit.basis.rank

    def grow(self, wanted: int, spare: int) -> None:
        """Add the terms that are well above the noise, up to `wanted`, and `spare` dense ones."""
        most = min(wanted + spare, self.most_terms)
        while (before := self.rank) < most:
            fit, room = self.fit, min(most - before, max(before, _FIRST_TERMS))
            # Patterns come first, or weaker terms would be spent on what trimming has left of them.
            directions = shared_patterns(fit, room * (0 < before < wanted))
            self.has_patterns |= bool(directions.size)
            if not (count := directions.shape[1]):
                found, is_small = leftover(fit), self.block.values.size <= _SMALL_SAMPLE
                if not (count := min(found.strong or found.significant * is_small, room)):
                    return
                directions = found.directions(fit, count)
            fit.basis = fit.basis.extended(directions, count)
            self._settle()
            if not before and self._may_rest_on_mixture():
                self._try_harsh_start()
            grown = self.rank
            self._prune()
            # What was pruned would be found again.
            if self.rank < grown or grown == before:
                return

    def reduce(self, rank: int) -> Bools:
        """Keep at most `rank` terms, of the majority. Returns the minority of the columns.

        Rows or columns that are shifted along a direction of their own have a term to themselves
        by now, and so stand out in the markers.
        """
        fit, rows = self.fit, self.fit.rows()
        weights, minorities = self._majority(rows, fit.coverage)
        if not any(minority.any() for minority in minorities):
            # A larger minority may well be the experiment. It gives way only if it would crowd
            # out a term that holds more of the majority's variance than the noise does.
            coverage = max(1 - _LARGER_MINORITY * (1 - fit.coverage), 0.5)
            fewer, larger = self._majority(rows, coverage)
            if any(minority.any() for minority in larger) and (
                np.count_nonzero(self._strengths(rows, *fewer)[0] > 1) >= rank
            ):
                weights, minorities, fit.coverage = fewer, larger, coverage
        supported = self._supported(rows, *weights)
        fit.is_growing = rank > supported
        self._keep(min(rank, supported), rows, *weights)
        fit.adapt(ROUGH, MOST_PASSES, kernels.RESTART)
        return minorities[1]

    def _majority(self, rows: AxisFit, coverage: float) -> tuple[list[Floats], list[Bools]]:
        """The weights of the rows and of the columns without their minorities, and those."""
        basis = self.fit.basis
        weights, minorities = [rows.weight.copy(), basis.weight.copy()], []
        markers = rows.markers, basis.markers * np.sqrt(basis.prior_variance)
        for weight, points, cells in zip(
            weights, markers, self.block.values.shape[::-1], strict=True
        ):
            error = basis.noise.typical / np.sqrt(cells)
            weight[weight < _LEAST_WEIGHT * median(weight)] = 0
            minorities.append(foreign_minority(points, weight > 0, coverage, error) & (weight > 0))
            weight[minorities[-1]] = 0
        return weights, minorities

    def lean(self) -> float:
        """Twice the log odds that a bad cell is too high: spikes and dropouts have one sign."""
        z = self._standardised()
        high, low = (np.count_nonzero(side > _SURELY_BAD) + _FEW_CELLS for side in (z, -z))
        return float(2 * np.log(high / low)) * (max(high, low) > _ONE_SIDED * min(high, low))

    def _standardised(self) -> Floats:
        basis, scale = self.fit.basis, self.block.state["scale"]
        z: Floats = blocks.residuals_of(self.block, basis) / np.outer(scale, basis.scale)
        return z

    def _prune(self) -> None:
        """Drop the terms that are noise, or that take up the outliers of one row or column."""
        fit, rows = self.fit, self.fit.rows()
        weight, leverage = fit.basis.weight, fit.basis.weight * fit.basis.design.leverage
        is_lone = (leverage == leverage.max()) & (leverage > _LONE_COLUMN)
        squares = rows.weight[:, None] * rows.markers**2
        is_lone_row = (squares > _LONE_ROW * squares.sum(axis=0)).any(axis=1)
        is_noisy = rows.weight < _LEAST_WEIGHT * median(rows.weight)
        weights = (
            rows.weight * ~(is_noisy | (is_lone_row & (is_lone_row.mean() < 0.25))),
            weight * ~(is_lone & (self.rank < self.most_terms)),
        )
        if (supported := self._supported(rows, *weights)) < self.rank:
            self._keep(supported, rows, *weights)
            fit.change(weight=weight)
            fit.adapt(ROUGH, MOST_PASSES, kernels.RESTART)

    def _settle(self) -> None:
        """Choose the cells afresh: strictly first, for breakdown, and then for efficiency."""
        fit = self.fit
        fit.change(cost=self._cost)
        fit.adapt(_STRICT_TOLERANCE, _STRICT_PASSES, kernels.RESTART)
        fit.change(cost=COST)
        # The scales first recover from the strict trimming.
        fit.adapt(ROUGH, 1)
        is_small = self.block.values.size <= _SMALL_SAMPLE
        fit.adapt(ROUGH, MOST_PASSES, kernels.SEARCH if is_small else kernels.RESTART)

    def _may_rest_on_mixture(self) -> bool:
        basis, state, z = self.fit.basis, self.block.state, self._standardised()
        kept = np.sort(z[state["kept"]])
        half, trimmed = len(kept) // 2, 1 - len(kept) / np.count_nonzero(z == z)
        shortest_half = np.min(kept[half:] - kept[: len(kept) - half])
        # The residuals of a short row are smaller than its noise.
        shrinkage = np.sqrt(state["scales"].noise_freedom.sum() / len(kept))
        is_suspect = trimmed > _MANY_TRIMMED and basis.noise.typical > _MUCH_NOISE
        return bool(shortest_half < _DENSE_CORE * shrinkage or is_suspect)

    def _try_harsh_start(self) -> None:
        """Trim harshly from now on, if that shows most of the noise to be bad cells."""
        fit, state = copy(self.fit), dict(self.block.state)
        self._cost = _HARSH_COST
        self._settle()
        if _HARSH_GAIN * self.fit.basis.noise.typical > fit.basis.noise.typical:
            self.fit, self._cost = fit, _STRICT_COST
            self.block.state.update(state)

    def _supported(self, rows: AxisFit, row_weight: Floats, column_weight: Floats) -> int:
        """How many terms stand above the noise in the rows and columns that have these weights."""
        strengths, least = self._strengths(rows, row_weight, column_weight)
        return int(np.count_nonzero(strengths > least))

    def _strengths(
        self, rows: AxisFit, row_weight: Floats, column_weight: Floats
    ) -> tuple[Floats, float]:
        """Each term's variance over that of the noise, and the least that is worth a term."""
        basis = self.fit.basis
        markers = rows.markers
        if self.fit.level == "column":
            markers = markers - row_weight @ markers / row_weight.sum()
        markers = (markers / np.maximum(rows.scale, basis.noise.typical / 2)[:, None])[
            row_weight > 0
        ]
        # A term of few rows has to pass the test for patterns instead.
        bounds = np.sort(np.abs(markers), axis=0)[int(_WINSORISED_FROM * len(markers))]
        markers = np.clip(markers, -bounds, bounds)
        precision = (column_weight > 0) / np.maximum(basis.scale, 0.5) ** 2
        squares = principal_axes(
            basis.markers, markers.T @ markers, precision, basis.rows_have_level
        )[1]
        kept = self.block.state["kept"][row_weight > 0][:, column_weight > 0]
        # The scales allow for the rows' coefficients, but not yet for the columns'.
        squares *= precision.sum() * kept.mean() * max(1 - self.rank / len(kept), 0.25)
        return squares / kept.size, hard_threshold(kept.shape) ** 2 / kept.size

    def _keep(self, rank: int, rows: AxisFit, row_weight: Floats, column_weight: Floats) -> None:
        """Reduce the fit to its strongest terms in the rows and columns that have these weights."""
        fit, share = self.fit, row_weight / row_weight.sum()
        terms = np.column_stack([rows.markers, np.ones(len(share))])
        fit.change(weight=column_weight)
        second, fourth = (terms.T * share) @ terms, share @ rows.markers**4
        fit.set_markers(fit.basis.markers, fit.basis.level, second, fourth)
        basis = fit.basis
        fit.change(
            markers=basis.markers[:, :rank],
            prior_variance=basis.prior_variance[:rank],
            prior_freedom=basis.prior_freedom[:rank],
        )
        self.block.state["weight"] = row_weight
