"""The three kinds of plugin. The first paragraph of a plugin's docstring is its help."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

from arraywise_core.context import Context
from arraywise_core.errors import InputError
from arraywise_core.findings import Clustering, Decomposition, Findings, Imputation
from arraywise_core.matrix import Axis, Floats, Matrix
from arraywise_core.model import Model
from arraywise_core.options import ClusterOptions, ImputeOptions, InputOptions, SvdOptions

ImputeOptionsT = TypeVar("ImputeOptionsT", bound=ImputeOptions)
SvdOptionsT = TypeVar("SvdOptionsT", bound=SvdOptions)
ClusterOptionsT = TypeVar("ClusterOptionsT", bound=ClusterOptions)


class Plugin:
    name: ClassVar[str]
    task: ClassVar[str]
    options: ClassVar[type[InputOptions]]
    model_version: ClassVar[int] = 1
    """Raise this when the layout of `state` changes. Newer models are refused."""
    blockwise: ClassVar[bool] = False
    """Set this if the plugin reads the matrix only through `context.row_blocks`. It then gets a
    Dask array as it is, where other plugins get it loaded into memory."""


class Imputer(Plugin, ABC, Generic[ImputeOptionsT]):
    task = "impute"
    options: ClassVar[type[ImputeOptions]] = ImputeOptions

    @abstractmethod
    def impute(self, matrix: Matrix, options: ImputeOptionsT, context: Context) -> Imputation: ...

    def impute_new(self, model: Model, matrix: Matrix, axis: Axis, context: Context) -> Imputation:
        """Fill new rows or new columns. The other axis arrives in the order of the fit."""
        raise InputError(f"{self.name} cannot impute new data with a fitted model", "model")

    def draw(self, model: Model, matrix: Matrix, count: int, context: Context) -> Floats:
        """Draw completions of the fitted matrix, of shape (count, rows, columns)."""
        raise InputError(f"{self.name} cannot draw multiple imputations", "model")


class Decomposer(Plugin, ABC, Generic[SvdOptionsT]):
    task = "robust_svd"
    options: ClassVar[type[SvdOptions]] = SvdOptions

    @abstractmethod
    def decompose(
        self, matrix: Matrix, options: SvdOptionsT, context: Context
    ) -> Decomposition: ...

    def project(self, model: Model, matrix: Matrix, context: Context) -> Findings:
        """Give `column_markers` for new columns, whose rows arrive in the order of the fit."""
        raise InputError(f"{self.name} cannot project new samples", "model")


class Clusterer(Plugin, ABC, Generic[ClusterOptionsT]):
    task = "cluster"
    options: ClassVar[type[ClusterOptions]] = ClusterOptions

    @abstractmethod
    def cluster(self, matrix: Matrix, options: ClusterOptionsT, context: Context) -> Clustering:
        """Cluster the rows. For `axis="columns"` the engine has already transposed the matrix."""
