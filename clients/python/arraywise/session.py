"""The calls that a user makes, written once for the embedded engine and for a server."""

import functools
import importlib
import inspect
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

from arraywise.arguments import as_matrix
from arraywise.caller import Caller
from arraywise.designs import design_arguments
from arraywise.results import (
    AnalysisResult,
    ClusterResult,
    DifferentialResult,
    FittedModel,
    ImputeResult,
    Report,
    SvdResult,
)
from arraywise.signatures import Signatures
from arraywise_core.calls import PluginInfo

Method = TypeVar("Method", bound=Callable[..., Any])

# Containers with conventions of their own, by the package that defines them. Each adapter has
# `call(session, verb, x, *args, **kwargs)`, which unpacks x, calls the verb and packs the answer.
_ADAPTERS = {"anndata": "arraywise.anndata", "rpy2": "arraywise.r", "scipy": "arraywise.sparse"}
_HOW_READ = ("transform", "missing_values")


def _adapts_containers(method: Method) -> Method:
    @functools.wraps(method)
    def adapted(self: "Session", x: Any, *args: Any, **kwargs: Any) -> Any:
        adapter = _ADAPTERS.get(type(x).__module__.partition(".")[0])
        if isinstance(x, str | os.PathLike) and os.fspath(x).lower().endswith(".rds"):
            adapter = _ADAPTERS["rpy2"]
        if adapter is None:
            return method(self, x, *args, **kwargs)
        return importlib.import_module(adapter).call(self, method.__name__, x, *args, **kwargs)

    return cast(Method, adapted)


class Session(Caller):
    """Matrices have features in rows and samples in columns; a DataFrame gives DataFrames.

    Each call takes `seed`, `timeout` in seconds, `progress(stage, share)`, and the options of its
    plugin or tool, which `plugins()` lists.
    """

    def plugins(self, *, timeout: float | None = None) -> list[PluginInfo]:
        """The installed plugins. One that cannot be used has a `problem`."""
        return [info for info in self.describe(timeout) if info.task != "tool"]

    @_adapts_containers
    def analyze(
        self,
        x: Any,
        groups: Any = None,
        *,
        batches: Any = None,
        covariates: Any = None,
        annotations: Any = None,
        exclude: Any = (),
        **options: Any,
    ) -> Report:
        """Check and level the samples, decompose, impute, test the groups, and cluster.

        `result.save_report(path)` writes the page. `exclude` names samples to leave out. Any option
        of a step may be given, such as `k=10`; `svd_method` and the like choose the plugins.
        """
        if isinstance(x, ImputeResult):
            options = {name: x.options.get(name) for name in _HOW_READ} | options
            x = x.observed()
        elif isinstance(x, str | os.PathLike):
            options.setdefault("title", os.path.basename(x))
        given = as_matrix(x)
        for_page = {
            "feature_labels": given.shown("rows") if given.feature_labels else None,
            "sample_labels": given.shown("columns") if given.short_names else None,
            "input_notes": given.notes,
            "is_log2": given.scale == "log2",
        }
        tables = {"batches": batches, "annotations": annotations}
        tables |= design_arguments(groups, covariates, None, None)
        exclude = [str(name) for name in ([exclude] if isinstance(exclude, str) else exclude)]
        options = {**for_page, **tables, "groups": groups, "exclude": exclude, **options}
        return self.call(Report, "tool", "analyze", given, **options)

    @_adapts_containers
    def impute(
        self,
        x: Any,
        method: str = "bayes-spectral",
        *,
        at_random: Any = None,
        groups: Any = None,
        batches: Any = None,
        **options: Any,
    ) -> ImputeResult:
        """Fill the gaps of `x`.

        `at_random` marks gaps that are known not to be censored. `groups` gives each sample's
        condition, and `batches` its plex, plate or study; without them, blocks are found from gaps.
        """
        labels = {"at_random": at_random, "groups": groups, "batches": batches}
        return self.call(ImputeResult, "impute", method, x, **labels, **options)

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
    def differential(
        self,
        x: Any,
        groups: Any = None,
        *,
        pair: Any = None,
        covariates: Any = None,
        design: Any = None,
        contrasts: Any = None,
        **options: Any,
    ) -> DifferentialResult:
        """Test which rows differ between groups, from the observed cells and the gaps.

        `x` may be an imputation's result, whose fills are set aside. The difference is `pair[0]`
        less `pair[1]`; without `pair`, each later group less each earlier one. `covariates` is a
        table with a row for each sample. Or give a `design` matrix, and `contrasts` of its columns.
        """
        if isinstance(x, ImputeResult):
            options = {name: x.options.get(name) for name in _HOW_READ} | options
            x = x.observed()
        options = design_arguments(groups, covariates, design, contrasts) | options
        return self.call(
            DifferentialResult, "tool", "differential", x, groups=groups, pair=pair, **options
        )

    @_adapts_containers
    def mutual_information(self, x: Any, **options: Any) -> Any:
        """The information between each pair of rows, in bits."""
        return self.tool(x, "mutual_information", **options).information

    def compare(self, x: Any, **options: Any) -> AnalysisResult:
        """Rank the installed methods for a `task` on `x`: "impute", "robust_svd" or "cluster"."""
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

    def load_model(self, path: str | os.PathLike[str]) -> FittedModel:
        """Open a model that `result.save(path)` wrote."""
        return FittedModel.load(path, self)


# help() and notebooks show the built-in options, as an editor does from signatures.py.
for _name, _documented in inspect.getmembers(Signatures, inspect.isfunction):
    if not _name.startswith("_"):
        getattr(Session, _name).__doc__ = _documented.__doc__
        getattr(Session, _name).__signature__ = inspect.signature(_documented)
