"""What relates features without being a module: an aberrant sample, and wild cells.

Shuffling takes the samples to be alike, and merging takes the noise to be Gaussian. One sample or
one cell that is far out can outweigh all the others in either.
"""

import numpy as np
from scipy.special import bdtrc

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.iclust.arrays import Singles, chunks
from arraywise_plugins.iclust.evidence.chance import SIGNIFICANCE, Members
from arraywise_plugins.iclust.evidence.merging import merged, nearest_profiles
from arraywise_plugins.iclust.information.ranks import Ranks
from arraywise_plugins.iclust.similarity.correlation import UnitRows
from arraywise_plugins.iclust.similarity.profiles import Profiles

# With fewer, the other samples cannot say what one of them should be.
_FEWEST_SAMPLES = 6
# A sample is aberrant if what the others cannot predict of it is this many times the whole
# departure of a usual sample, and holds this share of the variance.
_ABERRANT, _NOTABLE_SHARE = 1.6, 0.03
# Sizes are taken at this quantile of the features, so that a module which responds in one sample
# alone does not count. The log of that quantile has this standard error for one feature.
_BULK, _BULK_ERROR = 0.25, 1.8
# The lower quartile of the size of Gaussian noise is 0.28 of the upper. Past this, and with this
# share of the features on each side, they have gone up and down in two groups.
_HOLLOW, _LEAST_ON_SIDE = 0.4, 0.05
# A cell is wild at this many times the sd of the rest of its row about a profile.
_WILD = 3.5
# More of a module than this, if wild in the same sample, are a response of their own.
_MOST_WILD_SHARE = 0.05
# Wild cells split small pieces from a module; and the rest of such a row follows it this closely.
_PARENT_OVER_PIECE, _FOLLOWS = 2, 0.7
# Of very many pieces, the parent is looked for among this many of the nearest.
_PARENTS_TRIED = 32


def aberrant_samples(values: Floats, by_information: bool) -> Bools:
    """Those that are shifted or noisy in nearly all features, in a way that no others share."""
    least, ratios = excess_noise(values, by_information)
    return np.asarray((least > _ABERRANT) & (ratios**2 > _NOTABLE_SHARE * np.count_nonzero(ratios)))


def excess_noise(values: Floats, by_information: bool) -> tuple[Floats, Floats]:
    """What the others cannot predict of each sample, over the whole departure of a usual one: a
    lower bound, and the estimate. Both are 0 where that cannot be told."""
    rows = UnitRows.of(Ranks.of(values).normal_scores() if by_information else values)
    scores, samples = rows.standardised().astype(float), rows.scores.shape[1]
    counts, least, ratios = (~rows.gaps).sum(axis=0), np.zeros(samples), np.zeros(samples)
    if len(used := np.flatnonzero(counts > samples)) < _FEWEST_SAMPLES:
        return least, ratios
    scores, gaps = scores[:, used], rows.gaps[:, used]
    scores -= ~gaps * (scores.sum(axis=1) / np.maximum((~gaps).sum(axis=1), 1))[:, None]
    # Each sample is regressed on the others, with no intercept, so a shift stays unexplained.
    # The rows sum to 0, which `centring` keeps from explaining everything.
    centring = np.eye(len(used)) - 1 / len(used)
    precision = centring @ np.linalg.solve(scores.T @ scores + np.eye(len(used)), centring)
    residuals = scores @ (precision * centring.diagonal() / precision.diagonal())
    unexplained, whole = (
        np.nanquantile(np.where(gaps, np.nan, np.abs(part)), _BULK, axis=0)
        for part in (residuals, scores)
    )
    ratios[used] = unexplained / max(np.median(whole), 1e-12)
    least[used] = ratios[used] * np.exp(-2 * _BULK_ERROR / np.sqrt(counts[used]))
    # In ranks, noise looks just like two groups.
    for sample in np.flatnonzero((least > 1) & (not by_information)).tolist():
        least[sample] *= not _has_two_groups(values[~rows.gaps[:, sample]], sample)
    return least, ratios


