"""Information-based clustering (Slonim, Atwal, Tkacik and Bialek, 2005), by pairs and triplets."""

from typing import Literal

from pydantic import Field

from arraywise_core import Clusterer, Clustering, ClusterOptions, Context, Matrix, Plugin, hookimpl


class IclustOptions(ClusterOptions):
    """What both plugins take."""

    temperature: float | None = Field(
        default=None,
        gt=0,
        description="T in F = <s> - T I(C;i); higher is softer. Set from the data if not given.",
    )
    restarts: int = Field(
        default=10, ge=1, le=1000, description="Independent starts; the best F is kept."
    )
    max_sweeps: int = Field(
        default=500, ge=1, description="The most passes over the items in one fit."
    )


class PairwiseOptions(IclustOptions):
    similarity: Literal["information", "correlation", "precomputed", "distance"] = Field(
        default="information",
        description="What relates two items. precomputed and distance take a square matrix.",
    )

    @property
    def input_kind(self) -> Literal["profiles", "similarity", "distance"]:
        if self.similarity == "precomputed":
            return "similarity"
        return "distance" if self.similarity == "distance" else "profiles"


class TripletOptions(IclustOptions):
    pass


class IclustPairwise(Clusterer[PairwiseOptions]):
    """Soft clusters whose members share much information, two at a time."""

    name = "iclust-pairwise"
    options = PairwiseOptions

    def cluster(self, matrix: Matrix, options: PairwiseOptions, context: Context) -> Clustering:
        from arraywise_plugins.iclust.pairwise import cluster_by_pairs

        return cluster_by_pairs(matrix, options, context)


@hookimpl
def arraywise_plugins() -> list[Plugin]:
    return [IclustPairwise()]
