"""What the samples add to every feature, and is taken out first: batches, depth and uneven noise.

Chance is a feature's values shuffled among the samples, which takes the samples to be alike. So

    x[i, j] = mean[i] + batch[i, b(j)] + level(j, mean[i]) + rest[i, j] / weight[j]

is fitted, and only the rest is clustered. The levels and weights stay at 0 and 1 unless
the bulk of the features shows otherwise.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Floats, Ints, Matrix
from arraywise_core.matrix import Names
from arraywise_plugins.differential.levels import sample_levels
from arraywise_plugins.iclust.arrays import by_chunks
from arraywise_plugins.iclust.noise import ExcessNoise

_FEWEST_FEATURES, _MOST_FEATURES, _FEWEST_SAMPLES = 100, 4000, 4
# Levels whose spread is less than this share of a feature's own do not relate features.
_NOTABLE_LEVELS = 0.15
# Depth moves all features alike. Levels are real responses if over 12% of the features ignore them,
# or if a usual slope on them is off by a tenth, and by as much as when 30% respond in step.
_MOST_DISSENTING, _SLOPE_TOLERANCE, _OVER_NOISE = 0.12, 0.1, 2.5
_FEATURES_FOR_PATTERNS, _OVER_PATTERNS = 1000, 2.5
# On a log scale low counts follow depth less, so levels are found in strata of abundance.
_MOST_STRATA, _FEWEST_IN_STRATUM = 10, 200
_BACKFITS, _REWEIGHINGS = 10, 3
# From here on a sample's own noise outweighs all of a usual sample, and is scaled down to it.
_NOISY = 1.2
# The bulk is noise if this much of a usual sample cannot be predicted from the others.
_MOSTLY_NOISE, _MOST_WEIGHT = 0.75, 3.0


@dataclass(frozen=True)
class Nuisance:
    """Each part has an entry for each sample, or is None if there is nothing to take out."""

    batches: Ints | None = None
    groups: Ints | None = None
    """With batches: what they must not take away."""
    abundances: Floats | None = None
    levels: Floats | None = None
    """For features of each of the `abundances`."""
    weights: Floats | None = None

    @classmethod
    def of(cls, matrix: Matrix, values: Floats, by_information: bool) -> tuple["Nuisance", Ints]:
        """Also the samples that are too aberrant to be used."""
        found, batches = cls(), _numbered(matrix.batches or ())
        if batches.max(initial=0):
            groups = _numbered(matrix.groups or ("",) * len(batches))
            found = cls(batches, groups)
            values = found.removed(values)
        excess, some = ExcessNoise.of(values, by_information), _some_rows(values)
        if _are_levelled(np.where(excess.is_aberrant, np.nan, some), found.spent):
            levels = cls(None, None, *_levels_by_abundance(some))
            found = replace(found, abundances=levels.abundances, levels=levels.levels)
            some = levels.removed(some)
            excess = ExcessNoise.of(some, by_information)
        if excess.least.max() > _NOISY:
            some[:, excess.is_aberrant] = np.nan
            found = replace(
                found, weights=_weights(some[~np.isnan(some).all(axis=1)], by_information)
            )
        return found, np.flatnonzero(excess.is_aberrant)

    @classmethod
    def stored(cls, arrays: Mapping[str, NDArray[Any]]) -> "Nuisance":
        return cls(*(arrays.get(f"nuisance/{field.name}") for field in fields(cls)))

    @property
    def state(self) -> dict[str, NDArray[Any]]:
        return {f"nuisance/{name}": part for name, part in vars(self).items() if part is not None}

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.batches is not None:
            notes.append(
                "Each feature's differences between the batches were taken out, but for those that "
                "the groups explain."
            )
        if self.levels is not None:
            notes.append(
                "Nearly all features follow the samples' overall levels, as with unequal depth or "
                "loading. Those levels were taken out."
            )
        if self.weights is not None:
            notes.append("The samples differ in their noise, and were weighed to even it out.")
        return notes

    def removed(self, values: Floats) -> Floats:
        """Each row needs a value."""
        if not self.state:
            return values
        return by_chunks(lambda rows: self._removed(values[rows]), *values.shape)

    def _removed(self, values: Floats) -> Floats:
        values = self.without_batches(values)
        if self.levels is not None and self.abundances is not None:
            values = less_levels(values, _levels_of(values, self.abundances, self.levels))
        if self.weights is not None:
            shares = ~np.isnan(values) * self.weights**2
            means = np.nansum(values * shares, axis=1) / shares.sum(axis=1)
            values = means[:, None] + (values - means[:, None]) * self.weights
        return values

    @property
    def spent(self) -> int:
        """The degrees of freedom that the batches take."""
        if self.batches is None or self.groups is None:
            return 0
        design = [np.eye(labels.max() + 1)[labels] for labels in (self.groups, self.batches)]
        return int(np.linalg.matrix_rank(np.hstack(design)) - design[0].shape[1])

    def with_chance_batches(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """Puts back what noise alone gives the batches. Without that, the two values of a pair
        are mirror images, and shuffling them gives a few sharp patterns instead of noise."""
        if self.batches is None:
            return rows
        noise = np.where(np.isnan(rows), np.nan, rng.normal(size=rows.shape))
        rest = self.without_batches(noise)
        scales = np.nanstd(rows, axis=1) / np.nanstd(rest, axis=1).clip(1e-6)
        return np.asarray(rows + scales[:, None] * (noise - rest))

    def without_batches(self, values: Floats) -> Floats:
        """By backfitting. The groups go first, and so keep whatever either could explain."""
        if self.batches is None or self.groups is None:
            return values
        seen, filled, effects = ~np.isnan(values), np.nan_to_num(values), np.zeros(values.shape)

        def means(cells: Floats, labels: Ints) -> Floats:
            members = np.eye(labels.max() + 1)[labels]
            return np.asarray(((seen * cells) @ members / np.maximum(seen @ members, 1))[:, labels])

        for _ in range(_BACKFITS if self.groups.any() else 1):
            effects = means(filled - means(filled - effects, self.groups), self.batches)
        return values - effects


def _numbered(labels: Names) -> Ints:
    """Samples that are alone in their class count as one class with the unlabelled."""
    _, classes, sizes = np.unique(np.array(labels, str), return_inverse=True, return_counts=True)
    is_shared = (sizes[classes] > 1) & (np.array(labels, str) != "")
    return np.unique(np.where(is_shared, classes, -1), return_inverse=True)[1]


def _levels_of(rows: Floats, abundances: Floats, levels: Floats) -> Floats:
    means = np.nanmean(rows, axis=1)
    shares = [np.interp(means, abundances, one) for one in np.eye(len(levels))]
    return np.asarray(np.transpose(shares) @ levels)


def less_levels(rows: Floats, levels: Floats) -> Floats:
    """Zero counts would all be put in the order of the levels. So a row of mostly zeros is left as
    it is, and in others they are spread over their step by a hash of the row."""
    least = np.nanmin(rows, axis=1, keepdims=True)
    is_least = rows == least
    ties = is_least.sum(axis=1, keepdims=True)
    if ties.max() == 1:
        return rows - levels
    above = np.min(rows, axis=1, keepdims=True, where=rows > least, initial=np.nanmax(rows))
    keys = np.random.default_rng(0).integers(2**63, size=(2, rows.shape[1]), dtype=np.uint64)
    hashes = np.argsort(rows, axis=1, kind="stable").astype(np.uint64) @ keys[0]
    # Rows of low counts often repeat, and would be spread alike.
    order = np.lexsort((np.nansum(rows, axis=1), hashes))
    repeats = np.arange(len(rows)) - np.searchsorted(hashes[order], hashes[order])
    hashes[order] += repeats.astype(np.uint64) * keys[0, 0]
    spread = (hashes[:, None] * keys[1] / 2.0**64 - 0.5) * (above - least) * (is_least & (ties > 1))
    is_sparse = 2 * ties > np.sum(~np.isnan(rows), axis=1, keepdims=True)
    return np.where(is_sparse, rows, rows + spread - levels)


def _weights(rows: Floats, by_information: bool) -> Floats | None:
    """Noisy samples are scaled down to a usual one. Where the bulk is noise, quiet ones go up."""
    weights = None
    for _ in range(_REWEIGHINGS if len(rows) >= _FEWEST_FEATURES else 0):
        least, ratios = ExcessNoise.of(Nuisance(weights=weights).removed(rows), by_information)
        if least.max() <= (_NOISY if weights is None else 1):
            break
        is_uneven = least > 1
        if np.median(ratios[ratios > 0]) > _MOSTLY_NOISE:
            is_uneven |= (ratios > 0) & (ratios < 1)
        weights = (1 if weights is None else weights) / np.where(is_uneven, ratios, 1)
        weights = np.minimum(weights, _MOST_WEIGHT)
    return None if weights is None else weights / weights.max()


def _some_rows(values: Floats) -> Floats:
    """At even steps of abundance, whatever order they came in."""
    means = by_chunks(lambda rows: np.nanmean(values[rows], axis=1), *values.shape)
    return values[np.argsort(means, kind="stable")[:: -(-len(means) // _MOST_FEATURES)]]


def _levels_by_abundance(rows: Floats) -> tuple[Floats, Floats]:
    """`rows` ascend. Modules that each have their own mean are no range of abundance."""
    means = np.nanmean(rows, axis=1)
    steps = np.diff(np.quantile(means, np.linspace(0.05, 0.95, 19)))
    is_range = steps.sum() > max(5 * steps.max(), 2 * np.median(np.nanstd(rows, axis=1)))
    count = np.clip(len(rows) // _FEWEST_IN_STRATUM, 1, _MOST_STRATA if is_range else 1)
    abundances = np.array([np.median(part) for part in np.array_split(means, count)])
    return abundances, np.array([sample_levels(part) for part in np.array_split(rows, count)])


def _are_levelled(rows: Floats, spent: int) -> bool:
    """Whether the levels are notable, and all but a few features follow them alike."""
    rows = rows[
        np.ix_(np.sum(~np.isnan(rows), axis=1) >= _FEWEST_SAMPLES, ~np.isnan(rows).all(axis=0))
    ]
    if len(rows) < _FEWEST_FEATURES:
        return False
    centred = rows - np.nanmean(rows, axis=1, keepdims=True)
    some = slice(None, None, -(-len(rows) // _FEATURES_FOR_PATTERNS))
    if not _exceed_the_patterns(np.nan_to_num(centred[some])):
        return False
    levels = _levels_of(rows, *_levels_by_abundance(rows))
    spreads = np.nanstd(rows - levels, axis=1)
    # Copies of one row would leave only rounding error to be clustered.
    if np.median(spreads) <= 1e-6 * np.nanstd(centred):
        return False
    is_notable = np.nanstd(levels, axis=1) > _NOTABLE_LEVELS * spreads
    if is_notable.mean() < 0.25 or _slopes_differ(centred[some], levels[some], spent):
        return False
    # The average of some modules looks like a level too, but leaves the other features as they are.
    # This is the slope of the likelihood, at the most that is allowed, in their share.
    ratios = np.log(spreads.clip(1e-300) / np.nanstd(rows, axis=1).clip(1e-300))
    odds = np.expm1(np.minimum((np.sum(~np.isnan(rows), axis=1) - 1) * ratios, 50))
    return bool(np.mean(odds / (1 + _MOST_DISSENTING * odds)) <= 0)


def _exceed_the_patterns(centred: Floats) -> bool:
    """The mean of K equal modules looks like a level, with just the variance of each direction in
    which they differ. Levels must have clearly more than the strongest such direction."""
    rest = centred - (levels := centred.mean(axis=0))
    sds = rest.std(axis=1, keepdims=True).clip(1e-300)
    variances = np.linalg.svd(rest / sds, compute_uv=False) ** 2 / rest.size
    # The edge of what white noise gives (Marchenko and Pastur, 1967).
    noise = np.median(variances) * (1 + np.sqrt(min(rest.shape) / max(rest.shape))) ** 2
    pattern = max(variances[0] - noise, 0) * np.median(sds) ** 2
    return bool(levels.var() > _OVER_PATTERNS * pattern)


def _slopes_differ(centred: Floats, levels: Floats, spent: int) -> bool:
    """Whether the rest varies more along the levels than in a usual other direction. The rows are
    pooled, since in few samples none can show alone that its slope is not 1."""
    levels = np.where(np.isnan(centred), np.nan, levels)
    levels = np.nan_to_num(levels - np.nanmean(levels, axis=1, keepdims=True))
    rest, squares = np.nan_to_num(centred) - levels, np.sum(levels**2, axis=1).clip(1e-300)
    slopes = np.sum(rest * levels, axis=1) / squares
    rest -= slopes[:, None] * levels
    usual = np.linalg.svd(rest, full_matrices=False)[2][: max(rest.shape[1] - 2 - spent, 1)]
    noise = np.quantile(np.median((rest @ usual.T) ** 2, axis=0), 0.5, method="lower") / squares
    return bool(np.mean(slopes**2 > np.maximum(_OVER_NOISE * noise, _SLOPE_TOLERANCE**2)) > 0.5)
