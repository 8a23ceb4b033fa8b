"""scikit-learn estimators. Samples are rows here, so each passes the transpose to the engine."""

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import arraywise
from arraywise.embedded import default_session
from arraywise.inputs import Input
from arraywise.results import AnalysisResult, FittedModel
from arraywise.session import Session
from arraywise_core.errors import InputError
from arraywise_core.matrix import Matrix

_ENGINE_CENTERS = {
    "features": "row",
    "samples": "column",
    "both": "both",
    "grand": "grand",
    "none": "none",
}

ICLUST_EXPECTED_FAILURES = dict.fromkeys(
    (
        "check_clustering",
        "check_estimators_fit_returns_self",
        "check_estimators_overwrite_params",
        "check_fit_check_is_fitted",
        "check_fit_idempotent",
        "check_n_features_in",
        "check_readonly_memmap_input",
    ),
    "the check's samples have two features, and information cannot be had from two observations",
)
"""For `check_estimator(Iclust(), expected_failed_checks=...)`."""


@dataclass(eq=False, repr=False)
class _Estimator(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What the three share.

    `method` names any installed plugin, and `options` is a dict of its further options.
    `input_transform` is the engine's `transform`: auto, log2 or none. `server` is an address
    such as "127.0.0.1:50051"; without one, the work is done in this process.
    """

    _: KW_ONLY
    method: str
    options: dict[str, Any] | None = None
    input_transform: str = "auto"
    random_state: Any = 0
    server: str | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @contextmanager
    def _session(self) -> Iterator[Session]:
        # An estimator is cloned and pickled, so it keeps the address and not a connection.
        if self.server is None:
            yield default_session
        else:
            with arraywise.connect(self.server) as session:
                yield session

    def _features_in_rows(self, x: Any, *, fitting: bool) -> Input:
        if not fitting:
            check_is_fitted(self)
        # The engine has its own rules for infinities: -Inf is a logged zero.
        fewest = 2 if fitting else 1
        values = validate_data(
            self,
            x,
            reset=fitting,
            dtype=np.float64,
            ensure_all_finite=False,
            ensure_min_samples=fewest,
            ensure_min_features=fewest,
        )
        names = getattr(self, "feature_names_in_", None)
        return Input(Matrix(values.T, None if names is None else tuple(names)))

    def _fit(self, verb: str, given: Input, **own: Any) -> AnalysisResult:
        """Options that are None are left to the plugin, which need not have them."""
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        own |= {"method": self.method, "transform": self.input_transform, "seed": seed}
        options = {name: value for name, value in own.items() if value is not None}
        if twice := sorted(options.keys() & (self.options or {})):
            raise InputError(f"{twice[0]!r} has a parameter of its own; not in options", "options")
        with self._session() as session:
            result: AnalysisResult = getattr(session, verb)(given, **options, **self.options or {})
        self.transform_ = result.transform
        self.notes_ = result.notes
        return result


@dataclass(eq=False, repr=False)
class BayesSpectralImputer(OneToOneFeatureMixin, _Estimator):  # type: ignore[misc]
    """Fills gaps, in new samples too, from the model fitted on the training samples.

    A sample with nothing observed, and a feature never observed in training, stay missing.
    """

    rank: int | None = None
    _: KW_ONLY
    method: str = "bayes-spectral"

    def fit(self, X: Any, y: Any = None) -> Self:
        result = self._fit("impute", self._features_in_rows(X, fitting=True), rank=self.rank)
        self.model_ = result.model.raw
        self.rank_ = result.raw.values.get("rank")
        self.expected_rmse_ = result.raw.values.get("expected_rmse")
        return self

    def transform(self, X: Any) -> Any:
        given = self._features_in_rows(X, fitting=False)
        with self._session() as session:
            result = FittedModel(self.model_, session).impute(given, axis="columns")
        return result.raw.arrays["completed"].values.T


@dataclass(eq=False, repr=False)
class RobustSVD(ClassNamePrefixFeaturesOutMixin, _Estimator):  # type: ignore[misc]
    """Principal components that withstand gaps, outlying cells and outlying samples.

    `center` removes a level for each of the "features" (the default), of the "samples", or "both";
    or it is "grand" or "none".
    """

    n_components: int | None = None
    _: KW_ONLY
    center: str | None = None
    scale: bool = False
    method: str = "lts-rsvd"

    def fit(self, X: Any, y: Any = None, groups: Any = None, batches: Any = None) -> Self:
        """`groups` and `batches` label the samples. They change the flags, and never the fit."""
        if self.center not in (None, *_ENGINE_CENTERS):
            choices = ", ".join(_ENGINE_CENTERS)
            raise InputError(f"center is one of {choices}; not {self.center!r}", "center")
        given = self._features_in_rows(X, fitting=True)
        result = self._fit(
            "robust_svd",
            given,
            rank=self.n_components,
            center=self.center and _ENGINE_CENTERS[self.center],
            scale=self.scale or None,
            groups=None if groups is None else list(groups),
            batches=None if batches is None else list(batches),
        )
        arrays = {name: array.values for name, array in result.raw.arrays.items()}
        self.model_ = result.model.raw
        self.n_components_ = self._n_features_out = result.rank
        self.components_ = arrays["u"].T
        self.singular_values_ = arrays["d"]
        self.center_ = arrays.get("row_center", arrays["center"]).ravel()
        self.sample_center_ = arrays.get("column_center")
        self.explained_variance_ratio_ = arrays.get("variance_share")
        self.outlying_samples_ = arrays.get("outlying_columns")
        self.outlying_features_ = arrays.get("outlying_rows")
        self.flags_ = None
        if "flags" in result.fields:
            self.flags_ = result.flags.replace({"axis": {"row": "feature", "column": "sample"}})
        return self

    def transform(self, X: Any) -> Any:
        return np.asarray(self.project(X))

    def project(self, X: Any) -> AnalysisResult:
        """All that the engine says of new samples, such as `outlying_columns`: one flag each."""
        given = self._features_in_rows(X, fitting=False)
        with self._session() as session:
            return FittedModel(self.model_, session).project(given)


@dataclass(eq=False, repr=False)
class Iclust(ClassNamePrefixFeaturesOutMixin, ClusterMixin, _Estimator):  # type: ignore[misc]
    """Soft clusters of samples whose profiles over the features share much information.

    `similarity` is "auto", "information" or "correlation". Without `assign_all`, a sample that
    belongs to no cluster has the label -1; an unusable one always has.
    """

    n_clusters: int | None = None
    _: KW_ONLY
    similarity: str = "auto"
    assign_all: bool = True
    method: str = "iclust-pairwise"

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.similarity not in ("auto", "information", "correlation"):
            problem = (
                f"similarity must be auto, information or correlation, not {self.similarity!r}"
            )
            raise InputError(problem, "similarity")
        given = self._features_in_rows(X, fitting=True)
        similarity = None if self.similarity == "auto" else self.similarity
        result = self._fit(
            "cluster",
            given,
            k=self.n_clusters,
            similarity=similarity,
            axis="columns",
            assign_all=self.assign_all,
        )
        self.labels_ = result.raw.arrays["labels"].values
        membership = result.raw.arrays.get("membership")  # a vast one is left out
        self.membership_ = None if membership is None else membership.values
        self.n_clusters_ = self._n_features_out = result.k
        self.model_ = result.model.raw
        return self

    def transform(self, X: Any) -> Any:
        """The memberships of new samples."""
        return self._assigned(X, "membership")

    def predict(self, X: Any) -> Any:
        return self._assigned(X, "labels")

    def _assigned(self, x: Any, field: str) -> Any:
        given = self._features_in_rows(x, fitting=False)
        with self._session() as session:
            return FittedModel(self.model_, session).assign(given).raw.arrays[field].values
