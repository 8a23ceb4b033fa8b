"""From a matrix to what is searched: the similarity, its spectrum, and the number of clusters."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from arraywise_core import Context, Floats, InputError
from arraywise_plugins.iclust import PairSimilarityOptions, SimilarityOptions, TripletOptions
from arraywise_plugins.iclust.arrays import Singles
from arraywise_plugins.iclust.choices import Opposite, choose_k, clearer_side
from arraywise_plugins.iclust.counting import Binned
from arraywise_plugins.iclust.graphs import broad_graphs, close_graph, given_graph
from arraywise_plugins.iclust.information import information_matrix
from arraywise_plugins.iclust.interactions import Interactions
from arraywise_plugins.iclust.neighbours import balanced, degrees, scaled
from arraywise_plugins.iclust.profiles import FEWEST_BINS, Profiles
from arraywise_plugins.iclust.ranks import Ranks
from arraywise_plugins.iclust.spectrum import MOST_VECTORS, Spectrum
from arraywise_plugins.iclust.sweeps import Similarity, Triplets

# With a gap this wide at k, the clusters need no help from close neighbours.
_DECISIVE_GAP = 0.16
# With fewer samples, three bins miss synergy between high and low, so two are tried as well.
_AMPLE_SAMPLES = 150
# An item's own information would dwarf the rest: the mean of its largest links stands in for it.
_LINKS_IN_DIAGONAL = 10


@dataclass
class Problem:
    similarity: Similarity
    spectrum: Spectrum
    k: int
    opposite: Opposite | None = None
    scores: Singles | None = None
    """Unit rows, unless the similarity was given."""
    interactions: Interactions | None = None
    notes: list[str] = field(default_factory=list)


def pair_problem(
    values: Floats, k: int | None, options: PairSimilarityOptions, context: Context
) -> Problem:
    if options.similarity == "information":
        return _from_profiles(Profiles.for_information(Ranks.of(values)), k, options, context)
    if options.similarity == "correlation":
        return _from_profiles(Profiles.for_correlation(values), k, options, context)
    sign = -1 if options.similarity == "distance" else 1
    graph = given_graph(values, sign, context)
    spectrum = Spectrum.of(graph, k or MOST_VECTORS, context.rng(0))
    pairs = graph * len(values) if options.normalize else _plain_graph(values * sign)
    k, notes = choose_k(k, spectrum)
    return Problem(_similarity(pairs), spectrum, k, notes=notes)


def triplet_problem(values: Floats, options: TripletOptions, context: Context) -> Problem:
    ranks = Ranks.of(values)
    binned = Binned.of(ranks.codes(ranks.automatic_bins(3, FEWEST_BINS)))
    binnings = [binned]
    if options.normalize and binned.bins.max() > 2 and np.median(ranks.counts) < _AMPLE_SAMPLES:
        binnings.append(Binned.of(ranks.codes(np.full(len(values), 2))))
    interactions = Interactions.of(binnings, options, context)
    profiles = Profiles.for_information(ranks)
    if not options.normalize:
        # The pairs and the interaction add up to the multi-information only on the same bins.
        profiles = profiles._replace(binned=binned)
    return _from_profiles(profiles, options.k, options, context, interactions)


def _from_profiles(
    profiles: Profiles,
    k: int | None,
    options: SimilarityOptions,
    context: Context,
    interactions: Interactions | None = None,
) -> Problem:
    items = len(profiles.scores)
    apart, together, strongest = broad_graphs(profiles, context)
    graphs: dict[Opposite, csr_array] = {"apart": apart, "together": together}
    if opposite := _fixed_opposite(options, profiles):
        graphs = {opposite: graphs[opposite]}
    synergy, triplets = _Synergy(np.ones(items), csr_array((items, items), dtype=np.float32)), None
    if interactions is not None:
        rescaled, share = interactions.balanced(-0.5 * np.log2(1 - strongest.clip(0, 0.999) ** 2))
        synergy = _Synergy(np.sqrt(1 - share), scaled(balanced(rescaled.as_pairs()), share**0.5))
        if options.normalize:
            members, weights = rescaled.triplets
            interactions = rescaled._replace(triplets=Triplets(members, weights * (3 * items)))
        triplets = interactions.triplets

    blended = [synergy.blend(graph) for graph in graphs.values()]
    count = k + 1 if k else MOST_VECTORS
    spectra = dict(zip(graphs, context.map(_spectrum, blended, count, context.seed), strict=True))
    if opposite is None:
        sides = spectra["apart"], spectra["together"]
        opposite = clearer_side(*sides, k, profiles.scores, context.rng(0))
    spectrum, graph = spectra[opposite], graphs[opposite]
    k, notes = choose_k(k, spectrum)

    if not options.normalize:
        pairs = _plain_graph(_plain_values(profiles, opposite, context))
    else:
        # Where the data form a continuum, close neighbours show the best places to cut it.
        if spectrum.gap(k) < _DECISIVE_GAP:
            graph = graph + close_graph(profiles, opposite == "together", context)
            spectrum = _spectrum(synergy.blend(graph), k, context.seed)
        pairs = scaled(graph, synergy.pair_factors * (items / (degrees(graph).mean() or 1)) ** 0.5)
    similarity = _similarity(pairs, triplets)
    return Problem(similarity, spectrum, k, opposite, profiles.scores, interactions, notes)


@dataclass(frozen=True)
class _Synergy:
    pair_factors: Floats
    links: csr_array

    def blend(self, graph: csr_array) -> csr_array:
        """A graph for seeding, in which strong triplets are linked as if they were pairs."""
        if not self.links.nnz:
            return graph
        usual = float(degrees(graph).mean())
        return balanced(scaled(graph, self.pair_factors) + self.links * usual)


def _spectrum(graph: csr_array, count: int, seed: int) -> Spectrum:
    return Spectrum.of(graph, count, np.random.default_rng(seed))


def _fixed_opposite(options: SimilarityOptions, profiles: Profiles) -> Opposite | None:
    if profiles.binned is not None and not options.normalize:
        if options.opposite == "apart":
            raise InputError(
                "plain information has no sign: opposite='apart' needs normalize=True", "opposite"
            )
        return "together"
    if options.opposite != "auto":
        return options.opposite
    return "apart" if profiles.binned is None else None


def _plain_values(profiles: Profiles, opposite: str, context: Context) -> Singles:
    if profiles.binned is not None:
        values: Singles = information_matrix(profiles.binned, np.float32, context)
        if np.isnan(values).all():
            raise InputError(
                "too few samples to estimate plain information; leave normalize on, which works "
                "from three samples up",
                "normalize",
            )
        return np.nan_to_num(values, copy=False)
    values = profiles.scores @ profiles.scores.T
    return np.abs(values, out=values) if opposite == "together" else values


def _plain_graph(values: Floats | Singles) -> csr_array:
    """Every pair, zeros included. An unknown one gets the mean of the others."""
    items = len(values)
    is_pair = ~np.eye(items, dtype=bool)
    weights = values[is_pair].astype(np.float32, copy=False)
    if (unknown := np.isnan(weights)).any():
        weights[unknown] = np.nanmean(weights)
    columns = np.broadcast_to(np.arange(items, dtype=np.int32), values.shape)[is_pair]
    return csr_array((weights, columns, np.arange(items + 1) * (items - 1)), values.shape)


def _similarity(pairs: csr_array, triplets: Triplets | None = None) -> Similarity:
    count = int(np.clip(pairs.shape[0] // 4, 1, _LINKS_IN_DIAGONAL))
    diagonal = np.zeros(pairs.shape[0])
    for item, weights in enumerate(np.split(pairs.data, pairs.indptr[1:-1])):
        if len(weights):
            diagonal[item] = np.sort(weights)[-count:].sum() / min(count, len(weights))
    return Similarity.of(pairs, diagonal, triplets)
