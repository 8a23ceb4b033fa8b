"""Information-based clustering (Slonim, Atwal, Tkacik and Bialek, 2005), by pairs and triplets."""

from collections.abc import Iterator
from math import comb, inf
from typing import Literal, TypeVar

from pydantic import Field

from arraywise_core import (
    Clusterer,
    Clustering,
    Context,
    Matrix,
    Model,
    Output,
    Plugin,
    Stored,
    hookimpl,
)
from arraywise_core.options import ClusterOptions, ItemOptions
from arraywise_core.outputs import CONVERGED, MOST_MEMBERSHIP_CELLS, TRANSFORM


class SimilarityOptions(ItemOptions):
    """What decides the similarity, and how long it is searched."""

    normalize: bool = Field(
        default=True,
        description="Weigh each relation by its rank among the item's own, so that weak items and "
        "small clusters count as much as strong ones. If false, the plain values are clustered.",
    )
    opposite: Literal["auto", "together", "apart"] = Field(
        default="auto",
        description="Whether items that move in opposite directions are similar. auto joins "
        "features that are mirror images under information, unless they are part of a continuum.",
    )
    restarts: int = Field(
        default=2, ge=1, le=1000, description="With k: independent starts; the best F is kept."
    )
    max_sweeps: int = Field(
        default=500, ge=1, le=100_000, description="The most passes over the items in one fit."
    )
    exact_items: int = Field(
        default=16_384,
        ge=1,
        le=10_000_000,
        description="Up to this many features, every pair is compared. Of more, each is compared "
        "with a few hundred candidates, which is far quicker and can miss small, weak clusters.",
    )
    max_items: int | None = Field(
        default=None,
        ge=1,
        le=10_000_000,
        description="More items than this are refused. If not given, it is 65,536 where every "
        "pair must be compared: for samples, square matrices, triplets and plain similarities.",
    )

    @property
    def takes_candidates(self) -> bool:
        return self.input_kind == "profiles" and self.axis == "rows" and self.normalize

    def is_exhaustive(self, items: int) -> bool:
        return items <= self.exact_items or not self.takes_candidates


class PairSimilarityOptions(SimilarityOptions):
    similarity: Literal["auto", "information", "correlation", "precomputed", "distance"] = Field(
        default="auto",
        description="What relates two items. auto is information for features in over 24 samples, "
        "and otherwise correlation. precomputed and distance take a square matrix.",
    )

    @property
    def input_kind(self) -> Literal["profiles", "similarity", "distance"]:
        if self.similarity == "precomputed":
            return "similarity"
        return "distance" if self.similarity == "distance" else "profiles"


class IclustOptions(SimilarityOptions, ClusterOptions):
    temperature: float | None = Field(
        default=None,
        ge=1e-100,
        le=1e100,
        description="T in F = <s> - T I(C;i); higher is softer. Set from the data if not given.",
    )


IclustOptionsT = TypeVar("IclustOptionsT", bound=IclustOptions)


class PairwiseOptions(PairSimilarityOptions, IclustOptions):
    """The options of iclust-pairwise."""


class TripletOptions(IclustOptions):
    """The options of iclust-triplet."""

    examined_triplets: int = Field(
        default=300_000_000,
        ge=1,
        le=10**12,
        description="If there are more triplets than this, about this many are sampled.",
    )
    kept_triplets: int = Field(
        default=4_000_000,
        ge=1,
        le=10**9,
        description="About the most triplets to hold in memory; more are thinned at random.",
    )

    @property
    def takes_candidates(self) -> bool:
        return False


