"""From a matrix to what is searched: the similarity, its spectrum, and the number of clusters."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from arraywise_core import Context, Floats, InputError
from arraywise_plugins.iclust import PairSimilarityOptions, SimilarityOptions, TripletOptions
from arraywise_plugins.iclust.arrays import Singles
from arraywise_plugins.iclust.counting import Binned
from arraywise_plugins.iclust.graphs import broad_graphs, close_graph, given_graph
from arraywise_plugins.iclust.information import information_matrix
from arraywise_plugins.iclust.interactions import Interactions
from arraywise_plugins.iclust.neighbours import balanced, degrees, scaled
from arraywise_plugins.iclust.profiles import FEWEST_BINS, Profiles
from arraywise_plugins.iclust.ranks import Ranks
from arraywise_plugins.iclust.spectrum import MOST_VECTORS, Spectrum
from arraywise_plugins.iclust.sweeps import Similarity, Triplets

Opposite: TypeAlias = Literal["together", "apart"]

# The graph of independent rows has gaps of about 0.02 in its spectrum.
_CHANCE_GAP, _CLEAR_GAP, _DECISIVE_GAP = 0.03, 0.08, 0.16
_FEWEST_VECTORS = 24
_CLEARER = 1.3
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
    chosen = k or spectrum.best_k()
    return Problem(_similarity(pairs), spectrum, chosen, notes=_notes_on_k(k, spectrum))


def triplet_problem(values: Floats, options: TripletOptions, context: Context) -> Problem:
    ranks = Ranks.of(values)
    binned = Binned.of(ranks.codes(ranks.automatic_bins(3, FEWEST_BINS)))
    interactions = Interactions.of(binned, options, context)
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
    count = max(2 * k + 2, _FEWEST_VECTORS) if k else MOST_VECTORS
    spectra = dict(zip(graphs, context.map(_spectrum, blended, count, context.seed), strict=True))
    opposite = opposite or _clearer_side(spectra["apart"], spectra["together"], k)
    spectrum, graph = spectra[opposite], graphs[opposite]
    notes, k = _notes_on_k(k, spectrum), k or spectrum.best_k()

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


def _clearer_side(apart: Spectrum, together: Spectrum, given_k: int | None) -> Opposite:
    """Information ignores sign, but sign tells clusters apart where samples are few or the data
    form a continuum. So opposite items are joined only if the spectra speak for it."""
    k = given_k or together.best_k()
    rival = apart.gap(k if given_k else apart.best_k())
    is_clearer = together.gap(k) > _CLEARER * rival + _CHANCE_GAP
    is_as_clear = together.gap(k) > max(_CLEAR_GAP, rival / _CLEARER)
    # With more separate pieces than clusters, opposite ones should be the first to merge.
    has_more_pieces = apart.gap(apart.best_k(least=k + 2)) > max(_CLEAR_GAP, rival)
    if is_clearer or has_more_pieces or (is_as_clear and not together.agrees(apart, k)):
        return "together"
    return "apart"


def _notes_on_k(given: int | None, spectrum: Spectrum) -> list[str]:
    if given:
        return []
    k = spectrum.best_k()
    if spectrum.gap(k) > _CLEAR_GAP:
        return [f"k = {k} was chosen: the items part most clearly into that many clusters."]
    return [f"k = {k} was chosen, but no number of clusters stands out in these data."]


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
