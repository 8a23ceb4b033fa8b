"""From a matrix to the similarity that is searched."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from arraywise_core import Bools, Context, Floats, InputError, Ints
from arraywise_plugins.iclust import SimilarityOptions, TripletOptions
from arraywise_plugins.iclust.arrays import Singles, parts_of
from arraywise_plugins.iclust.information.bins import Sorted
from arraywise_plugins.iclust.information.counting import Binned
from arraywise_plugins.iclust.information.pairs import information_matrix
from arraywise_plugins.iclust.information.ranks import Ranks
from arraywise_plugins.iclust.search.sweeps import Similarity
from arraywise_plugins.iclust.similarity.correlation import UnitRows
from arraywise_plugins.iclust.similarity.graphs import (
    Links,
    Neighbourhoods,
    given_links,
    strip_of,
    tiles,
)
from arraywise_plugins.iclust.similarity.interactions import Interactions
from arraywise_plugins.iclust.similarity.neighbours import among, balanced, degrees, scaled
from arraywise_plugins.iclust.similarity.profiles import FEWEST_BINS, nats
from arraywise_plugins.jit import kernel

# Ranks of this many samples or fewer discard more than outliers and curves cost a correlation.
_MOST_SAMPLES_FOR_CORRELATION = 24
# With fewer samples, three bins miss synergy between high and low, so two are tried as well.
_AMPLE_SAMPLES = 150
# An item's own information would dwarf the rest: the mean of its largest links stands in for it.
_LINKS_IN_DIAGONAL = 10


@dataclass(frozen=True)
class Relations:
    """How the items relate. They are in an order of their own, whatever order they came in."""

    options: SimilarityOptions
    k: int | None
    kind: str
    """The option `similarity`, resolved."""
    order: Ints
    """Each item's row in the matrix that was given."""
    values: Floats
    """Profiles, or a square matrix in which larger is more similar."""
    links: Links
    around: Neighbourhoods | None = None
    """Unless the matrix is square."""
    centre: Floats | None = None
    """What was taken off each column."""
    interactions: Interactions | None = None

    @classmethod
    def of(
        cls, values: Floats, k: int | None, options: SimilarityOptions, context: Context
    ) -> "Relations":
        kind = kind_of(options, values)
        if options.input_kind != "profiles":
            order = np.argsort(np.nansum(np.sort(values), axis=1), kind="stable")
            square = values[np.ix_(order, order)]
            square *= -1 if kind == "distance" else 1
            return cls(options, k, kind, order, square, given_links(square, context))
        order = _own_order(values, kind == "information")
        values, centre = values[order], None
        if options.axis == "columns" and options.normalize and len(values) > 2:
            # The features' levels are common to all samples, and tell none from another.
            seen = np.count_nonzero(~np.isnan(values), axis=0)
            centre = np.nansum(values, axis=0) / np.maximum(seen, 1)
            values -= centre
        is_unsigned = kind == "information" and not options.normalize
        if is_unsigned and options.opposite == "apart":
            raise InputError(
                "plain information has no sign: `opposite='apart'` needs `normalize=True`",
                "opposite",
            )
        together = np.full(len(values), is_unsigned or options.opposite == "together")
        settings = centre is not None, options.is_exhaustive(len(values))
        around = Neighbourhoods.of(values, kind == "information", together, *settings)
        around = around.searched(np.arange(len(values)), context.rng(8), context.stream)
        links = around.links(np.arange(len(values)), context)
        interactions = None
        if isinstance(options, TripletOptions):
            interactions = Interactions.of(_binnings(values, options), options, context)
        return cls(options, k, kind, order, values, links, around, centre, interactions)

    @property
    def exhaustive(self) -> bool:
        return self.around is None or self.around.profiles.exhaustive

    def joining_opposites(self, together: Bools, context: Context) -> "Relations":
        """With these items linked to their mirror images too. No item can be linked after this."""
        if self.around is None:
            return self
        around = self.around._replace(together=together | self.around.together)
        if not len(rows := np.flatnonzero(together > self.around.together)):
            return replace(self, around=around._replace(candidates=None))
        both = Links.joined([self.links, around.links(rows, context)])
        source = np.arange(len(together))
        source[rows] = len(together) + np.arange(len(rows))
        links = self.links._replace(broad=both.broad[source], close=both.close[source])
        return replace(self, around=around._replace(candidates=None), links=links)

    @cached_property
    def synergy(self) -> tuple[Interactions, Floats] | None:
        """The triplets on the scale of the graph, and their share of each item's weight."""
        if self.interactions is None:
            return None
        has_pair = self.links.strongest[:, 0] >= 0
        bits = nats(self.links.strengths[:, 0].astype(np.float32)) / np.log(2)
        return self.interactions.balanced(np.where(has_pair, bits, 0))

    @cached_property
    def pairs(self) -> csr_array:
        """Symmetric, and with about the same weight for each item."""
        return balanced((weights := self.links.weights(self.k)) + weights.T)

    def graph(self, kept: Ints) -> csr_array:
        """For seeding: strong triplets are linked as if they were pairs."""
        graph = self.pairs
        if self.synergy is not None:
            rescaled, share = self.synergy
            if (links := rescaled.as_pairs()).nnz:
                links = scaled(balanced(links), share**0.5) * float(degrees(graph).mean())
                graph = balanced(scaled(graph, np.sqrt(1 - share)) + links)
        return _among(graph, kept)

    def similarity(self, kept: Ints, context: Context) -> tuple[Similarity, Interactions | None]:
        interactions = self.interactions
        if self.options.normalize:
            pairs = _among(self.pairs, kept)
            factors = np.full(len(kept), (len(kept) / (degrees(pairs).mean() or 1)) ** 0.5)
            if self.synergy is not None:
                interactions, share = self.synergy
                factors *= np.sqrt(1 - share[kept])
            pairs = scaled(pairs, factors)
        else:
            pairs = _every_pair(self._plain(kept, context))
        if interactions is not None:
            weight = 3 * len(kept) if self.options.normalize else 1
            interactions = interactions.among(kept, weight)
        triplets = interactions and interactions.triplets
        return Similarity.of(pairs, _diagonal(pairs), triplets, self.exhaustive), interactions

    def plain_strip(self, rows: Ints) -> Floats:
        """Some rows of the similarity before it is normalised. An unknown pair is a usual one."""
        if self.around is not None:
            return self.around.plain(strip_of(self.around.profiles, rows), rows).astype(float)
        return np.asarray(np.nan_to_num(self.values[rows] - self._usual, copy=False))

    @cached_property
    def _usual(self) -> float:
        return float(np.nanmean(self.values))

    def _plain(self, kept: Ints, context: Context) -> Floats | Singles:
        if self.around is None:
            return self.values[np.ix_(kept, kept)]
        profiles = self.around.profiles
        # The pairs and the interaction add up to the multi-information only on the same bins.
        binned = self.interactions.binnings[0] if self.interactions else profiles.binned
        if binned is None:
            some = profiles.take(kept)
            values = np.vstack([strip_of(some, rows) for rows in tiles(np.arange(len(kept)))])
            return np.abs(values, out=values) if self.options.opposite == "together" else values
        values = information_matrix(Binned.of(binned.codes[kept]), np.float32, context)
        if np.isnan(values).all():
            raise InputError(
                "too few samples to estimate plain information; leave `normalize` on, which works "
                "from three samples up",
                "normalize",
            )
        return np.nan_to_num(values, copy=False)


