"""The diagnostics of a converged fit, brought together. From here on, rows are features."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from arraywise_core import Array, Block, Bools, Context, Findings, Floats, Ints, Matrix, RowBlocks
from arraywise_core.matrix import Axis
from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.alternation.blocks import AxisFit
from arraywise_plugins.lts_rsvd.diagnostics import groups, minorities, reasons
from arraywise_plugins.lts_rsvd.diagnostics.cells import CellFlags, CellRule, Reader
from arraywise_plugins.lts_rsvd.diagnostics.distances import Distances, measure
from arraywise_plugins.lts_rsvd.diagnostics.mates import Mates
from arraywise_plugins.lts_rsvd.diagnostics.reasons import Flags
from arraywise_plugins.lts_rsvd.diagnostics.swaps import Swaps, swapped_samples
from arraywise_plugins.lts_rsvd.factors import Factors
from arraywise_plugins.lts_rsvd.scores import without_noise_of_majority
from arraywise_plugins.lts_rsvd.spread import Spread, cell_cutoff, median, row_medians
from arraywise_plugins.lts_rsvd.start.growth import Start
from arraywise_plugins.lts_rsvd.tall import Margin, Tall, pick


@dataclass(frozen=True)
class Judged:
    """The features or the samples of a finished fit."""

    fit: AxisFit
    noise: Spread
    distances: Distances
    members: Bools
    """Those whose markers define the score distance."""
    is_left_out: Bools
    allowance: Floats | float = 1.0
    """How much larger their residuals may be for having had no weight."""


@dataclass(frozen=True)
class Verdict:
    matrix: Matrix
    tall: Tall
    options: LtsOptions
    features: Judged
    samples: Judged
    factors: Factors
    typical_noise: float

    @classmethod
    def of(cls, matrix: Matrix, tall: Tall, start: Start, options: LtsOptions) -> "Verdict":
        fit, noise = start.fit, start.fit.basis.noise
        rows, columns = fit.rows(), fit.columns()
        left_out = minorities.left_out_patterns(start, len(rows.weight))
        strength = np.sqrt(rows.weight @ rows.markers**2 / max(rows.weight.sum(), 1e-12))
        sized, wide = columns._replace(markers=columns.markers * strength), tall.is_transposed
        cut = start.is_cut_short
        of_rows = measure(rows, tall.rows.usable, noise.typical, tall.floor, options, not wide, cut)
        floor = fit.relative_floor
        of_columns = measure(sized, tall.columns.usable, noise.typical, floor, options, wide, cut)
        # From here on a feature's scale has the units of the noise, and a sample's has none.
        if wide:
            rows = rows._replace(
                scale=rows.scale / noise.typical, distance=rows.distance / noise.typical
            )
            columns = columns._replace(scale=columns.scale * noise.typical)
        judged = (
            Judged(rows, noise, *of_rows, left_out.rows),
            Judged(columns, fit.column_noise, *of_columns, left_out.columns),
        )
        features, samples = judged[::-1] if wide else judged
        own, size = features.fit, strength + 1e-300 if wide else 1.0
        errors = own.scale / np.sqrt(own.freedom + fit.basis.terms.shape[1])
        markers = without_noise_of_majority(own.markers * size, features.members, errors) / size
        factors = Factors.of(
            own._replace(markers=markers), samples.fit, samples.members, tall, options
        )
        return cls(matrix, tall, options, features, samples, factors, noise.typical)

    @cached_property
    def noise(self) -> Floats:
        """Of each feature, in the units of the matrix."""
        return self.features.fit.scale * self.tall.features.unit

    @cached_property
    def column_markers(self) -> Floats:
        return self.factors.v * self.factors.d

    @cached_property
    def _levels_and_counts(self) -> tuple[Floats, Ints]:
        tall, unit = self.tall, self.factors.unit
        features = tall.features._replace(shift=tall.medians)
        if tall.is_transposed:
            parts = zip(*tall.blocks.map(_levels_and_counts, features), strict=True)
            levels, counts = map(np.concatenate, parts)
            return unit * levels, counts
        levels = _levels(tall.sample.T, features.take(tall.sampled))
        return unit * levels, tall.blocks.sum(_column_counts)

    @cached_property
    def level_bounds(self) -> Floats:
        rate = self.options.false_alarm_rate
        return reasons.level_bounds(self._levels_and_counts[0], self.factors.unit, rate)

    @cached_property
    def count_bounds(self) -> Floats:
        counts = self._levels_and_counts[1]
        return np.array([median(counts.astype(float)), reasons.fewest_values(counts)])

    @cached_property
    def _swaps(self) -> Swaps:
        levels = self._levels_and_counts[0] * (not self.options.scale)
        return swapped_samples(self.matrix, self.noise, levels)

    def _judge_cells(self, cutoff: float, context: Context) -> tuple[Floats, CellFlags]:
        """The standardised residuals, and the outlying cells."""
        matrix, samples, tall = self.matrix, self.samples, self.tall
        # A feature may be as noisy as it is; a sample only as noisy as a sound one can be.
        excess = np.maximum(
            samples.fit.scale / samples.allowance / samples.distances.orthogonal_cutoff, 1
        )
        excess[samples.is_left_out] = 1
        if tall.is_transposed:
            tall.blocks.assign(excess=excess)
            residuals = tall.blocks.collect(_sample_residuals, row_shape=(matrix.shape[0],)).T
            blocks, read = _side_by_side(matrix, residuals, context)
        else:
            residuals = tall.blocks.collect(_residuals, excess, row_shape=(len(excess),))
            blocks, read = tall.blocks, partial(_with_residuals, excess)
        blocks.assign(noise=self.noise, is_usable=tall.features.usable)
        loading = self._levels_and_counts[0]
        mates = Mates.find(blocks, self.factors, tall.medians, loading, samples.fit.distance)
        rule = CellRule(read, cutoff, mates, list(groups.members_of(matrix.groups).values()))
        return residuals, rule.apply(blocks, len(excess))

    def findings(self, context: Context) -> tuple[Findings, Bools]:
        """The flags with their reasons, what each component is, and then the outlying cells."""
        matrix, factors, features, samples = self.matrix, self.factors, self.features, self.samples
        cutoff = cell_cutoff(self.options.false_alarm_rate)
        residuals, cells = self._judge_cells(cutoff, context)
        is_loading = minorities.loading_components(factors, features.fit.weight > 0)
        row_markers = factors.u / factors.scale[:, None] * factors.d
        rows = self._flags(Flags(matrix, "rows"), features, row_markers)
        if cells.follows_groups is not None:
            for reason in ("noisy", "left-out pattern", "extreme"):
                rows.excuse(reason, cells.follows_groups)
        columns = self._sample_flags(residuals)

        # A marker's error: the noise, over the share of cells that are there to find it from.
        row_errors = features.fit.scale * factors.unit * _for_gaps(features.fit.freedom)
        column_errors = samples.fit.scale * self.typical_noise * factors.unit
        components, notes = minorities.describe_components(
            matrix,
            factors,
            minorities.minority_of(row_markers, row_errors),
            minorities.minority_of(
                self.column_markers, column_errors * _for_gaps(samples.fit.freedom)
            ),
            is_loading,
        )
        left_out: dict[Axis, Bools] = {"columns": samples.is_left_out, "rows": features.is_left_out}
        if described := minorities.describe_members(matrix, left_out):
            notes.append(
                f"At rank {len(factors.d)} there is no room for a pattern that a minority shares: "
                f"{described}. It stays in cleaned; a higher rank fits it."
            )
        if unsure := self._swaps.unsure:
            notes.append(
                f"The groups do not follow the samples' likeness in "
                f"{matrix.describe('columns', np.array(unsure))}. With so few samples, a batch "
                "does that as readily as a wrong label, so they are not flagged for it."
            )
        likeness = [self._swaps.likeness.get(i, "") for i in range(matrix.shape[1])]
        found = Findings(
            values={
                "cell_cutoff": cutoff,
                **features.distances.values("row"),
                **samples.distances.values("column"),
            },
            arrays={
                "noise": Array(self.noise, ("row",)),
                "loading": Array(self._levels_and_counts[0], ("column",)),
                "like_group": Array(np.array(likeness, object), ("column",)),
                "residuals": Array(residuals, ("row", "column")),
                "left_out_rows": Array(features.is_left_out, ("row",)),
                "left_out_columns": Array(samples.is_left_out, ("column",)),
                **features.distances.arrays("row"),
                **samples.distances.arrays("column"),
                **rows.arrays(),
                **columns.arrays(),
                **reasons.flag_table(columns, rows),
                **components,
            },
            notes=notes,
        )
        return found, cells.cells

    def _flags(self, flags: Flags, judged: Judged, markers: Floats) -> Flags:
        sound = markers[judged.members]
        least = self.typical_noise * self.factors.unit
        spread = np.array([sound.mean(axis=0), np.maximum(sound.std(axis=0), least)])
        flags.add_distances(judged.distances, markers, spread)
        flags.add(
            "left-out pattern",
            judged.is_left_out & flags.having("noisy"),
            lambda _: "it shares a pattern that has no component at this rank",
        )
        flags.excuse("noisy", judged.is_left_out)
        return flags

    def _sample_flags(self, residuals: Floats) -> Flags:
        matrix, (loading, counts) = self.matrix, self._levels_and_counts
        flags = self._flags(Flags(matrix, "columns"), self.samples, self.column_markers)
        flags.add_counts(counts, *self.count_bounds)
        flags.add_levels(loading, self.level_bounds)
        if not (members := groups.members_of(matrix.groups)):
            return flags
        is_sound = ~flags.having("few values")
        swapped, unsure = self._swaps
        flags.add(
            "unlike its group",
            np.isin(np.arange(len(counts)), list(swapped.keys() - unsure)) & is_sound,
            lambda i: f"it is labelled {(matrix.groups or ())[i]!r}, but is like {swapped[i]!r}",
        )
        deviations: dict[reasons.Reason, Floats] = {
            "few values": np.log(counts / self.count_bounds[0])[:, None],
            "unusual level": (loading - self.level_bounds[0])[:, None],
            "extreme": self.samples.distances.whitened,
        }
        if flags.having("noisy", "left-out pattern").any():
            some = np.nan_to_num(np.asarray(residuals[pick(self.tall.features.usable, 5000)]))
            deviations["noisy"] = deviations["left-out pattern"] = some.T
        for reason, points in deviations.items():
            flags.excuse(reason, groups.is_replicated(points, flags.having(reason), members))
        return flags


def _for_gaps(freedom: Floats) -> Floats:
    factors: Floats = np.sqrt((freedom.max() + 1) / (freedom + 1))
    return factors


def _residuals(block: Block, excess: Floats | float) -> Floats:
    residuals: Floats = block.state["residuals"] * excess
    return residuals


def _sample_residuals(block: Block) -> Floats:
    return _residuals(block, block.state["excess"][:, None])


def _with_residuals(excess: Floats | float, block: Block) -> tuple[Floats, Floats]:
    return block.values, _residuals(block, excess)


def _side_by_side(matrix: Matrix, residuals: Floats, context: Context) -> tuple[RowBlocks, Reader]:
    """Blocks of features with their residuals. A lazy array can reach them only as values."""
    if not isinstance(residuals, np.ndarray):
        both = Matrix(np.concatenate([matrix.values, residuals], axis=1))
        return context.row_blocks(both), _halves
    blocks = context.row_blocks(matrix)
    blocks.assign(residuals=residuals)
    return blocks, partial(_with_residuals, 1.0)


def _halves(block: Block) -> tuple[Floats, Floats]:
    values, residuals = np.hsplit(block.values, 2)
    return values, residuals


def _levels(samples: Floats, features: Margin) -> Floats:
    return row_medians((samples - features.shift) / features.unit)


def _levels_and_counts(block: Block, features: Margin) -> tuple[Floats, Ints]:
    return _levels(block.values, features), np.sum(block.values == block.values, axis=1)


def _column_counts(block: Block) -> Ints:
    counts: Ints = np.sum(block.values == block.values, axis=0)
    return counts
