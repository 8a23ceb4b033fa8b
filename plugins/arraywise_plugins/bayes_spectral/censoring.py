"""Applies `arraywise_plugins.missingness` to rows, which may be features or samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from arraywise_core import Block, Bools, Floats, Ints
from arraywise_plugins.bayes_spectral.gaps import Conditional, Gaps, Sample
from arraywise_plugins.missingness.curve import Cells, Curve, floors
from arraywise_plugins.missingness.patterns import residual_variance, thinning


class Layout(NamedTuple):
    """Which way the matrix lies, and which of its gaps were lost with a whole block."""

    is_turned: bool
    """Whether the rows are the samples."""
    lost: Floats
    """Features by blocks, and a last column of zeros: the chance of a loss."""
    block: Ints
    """Each sample's, or -1."""

    def cells(self, gaps: Gaps, start: int | Ints = 0) -> tuple[Ints, Ints]:
        """The feature and the sample of each gap, given its rows' first position or all of them."""
        rows = start[gaps.rows] if isinstance(start, np.ndarray) else gaps.rows + start
        return (gaps.columns, rows) if self.is_turned else (rows, gaps.columns)

    def weight(self, gaps: Gaps, start: int | Ints = 0) -> Floats:
        """As `Detection.terms` takes it."""
        features, samples = self.cells(gaps, start)
        return np.where(gaps.at_random, -1.0, 1 - self.lost[features, self.block[samples]])

    def of_rows(self, rows: Ints | slice) -> "Layout":
        if self.is_turned:
            return self._replace(block=self.block[rows])
        return self._replace(lost=self.lost[rows])

    def upright(self, cells: np.ndarray) -> np.ndarray:
        """With the features in rows."""
        return cells.T if self.is_turned else cells


class Censoring(NamedTuple):
    curve: Curve
    layout: Layout

    def explain(self, gaps: Gaps, start: int | Ints = 0) -> Gaps:
        layout, detection = self.layout, self.curve.detection
        terms = detection.terms(*layout.cells(gaps, start), layout.weight(gaps, start))
        return replace(gaps, terms=terms)

    def transposed(self) -> "Censoring":
        return Censoring(self.curve, self.layout._replace(is_turned=not self.layout.is_turned))


def gaps_of(block: Block, censoring: Censoring | None) -> Gaps:
    if "gaps" not in block.state:
        block.state["gaps"] = Gaps.of(block.values, block.at_random)
    gaps: Gaps = block.state["gaps"]
    return censoring.explain(gaps, block.start) if censoring else gaps


@dataclass
class CurveFit:
    """The curve of a sample of rows. A form improves it in each round, from its beliefs."""

    censoring: Censoring
    cells: Cells
    unknown: Ints
    """Which of the cells are gaps."""
    gap_numbers: Ints
    excess: float
    """How many times noisier the features with gaps are than the median one. A form has one noise
    level, and a curve would widen to make up for that."""
    highest: Floats
    """Its owner's top value bounds each position, or a blank's few values would pass for strays."""

    @classmethod
    def start(cls, sample: Sample, censoring: Censoring) -> "CurveFit":
        (curve, layout), gaps = censoring, Gaps.of(*sample)
        values, at_random = map(layout.upright, sample)
        cells = Cells.of(values, missed := np.isnan(values) & ~at_random, curve.per_feature)
        unknown = np.flatnonzero(np.isnan(cells.mean))
        at = (cells.feature[unknown], cells.sample[unknown])
        flat = np.ravel_multi_index(at[::-1] if layout.is_turned else at, sample.values.shape)
        numbers = np.searchsorted(gaps.flat, flat)
        cells.weight[unknown] *= np.abs(layout.weight(gaps)[numbers])
        if curve.per_feature and curve.shift is None:
            curve = replace(curve, shift=np.zeros(len(curve.odds)))
        excess = 1.0 if curve.per_feature else _excess_noise(values, missed)
        top = (np.fmax.reduce(values, axis=int(curve.per_feature)) - curve.centre) / curve.unit
        return cls(Censoring(curve, layout), cells, unknown, numbers, excess, top)

    def improve(self, beliefs: list[Floats]) -> None:
        """From each block's means and variances of its gaps."""
        mean, variance = np.concatenate(beliefs, axis=1)[:, self.gap_numbers]
        self.cells.mean[self.unknown] = mean
        self.cells.variance[self.unknown] = self.excess * variance
        curve = self.censoring.curve.improved(self.cells, steps=2)[0]
        curve = replace(curve, position=np.fmin(curve.position, self.highest))
        self.censoring = self.censoring._replace(curve=curve)


