"""The estimators under scikit-learn's own checks, on new samples, and in pipelines."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import arraywise as aw
from arraywise.sklearn import ICLUST_EXPECTED_FAILURES, BayesSpectralImputer, Iclust, RobustSVD
from planted import named, planted, rmse
from servers import running_server

ESTIMATORS = [BayesSpectralImputer(), RobustSVD(), Iclust()]
SHAPES = pytest.mark.parametrize("shape", [(400, 12), (60, 300)], ids=["tall", "wide"])


def expected_failures(estimator):
    return ICLUST_EXPECTED_FAILURES if isinstance(estimator, Iclust) else {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_check_estimator(estimator):
    expected = expected_failures(estimator)
    outcomes = estimator_checks.check_estimator(estimator, expected_failed_checks=expected)
    failed = [outcome for outcome in outcomes if outcome["status"] == "xfail"]
    assert {outcome["check_name"] for outcome in failed} == set(expected)
    assert all("3 or more values" in str(outcome["exception"]) for outcome in failed)


class WidenedIclust(Iclust):
    """Adds features, so that the checks that have too few can run."""

    def _features_in_rows(self, x, *, fitting):
        given = super()._features_in_rows(x, fitting=fitting).matrix.values
        return aw.inputs.as_input(np.vstack([given, np.sin(3 * given), np.cos(3 * given)]))


@pytest.mark.parametrize("name", sorted(set(ICLUST_EXPECTED_FAILURES) - {"check_clustering"}))
def test_expected_failures_pass_with_more_features(name):
    getattr(estimator_checks, name)("Iclust", WidenedIclust())


def low_rank(shape):
    """Three factors and noise of 0.1, with a level for each feature: data with gaps, and signal."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))
    signal += rng.normal(0, 5, shape[1])
    x = signal + rng.normal(0, 0.1, shape)
    return np.where(rng.random(shape) < 0.1, np.nan, x), signal


@SHAPES
def test_new_samples_are_filled_one_by_one_by_the_frozen_model(shape):
    x, signal = low_rank(shape)
    imputer = BayesSpectralImputer().fit(x[20:])
    filled, gaps = imputer.transform(x[:20]), np.isnan(x[:20])
    assert rmse(filled[gaps], signal[:20][gaps]) < 0.15
    np.testing.assert_array_equal(filled[~gaps], x[:20][~gaps])
    one = np.flatnonzero(gaps.any(axis=1))[:1]
    np.testing.assert_allclose(imputer.transform(x[one]), filled[one], atol=1e-5)


@SHAPES
def test_new_samples_are_projected_in_spite_of_a_bad_cell(shape):
    x, signal = low_rank(shape)
    svd = RobustSVD(3).fit(x[20:])
    new = x[:20].copy()
    new[:, 0] += 50
    rebuilt = svd.center_ + svd.transform(new) @ svd.components_
    assert np.median(np.abs(rebuilt - signal[:20])) < 0.06
    assert svd.project(new).outlying_cells[0].sum() == np.isfinite(new[:, 0]).sum()


@pytest.mark.parametrize("similarity", ["information", "correlation"])
def test_new_samples_join_their_cluster(similarity):
    x, _, group = planted(rows=120)
    x = np.exp2(3 * x + 20)
    x[0], x[1] = np.nan, 5
    iclust = Iclust(3, similarity=similarity, input_transform="log2").fit(x[30:])
    np.testing.assert_array_equal(iclust.predict(x[30:]), iclust.labels_)
    labels = iclust.predict(x[:30])
    assert labels[:2].tolist() == [-1, -1]
    assert adjusted_rand_score(group[2:], [*labels[2:], *iclust.labels_]) == 1
    np.testing.assert_allclose(iclust.transform(x[2:30]).sum(axis=1), 1)


def test_a_pipeline_classifies_and_keeps_names():
    x, _, group = planted(noise=1)
    frame = named(x)
    pipeline = make_pipeline(BayesSpectralImputer(), RobustSVD(2), LogisticRegression())
    assert cross_val_score(pipeline, frame, group, cv=3, error_score="raise").mean() > 0.95
    features = pipeline[:2].set_output(transform="pandas").fit_transform(frame)
    assert list(features.columns) == ["robustsvd0", "robustsvd1"]
    pd.testing.assert_index_equal(features.index, frame.index)
    with pytest.raises(ValueError, match="feature names"):
        pipeline[0].transform(frame[frame.columns[::-1]])


def test_a_server_gives_the_same_and_the_estimator_still_pickles():
    x = planted()[0]
    with running_server("--workers", 1) as server:
        for estimator in ESTIMATORS:
            served = clone(estimator).set_params(server=server.address).fit(x[10:])
            np.testing.assert_allclose(
                pickle.loads(pickle.dumps(served)).transform(x[:10]),
                clone(estimator).fit(x[10:]).transform(x[:10]),
                atol=1e-6,
            )


def test_options_reach_the_plugin():
    x = planted()[0]
    assert not RobustSVD(2, options={"center": "none"}).fit(x).center_.any()
    with pytest.raises(aw.InputError, match="parameter of its own"):
        RobustSVD(2, options={"rank": 3}).fit(x)
