"""How fine the clusters are: two stay apart only if their own profiles pay for the distinction.

A member's evidence is the log likelihood ratio of its relation to the mean of the other members.
Two pieces are merged unless having a profile each adds more evidence than it costs to say which
member is in which: the trade-off of similarity against I(C;i), at the price that the samples set.
"""

import numpy as np
from scipy.special import xlogy

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.iclust.arrays import Positions, Singles, chunks, members_of
from arraywise_plugins.iclust.evidence.chance import SIGNIFICANCE, Members
from arraywise_plugins.iclust.search.pieces import numbered
from arraywise_plugins.iclust.similarity.cells import Cells
from arraywise_plugins.iclust.similarity.correlation import UnitRows, products_at
from arraywise_plugins.iclust.similarity.profiles import Profiles

# Cutting an even spread in two gains exactly what it costs, so a cut must gain this much more for
# each member of the smaller part: one bit.
_SURPLUS = np.log(2)
# The mean evidence of a larger piece is taken from this many members.
_MOST_MEMBERS_WEIGHED = 128
# A sample is noisy if members stray from their profiles there by this many times the usual
# variance, and it holds this share of all such variance.
_NOISY, _NOTABLE_SHARE = 1.5, 0.03
# A profile that correlates this well with another is part of a continuum.
_SHADES_INTO = 0.5
_PROBES = 8
# Batches add a few directions to white noise. Real residuals stand clear of it in dozens.
_STANDS_CLEAR, _MOST_SHARED, _MOST_WEIGHINGS = 1.15, 6, 5
_FEWEST_SAMPLES, _MEMBERS_FOR_SAMPLE, _AMPLE_MEMBERS = 8, 3, 2000


def merged(
    profiles: Profiles, labels: Ints, rng: np.random.Generator, may_mirror: Bools | None = None
) -> tuple[Ints, Floats]:
    """The new labels and each item's sign. With `may_mirror`, only those pieces are merged, each
    with its mirror image. Labels of -1 stay."""
    if labels.max() < 1:
        return labels, np.ones(len(labels))
    signs, members = np.ones(len(labels)), Members.of(profiles, np.ones(len(labels)))
    shuffled, direction = rng.permutation(len(labels)), 1 if may_mirror is None else -1
    lists = [shuffled[rows] for rows in members_of(labels[shuffled], labels.max() + 1)]
    sums, labels = members.sums(labels), labels.copy()
    is_open = np.ones(len(lists), bool) if may_mirror is None else may_mirror.copy()

    def evidence(pieces: Ints, wholes: Members) -> Floats:
        """Of each piece's members, for a profile whose sums include them."""
        some = [lists[piece][:_MOST_MEMBERS_WEIGHED] for piece in pieces.tolist()]
        rows, counts = np.concatenate(some), np.minimum(sizes[pieces], _MOST_MEMBERS_WEIGHED)
        whole = np.repeat(np.arange(len(pieces)), counts)
        statistics = profiles.paired_statistics(
            rows, lambda part: wholes.take(whole[part]).less(members.take(rows[part])).means
        )
        found = np.add.reduceat(statistics.clip(0) ** 2 / 2, np.cumsum(counts) - counts)
        return np.asarray(found * sizes[pieces] / counts)

    own, changed = np.zeros(len(lists)), np.flatnonzero(is_open)
    sizes, refused = np.array([*map(len, lists)]), set[tuple[int, int]]()
    while True:
        nearest = _nearest_pairs(sums, is_open, direction, profiles.exhaustive)
        listed = [pair for pair in dict.fromkeys(nearest) if pair not in refused]
        # Among thousands of pieces there is no time for a round to each that a large one takes in.
        if not (listed := _disjoint(listed) if profiles.exhaustive else listed):
            return numbered(labels), signs
        pairs = np.array(listed)
        pieces, others = np.append(changed, pairs), sums.take(pairs[:, ::-1].ravel())
        wholes = sums.take(pieces)
        wholes.scores[len(changed) :] += direction * others.scores
        wholes.seen[len(changed) :] += others.seen
        found = evidence(pieces, wholes)
        own[changed], joint = found[: len(changed)], found[len(changed) :].reshape(-1, 2)
        both, fewer = sizes[pairs].sum(axis=1), sizes[pairs].min(axis=1)
        cost = -xlogy(sizes[pairs], sizes[pairs] / both[:, None]).sum(axis=1)
        gains = (joint - own[pairs]).sum(axis=1) + cost + _SURPLUS * fewer
        gains += np.log(both / SIGNIFICANCE)
        refused |= {pair for pair, gain in zip(listed, gains, strict=True) if gain <= 0}
        taken: dict[int, list[Ints]] = {}
        for a, b in pairs[np.argsort(-gains / fewer, kind="stable")[: np.sum(gains > 0)]].tolist():
            if not profiles.exhaustive and sizes[a] < sizes[b]:
                a, b = b, a
            if is_open[a] and is_open[b] and b not in taken:
                sums.scores[a] += direction * sums.scores[b]
                sums.seen[a] += sums.seen[b]
                labels[lists[b]], signs[lists[b]] = a, direction
                is_open[a], is_open[b] = may_mirror is None, False
                taken.setdefault(a, [lists[a]]).append(lists[b])
        for a, parts in taken.items():
            lists[a] = rng.permutation(np.concatenate(parts))
            sizes[a] = len(lists[a])
        changed = np.array([*taken], np.int64)
        refused = {pair for pair in refused if pair[0] not in taken and pair[1] not in taken}