def kind_of(options: SimilarityOptions, values: Floats) -> str:
    kind: str = getattr(options, "similarity", "information")
    if kind != "auto":
        return kind
    samples = np.median(np.count_nonzero(~np.isnan(values), axis=1))
    is_linear = options.axis == "columns" or samples <= _MOST_SAMPLES_FOR_CORRELATION
    return "correlation" if is_linear and options.normalize else "information"


def _own_order(values: Floats, by_ranks: bool) -> Ints:
    """By content, and coarsely enough that a change of units leaves it as it is."""
    if by_ranks:
        keys = Ranks.of(values).level
    else:
        keys = np.rint(UnitRows.of(values).standardised() * 50).astype(np.int32)
    return np.argsort(keys.view(f"V{keys.shape[1] * keys.itemsize}").ravel(), kind="stable")


def _binnings(values: Floats, options: TripletOptions) -> list[Binned]:
    rows = Sorted.of(values)
    found = [Binned.of(rows.codes(rows.automatic_bins(3, FEWEST_BINS)))]
    if options.normalize and found[0].bins.max() > 2 and np.median(rows.counts) < _AMPLE_SAMPLES:
        found.append(Binned.of(rows.codes(np.full(len(values), 2))))
    return found


def _among(graph: csr_array, kept: Ints) -> csr_array:
    return graph if len(kept) == graph.shape[0] else balanced(among(graph, kept))


def _every_pair(values: Floats | Singles) -> csr_array:
    """Zeros included. An unknown pair gets the mean of the others."""
    items = len(values)
    is_pair = ~np.eye(items, dtype=bool)
    weights = values[is_pair].astype(np.float32, copy=False)
    if (unknown := np.isnan(weights)).any():
        weights[unknown] = np.nanmean(weights)
    columns = np.broadcast_to(np.arange(items, dtype=np.int32), values.shape)[is_pair]
    return csr_array((weights, columns, np.arange(items + 1) * (items - 1)), values.shape)


def _diagonal(pairs: csr_array) -> Floats:
    count = int(np.clip(pairs.shape[0] // 4, 1, _LINKS_IN_DIAGONAL))
    ends, _, weights = parts_of(pairs)
    return _means_of_largest(ends, weights, count)


@kernel
def _means_of_largest(ends: Ints, weights: Singles, count: int) -> Floats:
    means, kept = np.zeros(len(ends) - 1), np.empty(count, np.float32)
    for item in range(len(means)):
        kept[:] = -np.inf
        for at in range(ends[item], ends[item + 1]):
            if weights[at] > kept[-1]:
                place = count - 1
                while place and kept[place - 1] < weights[at]:
                    kept[place] = kept[place - 1]
                    place -= 1
                kept[place] = weights[at]
        known = min(count, ends[item + 1] - ends[item])
        means[item] = kept[:known].sum() / max(known, 1)
    return means
