from arraywise.r import RImputer
from arraywise_core import Plugin, hookimpl
from arraywise_examples.sklearn_knn import NeighbourOptions


class BioconductorKnn(RImputer):
    """Fills each gap from the nearest rows, with Bioconductor's impute.knn. It needs R and rpy2."""

    name = "bioconductor-knn"
    options = NeighbourOptions
    function = "function(x, neighbours) impute::impute.knn(x, k = neighbours)$data"


@hookimpl
def arraywise_plugins() -> list[Plugin]:
    return [BioconductorKnn()]
