"""The alternation: fit each long line in its block, then the short side from the blocks' sums."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from arraywise_core import Floats
from arraywise_plugins.lts_rsvd.passes import Lines, Step, Sums, restart, sweep
from arraywise_plugins.lts_rsvd.regression import LEAST_KEPT, Basis, Scales, solve
from arraywise_plugins.lts_rsvd.spread import Spread, Trimming, median

Level: TypeAlias = Literal["short", "grand", "fixed"]
"""What the short side's step refits of the centre: a level for each line, one for all, or none."""

# After this many passes the lines' weights stay as they are, so that none can go in and out.
_PASSES_OF_TRIMMING = 20
# Over this many more, the cells' weights come to rest too, which leaves plain least squares.
_PASSES_OF_DAMPING = 30
_STEADY_NOISE = 0.03
_COLLAPSED = 1e-7
# No long line has more leverage than one whose markers are this many times the usual length.
_REACH = 10.0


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

    def restart(self, noise: float) -> Spread:
        """Trim each long line's cells afresh, and return the spread of their raw scales."""
        scales = Scales(*np.concatenate(self.total(restart, self.step, noise), axis=1))
        return Spread.of(scales.noise, scales.noise_freedom, self.basis.floor)

    def run(
        self, tolerance: float, limit: int, report: Callable[[float], None] = lambda moved: None
    ) -> bool:
        """Alternate until a pass would move the fit by less than `tolerance` of the noise variance.

        It ends on the long side's step, so the blocks' coefficients belong to the basis.
        """
        for count in range(1, limit + 1):
            pace = float(np.clip(1 - (count - _PASSES_OF_TRIMMING) / _PASSES_OF_DAMPING, 0, 1))
            sums = self.total(sweep, replace(self.step, pace=pace))
            self.passes += 1
            reports = np.concatenate(sums.reports, axis=1)
            long, before, used = Scales(*reports[:-1]), self.basis.noise.typical, self.step
            usual = max(median(reports[-1]), before)
            self.step = replace(used, reach=_REACH * usual if self.coverage < 1 else np.inf)
            self._update_scales(long, sums.cell_sums, pace)
            is_outdated = used.trimming is not None and _drops_most(used.trimming, long)
            if count < _PASSES_OF_TRIMMING or is_outdated:
                self._update_trimming(long)
            else:
                self.step = replace(self.step, trimming=None)
            if is_outdated:
                continue
            markers, level, moments, moved = self._solve(sums)
            report(moved)
            is_steady = abs(self.basis.noise.typical / before - 1) < _STEADY_NOISE
            if count > 1 and moved < tolerance and is_steady:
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

    def _update_scales(self, long: Scales, cell_sums: Floats, pace: float) -> None:
        basis, usable, floor = self.basis, self.step.short.usable, self.relative_floor
        short = self.short_scales = Scales.of(cell_sums, basis.scale)
        across = self.short_noise = Spread.of(
            short.noise[usable], short.noise_freedom[usable], floor
        )
        scale = across.moderate(short.noise, short.noise_freedom, floor) / across.typical
        noise = Spread.of(long.noise, long.noise_freedom, basis.floor)
        # Once the weights are at rest, the noise can only fall.
        if pace or noise.typical < basis.noise.typical:
            self.change(noise=noise, scale=scale)

    def _update_trimming(self, long: Scales) -> None:
        short, usable = self.short_scales, self.step.short.usable
        # Enough short lines must stay to carry every term.
        needed = min((self.basis.design.shape[1] + 1) / np.count_nonzero(usable), 1.0)
        rule = (max(self.coverage, float(needed)), self.gentle)
        across = Trimming.of(
            short.distance[usable], short.freedom[usable], self.relative_floor, *rule
        )
        self.change(weight=across.weights(short.distance, short.freedom) * usable)
        trimming = Trimming.of(long.distance, long.freedom, self.basis.floor, *rule)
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
        # So does a line whose scale has yet to catch up with its residuals.
        is_starved = sums.cell_sums[2] < LEAST_KEPT / 2 * sums.cell_sums[0]
        markers = np.where(is_idle | is_starved[:, None], basis.markers, markers)
        level[is_starved] = 0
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


def _drops_most(trimming: Trimming, long: Scales) -> bool:
    """A rule from the last pass does so when all residuals have grown."""
    return bool(np.mean(trimming.weights(long.distance, long.freedom) == 0) > 0.5)


def principal_axes(
    markers: Floats, moments: Floats, weight: Floats, is_centred: bool
) -> tuple[Floats, Floats]:
    """Markers of unit weighted mean square, and the root mean square of each term of the fit."""
    share = weight / weight.sum()
    if is_centred:
        markers = markers - share @ markers
    norms = np.sqrt(share @ markers**2)
    norms[norms == 0] = 1
    left, sizes, axes = np.linalg.svd(
        np.sqrt(share)[:, None] * markers / norms, full_matrices=False
    )
    # Where markers have fallen together, any direction that they lack will do.
    is_sound = sizes > _COLLAPSED
    spare = left / np.sqrt(share.max())
    unit = np.where(is_sound, (markers / norms) @ axes.T / np.maximum(sizes, _COLLAPSED), spare)
    onward = sizes[:, None] * axes * norms
    variances, rotation = np.linalg.eigh(onward @ moments @ onward.T)
    return unit @ rotation[:, ::-1], np.sqrt(np.maximum(variances[::-1], 0))
