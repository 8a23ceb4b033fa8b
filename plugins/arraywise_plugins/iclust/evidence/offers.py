"""Which modules an item is tried against."""

from collections.abc import Iterator

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.iclust.arrays import Positions, chunks
from arraywise_plugins.iclust.similarity.candidates import Stream, in_turn, likely_related
from arraywise_plugins.iclust.similarity.profiles import Profiles

# Of many profiles, an item is offered this many that go with or against it.
_OFFERED = 8
# An item has many neighbours but one module, so this search looks in far more cells.
_PROBES = 110


def offers(
    profiles: Profiles, rows: Ints, means: Profiles, seed: int = 0, stream: Stream = in_turn
) -> Iterator[tuple[Positions, Floats]]:
    """For one run of the rows after another: the means that each may belong to, and its statistic
    against those. They are all of the means, unless many and not to be searched exhaustively."""
    tasks: list[tuple[Ints, Positions | None]]
    if not len(rows):
        return iter([(np.empty((0, 1), np.int32), np.empty((0, 1)))])
    if means.exhaustive or means.size <= 4 * _OFFERED:
        tasks = [(rows[some], None) for some in chunks(len(rows), 8 * means.size)]
    else:
        rng = np.random.default_rng(seed)
        listed = likely_related(profiles, rows, means, _OFFERED, _PROBES, rng, stream).clip(0)
        tasks = [(rows[some], listed[some]) for some in chunks(len(rows), 8 * listed.shape[1])]
    return stream(_offered, tasks, profiles, means)


def _offered(
    task: tuple[Ints, Positions | None], profiles: Profiles, means: Profiles
) -> tuple[Positions, Floats]:
    rows, listed = task
    statistics = profiles.statistics(rows, means, listed)
    if listed is None:
        listed = np.broadcast_to(np.arange(means.size, dtype=np.int32), statistics.shape)
    return listed, statistics
