from pydantic import Field

from arraywise_core import Context, Imputation, ImputeOptions, Imputer, Matrix, Plugin, hookimpl


class NeighbourOptions(ImputeOptions):
    neighbours: int = Field(default=10, ge=1, description="Number of similar rows to average.")


class SklearnKnn(Imputer[NeighbourOptions]):
    """Fills each gap from the nearest rows, with scikit-learn's KNNImputer."""

    name = "sklearn-knn"
    options = NeighbourOptions

    def impute(self, matrix: Matrix, options: NeighbourOptions, context: Context) -> Imputation:
        # Imported here, so that listing the plugins stays quick.
        from sklearn.impute import KNNImputer

        return Imputation(KNNImputer(n_neighbors=options.neighbours).fit_transform(matrix.values))


@hookimpl
def arraywise_plugins() -> list[Plugin]:
    return [SklearnKnn()]
