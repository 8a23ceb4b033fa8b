"""Swapped tubes: samples that are unlike their own group, and like another.

A batch that cuts across the groups looks the same. But a swap leaves the other labels right, so a
sample is accused only if the labels fit the data better than shuffled ones do.
"""

from math import comb
from typing import NamedTuple

import numpy as np

from arraywise_core import Floats, Ints, Matrix
from arraywise_plugins.lts_rsvd.diagnostics.groups import members_of, row_quantiles
from arraywise_plugins.lts_rsvd.spread import row_medians
from arraywise_plugins.lts_rsvd.tall import pick

# A feature tells two groups apart if they differ by this many deviations within groups. A sample is
# swapped if at least this share, and this number, of such features put it in the other group.
_APART, _MOST_VOTES, _FEWEST_VOTES = 4.0, 0.8, 8
# On those features together, at most two samples, or this share, may stray from their own group by
# so much of the difference. If more do, the labels just do not describe the samples.
_MOST_ASTRAY, _STEP = 0.15, 0.3
# From this size on, one sample hardly moves its group's median.
_LARGE_GROUP = 6
_MOST_CELLS, _FEWEST_FEATURES = 300_000, 500
# The most chance that shuffled labels would fit as well: the split between the two groups, which
# few data sets have by accident; or all the groups, in all the features.
_CHANCE_OF_SPLIT, _CHANCE_OF_ALL = 0.1, 0.05
_SHUFFLES = 399


class Swaps(NamedTuple):
    likeness: dict[int, str]
    """The samples that are like another group, each with that group."""
    unsure: list[int]
    """Those of them that a batch explains as well as a wrong label."""


def swapped_samples(matrix: Matrix, noise: Floats, levels: Floats) -> Swaps:
    """`noise` is each feature's, and `levels` each sample's, in the units of the matrix."""
    if len(groups := members_of(matrix.groups)) < 2:
        return Swaps({}, [])
    rows = pick(noise > 0, max(_MOST_CELLS // matrix.shape[1], _FEWEST_FEATURES))
    values = np.asarray(matrix.values[rows]) - levels
    for members in members_of(matrix.batches).values():
        values[:, members] -= row_medians(values[:, members])[:, None]
    columns = list(groups.values())
    strays = _strays(values, noise[rows], columns)
    moves = list(strays.values())
    unsure = [
        sample
        for sample, (own, other) in strays.items()
        if _chance_of_split(
            len(columns[own]),
            len(columns[other]),
            moves.count((own, other)),
            moves.count((other, own)),
        )
        > _CHANCE_OF_SPLIT
    ]
    if unsure and _chance_of_all(values, columns) <= _CHANCE_OF_ALL:
        unsure = []
    return Swaps({i: list(groups)[other] for i, (_, other) in strays.items()}, sorted(unsure))


def _chance_of_split(size: int, other_size: int, leaving: int, joining: int) -> float:
    """Fisher's exact test of two labels against the two kinds of sample that the data show."""
    kind, total = size - leaving + joining, size + other_size
    overlaps = range(size - leaving, min(size, kind) + 1)
    return 2 * sum(comb(size, k) * comb(other_size, kind - k) for k in overlaps) / comb(total, kind)


def _chance_of_all(values: Floats, groups: list[Ints]) -> float:
    """A permutation test of the labels."""
    values = values[:, np.concatenate(groups)]
    values = np.nan_to_num(values - row_medians(values)[:, None])
    values -= values.mean(axis=1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-300
    sizes, rng = np.array([len(members) for members in groups]), np.random.default_rng(0)
    design = np.repeat(np.diag(sizes**-0.5), sizes, axis=0)
    # How well each group stands apart, in the features in which it does so best.
    scores = np.array(
        [
            np.square(np.square(np.square(values @ labels))).sum(axis=0)
            for labels in (design, *(rng.permutation(design) for _ in range(_SHUFFLES)))
        ]
    )
    # Fisher's combination of their ranks, so that one strong contrast does not hide the others.
    evidence = -np.log(_share_as_large(scores)).sum(axis=1)
    return float(_share_as_large(evidence)[0])


def _share_as_large(scores: Floats) -> Floats:
    shares: Floats = np.mean(scores >= scores[:, None] * (1 - 1e-9), axis=1)
    return shares


def _strays(values: Floats, noise: Floats, groups: list[Ints]) -> dict[int, tuple[int, int]]:
    """The samples that are like another group, each with the numbers of its own and of that one.

    A sample is held out, and the features that tell its group from another one vote on it.
    """
    centres = np.array([_centre(values[:, members]) for members in groups])
    deviations = np.hstack(
        [values[:, members] - centres[k, :, None] for k, members in enumerate(groups)]
    )
    within = np.hypot(noise, row_quantiles(np.abs(deviations), 0.7))
    found = {}
    for index, members in enumerate(groups):
        for place, sample in enumerate(members):
            own, unsure = centres[index], within
            if len(members) < _LARGE_GROUP:
                mates = values[:, np.delete(members, place)]
                own = _centre(mates)
                unsure = np.fmax(within, row_quantiles(np.abs(mates - own[:, None]), 1))
            gaps, deviation = centres - own, values[:, sample] - own
            votes = (np.abs(gaps) > _APART * unsure) & ~np.isnan(deviation)
            against = np.sum(votes & (deviation * gaps > gaps**2 / 2), axis=1)
            is_like = against >= np.maximum(_MOST_VOTES * votes.sum(axis=1), _FEWEST_VOTES)
            is_like[index] = False
            if not is_like.any():
                continue
            distances = row_medians(np.abs(deviation - gaps)[:, votes[is_like].any(axis=0)])
            other = int(np.argmin(np.where(is_like, distances, np.inf)))
            # The votes are not independent: replicates may differ in just these features together.
            steps = row_medians((deviations[votes[other]] / gaps[other, votes[other], None]).T)
            if np.sum(np.abs(steps) > _STEP) > max(2, _MOST_ASTRAY * len(steps)):
                continue
            hosts = groups[other]
            if not _bears_its_label(values[:, [sample, *hosts]] - own[:, None], unsure):
                found[int(sample)] = index, other
    return found


def _bears_its_label(deviations: Floats, unsure: Floats) -> bool:
    """Whether the first sample sides with its own group twice as often as its hosts do.

    `deviations` are from that group's centre. A swapped sample is just another replicate of its
    hosts. One that shares only a batch with them still has its own group's response.
    """
    gaps = row_medians(deviations)[:, None]
    votes = np.abs(gaps) > _APART * unsure[:, None]
    sides = np.sum(votes & (deviations * gaps < _STEP * gaps**2), axis=0)
    # One of the hosts may be the other tube of the swap.
    return bool(sides[0] >= 2 * np.sort(sides[1:])[-2] + _FEWEST_VOTES)


def _centre(values: Floats) -> Floats:
    """Each row's median, if it has replicates to take it from."""
    is_known = np.count_nonzero(values == values, axis=1) >= min(2, values.shape[1])
    return np.where(is_known, row_medians(values), np.nan)
