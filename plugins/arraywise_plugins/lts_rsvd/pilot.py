"""A fit to a bounded sample of the matrix, to which terms can be added and from which removed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Floats
from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.alternation import Alternation, Level, principal_axes
from arraywise_plugins.lts_rsvd.frame import Frame, pick, standardised
from arraywise_plugins.lts_rsvd.passes import Lines, Step, begin, lines_of
from arraywise_plugins.lts_rsvd.regression import Basis, Scales
from arraywise_plugins.lts_rsvd.spread import Spread
from arraywise_plugins.lts_rsvd.trimmed import trimmed_start

_WIDEST_SAMPLE = 400
_TOLERANCE = 3e-3
# Of the data's spread. On exact data a finer one only sets the lines that converge first against
# those that converge last.
_COARSE_FLOOR = 1e-3
_FIRST_PASSES, _MOST_PASSES = 3, 60
_SQUEEZE, _SQUEEZED_TOLERANCE, _SQUEEZED_PASSES, _GROWING_PASSES = 0.62, 0.03, 15, 2
# Residuals enter the search for new terms clipped to the first, and not at all past the second.
_CLIPPED, _IGNORED = 2.5, 6.0
# The median eigenvalue is nearly 0 for data with little noise; this share of the mean stands in.
_LEAST_NOISE_SHARE = 0.4
# White noise with gaps and estimated scales reaches a little past the Marchenko-Pastur edge.
_PAST_THE_EDGE = 1.1


def hard_threshold(shape: tuple[int, ...]) -> float:
    """Gavish and Donoho's singular value, for unit noise, below which a term adds only error."""
    ratio = min(shape) / max(shape)
    square = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + np.sqrt(ratio**2 + 14 * ratio + 1))
    return float(np.sqrt(square * max(shape)))


class Leftover(NamedTuple):
    """What the residuals still hold."""

    directions: Floats
    terms: int
    """How many of the directions are worth fitting."""
    traces: int
    """How many are more than white noise would give."""