def _excess_noise(values: Floats, missed: Bools) -> float:
    values, missed = values[:: thinning(values)], missed[:: thinning(values)]
    repeated = np.count_nonzero(~np.isnan(values), axis=1) > 1
    noise, gaps = residual_variance(values)[repeated], missed.sum(axis=1)[repeated]
    if not gaps.any() or not np.median(noise):
        return 1.0
    # The values that were seen understate it. Its square fitted real proteomes best.
    return float(np.clip(np.average(noise, weights=gaps) / np.median(noise), 1, 2) ** 2)


def rows_own_limits(curve: Curve, is_turned: bool) -> bool:
    return curve.per_feature != is_turned


def without_rows(curve: Curve, is_turned: bool) -> Curve:
    """What holds for any rows."""
    if is_turned:
        floor, shift = (None if a is None else np.zeros(1) for a in (curve.floor, curve.shift))
        curve = replace(curve, odds=curve.odds.mean(keepdims=True), floor=floor, shift=shift)
    return curve.pooled() if rows_own_limits(curve, is_turned) else curve


def with_rows(shared: Curve, parts: list[Curve], is_turned: bool) -> Curve:
    """The curve of all the rows, from those that `explain_rows` gave for consecutive blocks."""
    names = ["centre", "unit", "position"] * rows_own_limits(shared, is_turned)
    names += [n for n in ("odds", "floor", "shift") if is_turned and getattr(shared, n) is not None]
    joined: dict[str, Any] = {n: np.concatenate([getattr(p, n) for p in parts]) for n in names}
    return replace(shared, **joined)


def explain_rows(
    gaps: Gaps, shared: Curve, layout: Layout, condition: Callable[[Gaps], Conditional], rounds: int
) -> tuple[Gaps, Curve]:
    """Given a curve `without_rows`. Where limits belong to the rows, each row finds its own."""
    values = layout.upright(gaps.values)
    if layout.is_turned and shared.floor is not None:
        shared = replace(shared, floor=floors(values, shared.centre, shared.unit))
    curve = replace(shared, odds=np.resize(shared.odds, values.shape[1]))
    if rows_own_limits(shared, layout.is_turned):
        curve, step = shared.for_new_owners(values), Curve.with_own_limits
    elif layout.is_turned and shared.shift is not None:
        curve, step = replace(curve, shift=np.zeros(values.shape[1])), Curve.with_own_shifts
    else:
        return Censoring(curve, layout).explain(gaps), curve
    seen = np.nonzero(~np.isnan(values))
    features, samples = map(np.append, seen, layout.cells(gaps))
    weight = np.append(np.ones(len(seen[0])), np.abs(layout.weight(gaps)))
    missed = np.append(np.zeros(len(seen[0]), bool), ~gaps.at_random)
    for _ in range(rounds):
        mean, variance = condition(Censoring(curve, layout).explain(gaps)).beliefs
        mean, variance = np.append(values[seen], mean), np.pad(variance, (len(seen[0]), 0))
        cells = Cells(features, samples, mean, variance, missed, weight)
        for _ in range(rounds):
            curve = step(curve, cells, shared)
    return Censoring(curve, layout).explain(gaps), curve
