"""The alternation: fit each long line in its block, then the short side from the blocks' sums."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from arraywise_core import Floats
from arraywise_plugins.lts_rsvd.passes import Lines, Step, Sums, restart, sweep
from arraywise_plugins.lts_rsvd.regression import Basis, Scales, solve
from arraywise_plugins.lts_rsvd.spread import Spread, Trimming

Level: TypeAlias = Literal["short", "grand", "fixed"]
"""What the short side's step refits of the centre: a level for each line, one for all, or none."""

# After this many passes the lines' weights stay as they are, so that none can go in and out.
_PASSES_OF_TRIMMING = 25


@dataclass
class Alternation:
    total: Callable[..., Any]
    """Calls a function on each block, and adds up the answers."""
    step: Step
    level: Level
    coverage: float
    gentle: bool = False
    """Whether noisy lines are only damped, as they must be while the fit lacks terms."""
    strength: Floats = field(default_factory=lambda: np.zeros(0))
    """The root mean square of each term of the fit."""
    passes: int = 0
    short_scales: Scales = field(init=False)
    short_noise: Spread = field(init=False)

    @property
    def basis(self) -> Basis:
        return self.step.basis

    @property
    def relative_floor(self) -> float:
        """The short side's scales are relative to the long side's, so their floor is too."""
        return self.basis.floor / self.basis.noise.typical

    def short_lines(self) -> Lines:
        basis = self.basis
        return Lines(basis.markers, basis.level, basis.weight, basis.scale, *self.short_scales[1:])

    def change(self, **fields: Any) -> None:
        self.step = replace(self.step, basis=replace(self.basis, **fields))

    def restart(self, tolerated: float) -> Spread:
        """Trim each long line's cells afresh, and return the spread of their raw scales."""
        scales = Scales(*np.concatenate(self.total(restart, self.step, tolerated), axis=1))
        return Spread.of(scales.noise, scales.noise_freedom, self.basis.floor)

    def concentrate(self) -> None:
        """Fit the short side to the cells that are kept, without weighing any anew."""
        self._adopt(*self._solve(self.total(sweep, self.step, False))[:3])

    def run(
        self, tolerance: float, limit: int, report: Callable[[float], None] = lambda moved: None
    ) -> bool:
        """Alternate until a pass would move the fit by less than `tolerance` of the noise variance.

        It ends on the long side's step, so the blocks' coefficients belong to the basis.
        """
        for count in range(1, limit + 1):
            sums = self.total(sweep, self.step, True)
            self.passes += 1
            before = self.basis.noise.typical
            self._update_scales(sums, is_trimming=count < _PASSES_OF_TRIMMING)
            markers, level, moments, moved = self._solve(sums)
            report(moved)
            if (
                count > 1
                and moved < tolerance
                and abs(self.basis.noise.typical / before - 1) < 0.03
            ):
                return True
            if count < limit:
                self._adopt(markers, level, moments)
        return False

    def set_markers(self, markers: Floats, moments: Floats) -> None:
        """Adopt the span of `markers`, on the principal axes of a fit with these long `moments`."""
        basis = self.basis
        markers, self.strength = principal_axes(
            markers, moments, basis.weight, basis.lines_have_level
        )
        variance = basis.noise.typical**2
        # No term is taken to be weaker than the error with which a line's marker is found.
        prior = np.maximum(self.strength**2, variance / basis.weight.sum())
        self.change(markers=markers, penalty=np.diag(variance / prior))

    def _update_scales(self, sums: Sums, is_trimming: bool) -> None:
        basis, usable, floor = self.basis, self.step.short.usable, self.relative_floor
        long = Scales(*np.concatenate(sums.reports, axis=1))
        short = self.short_scales = Scales.of(sums.cell_sums, basis.scale)
        noise = self.short_noise = Spread.of(
            short.noise[usable], short.noise_freedom[usable], floor
        )
        self.change(
            noise=Spread.of(long.noise, long.noise_freedom, basis.floor),
            scale=noise.moderate(short.noise, short.noise_freedom, floor) / noise.typical,
        )
        trimming = None
        if is_trimming:
            rule = (self.coverage, self.gentle)
            across = Trimming.of(short.distance[usable], short.freedom[usable], floor, *rule)
            self.change(weight=across.weights(short.distance, short.freedom) * usable)
            trimming = Trimming.of(long.distance, long.freedom, basis.floor, *rule)
        self.step = replace(self.step, trimming=trimming)

    def _solve(self, sums: Sums) -> tuple[Floats, Floats, Floats, float]:
        """The short side's markers and change of level, the long moments, and how far it moved."""
        basis, rank = self.basis, self.basis.rank
        lines = max(float(sums.marker_moments[-1, -1]), 1e-12)
        moments, counts = sums.marker_moments / lines, sums.grams[-1]
        variance = basis.noise.typical**2
        terms = rank + (self.level == "short")
        grams = sums.grams[: terms * (terms + 1) // 2].copy()
        lost = np.maximum(1 - counts / lines, 0)
        solved = solve(grams, sums.moments[:terms], variance * np.eye(rank), lost)
        markers, level = solved[:, :rank], solved[:, rank:].sum(axis=1)
        # A term that no long line uses, as in data of lower rank, keeps its markers.
        is_idle = np.diag(moments)[:rank] <= (1e-3 * basis.floor) ** 2
        markers = np.where(is_idle, basis.markers, markers)
        share = basis.weight / basis.weight.sum()
        if self.level == "grand":
            residuals = sums.moments[-1] - np.vecdot(markers, sums.grams[-rank - 1 : -1].T)
            level += share @ residuals / max(share @ counts, 1e-12)

        # A move within the old span changes nothing: the long lines take it up.
        root = np.sqrt(share)[:, None]
        move = root * np.column_stack([markers - basis.markers, level])
        span = np.linalg.qr(root * basis.design)[0]
        move -= span @ (span.T @ move)
        return markers, level, moments, float(np.sum((move @ moments) * move)) / variance

    def _adopt(self, markers: Floats, level: Floats, moments: Floats) -> None:
        if self.level == "short":
            level = level + markers @ moments[-1, :-1]
            moments = moments - np.outer(moments[-1], moments[-1])
        self.change(level=self.basis.level + level)
        self.set_markers(markers, moments[:-1, :-1])


def principal_axes(
    markers: Floats, moments: Floats, weight: Floats, is_centred: bool
) -> tuple[Floats, Floats]:
    """Markers of unit weighted mean square, and the root mean square of each term of the fit."""
    share = weight / weight.sum()
    if is_centred:
        markers = markers - share @ markers
    norms = np.sqrt(share @ markers**2)
    norms[norms == 0] = 1
    _, sizes, axes = np.linalg.svd(np.sqrt(share)[:, None] * markers / norms, full_matrices=False)
    sizes = np.maximum(sizes, 1e-8)
    onward = sizes[:, None] * axes * norms
    variances, rotation = np.linalg.eigh(onward @ moments @ onward.T)
    turned = (markers / norms) @ (axes.T / sizes) @ rotation[:, ::-1]
    return turned, np.sqrt(np.maximum(variances[::-1], 0))
