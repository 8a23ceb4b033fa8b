"""The passes: each row is fitted in its block, and then the columns from the blocks' sums."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.jit import kernel
from arraywise_plugins.lts_rsvd.alternation import algebra, blocks, kernels
from arraywise_plugins.lts_rsvd.alternation.basis import Basis, principal_axes
from arraywise_plugins.lts_rsvd.alternation.blocks import AxisFit, Weighing
from arraywise_plugins.lts_rsvd.spread import LEAST_KEPT, Scales, Spread, Trimming, median

Level: TypeAlias = Literal["column", "grand", "fixed"]
"""What the column step refits of the centre: a level for each column, one for all, or none."""

_STEADY_NOISE = 0.02
# No row has more leverage than one whose markers are this many times the usual length.
_LONGEST_MARKERS = 10.0
# Nor does any count for more than this many rows of typical noise.
_MOST_PRECISION = 4.0
# Degrees of freedom of the markers' prior: from Cauchy's to one that is all but Gaussian. In
# between they are 1 + this over the excess kurtosis, so 5 at the kurtosis of Laplace's law.
_MOST_FREEDOM, _FREEDOM_BY_KURTOSIS = 200.0, 12.0
# No term is taken to be weaker than this share of the variance with which a marker is found.
_WEAKEST_PRIOR = 0.1


class ColumnStep(NamedTuple):
    markers: Floats
    level: Floats
    second: Floats
    fourth: Floats
    """Moments of the rows' markers. The second include a constant 1, which comes last."""
    moved: float
    """The mean square by which the step would move the fit, over the noise variance."""


