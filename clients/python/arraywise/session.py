"""The calls that a user makes, written once for the embedded engine and for a server."""

import functools
import importlib
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

from arraywise.inputs import as_annotations, as_input, as_options, as_seed
from arraywise.results import AnalysisResult
from arraywise.results.clustering import ClusterResult
from arraywise.results.decomposition import SvdResult
from arraywise.results.imputation import ImputeResult
from arraywise_core.calls import PluginInfo, Progress, Request, Result, Task
from arraywise_core.errors import ConvergenceWarning, InputError
from arraywise_core.model import Model

if TYPE_CHECKING:
    from arraywise.models import FittedModel

ResultT = TypeVar("ResultT", bound=AnalysisResult)
Method = TypeVar("Method", bound=Callable[..., Any])

# Containers with conventions of their own, by the package that defines them. Each adapter has
# `call(session, verb, x, *args, **kwargs)`, which unpacks x, calls the verb and packs the answer.
_ADAPTERS = {"anndata": "arraywise.anndata", "rpy2": "arraywise.r"}


def _adapts_containers(method: Method) -> Method:
    @functools.wraps(method)
    def adapted(self: "Session", x: Any, *args: Any, **kwargs: Any) -> Any:
        adapter = _ADAPTERS.get(type(x).__module__.partition(".")[0])
        if isinstance(x, str | os.PathLike):
            if os.fspath(x).lower().endswith(".rds"):
                adapter = _ADAPTERS["rpy2"]
            else:
                from arraywise.files import read_matrix

                frame = read_matrix(x)
                x = replace(as_input(frame), notes=tuple(frame.attrs["notes"]))
        if adapter is None:
            return method(self, x, *args, **kwargs)
        return importlib.import_module(adapter).call(self, method.__name__, x, *args, **kwargs)

    return cast(Method, adapted)


class Session(ABC):
    """Matrices have features in rows and samples in columns; a DataFrame gives DataFrames.

    Each call takes `seed`, `timeout` in seconds, `progress(stage, share)`, and the options of its
    plugin or tool, which `plugins()` lists.
    """

    is_distributed = False

    @abstractmethod
    def send(self, request: Request, timeout: float | None, progress: Progress | None) -> Result:
        """Have the engine answer one request."""

    @abstractmethod
    def describe(self, timeout: float | None = None) -> list[PluginInfo]:
        """Every plugin, usable or not, and every tool."""

    def session_for(self, x: Any, dask: Any) -> "Session":
        """The session that runs a call on `x` with the argument `dask`."""
        if dask is not None:
            raise InputError("dask is for embedded calls; start the server with --dask", "dask")
        return self

    def plugins(self, *, timeout: float | None = None) -> list[PluginInfo]:
        """The installed plugins. One that cannot be used has a `problem`."""
        return [info for info in self.describe(timeout) if info.task != "tool"]

    @_adapts_containers
    def impute(
        self,
        x: Any,
        method: str = "bayes-spectral",
        *,
        at_random: Any = None,
        groups: Any = None,
        **options: Any,
    ) -> ImputeResult:
        """Fill the gaps of `x`.

        `at_random` marks gaps that are known not to be censored. `groups` labels the samples.
        """
        return self.call(
            ImputeResult, "impute", method, x, at_random=at_random, groups=groups, **options
        )

    @_adapts_containers
    def robust_svd(self, x: Any, method: str = "lts-rsvd", **options: Any) -> SvdResult:
        """Fit `center + u @ diag(d) @ v.T` in spite of outliers and gaps; `rank=None` chooses."""
        return self.call(SvdResult, "robust_svd", method, x, **options)

    @_adapts_containers
    def cluster(
        self, x: Any, k: int | None = None, method: str = "iclust-pairwise", **options: Any
    ) -> ClusterResult:
        """Cluster the rows, or with `axis="columns"` the columns; `k=None` chooses.

        `annotations` (pairs of item and term) adds coherence and enriched terms.
        """
        return self.call(ClusterResult, "cluster", method, x, k=k, **options)

    @_adapts_containers
    def mutual_information(self, x: Any, **options: Any) -> Any:
        """The information between each pair of rows, in bits."""
        return self.tool(x, "mutual_information", **options).information

    def compare(self, x: Any, **options: Any) -> AnalysisResult:
        """Rank every installed imputer by held-out error and time on `x`."""
        return self.tool(x, "compare", **options)

    def error_curves(self, x: Any, **options: Any) -> AnalysisResult:
        """Held-out error of imputation against iteration and against the share missing."""
        return self.tool(x, "error_curves", **options)

    def screen(self, x: Any, groups: Any, **options: Any) -> AnalysisResult:
        """Each feature's t and log F between two groups of samples."""
        return self.tool(x, "screen", groups=groups, **options)

    @_adapts_containers
    def tool(self, x: Any, name: str, **options: Any) -> AnalysisResult:
        """Run any of the engine's tools, and return all that it found."""
        return self.call(AnalysisResult, "tool", name, x, **options)

    def load_model(self, path: str | os.PathLike[str]) -> "FittedModel":
        """Open a model that `result.save(path)` wrote."""
        from arraywise.models import FittedModel

        return FittedModel.load(path, self)

    def call(
        self,
        result_type: type[ResultT],
        task: Task,
        method: str,
        x: Any,
        /,
        *,
        seed: int = 0,
        timeout: float | None = None,
        progress: Progress | None = None,
        at_random: Any = None,
        groups: Any = None,
        annotations: Any = None,
        model: Model | None = None,
        dask: Any = None,
        **options: Any,
    ) -> ResultT:
        if not isinstance(method, str):
            raise InputError(f"method must be the name of a plugin, not {method!r}", "method")
        if isinstance(annotations, str | os.PathLike):
            from arraywise.files import read_annotations

            annotations = read_annotations(annotations)
        session = self.session_for(x, dask)
        given = as_input(x, at_random, groups, lazy=session.is_distributed)
        request = Request(
            task,
            given.matrix,
            method,
            as_options(options),
            as_seed(seed),
            as_annotations(annotations),
            model,
        )
        result = session.send(request, timeout, progress)
        if not result.values["converged"]:
            message = f"{result.method} stopped before it converged; see the result's notes"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return result_type(result, given, session)
