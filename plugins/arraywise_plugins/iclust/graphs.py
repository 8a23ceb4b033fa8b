"""The pairwise similarity s(i, j) that is clustered, as a sparse symmetric graph."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array, vstack

from arraywise_core import Context, Floats
from arraywise_plugins.iclust.arrays import Singles
from arraywise_plugins.iclust.lanes import TILE
from arraywise_plugins.iclust.neighbours import balanced, broad_links, close_links
from arraywise_plugins.iclust.profiles import Profiles

T = TypeVar("T")

# Close neighbours count half once their correlation is this many standard errors from 0. Below
# that, which rows are closest is mostly chance.
_CLOSE_Z = 5.0
_CLOSE_WEIGHT = 0.7


def strips(
    function: Callable[..., T], items: int, stage: str, context: Context, *shared: Any
) -> Iterator[T]:
    """`function(rows, *shared)` for each tile of rows, in order."""
    tiles = [slice(start, min(start + TILE, items)) for start in range(0, items, TILE)]
    for rows, found in zip(tiles, context.stream(function, tiles, *shared), strict=True):
        context.progress(stage, rows.stop / items)
        yield found


class BroadGraphs(NamedTuple):
    apart: csr_array
    """Opposite rows are unrelated."""
    together: csr_array
    """Sign is ignored."""
    strongest: Floats
    """Each row's strongest relation of either sign, from 0 to 1."""


def broad_graphs(profiles: Profiles, context: Context) -> BroadGraphs:
    found = strips(_broad_strip, len(profiles.scores), "similarity", context, profiles)
    apart, together, strongest = zip(*found, strict=True)
    graphs = context.map(_symmetric, [apart, together])
    return BroadGraphs(graphs[0], graphs[1], np.concatenate(strongest).astype(float))


def _broad_strip(rows: slice, profiles: Profiles) -> tuple[csr_array, csr_array, Singles]:
    strip = profiles.strengths(rows)
    np.fill_diagonal(strip[:, rows], 0)
    apart = broad_links(strip, rows.start)
    np.abs(strip, out=strip)
    return apart, broad_links(strip, rows.start), strip.max(axis=1)


def given_graph(values: Floats, sign: int, context: Context) -> csr_array:
    """From a matrix of similarities, or with a sign of -1 of distances."""
    # The matrix is already here, and sending it to workers would cost more than ranking it.
    low, high = np.nanmin(values), np.nanmax(values)
    links = []
    for start in range(0, len(values), TILE):
        strip = (values[start : start + TILE] - low) * (sign / ((high - low) or 1))
        links.append(broad_links(strip.astype(np.float32), start))
        context.progress("similarity", start / len(values))
    return _symmetric(links)


def _symmetric(links: list[csr_array]) -> csr_array:
    graph = vstack(links, format="csr")
    return balanced(graph + graph.T)


def close_graph(profiles: Profiles, together: bool, context: Context) -> csr_array:
    """Links between rows that are each among the other's nearest, beyond chance."""
    shared = profiles.decorrelated(), profiles.counts, together
    found = strips(_close_strip, len(profiles.scores), "neighbours", context, *shared)
    links, confidence = (vstack(part, format="csr") for part in zip(*found, strict=True))
    return _CLOSE_WEIGHT * balanced(links * links.T) * (confidence * confidence.T).sqrt()


def _close_strip(
    rows: slice, scores: Singles, counts: Floats, together: bool
) -> tuple[csr_array, csr_array]:
    strip = scores[rows] @ scores.T
    if together:
        np.abs(strip, out=strip)
    links = close_links(strip, rows.start)
    row, column = links.tocoo().coords
    samples = np.minimum(counts[rows][row], counts[column])
    z = np.arctanh(strip[row, column].clip(0, 0.99)) * np.sqrt(samples)
    confidence = (1 / (1 + np.exp(_CLOSE_Z - z))).astype(np.float32)
    return links, csr_array((confidence, links.indices, links.indptr), links.shape)
