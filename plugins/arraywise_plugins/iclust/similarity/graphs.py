"""The links of each item: broad ones that hold a cluster together, and close ones that cut it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import expit

from arraywise_core import Bools, Context, Floats, Ints
from arraywise_plugins.iclust.arrays import Positions, Singles
from arraywise_plugins.iclust.information.lanes import TILE
from arraywise_plugins.iclust.similarity.candidates import BACKGROUND, Candidates, Stream
from arraywise_plugins.iclust.similarity.correlation import products_at
from arraywise_plugins.iclust.similarity.neighbours import broad_links, nearest
from arraywise_plugins.iclust.similarity.profiles import Profiles, nats

# A close link weighs its information times exp(-rank / 8), up to a rank where little is left.
_CLOSE_SCALE, _CLOSE_RANKS = 8, 32
# It counts half once its correlation is this many standard errors from 0. Below that, which rows
# are closest is mostly chance.
_CLOSE_Z = 5.0
# They serve to cut finely, so their weight beside the broad links grows with k, to par at this k.
_FINE_K = 70
# For the finest modules they outweigh the broad links.
_FINEST_WEIGHT = 1.5
_STRONGEST_OF_ITEM = 3
# Candidates lack most of the far, light links, so this many are thinned no more than 128 of all.
_BROAD_LINKS_LISTED, _CLOSE_RANKS_LISTED = 36, 16
_LISTED_ROWS_IN_TILE = 2048
# A pair that shares half the samples, and at least this many, is not held back for its gaps.
_ENOUGH_SHARED = 10


class Links(NamedTuple):
    """From some of the items, to all."""

    broad: csr_array
    close: csr_array
    strongest: Ints
    """The few items that each is most strongly related to, strongest first; -1 for none."""
    strengths: Floats
    """Those relations, with their signs."""

    @classmethod
    def joined(cls, parts: list["Links"]) -> "Links":
        broad, close, strongest, strengths = zip(*parts, strict=True)
        graphs = vstack(broad, format="csr"), vstack(close, format="csr")
        return cls(*graphs, np.vstack(strongest), np.vstack(strengths))

    def weights(self, k: int | None) -> csr_array:
        """For k clusters, or without k for the finest."""
        return self.broad + np.float32(min(k / _FINE_K, 1) if k else _FINEST_WEIGHT) * self.close


class Neighbourhoods(NamedTuple):
    """All that it takes to link any item, without the others' links."""

    profiles: Profiles
    decorrelated: Singles
    together: Bools
    """The items for which a mirror image is as near as a copy."""
    spreads: Singles | None = None
    """For samples: the sd of each about the features' means, over the largest."""
    signals: Singles | None = None
    """For samples: the variance of each without its noise, as its nearest others show it."""
    candidates: Candidates | None = None
    """Unless every pair is compared."""

    @classmethod
    def of(
        cls,
        values: Floats,
        by_information: bool,
        together: Bools,
        are_samples: bool,
        exhaustive: bool,
    ) -> "Neighbourhoods":
        profiles = Profiles.of(values, by_information, exhaustive)
        if not are_samples:
            return cls(profiles, profiles.decorrelated(), together)
        spreads = np.sqrt(np.nansum(values**2, axis=1) / np.maximum(profiles.rows.counts, 1))
        spreads = (spreads / (spreads.max() or 1)).astype(np.float32)
        found, signals = cls(profiles, np.empty((0, 0), np.float32), together, spreads), []
        for rows in tiles(np.arange(len(values))):
            strip = found.plain(strip_of(profiles, rows), rows)
            signals.append(
                np.take_along_axis(strip, nearest(strip, rows, 2, False), 1).mean(axis=1)
            )
        return found._replace(signals=np.concatenate(signals))

    def plain(self, strengths: Singles, rows: Ints) -> Singles:
        """What the links are ranked by, written over the strengths: for samples, a covariance."""
        blind = self.together[rows]
        strengths[blind] = np.abs(strengths[blind])
        if self.spreads is not None:
            strengths *= self.spreads[rows, None] * self.spreads
        return strengths

    def searched(self, rows: Ints, rng: np.random.Generator, stream: Stream) -> "Neighbourhoods":
        """Ready to link these items."""
        if self.profiles.exhaustive:
            return self
        found = Candidates.of(self.profiles, self.decorrelated, rows, rng, stream)
        return self._replace(candidates=found)

    def tiles(self, rows: Ints) -> Iterator[Ints]:
        return tiles(rows, TILE if self.candidates is None else _LISTED_ROWS_IN_TILE)

    def links(self, rows: Ints, context: Context) -> Links:
        parts, linked = [], 0
        for part in context.stream(links_of_tile, self.tiles(rows), self):
            parts.append(part)
            linked += len(part.strongest)
            context.progress("similarity", linked / len(rows))
        return Links.joined(parts)