def merged_without_noisy_samples(
    profiles: Profiles, labels: Ints, rng: np.random.Generator
) -> Ints:
    """Merge again with noisy samples weighed down, since a module can be cut along one's noise.

    Each merge shows more of that noise, so this repeats while any are merged.
    """
    unit = profiles.rows
    weights = np.ones(unit.scores.shape[1])
    while labels.max() > 0:
        variances = _variances_about_profiles(profiles, labels)
        usual = max(np.median(variances), 1e-12)
        is_noisy = variances > max(_NOISY * usual, _NOTABLE_SHARE * variances.sum())
        if not is_noisy.any():
            break
        weights[is_noisy] *= np.sqrt(usual / variances[is_noisy])
        centres = unit.scores @ weights**2 / (~unit.gaps @ weights**2)
        profiles = profiles.alike(
            np.where(unit.gaps, np.nan, (unit.scores - centres[:, None]) * weights)
        )
        earlier, labels = labels.max(), merged(profiles, labels, rng)[0]
        if labels.max() == earlier:
            break
    return labels


def merged_without_shared_noise(profiles: Profiles, labels: Ints, rng: np.random.Generator) -> Ints:
    """Merge again with the few directions weighed down in which all members stray from their
    profiles. Unlabelled batches are such directions, and cut every module along them."""
    for _ in range(_MOST_WEIGHINGS):
        if labels.max() < 1 or (weighing := _against_shared_noise(profiles, labels)) is None:
            break
        unit = profiles.rows
        means = np.nan_to_num(Members.of(profiles, np.ones(len(labels))).sums(labels).means)
        # A gap would carry its share of those directions into the other samples.
        filled = np.where(unit.gaps, means[labels], unit.standardised())
        profiles = profiles.alike(np.where(unit.gaps, np.nan, filled @ weighing))
        labels = merged(profiles, labels, rng)[0]
    return labels


