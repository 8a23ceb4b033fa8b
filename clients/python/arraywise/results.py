"""What a Python caller gets back: each kind of result, and the fitted model that makes more."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arraywise.answer import Answer
from arraywise.atomic import replacing
from arraywise.caller import Caller
from arraywise.inputs import Input
from arraywise_core.errors import InputError
from arraywise_core.findings import Array
from arraywise_core.matrix import Floats, Matrix
from arraywise_core.model import Model


class AnalysisResult(Answer):
    """An answer that prints, plots and saves itself."""

    def __repr__(self) -> str:
        from arraywise.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from arraywise.display import as_html

        return as_html(self)

    @property
    def plot(self) -> Any:
        """`plot()` draws the main figure of this result, and `plot.NAME()` each of the others."""
        from arraywise.plots import Plots

        if self.raw.is_partial:
            raise InputError("plots need the whole result; leave out fields", "fields")
        return Plots(self)

    @property
    def model(self) -> "FittedModel":
        """The fit, which works on new data and can be saved."""
        if self.raw.model is None:
            raise InputError(f"this result of {self.method} holds no fitted model", "model")
        return FittedModel(self.raw.model, self.caller)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, for `arraywise.load_model`."""
        self.model.save(path)

    def _needed(self, name: str) -> Array:
        if name not in self.raw.arrays:
            raise InputError(f"this needs {name!r}; add it to fields", "fields")
        return self.raw.arrays[name]


class ImputeResult(AnalysisResult):
    """`completed`, `missing` and `sd` have the shape and units of the input."""

    kind = "Imputation"

    def observed(self) -> Input:
        """The input with its gaps, for another analysis."""
        if not {"missing", "completed"} <= set(self.raw.arrays):
            return self.input
        # The gaps come from the result: the caller may have changed their array since the fit.
        missing, completed = (self._needed(name).values for name in ("missing", "completed"))
        values = np.where(missing, np.nan, completed)
        return replace(self.input, matrix=replace(self.input.matrix, values=values))

    def draws(self, count: int = 5, *, seed: int | None = None, **settings: Any) -> list[Any]:
        """Completed matrices drawn from the posterior, for multiple imputation."""
        drawn = self.caller.call(
            AnalysisResult,
            "apply",
            "draw",
            self.observed(),
            model=self.model.raw,
            count=count,
            seed=self.seed if seed is None else seed,
            **settings,
        )
        return [self.labelled(Array(one, ("row", "column"))) for one in drawn.draws]

    def impute(self, x: Any, **options: Any) -> "ImputeResult":
        """Fill new rows or new samples with this fit."""
        return self.model.impute(x, **options)


class PlacedSamples(AnalysisResult):
    """Samples that have `column_markers`, and what can be done with those."""

    def order(self, component: int = 0) -> Any:
        """The samples from low to high on one marker: names for a DataFrame, else positions."""
        rank = self._markers.shape[1]
        if component not in range(rank):
            raise InputError(
                f"component must be from 0 to {rank - 1}, not {component!r}", "component"
            )
        positions = np.argsort(self._markers[:, int(component)], kind="stable")
        return positions if self.input.labels is None else self.input.labels["column"][positions]

    def cluster(self, k: int | None = None, **options: Any) -> AnalysisResult:
        """Cluster the samples on their markers; `algorithm` is "k-means" or "ward"."""
        return self._on_markers("cluster_markers", k=k, **options)

    def discriminate(self, groups: Any, rule: str = "linear", **options: Any) -> AnalysisResult:
        """Canonical variates, and a cross-validated linear, quadratic or logistic rule.

        Samples whose group is missing take no part in the rule, and are predicted by it.
        """
        return self._on_markers("discriminate", groups=groups, rule=rule, **options)

    @property
    def _markers(self) -> Floats:
        return self._needed("column_markers").values

    def _on_markers(self, tool: str, **options: Any) -> AnalysisResult:
        matrix = Matrix(self._markers.T, column_names=self.input.matrix.column_names)
        labels = self.input.labels and {"column": self.input.labels["column"]}
        return self.caller.call(AnalysisResult, "tool", tool, Input(matrix, labels), **options)


class Projection(PlacedSamples):
    """New samples in the metric of a fit. As an array, it is their `column_markers`."""

    kind = "Projection"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._markers.shape

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._markers, dtype=dtype, copy=copy)


class SvdResult(PlacedSamples):
    """`fitted` is `center + u @ diag(d) @ v.T`, and `column_markers` is `v * d`."""

    kind = "Robust SVD"

    def project(self, x: Any, **settings: Any) -> Projection:
        """Place new samples, which may have gaps and outliers. Rows are matched by name."""
        return self.model.project(x, **settings)


