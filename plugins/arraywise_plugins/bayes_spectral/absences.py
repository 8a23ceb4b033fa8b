"""Features that are missing from a whole set of samples.

Such a feature was *lost* there, which says nothing of its level, or is *off*, far below its level
elsewhere, or is absent by chance. A gap's chance of being off comes from its group, its block, or
its feature's number of gaps, with priors by empirical Bayes, and its sd is that of the mixture.
A lowered fill is a discovery to any later test, so fills move only where the gaps alone make that
discovery, against other splits of the samples (Tusher, Tibshirani and Chu 2001).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Bools, Context, Floats, Ints, Matrix
from arraywise_plugins.bayes_spectral.gaps import Sample
from arraywise_plugins.missingness import Missingness
from arraywise_plugins.missingness.blocks import absent_blocks, find_blocks, from_labels, members_of
from arraywise_plugins.missingness.patterns import (
    additive_fit,
    integrate,
    log_erratic,
    posterior_of,
    thinning,
)

# The likelihood holds several copies of a block of rows.
_CELLS_AT_ONCE = 1 << 16
# The shares of the gaps outside found blocks at which off becomes possible, and as likely as lost.
_ORDINARY_SHARES = (0.04, 0.1)
# Any large matrix has this many features whose gaps the curve fits badly.
_MISFITS = 3


class Off(NamedTuple):
    """A value that is off lies an exponential amount below `level`, with root mean square `sd`."""

    level: float
    sd: float
    splits: int = 20
    certainty: float = 0.95
    """One minus the false discovery rate at which fills move, and the coverage that sd aims at."""
    least_erratic: float = 0.0
    """The share of erratic features that this test allows for, even if the fit found none."""
    striking: float = 1e-3
    margin: float = 2.0
    """The groups need this many times more absences with a chance below `striking` than any other
    split has. Runs share quirks, which crowd into a few splits and hardly move the mean of all."""

    @classmethod
    def of(cls, values: Floats) -> "Off":
        seen = values[:: thinning(values)]
        seen = seen[~np.isnan(seen)] if not np.isnan(seen).all() else values[~np.isnan(values)]
        low, first, last = np.quantile(seen, [0.01, 0.16, 0.84])
        # It is below the lowest values by the mean of a half-normal with their sd. Nothing says
        # how much further, and features differ from each other by about `last - first`.
        level = low - (last - first) / np.sqrt(2 * np.pi)
        return cls(float(level), float(last - first), least_erratic=0.005)


class Patterns(NamedTuple):
    """`Missingness` under the additive fit, which is known before any form is fitted."""

    missingness: Missingness
    offsets: Floats
    off_share: float
    """The prior chance that what looks like a loss, or is erratic, is off."""
    erratic: float
    """The share of the features whose number of gaps has nothing to do with their level."""

    @classmethod
    def fit(
        cls,
        matrix: Matrix,
        off: Off,
        sample: Sample | None = None,
        is_censored: bool = False,
        per_feature: bool = False,
    ) -> "Patterns | None":
        """None if nothing can be lost or off. `matrix` has features in rows."""
        sample = sample or Sample.of(matrix)
        values, at_random = sample.every(thinning(sample.values))
        missed, batches = np.isnan(values) & ~at_random, matrix.batches
        levels, offsets = additive_fit(values)
        if batches is None:
            # The gaps of low features can drown those that tell several baits apart.
            is_high = levels > np.median(levels)
            block = max(find_blocks(missed), find_blocks(missed[is_high]), key=np.max)
        else:
            block = from_labels(batches)[0]
        if not missed.any() or not (block.max() >= 0 or matrix.groups or is_censored):
            return None
        mean = levels[:, None] + offsets
        found = Missingness.of_blocks(values, mean, 0.0, missed, block, batches is None)
        if matrix.groups and not len(found.loss_rate):
            # Features that are off must not pass for the clumps that chance makes.
            group = from_labels(matrix.groups)[0]
            apart = Missingness.of_blocks(values, mean, 0.0, missed, group, False)
            found = replace(found, detection=apart.detection, clumping=apart.clumping)
        others = missed - (lost := found.lost(missed, mean))
        ratio, erratic = found.against_erratic(values, offsets, others), 0.01
        for _ in range(30):
            erratic = max(posterior_of(erratic, ratio).sum() - _MISFITS, 0) / len(ratio)
        # A value that is off goes missing only if the samples miss low values. If they do, the two
        # accounts give the same gaps and have equal odds.
        samples = np.arange(len(block))
        missed_if_off = found.detection.below(samples, samples, np.array(off.level)).mean()
        # In plexed data nearly all gaps fill blocks; in a pull-down many ordinary ones do not.
        # The median sample speaks for them, as a failed run has such gaps under either account.
        ordinary = max(np.median(others.mean(axis=0)), 1e-9)
        most = np.interp(ordinary / (ordinary + lost.mean()), _ORDINARY_SHARES, [0, 0.5])
        if per_feature:
            # Such limits miss all that is off. They also empty blocks of low samples, but those
            # losses are under 0.7 times as common (as simulated) in features with few other gaps.
            other_gaps = others.sum(axis=1).round()
            real = lost[other_gaps <= np.median(other_gaps)].mean() / max(lost.mean(), 1e-9)
            missed_if_off, erratic = np.interp(real, [0.7, 0.9], [0, 0.5]), 0.0
        return cls(found, offsets, min(missed_if_off, most) * _may_be_conditions(matrix), erratic)


@dataclass(frozen=True)
class Absences:
    """Each table has features in rows, and a last column of zeros for samples with -1."""

    block: Ints
    in_block: Bools
    lost: Floats
    group: Ints
    in_group: Bools
    erratic: Floats
    """For each feature, the chance of that. So is the next, of being off where it is absent."""
    chance_off: Floats
    moves: Floats
    """How much of the way to `off.level` its fills go there."""
    off_share: float
    off: Off

    BY_FEATURE = ("in_block", "lost", "in_group", "erratic", "chance_off", "moves")

    @classmethod
    def of(
        cls, matrix: Matrix, patterns: Patterns | None, off: Off, context: Context
    ) -> "Absences":
        count, size = matrix.shape
        if patterns is None:
            none, table, zeros = np.full(size, -1), np.zeros((count, 1)), np.zeros(count)
            return cls(none, table > 0, table, none, table > 0, zeros, zeros, zeros, 0.0, off)
        group = from_labels(matrix.groups)[0] if matrix.groups else np.full(size, -1)
        splits = [group, *_other_splits(group, off.splits)]
        blocks = context.row_blocks(matrix, max(_CELLS_AT_ONCE // size, 1))
        parts = blocks.map(_find, patterns, splits, matrix.batches is not None, off.least_erratic)
        *tables, erratic, by_chance = map(np.concatenate, zip(*parts, strict=True))
        in_block, lost, in_group = (np.pad(table, [(0, 0), (0, 1)]) for table in tables)
        moves = 1 - _false_discovery_rates(by_chance)
        own, *others = np.count_nonzero(by_chance < np.log(off.striking), axis=0)
        # A count may be two Poisson sds higher. Models with no `least_erratic` predate that.
        most = (most := max(others, default=0)) + 2 * np.sqrt(most) * (off.least_erratic > 0)
        moves *= (moves >= off.certainty) & (own >= off.margin * most)
        chance_off = np.maximum(_chance_off(in_group, np.exp(by_chance[:, 0])), moves)
        block, share = patterns.missingness.block, patterns.off_share
        return cls(block, in_block, lost, group, in_group, erratic, chance_off, moves, share, off)

    def adjust(
        self, features: Ints, samples: Ints, at_random: Bools, fills: Floats, variance: Floats
    ) -> tuple[Floats, Floats]:
        """The fills and variances of these gaps, allowing that they may be off."""
        if not (self.in_group.any() or self.off_share):
            return fills, variance
        group, lost = self.group[samples], self.lost[features, self.block[samples]]
        is_absent, sd = self.in_group[features, group], self.off.sd
        doubt = self.off_share * (lost + (1 - lost) * self.erratic[features] * (group < 0))
        chance = np.maximum(is_absent * self.chance_off[features], doubt)
        # What is less likely than an interval's own misses should not widen it.
        chance *= (chance > 1 - self.off.certainty) & ~at_random
        drop = np.maximum(fills - self.off.level, 0)
        moved = drop * self.moves[features] * (is_absent & ~at_random)
        if_off = (drop - moved) ** 2 + np.sqrt(2) * (drop - moved) * sd + sd**2
        return fills - moved, variance + chance * if_off + (1 - chance) * moved**2


def _may_be_conditions(matrix: Matrix) -> bool:
    """Whether the blocks are found from the gaps, or are batches that the groups do not cross."""
    if matrix.batches is None or matrix.groups is None:
        return matrix.batches is None
    pairs = set(zip(matrix.batches, matrix.groups, strict=True))
    return len(pairs) in (len(set(matrix.batches)), len(set(matrix.groups)))


def _other_splits(group: Ints, count: int) -> list[Ints]:
    """Shuffled labels that keep the fewest groups together."""
    members, rng = members_of(group), np.random.default_rng(0)
    shuffled = [rng.permutation(group) for _ in range(3 * count * members.any())]
    sizes = members.sum(axis=0)
    shuffled.sort(key=lambda split: np.sum(members_of(split).T @ members == sizes))
    return shuffled[:count]


def _find(
    block: Block, patterns: Patterns, splits: list[Ints], has_batches: bool, least_erratic: float
) -> tuple[Bools, Floats, Bools, Floats, Floats]:
    """The absences from blocks, their chances of being losses, the absences from groups, the
    chances of being erratic, and for each split the log chance of a feature's absences from its
    groups, given its other cells."""
    missed, (model, offsets, _, erratic) = np.isnan(block.values), patterns
    if block.at_random is not None:
        missed &= ~block.at_random
    mean = np.add.outer(*additive_fit(block.values, offsets))
    in_block, by_chance = model.absences(missed, mean)
    lost = in_block * posterior_of(model.loss_rate, by_chance)
    lost_cells = lost @ members_of(model.block).T
    ratio = model.against_erratic(block.values, offsets, missed - lost_cells)
    absent = [absent_blocks(missed, split) for split in splits]
    logs_by_split = np.zeros((len(missed), len(splits)))
    if len(rows := np.flatnonzero(np.hstack(absent).any(axis=1))):
        logs, gaps = model.cell_logs(missed[rows], mean[rows], 0.0), missed[rows]
        counted, prior = 1 - has_batches * lost_cells[rows], max(erratic, least_erratic)

        def log_chance(cells: Floats) -> Floats:
            by_curve = integrate(np.einsum("kij,ij->ki", logs, cells)) + np.log1p(-prior)
            if_erratic = log_erratic(cells * gaps, ~gaps) + np.log(prior + 1e-300)
            return np.asarray(np.logaddexp(by_curve, if_erratic))

        whole = log_chance(counted)
        for number, split in enumerate(splits):
            present = 1 - absent[number][rows] @ members_of(split).T
            logs_by_split[rows, number] = whole - log_chance(counted * present)
    return in_block, lost, absent[0], posterior_of(erratic, ratio), logs_by_split


def _chance_off(in_group: Bools, by_chance: Floats) -> Floats:
    """Each set of groups switches off its own share of the features, which is found by EM."""
    chance: Floats = in_group.max(axis=1).astype(float)
    rows = np.flatnonzero(chance)
    kind = np.unique(in_group[rows], axis=0, return_inverse=True)[1]
    for _ in range(30):
        share = np.bincount(kind, chance[rows])[kind] / (len(chance) + 1)
        chance[rows] = posterior_of(share, by_chance[rows] + 1e-100)
    return chance


def _false_discovery_rates(logs: Floats) -> Floats:
    """Of calling each feature off with all that are less likely: how many the other splits give, or
    chance gives if that is more (Benjamini and Hochberg 1995), over how many the groups give."""
    own, others = logs[:, 0], np.sort(logs[:, 1:], axis=None)
    order = np.argsort(own)
    by_splits = np.searchsorted(others, own[order] + 1e-9, "right") / max(logs.shape[1] - 1, 1)
    expected = np.maximum(by_splits, len(own) * np.exp(own[order]))
    rates = np.empty(len(own))
    rates[order] = np.minimum.accumulate((expected / np.arange(1, len(own) + 1))[::-1])[::-1]
    return np.minimum(rates, 1)
