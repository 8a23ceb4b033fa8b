"""Wild cells, which relate features without being a module.

Merging takes the noise to be Gaussian, and one cell that is far out can outweigh all the others.
"""

import numpy as np
from scipy.special import bdtrc

from arraywise_core import Bools, Ints
from arraywise_plugins.iclust.arrays import Singles, chunks
from arraywise_plugins.iclust.evidence.chance import SIGNIFICANCE, Members
from arraywise_plugins.iclust.evidence.merging import merged, nearest_profiles
from arraywise_plugins.iclust.similarity.correlation import UnitRows
from arraywise_plugins.iclust.similarity.profiles import Profiles

# With fewer, the other cells cannot say what one of them should be.
_FEWEST_SAMPLES = 6
# A cell is wild at this many times the sd of the rest of its row about a profile.
_WILD = 3.5
# More of a module than this, if wild in the same sample, are a response of their own.
_MOST_WILD_SHARE = 0.05
# Wild cells split small pieces from a module; and the rest of such a row follows it this closely.
_PARENT_OVER_PIECE, _FOLLOWS = 2, 0.7
# Of very many pieces, the parent is looked for among this many of the nearest.
_PARENTS_TRIED = 32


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