class Pilot:
    def __init__(self, frame: Frame, options: LtsOptions) -> None:
        self.frame = frame
        self.cells = pick(frame.short.usable, max(_WIDEST_SAMPLE, 2 * (options.rank or 0)))
        self.block = block = Block(0, np.ascontiguousarray(frame.sample[:, self.cells]))
        lines, width = self.block.values.shape
        block.state.update(frame.sample_lines._asdict())
        begin(block, lines)

        long, short = ("column", "row") if frame.is_transposed else ("row", "column")
        # Between rows in different units, only a row's own level is additive.
        refitted = options.center if options.center == "row" or not options.scale else "none"
        level: Level = "short" if refitted == short else "grand" if refitted == "grand" else "fixed"
        basis = Basis(
            markers=np.zeros((width, 0)),
            level=np.zeros(width),
            scale=np.ones(width),
            weight=np.ones(width),
            penalty=np.zeros((0, 0)),
            lines_have_level=refitted == long,
            cell_coverage=1.0 if frame.is_sparse else options.cell_coverage,
            noise=Spread(1.0, 1.0, 1.0),
            floor=max(frame.floor, _COARSE_FLOOR),
        )
        self.fit = Alternation(
            lambda function, *shared: function(block, *shared),
            Step(basis, frame.short.take(self.cells)),
            level,
            options.coverage,
            gentle=True,
        )
        self.free_shape = (lines - (level == "short"), width - basis.lines_have_level)
        self.fit.change(noise=self.fit.restart(0.0))
        self.fit.run(_TOLERANCE, _FIRST_PASSES)

    @property
    def rank(self) -> int:
        return self.fit.basis.rank

    @property
    def lines(self) -> Lines:
        return lines_of(self.block, self.fit.basis)

    def settle(self) -> None:
        """Start afresh from least trimmed squares, trim hard for some passes, and then reweight.

        A scale that takes bad cells for noise sustains itself. Judging cells by a smaller one peels
        them off, and the scale then grows back only as far as the good cells take it.
        """
        fit = self.fit
        fit.step = replace(fit.step, trimming=None, squeeze=_SQUEEZE)
        fit.change(noise=fit.restart(0.0))
        fit.run(_SQUEEZED_TOLERANCE, _SQUEEZED_PASSES)
        fit.step = replace(fit.step, squeeze=1.0)
        fit.run(_SQUEEZED_TOLERANCE, _GROWING_PASSES)
        fit.restart(fit.basis.noise.typical)
        self.converge()

    def converge(self) -> None:
        self.fit.run(_TOLERANCE, _MOST_PASSES)

    def leftover(self) -> Leftover:
        basis, lines = self.fit.basis, self.lines
        z = (
            self.fit.step.values(self.block)
            - lines.markers @ basis.markers.T
            - lines.level[:, None]
        )
        z /= lines.scale[:, None] * basis.scale
        z = np.where(np.abs(z) < _IGNORED, np.clip(z, -_CLIPPED, _CLIPPED), 0)
        norms = np.linalg.norm(z, axis=0)
        z /= np.maximum(norms, np.median(norms) / 2 + 1e-12)
        values, vectors = np.linalg.eigh(z.T @ z)
        shape = tuple(max(size - self.rank, 1) for size in self.free_shape)
        values = np.maximum(values[::-1][: min(shape)], 0)
        # The median of the Marchenko-Pastur law is close to 1 - ratio / 3.
        noise = np.median(values) / (1 - min(shape) / max(shape) / 3)
        noise = max(noise, _LEAST_NOISE_SHARE * values.mean()) / max(shape)
        count = np.count_nonzero(values > noise * hard_threshold(shape) ** 2)
        edge = np.sqrt(shape).sum()
        traces = np.count_nonzero(
            values > noise * min(_PAST_THE_EDGE * edge, hard_threshold(shape)) ** 2
        )
        directions = vectors[:, ::-1] * basis.scale[:, None]
        if basis.noise.typical <= 2 * basis.floor:
            return Leftover(directions, 0, 0)
        return Leftover(directions, int(count), int(traces))

    def add_terms(self, directions: Floats, count: int) -> None:
        """Add the first `count` of the directions that the fit does not span yet."""
        fit, basis = self.fit, self.fit.basis
        # Trimmed lines come back in, because the new terms may be what they lacked.
        fit.change(
            weight=np.where(basis.weight > 0, basis.weight, np.maximum(basis.scale, 1) ** -2)
        )
        root = np.sqrt(fit.basis.weight / fit.basis.weight.sum())[:, None]
        spanned, added = np.linalg.qr(root * basis.design)[0], 0
        for direction in (root * directions).T:
            rest = direction - spanned @ (spanned.T @ direction)
            if added < count and np.linalg.norm(rest) > 1e-3 * np.linalg.norm(direction):
                spanned, added = np.column_stack([spanned, rest / np.linalg.norm(rest)]), added + 1
        markers = np.column_stack([basis.markers, spanned[:, basis.design.shape[1] :] / root])
        strength = np.concatenate([fit.strength, basis.noise.typical * 0.99 ** np.arange(added)])
        fit.set_markers(markers, np.diag(strength**2))
        self.settle()

    def supported_terms(self, long: Floats, short: Floats) -> int:
        """How many terms stand above the noise in the lines that have these weights."""
        basis, lines = self.fit.basis, self.lines
        markers = lines.markers - self._mean_markers(long)
        markers = (markers / np.maximum(lines.scale, basis.noise.typical / 2)[:, None])[long > 0]
        precision = (short > 0) / np.maximum(basis.scale, 0.5) ** 2
        moments = markers.T @ markers
        strength = principal_axes(basis.markers, moments, precision, basis.lines_have_level)[1]
        kept = self.block.state["kept"][long > 0][:, short > 0]
        values = strength * np.sqrt(precision.sum() * kept.mean(dtype=np.float64))
        # The scales allow for the long lines' coefficients, but not yet for the short lines'.
        values *= np.sqrt(max(1 - self.rank / len(kept), 0.25))
        return int(np.count_nonzero(values > hard_threshold(kept.shape)))

    def keep_terms(self, rank: int, long: Floats, short: Floats) -> None:
        """Reduce the fit to its strongest terms in the lines that have these weights."""
        fit, basis = self.fit, self.fit.basis
        mean = self._mean_markers(long)
        markers = self.lines.markers - mean
        fit.change(weight=short, level=basis.level + basis.markers @ mean)
        fit.set_markers(basis.markers, (markers.T * long) @ markers / long.sum())
        fit.strength = fit.strength[:rank]
        fit.change(markers=fit.basis.markers[:, :rank], penalty=fit.basis.penalty[:rank, :rank])
        self.block.state["weight"] = long

    def whole_basis(self) -> Basis:
        """The basis of the whole short side. Lines left out or trimmed are fitted now."""
        basis, frame = self.fit.basis, self.frame
        width = frame.sample.shape[1]
        markers, scale, weight = np.zeros((width, self.rank)), np.ones(width), np.zeros(width)
        level = np.full(width, basis.level[0] if self.fit.level == "grand" else 0.0)
        markers[self.cells], level[self.cells] = basis.markers, basis.level
        scale[self.cells], weight[self.cells] = basis.scale, basis.weight
        if len(rest := np.flatnonzero(weight == 0)):
            y = standardised(
                frame.sample[:, rest], frame.sample_lines, frame.short.take(rest), level[rest]
            )
            markers[rest], change, raw = self._regress_across(y)
            level[rest] += change
            noise, floor = self.fit.short_noise, self.fit.relative_floor
            scale[rest] = noise.moderate(raw.noise, raw.noise_freedom, floor)
        return replace(
            basis, markers=markers, level=level, scale=scale, weight=weight, floor=frame.floor
        )

    def _regress_across(self, y: Floats) -> tuple[Floats, Floats, Scales]:
        """Least trimmed squares of columns of the sample: markers, change of level, raw scales."""
        fit, lines = self.fit, self.lines
        across = replace(
            fit.basis,
            markers=lines.markers,
            scale=lines.scale,
            weight=lines.weight,
            penalty=fit.basis.noise.typical**2 * np.eye(self.rank),
            lines_have_level=fit.level == "short",
            noise=replace(fit.short_noise, typical=fit.basis.noise.typical),
            floor=fit.relative_floor,
        )
        y = np.ascontiguousarray(y.T - lines.level)
        kept, raw = trimmed_start(y, across, 1.0)
        markers, change = np.hsplit(across.regress(y, kept)[0], [self.rank])
        return markers, change.sum(axis=1), raw

    def _mean_markers(self, long: Floats) -> Floats:
        """What the short side's levels take up of the long markers."""
        mean: Floats = long @ self.lines.markers / long.sum() * (self.fit.level == "short")
        return mean