class ClusterResult(AnalysisResult):
    """`labels` count from 0, with -1 for an item in no cluster and NaN for its `membership`."""

    kind = "Clustering"

    @property
    def item_given_cluster(self) -> Any:
        """q(i|c), items by clusters: the chance of drawing each item from a cluster."""
        if "own_share" in self.raw.arrays:
            raise InputError("so many items and clusters have no membership; use own_share")
        membership = self._needed("membership")
        weights = np.nan_to_num(membership.values)
        totals = weights.sum(axis=0)
        return self.labelled(Array(weights / np.where(totals > 0, totals, np.nan), membership.dims))

    def assign(self, x: Any, **settings: Any) -> "Assignment":
        """Place new items in these clusters. The other axis is matched by name."""
        return self.model.assign(x, **settings)


class Assignment(AnalysisResult):
    """The `labels` and `membership` of new items in the clusters of a fit."""

    kind = "Assignment"


class DifferentialResult(AnalysisResult):
    """`difference`, `se`, `p_value`, `q_value` and `on_off` have an entry for each row."""

    kind = "Test for differences"

    def table(self, comparison: str | None = None) -> Any:
        """A DataFrame of the features, the strongest first: overall, or in one of `comparisons`."""
        import pandas as pd

        order, columns = self.ranked(comparison)
        if self.input.feature_labels:
            columns = {"label": np.array(self.input.shown("rows"), object), **columns}
        return pd.DataFrame(columns, index=self._index("row")).iloc[order]

    def ranked(self, comparison: str | None = None) -> tuple[NDArray[Any], dict[str, NDArray[Any]]]:
        """The order of the rows in `table`, and its columns in the order of the input."""
        if self.raw.is_partial:
            raise InputError("the table needs the whole result; leave out fields", "fields")
        from arraywise_plugins.figures.differences import BY_COMPARISON

        arrays = {name: array.values for name, array in self.raw.arrays.items()}
        if comparison is None:
            columns = {name: arrays[name] for name in BY_COMPARISON}
            if len(self.comparisons) > 1:
                columns = {"comparison": arrays["strongest"], **columns}
        elif comparison in self.comparisons:
            at = self.comparisons.index(comparison)
            columns = {name: arrays[each][:, at] for name, each in BY_COMPARISON.items()}
        else:
            listed = ", ".join(map(repr, self.comparisons))
            raise InputError(f"comparison must be one of: {listed}", "comparison")
        columns["average"] = arrays["average"]
        columns |= {f"seen_{group}": arrays["seen"][:, i] for i, group in enumerate(self.groups)}
        return np.argsort(columns["p_value"], kind="stable"), columns


class Report(AnalysisResult):
    """What `analyze` found: `findings`, `samples`, `features`, `differences` and `clusters`."""

    kind = "Report"

    @property
    def topics(self) -> dict[str, list[str]]:
        """The findings by topic."""
        topics: dict[str, list[str]] = {}
        columns = (array.values for array in self.raw.tables.get("findings", {}).values())
        for topic, text in zip(*columns, strict=True):
            topics.setdefault(topic, []).append(text)
        return topics

    @property
    def steps(self) -> dict[str, dict[str, Any]]:
        """Each step's method, resolved options, values and notes."""
        return dict(json.loads(str(self.raw.values["steps"])))

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the page: one HTML file, which needs no network."""
        if "page" not in self.raw.values:
            raise InputError("this result holds no page", "report")
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(self.page.encode())


@dataclass(frozen=True, repr=False)
class FittedModel:
    raw: Model
    caller: Caller

    def __repr__(self) -> str:
        return f"<fitted model of {self.raw.method}, format {self.raw.format_version}>"

    def impute(self, x: Any, **options: Any) -> ImputeResult:
        """Fill new rows or new samples; `axis` says which, where names and shape do not."""
        return self.caller.call(ImputeResult, "apply", "impute", x, model=self.raw, **options)

    def project(self, x: Any, **settings: Any) -> Projection:
        """Place new samples in the metric of a robust SVD."""
        return self.caller.call(Projection, "apply", "project", x, model=self.raw, **settings)

    def assign(self, x: Any, **settings: Any) -> Assignment:
        """Place new items in the clusters of a fit."""
        return self.caller.call(Assignment, "apply", "assign", x, model=self.raw, **settings)

    def save(self, path: str | os.PathLike[str]) -> None:
        from arraywise_proto.model_file import model_to_bytes

        with replacing(Path(path)) as temporary:
            temporary.write_bytes(model_to_bytes(self.raw))

    @classmethod
    def load(cls, path: str | os.PathLike[str], caller: Caller) -> "FittedModel":
        from arraywise_proto.model_file import model_from_bytes

        try:
            return cls(model_from_bytes(Path(path).read_bytes()), caller)
        except (OSError, InputError) as error:
            raise InputError(f"cannot load a model from {path}: {error}", "path") from None
