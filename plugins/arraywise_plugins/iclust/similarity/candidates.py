"""In a large table, the few others that each row is compared with.

Rows that rise or fall together have near scores. If one is a curved function of the other, its
scores are near a cosine wave over the other's bins instead: the information of a table is about
half the sum of the squared correlations between such waves (Lancaster, 1958). So each row is
looked up by its scores and by its first waves, with either sign.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraywise_core import Ints
from arraywise_plugins.iclust.arrays import Positions, Singles, by_chunks
from arraywise_plugins.iclust.similarity.cells import Cells
from arraywise_plugins.iclust.similarity.profiles import Profiles
from arraywise_plugins.jit import frozen, kernel

Stream: TypeAlias = Callable[..., Iterator[Any]]
"""`Context.stream`, or `in_turn` within work that is already parallel."""

BACKGROUND = 128
"""An item's last candidates are drawn at random. They give its mean and its far links."""
# How many cells a search probes, and how many rows it keeps. A curved relation counts only if it
# is strong, and is then easy to find.
_STRAIGHT_PROBES, _CURVED_PROBES = 20, 6
_STRAIGHT_KEPT, _CURVED_KEPT = 20, 6
_HIGHEST_WAVE = 4
# The search misses some of an item's nearest. Most of those have found it, or one of its nearest.
_FOLLOWED, _MOST_FINDERS = 5, 16
_QUERIES_IN_TASK = 1 << 15


def in_turn(function: Callable[..., Any], items: Iterable[Any], *shared: Any) -> Iterator[Any]:
    return (function(item, *shared) for item in items)


class Candidates(NamedTuple):
    found: Positions
    """What the searches gave for each item, and then the items that found it; -1 for none."""
    followed: Positions
    """The nearest of those."""
    shuffled: Positions

    @classmethod
    def of(
        cls,
        profiles: Profiles,
        decorrelated: Singles,
        rows: Ints,
        rng: np.random.Generator,
        stream: Stream,
    ) -> "Candidates":
        """For these `rows`."""
        cells = Cells.of(decorrelated, len(rows), True, rng)
        close = _search(cells, decorrelated[rows], _STRAIGHT_KEPT, _STRAIGHT_PROBES, stream)
        del cells
        near = np.hstack(
            [
                close,
                likely_related(
                    profiles, rows, profiles, _STRAIGHT_KEPT, _STRAIGHT_PROBES, rng, stream
                ),
            ]
        )
        found = np.full((profiles.size, near.shape[1] + _MOST_FINDERS), -1, np.int32)
        found[rows, : near.shape[1]] = near
        # The first that a search gives is the item itself.
        nearest = np.add.outer(np.arange(1, _FOLLOWED + 1), [0, _STRAIGHT_KEPT]).ravel()
        followed = np.ascontiguousarray(found[:, nearest])
        _add_finders(frozen(followed), near.shape[1], found)
        return cls(found, followed, rng.permutation(profiles.size).astype(np.int32))

    def of_rows(self, rows: Ints) -> Positions:
        """No item is listed twice or for itself: -1 stands in those places."""
        first = self.followed[rows]
        second = np.where(first[:, :, None] < 0, -1, self.followed[first]).reshape(len(rows), -1)
        # Successive items share most of their background, which so stays in the cache.
        background = self.shuffled.take(rows[:, None] + np.arange(BACKGROUND), mode="wrap")
        columns = np.hstack([self.found[rows], second, background])
        _strike_repeats(frozen(rows), len(self.found), columns)
        return columns


def likely_related(
    profiles: Profiles,
    rows: Ints,
    others: Profiles,
    count: int,
    probes: int,
    rng: np.random.Generator,
    stream: Stream,
) -> Positions:
    """For each of the rows, `count` others that go with or against it, and then some that may be
    curved functions of it, or it of them. There may be repeats, and -1."""
    found, highest = [], 1
    if others.binned is not None:
        bins = np.median(others.binned.bins[: others.size])
        highest = int(np.clip(bins - 1, 1, _HIGHEST_WAVE))
    for theirs in range(1, highest + 1):
        cells = Cells.of(_wave(others, np.arange(others.size), theirs), len(rows), True, rng)
        # The second waves of both show a ring.
        for own in range(1, (highest if theirs == 1 else 2 if theirs == 2 else 1) + 1):
            effort = (count, probes)
            if own + theirs > 2:
                effort = (min(count // 2, _CURVED_KEPT), _CURVED_PROBES)
            found.append(_search(cells, _wave(profiles, rows, own), *effort, stream))
    return np.hstack(found)


def _wave(profiles: Profiles, rows: Ints, number: int) -> Singles:
    """Unit rows: cos(number pi u) at the middle u of each cell's bin. The scores are the first."""
    if number == 1 or (binned := profiles.binned) is None:
        return profiles.rows.scores[rows]

    def unit(part: slice) -> Singles:
        codes, step = binned.codes[rows[part]], np.float32(number * np.pi) / binned.bins[rows[part]]
        seen = codes >= 0
        wave = np.cos((codes + np.float32(0.5)) * step[:, None]) * seen
        wave -= seen * (wave.sum(axis=1) / seen.sum(axis=1, dtype=np.float32).clip(1))[:, None]
        # With too few bins for this wave, what is left is rounding error.
        return np.asarray(wave / np.linalg.norm(wave, axis=1, keepdims=True).clip(0.01))

    return by_chunks(unit, len(rows), binned.codes.shape[1])


def _search(cells: Cells, queries: Singles, count: int, probes: int, stream: Stream) -> Positions:
    tasks = np.array_split(queries, -(-len(queries) // _QUERIES_IN_TASK))
    return np.vstack(list(stream(_nearest, tasks, cells, count, probes)))


def _nearest(queries: Singles, cells: Cells, count: int, probes: int) -> Positions:
    return cells.nearest(queries, count, probes)


@kernel
def _add_finders(followed: Positions, first: int, found: Positions) -> None:
    """Those that rank an item highest come first."""
    filled = np.full(len(found), first)
    for rank in range(followed.shape[1]):
        for finder in range(len(followed)):
            item = followed[finder, rank]
            if item >= 0 and filled[item] < found.shape[1]:
                found[item, filled[item]] = finder
                filled[item] += 1


@kernel
def _strike_repeats(rows: Ints, items: int, columns: Positions) -> None:
    last_listed_for = np.full(items, -1, np.int32)
    for at in range(len(rows)):
        last_listed_for[rows[at]] = at
        for place in range(columns.shape[1]):
            other = columns[at, place]
            if other >= 0:
                if last_listed_for[other] == at:
                    columns[at, place] = -1
                last_listed_for[other] = at