def _against_shared_noise(profiles: Profiles, labels: Ints) -> Singles | None:
    """If the residuals are white noise but for a few directions: what brings those down."""
    members, rows = Members.of(profiles, np.ones(len(labels))), np.flatnonzero(labels >= 0)
    samples = members.scores.shape[1]
    if samples < _FEWEST_SAMPLES or len(rows) < _MEMBERS_FOR_SAMPLE * samples:
        return None
    rows = rows[:: -(-len(rows) // (_AMPLE_MEMBERS + _MEMBERS_FOR_SAMPLE * samples))]
    own, means = members.take(rows), np.nan_to_num(members.sums(labels).means)[labels[rows]]
    means *= own.seen
    slopes = (own.scores * means).sum(axis=1) / np.maximum((means**2).sum(axis=1), 1e-9)
    residuals = (own.scores - slopes[:, None] * means).astype(float)
    variances, directions = (part[..., ::-1] for part in np.linalg.eigh(residuals.T @ residuals))
    # The edge of what white noise gives (Marchenko and Pastur, 1967), with some room.
    usual = max(np.median(variances), 1e-9)
    count = np.sum(variances > _STANDS_CLEAR * usual * (1 + np.sqrt(samples / len(rows))) ** 2)
    if not 0 < count <= min(samples // 4, _MOST_SHARED):
        return None
    # The pieces were cut along these directions, and show only part of the variance there.
    lost, shared = 1 - usual / variances[:count], directions[:, :count]
    return np.asarray(np.eye(samples) - shared * lost @ shared.T, np.float32)


def _variances_about_profiles(profiles: Profiles, labels: Ints) -> Floats:
    members, rows = Members.of(profiles, np.ones(len(labels))), np.flatnonzero(labels >= 0)
    means = members.sums(labels).means
    squares, counts = np.zeros((2, means.shape[1]))
    for part in chunks(len(rows), means.shape[1]):
        own = members.take(rows[part])
        squares += np.nansum(own.seen * (own.scores - means[labels[rows[part]]]) ** 2, axis=0)
        counts += own.seen.sum(axis=0)
    return np.asarray(squares / np.maximum(counts, 1))


def stands_alone(means: Profiles) -> Bools:
    """Whether a profile is unlike all the others, mirror images apart. The opposite phases of a
    cycle are not, and joining them would leave the cycle folded."""
    return np.asarray(~(_nearest_other(means.rows.scores, 1, means.exhaustive)[1] >= _SHADES_INTO))


def has_opposite(means: Profiles) -> Bools:
    return np.asarray(_nearest_other(means.rows.scores, -1, means.exhaustive)[1] > _SHADES_INTO)


def nearest_profiles(queries: Singles, scores: Singles, count: int, exhaustive: bool) -> Positions:
    if exhaustive:
        return Cells.whole(scores, False).nearest(queries, count)
    # The same profiles must give the same answer, or merging would never run out of pairs to try.
    cells = Cells.of(scores, len(queries), False, np.random.default_rng(0))
    return cells.nearest(queries, count, _PROBES)


def _nearest_other(scores: Singles, direction: int, exhaustive: bool) -> tuple[Ints, Singles]:
    """The profile most like each, or most like its mirror image, and how like; or -1 and NaN."""
    queries = np.float32(direction) * scores
    first, second = nearest_profiles(queries, scores, 2, exhaustive).T
    others = np.where(first == np.arange(len(scores)), second, first)
    return others.astype(np.int64), products_at(queries, scores, others[:, None])[:, 0]


def _nearest_pairs(
    sums: Members, is_open: Bools, direction: int, exhaustive: bool
) -> list[tuple[int, int]]:
    """Each piece with the one whose profile is most like its own, the closest pairs first."""
    if len(pieces := np.flatnonzero(is_open)) < 2:
        return []
    scores = UnitRows.of(sums.take(pieces).means).scores
    others, correlations = _nearest_other(scores, direction, exhaustive)
    order = np.argsort(-correlations, kind="stable")[: np.sum(others >= 0)]
    return [(a, b) for a, b in np.sort(np.column_stack([pieces, pieces[others]]))[order].tolist()]


def _disjoint(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """A large piece is the nearest of many, and can take in only one of them in a round."""
    kept, used = [], set[int]()
    for pair in pairs:
        if used.isdisjoint(pair):
            kept.append(pair)
            used.update(pair)
    return kept