def _has_two_groups(values: Floats, sample: int) -> bool:
    """As when features were chosen for their response at one point of a time course."""
    departures = values[:, sample] - np.nanmean(values, axis=1)
    lower, upper = np.quantile(np.abs(departures), [0.25, 0.75])
    rising = np.mean(departures > 0)
    return bool(lower > _HOLLOW * upper and min(rising, 1 - rising) > _LEAST_ON_SIDE)


def merged_without_wild_cells(profiles: Profiles, labels: Ints, rng: np.random.Generator) -> Ints:
    """Merge again without the wild cells of small pieces: the members of a module that happen to
    have one in the same sample look like a module of their own."""
    scores = np.where(profiles.rows.gaps, np.nan, profiles.rows.scores)
    while labels.max() > 0 and (wild := _wild_cells(profiles, labels)).any():
        scores[wild] = np.nan
        profiles = profiles.alike(scores)
        earlier, labels = labels.max(), merged(profiles, labels, rng)[0]
        if labels.max() == earlier:
            break
    return labels


def _wild_cells(profiles: Profiles, labels: Ints) -> Bools:
    """Of the pieces in which most members follow a larger piece but for one cell."""
    members, sizes = Members.of(profiles, np.ones(len(labels))), np.bincount(labels[labels >= 0])
    means, samples = UnitRows.of(members.sums(labels).means), members.scores.shape[1]
    if profiles.exhaustive:
        near = np.argsort(-means.scores @ means.scores.T, axis=1)
    else:
        near = nearest_profiles(means.scores, means.scores, _PARENTS_TRIED, False).astype(np.int64)
    is_larger = (near >= 0) & (sizes[near] >= _PARENT_OVER_PIECE * sizes[:, None])
    parents = near[np.arange(len(near)), is_larger.argmax(axis=1)]
    rows = np.flatnonzero((labels >= 0) & np.asarray(is_larger.any(axis=1))[labels])
    wild = np.zeros(members.scores.shape, bool)
    if not len(rows):
        return wild
    pieces, where, is_wild = labels[rows], np.zeros(len(rows), np.int64), np.zeros(len(rows), bool)
    for part in chunks(len(rows), 4 * samples):
        parent = means.take(parents[pieces[part]])
        seen = ~(profiles.rows.gaps[rows[part]] | parent.gaps)
        where[part], is_wild[part] = _wildest(members.scores[rows[part]], parent.scores, seen)
    cells = pieces * samples + where
    alike = np.bincount(cells, is_wild).astype(np.int64)[cells]
    by_chance = bdtrc(alike - 1, (sizes + sizes[parents])[pieces], _MOST_WILD_SHARE)
    is_wild &= by_chance > SIGNIFICANCE / samples
    is_wild &= (np.bincount(pieces, is_wild, len(sizes)) >= sizes / 2)[pieces]
    wild[rows[is_wild], where[is_wild]] = True
    return wild


def _wildest(rows: Singles, profile: Singles, seen: Bools) -> tuple[Ints, Bools]:
    """The cell of each row that is furthest from a line on the profile, by its externally
    studentised residual, and whether it is wild while the others follow the profile."""
    y, x = (UnitRows.of(np.where(seen, part, np.nan)).scores for part in (rows, profile))
    counts, place = seen.sum(axis=1), np.arange(len(rows))
    residuals = y - (x * y).sum(axis=1, keepdims=True) * x
    leverages = 1 / np.maximum(counts, 1)[:, None] + x**2
    squares = residuals**2 / np.maximum(1 - leverages, 1e-6)
    where, largest = squares.argmax(axis=1), squares.max(axis=1)
    is_far = largest * (counts - 3) > _WILD**2 * ((residuals**2).sum(axis=1) - largest)
    rest = np.where(seen, y, np.nan)
    rest[place, where] = np.nan
    return where, is_far & (counts >= _FEWEST_SAMPLES) & (UnitRows.of(rest).paired(x) > _FOLLOWS)