def tiles(rows: Ints, size: int = TILE) -> Iterator[Ints]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def strip_of(profiles: Profiles, rows: Ints, columns: Positions | None = None) -> Singles:
    samples = profiles.rows.scores.shape[1]
    enough = max(samples / 2, min(samples, _ENOUGH_SHARED))
    return profiles.strengths(rows, profiles, np.full(len(rows), enough), columns)


def links_of_tile(rows: Ints, around: Neighbourhoods) -> Links:
    if around.candidates is not None:
        return _links_among(around.candidates.of_rows(rows), rows, around)
    strip, blind = strip_of(around.profiles, rows), around.together[rows]
    strongest = nearest(strip, rows, _STRONGEST_OF_ITEM, around.signals is None)
    strengths = np.take_along_axis(strip, strongest, axis=1).astype(float)
    strip = around.plain(strip, rows)
    if around.signals is not None:
        # This ranks by the distance between signals, so samples at the mean are near each other.
        strip -= around.signals / 2
        return Links(broad_links(strip, rows), _none(strip), strongest, strengths)
    close = around.decorrelated[rows] @ around.decorrelated.T
    close[blind] = np.abs(close[blind])
    others = nearest(close, rows, min(_CLOSE_RANKS, strip.shape[1] - 1), False)
    r = np.take_along_axis(close, others, axis=1)
    close_links = _close_links(r, others, rows, around.profiles.rows.counts)
    return Links(broad_links(strip, rows), close_links, strongest, strengths)


def _links_among(columns: Positions, rows: Ints, around: Neighbourhoods) -> Links:
    """As if the table held only an item's candidates."""
    # No column of these strips is the item's own.
    own, chosen = rows + columns.shape[1], columns.shape[1] - BACKGROUND

    def best(strip: Singles, count: int, by_size: bool) -> tuple[Singles, Ints]:
        places = nearest(strip, own, count, by_size)
        values, others = (np.take_along_axis(part, places, axis=1) for part in (strip, columns))
        return np.where(places < 0, 0, values), np.where(places < 0, -1, others)

    strip = strip_of(around.profiles, rows, columns)
    strengths, strongest = best(strip, _STRONGEST_OF_ITEM, True)
    links = broad_links(around.plain(strip, rows), own, _BROAD_LINKS_LISTED, chosen).tocoo()
    ends = links.row, columns[links.row, links.col]
    broad = csr_array((links.data, ends), (len(rows), around.profiles.size))
    near = np.ascontiguousarray(columns[:, :chosen])
    close = around.plain(products_at(around.decorrelated[rows], around.decorrelated, near), rows)
    r, others = best(close, _CLOSE_RANKS_LISTED, False)
    close_links = _close_links(r, others.clip(0), rows, around.profiles.rows.counts)
    return Links(broad, close_links, strongest, strengths.astype(float))


def _none(strip: Singles) -> csr_array:
    return csr_array(strip.shape, dtype=np.float32)


def _close_links(r: Singles, others: Ints, rows: Ints, counts: Floats) -> csr_array:
    r = r.clip(0, 0.99)
    weights = nats(r) * np.exp(-np.arange(r.shape[1]) / _CLOSE_SCALE)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-20)
    z = np.arctanh(r) * np.sqrt(np.minimum(counts[rows, None], counts[others]))
    weights *= expit(z - _CLOSE_Z)
    ends = np.arange(len(rows) + 1, dtype=np.int32) * r.shape[1]
    entries = weights.astype(np.float32).ravel(), others.astype(np.int32).ravel(), ends
    return csr_array(entries, (len(rows), len(counts)))


def given_links(similarities: Floats, context: Context) -> Links:
    # The matrix is already here, and sending it to workers would cost more than ranking it.
    low, high = np.nanmin(similarities), np.nanmax(similarities)
    parts = []
    for rows in tiles(np.arange(len(similarities))):
        strip = ((similarities[rows] - low) / ((high - low) or 1)).astype(np.float32)
        strongest = nearest(strip, rows, _STRONGEST_OF_ITEM, False)
        strengths = similarities[rows[:, None], strongest]
        parts.append(Links(broad_links(strip, rows), _none(strip), strongest, strengths))
        context.progress("similarity", rows[-1] / len(similarities))
    return Links.joined(parts)