def bytes_needed(
    shape: tuple[int, int], k: int | None, options: SimilarityOptions, threads: int
) -> int:
    """Fitted to the peaks of tables with thousands of modules, which need the most."""
    items, samples = shape
    if not options.is_exhaustive(items):
        # Each thread holds the profiles of a half of the samples, or the null of some pieces.
        working = items * (2200 + (36 + 8 * min(threads, 6)) * samples) + (100 << 20) * threads
        # Without k, the engine cannot know how large the memberships that it returns will be.
        return max(
            working, 0 if k else 8 * min(items * items // 10, MOST_MEMBERSHIP_CELLS) + working // 4
        )
    links = min(items, max(160, 300_000 // max(items, 1)))
    graphs = 45 * links + (0 if options.normalize else 24 * items)
    # The default k is at most the number of pieces, which grows with the root of the items.
    clusters = k or min(items, int(6 * items**0.5))
    searches = 20 * clusters * (min(threads, options.restarts) + 1 if k else 1)
    own = 8 * items if options.input_kind != "profiles" else 0
    own += 70 * samples + graphs + searches + 2500 * threads
    return items * own + 150 * min(getattr(options, "kept_triplets", 0), comb(items, 3))


_OUTPUTS = (
    Output("p_value", "cluster", "double", "Against shuffled data, corrected for the search."),
    Output("stability", "cluster", "double", "Jaccard overlap under resampling, from 0 to 1."),
    Output("sign", "row|column", "double", "-1 for an item that runs against its cluster, else 1."),
    Output("level_labels", "row|column level", "integer", "Nested clusterings, named by their k."),
    Output("levels.k", "level", "integer", "The number of clusters at each level."),
    Output("levels.mean_similarity", "level", "double", "Its <s> over pairs."),
    Output("levels.information", "level", "double", "Its I(C;i), in bits."),
    Output("edges.source", "edge", "text", "A clustered item; unnamed, its position from 1."),
    Output(
        "edges.target", "edge", "text", "Either is among the other's three strongest relations."
    ),
    Output("edges.interaction", "edge", "text", "positive or negative."),
    Output("edges.strength", "edge", "double", "From -1 to 1, or the entry of a square matrix."),
    Output("edges.cluster", "edge", "integer", "The cluster, if both are in the same."),
    Output("similarity", "", "text", "What related the items."),
    Output("opposite", "", "text", "Unless square: together if any mirror images were joined."),
    Output("temperature", "", "double", "If there are clusters: T, as given or chosen."),
    Output("mean_similarity", "", "double", "If there are clusters: <s>, within them."),
    Output("information", "", "double", "If there are clusters: I(C;i), in bits."),
    Output("objective", "", "double", "If there are clusters: F, with I(C;i) in nats."),
    TRANSFORM,
    CONVERGED,
)


class _Iclust(Clusterer[IclustOptionsT]):
    model_version = 2  # Format 1 is the same, but never has the arrays under nuisance/.

    def cluster(self, matrix: Matrix, options: IclustOptionsT, context: Context) -> Clustering:
        from arraywise_plugins.iclust.clustering import cluster

        return cluster(matrix, options, context)

    def assign(self, model: Model, matrix: Matrix, context: Context) -> Clustering:
        from arraywise_plugins.iclust.assignment import assign

        return assign(model, matrix.values)

    def model_arrays(self, model: Model) -> Iterator[Stored]:
        yield Stored("k", "", "integer", low=0, high=model.arrays["input/kept_rows"].size)
        yield Stored("profiles", "profile column", gaps=True, may_be_empty=True)
        last = int(model.arrays["k"]) - 1
        yield Stored("clusters", "profile", "integer", low=0, high=last, may_be_empty=True)
        if "reach" in model.arrays:
            yield Stored("reach", "", low=0, high=inf)
            return
        yield Stored("opposite_thresholds", "profile", high=inf, may_be_empty=True)
        yield Stored("thresholds", "profile", low=-inf, may_be_empty=True)
        yield Stored("by_information", "", "boolean")
        if "nuisance/batches" in model.arrays:
            last = model.arrays["input/kept_columns"].size
            yield Stored("nuisance/batches", "column", "integer", low=0, high=last)
            yield Stored("nuisance/groups", "column", "integer", low=0, high=last)
        if "nuisance/levels" in model.arrays:
            yield Stored("nuisance/abundances", "stratum")
            yield Stored("nuisance/levels", "stratum column")
        if "nuisance/weights" in model.arrays:
            yield Stored("nuisance/weights", "column", low=1e-100, high=1)

    def working_memory(self, shape: tuple[int, int], options: IclustOptions, threads: int) -> int:
        # What does not grow with the items was measured at up to 5 MiB.
        return bytes_needed(shape, options.k, options, threads) + (8 << 20) * threads


class IclustPairwise(_Iclust[PairwiseOptions]):
    """Soft clusters whose members share much information, two at a time."""

    name = "iclust-pairwise"
    options = PairwiseOptions
    outputs = _OUTPUTS


class IclustTriplet(_Iclust[TripletOptions]):
    """Soft clusters by three-way multi-information, which finds groups that no pair reveals."""

    name = "iclust-triplet"
    options = TripletOptions
    outputs = (
        *_OUTPUTS,
        Output("triplets", "", "double", "If there are clusters: the number of triplets examined."),
        Output(
            "exact", "", "boolean", "If there are clusters: whether all were examined and kept."
        ),
        Output("sampling_error", "", "double", "Likewise: the standard error of mean_similarity."),
    )


@hookimpl
def arraywise_plugins() -> list[Plugin]:
    return [IclustPairwise(), IclustTriplet()]