@dataclass
class Alternation:
    total: Callable[..., Any]
    """Calls a function on each block, and adds up the answers."""
    basis: Basis
    level: Level
    coverage: float
    is_growing: bool = True
    """While the fit lacks terms, noisy rows and columns are only damped, and none is dropped."""
    passes: int = 0
    column_scales: Scales = field(init=False)
    column_noise: Spread = field(init=False)
    next_step: ColumnStep = field(init=False)
    turn: Floats = field(init=False)
    """Takes the rows' markers in the blocks, followed by a 1, to the axes of the basis."""

    def __post_init__(self) -> None:
        self.turn = np.zeros((1, 0))

    @property
    def relative_floor(self) -> float:
        """The columns' scales are relative to the rows', so their floor is too."""
        return self.basis.floor / self.basis.noise.typical

    def change(self, **fields: Any) -> None:
        self.basis = replace(self.basis, **fields)

    def columns(self) -> AxisFit:
        basis = self.basis
        return AxisFit(
            basis.markers, basis.level, basis.weight, basis.scale, *self.column_scales[1:]
        )

    def rows(self) -> AxisFit:
        return AxisFit.join(self.total(_listed, blocks.final_rows, self.basis, self.turn))

    def adapt(self, tolerance: float, limit: int, effort: int = kernels.IMPROVE) -> None:
        """Alternate, and estimate the scales, weights and prior anew, until they are steady.

        `effort` is that of the first row step. The blocks' markers always end on the basis.
        """
        for count in range(1, limit + 1):
            before = self.basis.noise.typical
            self._row_step(effort if count == 1 else kernels.IMPROVE)
            step = self.next_step = self._column_step(self._reweigh())
            is_steady = abs(self.basis.noise.typical / before - 1) < max(_STEADY_NOISE, tolerance)
            if count == limit or (count > 1 and step.moved < tolerance and is_steady):
                return
            self.set_markers(step.markers, step.level, step.second, step.fourth)

    def stop_growing(self, tolerance: float, limit: int) -> None:
        """Drop the rows and columns that fit badly, and adapt further if that changes the fit."""
        had_weight, self.is_growing = self.basis.weight > 0, False
        step = self.next_step = self._column_step(self._reweigh())
        if step.moved >= tolerance or (had_weight != (self.basis.weight > 0)).any():
            self.set_markers(step.markers, step.level, step.second, step.fourth)
            self.adapt(tolerance, limit)

    def descend(self, tolerance: float, limit: int, report: Callable[[float], None]) -> bool:
        """Lower the objective until a pass would move the fit by less than `tolerance`."""
        for _ in range(limit):
            step = self.next_step
            report(step.moved)
            if step.moved < tolerance:
                return True
            self.change(markers=step.markers, level=step.level)
            self._row_step(kernels.IMPROVE)
            self.next_step = self._column_step(None)
        return False

    def set_markers(self, markers: Floats, level: Floats, second: Floats, fourth: Floats) -> None:
        """Adopt the span of `markers`, on the principal axes of rows with these moments."""
        basis, moments, mean = self.basis, second[:-1, :-1], np.zeros(len(fourth))
        if self.level == "column":
            # Levels for the columns take up the mean of the rows' markers.
            mean = second[-1, :-1]
            moments, level = moments - np.outer(mean, mean), level + markers @ mean
        markers, variances, turn = principal_axes(
            markers, moments, basis.weight, basis.rows_have_level
        )
        self.turn = np.concatenate([turn, -mean[None] @ turn])
        variances = np.maximum(
            variances, _WEAKEST_PRIOR * basis.noise.typical**2 / basis.weight.sum()
        )
        freedom = _prior_freedom(second, fourth, turn, variances)
        self.change(markers=markers, level=level, prior_variance=variances, prior_freedom=freedom)

    @property
    def _ridge(self) -> Floats:
        """From the markers' unit variance: it keeps a column's own noise out of its markers."""
        return (self.basis.noise.typical * np.maximum(self.basis.scale, 1)) ** 2

    @property
    def objective(self) -> float:
        """Q, if the basis is still that of the last row step."""
        penalty = self.basis.weight * self._ridge @ self.basis.markers**2
        return self._rows_objective + float(penalty.sum())

    def _row_step(self, effort: int) -> None:
        basis = self.basis
        sums = self.total(blocks.row_step, basis, effort, self.turn)
        self.passes += 1
        self.turn, self._rows_objective = _no_turn(basis.rank), float(sums.objective)
        self.column_scales = Scales.of(sums.across, basis.scale)
        # A column whose scale has yet to catch up with its residuals keeps its markers.
        self._is_starved = sums.across[2] < LEAST_KEPT / 2 * sums.across[0]
        self._reports = np.concatenate(sums.reports, axis=1)

    def _reweigh(self) -> Weighing:
        """Set the columns' scales and weights, and return the rule for the rows."""
        basis, rows, columns = self.basis, Scales(*self._reports[:-1]), self.column_scales
        usable, floor = basis.margin.usable, self.relative_floor
        across = self.column_noise = Spread.of(
            columns.noise[usable], columns.noise_freedom[usable], floor
        )
        # Enough columns must stay to carry every term.
        needed = min((basis.terms.shape[1] + 1) / np.count_nonzero(usable), 1.0)
        rule = (max(self.coverage, float(needed)), self.is_growing)
        trimming = Trimming.of(columns.distance[usable], columns.freedom[usable], floor, *rule)
        self.change(
            scale=across.moderate(columns.noise, columns.noise_freedom, floor) / across.typical,
            weight=trimming.weights(columns.distance, columns.freedom, usable),
            noise=Spread.of(rows.noise, rows.noise_freedom, basis.floor),
        )
        trimming, noise = (
            Trimming.of(rows.distance, rows.freedom, basis.floor, *rule),
            self.basis.noise,
        )
        if self.coverage == 1:
            return Weighing(trimming, (1.0, 1.0), np.inf)
        usual = max(median(self._reports[-1]), noise.typical)
        return Weighing(trimming, (0.0, _MOST_PRECISION), _LONGEST_MARKERS * usual)

    def _column_step(self, weighing: Weighing | None) -> ColumnStep:
        basis, rank = self.basis, self.basis.rank
        sums = self.total(blocks.column_sums, basis, weighing)
        solved, left = algebra.solve_columns(
            sums.grams, sums.moments, self._ridge, rank, self.level == "column"
        )
        share = basis.weight / basis.weight.sum()
        move = solved.copy()
        move[:, :rank] -= basis.markers
        if self._is_starved.any():
            solved[self._is_starved] -= move[self._is_starved]
            move[self._is_starved] = left[self._is_starved] = 0
        if self.level == "grand":
            solved[:, rank] = move[:, rank] = share @ left / max(share @ sums.grams[:, -1], 1e-12)

        # A move within the old span changes nothing: the rows take it up.
        span = algebra.orthonormalised(basis.terms, share, False)[0]
        move -= span @ ((span.T * share) @ move)
        second = sums.second[_places(rank, sums.moments.shape[1])] / max(sums.second[-1], 1e-12)
        moved = float(np.vdot((move.T * share) @ move, second)) / basis.noise.typical**2
        fourth = sums.fourth[:-1] / max(sums.fourth[-1], 1)
        markers = np.ascontiguousarray(solved[:, :rank])
        return ColumnStep(markers, basis.level + solved[:, rank], second, fourth, moved)


@cache
def _places(rank: int, terms: int) -> Ints:
    """Of the products of the markers and of the last term, in a packed lower triangle."""
    index = np.array([*range(rank), terms - 1])
    larger, smaller = np.maximum.outer(index, index), np.minimum.outer(index, index)
    places: Ints = larger * (larger + 1) // 2 + smaller
    return places


@kernel
def _prior_freedom(second: Floats, fourth: Floats, turn: Floats, variances: Floats) -> Floats:
    """From the fourth cumulants, turned as those of independent markers would be."""
    freedom = np.empty(len(variances))
    for b in range(len(variances)):
        kurtosis = 1e-9
        for a in range(len(fourth)):
            cumulant = max(fourth[a] - 3 * second[a, a] ** 2, 0.0)
            kurtosis += cumulant * turn[a, b] ** 4 / variances[b] ** 2
        freedom[b] = min(1 + _FREEDOM_BY_KURTOSIS / kurtosis, _MOST_FREEDOM)
    return freedom


@cache
def _no_turn(rank: int) -> Floats:
    return np.eye(rank + 1, rank)


def _listed(block: Any, function: Callable[..., Any], *shared: Any) -> list[Any]:
    return [function(block, *shared)]
