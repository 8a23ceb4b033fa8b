import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_mutual_info_score as agreement

import arraywise as aw
from arraywise_core import Matrix
from arraywise_core.calls import Request
from arraywise_engine.engine import Engine
from arraywise_engine.threads import ThreadExecutor

METHODS = ["iclust-pairwise", "iclust-triplet"]
SHAPES = [np.positive, np.square, np.abs, lambda t: np.sin(2 * t), lambda t: np.cos(2 * t)]


def modules(sizes, samples, noise, shapes=(np.positive,), seed=0):
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    factors = rng.normal(size=(len(sizes), samples))
    x = np.array([shapes[i % len(shapes)](factors[m]) for i, m in enumerate(truth)])
    return x / x.std(axis=1, keepdims=True) + rng.normal(0, noise, x.shape), truth


def pairwise_independent(groups, samples, levels=3, copies=1, seed=0):
    """Rows (a u + b v) mod `levels`, a tenth of their cells redrawn."""
    rng = np.random.default_rng(seed)
    directions = np.array([(0, 1)] + [(1, b) for b in range(levels)]).repeat(copies, axis=0)
    x = np.concatenate(directions @ rng.integers(levels, size=(groups, 2, samples)) % levels)
    x = np.where(rng.random(x.shape) < 0.1, rng.integers(levels, size=x.shape), x)
    order = rng.permutation(len(x))
    return x[order], np.repeat(np.arange(groups), len(directions))[order]


def with_gaps(x, truth):
    return np.where(np.random.default_rng(1).random(x.shape) < 0.5, np.nan, x), truth


PLANTED = {
    "few samples": modules([30] * 4, 12, 0.4),
    "many samples": modules([10] * 3, 1500, 3),
    "tiny": modules([3, 3, 2], 20, 0.3),
    "unequal": modules([120, 40, 12, 6], 60, 0.7),
    "many clusters": modules([3] * 70, 60, 0.4),
    "mixed signs": modules([90, 20, 10], 60, 0.6, [np.positive, np.negative]),
    "non-monotone": modules([30] * 4, 150, 0.3, SHAPES),
    "heavy gaps": with_gaps(*modules([30] * 4, 60, 0.5)),
    "discrete": (lambda x, y: (x.round().clip(-1, 1), y))(*modules([30] * 4, 40, 0.7)),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", PLANTED)
def test_defaults_recover_planted_modules(name, method):
    x, truth = PLANTED[name]
    result = aw.cluster(x, truth.max() + 1, method)
    assert result.converged and agreement(truth, result.labels) > 0.95
    assert np.all(np.diff(np.bincount(result.labels)) <= 0)


@pytest.mark.parametrize("name", ["few samples", "tiny", "unequal", "mixed signs", "heavy gaps"])
def test_k_is_chosen(name):
    x, truth = PLANTED[name]
    assert aw.cluster(x).k == truth.max() + 1


def test_halves_with_parts_of_their_own_are_cut_finer():
    x, truth = modules([30] * 6, 100, 2)
    halves = np.random.default_rng(1).normal(0, 2, (2, 100))
    result = aw.cluster(x + halves[truth % 2])
    assert agreement(truth, result.labels) > 0.9
    assert agreement(truth % 2, result.level_labels["2"]) > 0.99


@pytest.mark.parametrize(("levels", "samples"), [(2, 120), (3, 173), (5, 400)])
def test_triplets_find_groups_that_pairs_cannot(levels, samples):
    x, truth = pairwise_independent(8, samples, levels)
    by_triplets = aw.cluster(x, method="iclust-triplet")
    assert agreement(truth, by_triplets.labels) == pytest.approx(1)
    assert by_triplets.exact and by_triplets.sampling_error == 0
    assert agreement(truth, aw.cluster(x, 8, assign_all=True).labels) < 0.25


def test_synergy_of_signs_is_found_in_few_continuous_samples():
    rng = np.random.default_rng(0)
    u, v = rng.choice([-1, 1], (2, 6, 70))
    x = np.concatenate([u, v, u * v]) + rng.normal(0, 0.3, (18, 70))
    labels = aw.cluster(x, 6, "iclust-triplet").labels
    assert agreement(np.tile(range(6), 3), labels) == pytest.approx(1)


@pytest.mark.parametrize("budget", [{"examined_triplets": 20_000}, {"kept_triplets": 10_000}])
def test_the_sampling_error_is_honest(budget):
    x, truth = pairwise_independent(2, 150, copies=12)
    options = {"normalize": False, "temperature": 1e-3, "restarts": 2}
    exact = aw.cluster(x, 2, "iclust-triplet", **options)
    sampled = [aw.cluster(x, 2, "iclust-triplet", seed=s, **options, **budget) for s in range(12)]
    assert all(not r.exact and agreement(truth, r.labels) > 0.99 for r in sampled)
    errors = [(r.mean_similarity - exact.mean_similarity) / r.sampling_error for r in sampled]
    assert 0.3 < np.sqrt(np.mean(np.square(errors))) < 1.6


def test_signs_within_clusters_and_opposite_rows_apart():
    x, truth = modules([20, 20], 60, 0.4, [np.positive, np.positive, np.positive, np.negative])
    sign = np.where(np.arange(40) % 4 == 3, -1, 1)
    joined = aw.cluster(x, 2)
    assert joined.opposite == "together" and np.array_equal(joined.sign, sign)
    assert any("10 run against" in note for note in joined.notes)
    for options in ({}, {"opposite": "apart"}, {"similarity": "correlation"}):
        split = aw.cluster(x, 4, **options)
        assert agreement(2 * truth + (sign < 0), split.labels) == pytest.approx(1)


def test_one_opposite_row_joins_its_module():
    x, truth = modules([40] * 4, 40, 0.5)
    x[7] *= -1
    result = aw.cluster(x, 4)
    assert agreement(truth, result.labels) == pytest.approx(1)
    assert np.flatnonzero(result.sign < 0).tolist() == [7]


def test_phases_of_a_cycle_keep_their_sign():
    rng = np.random.default_rng(0)
    phase = rng.uniform(0, 2 * np.pi, (300, 1))
    x = np.cos(np.linspace(0, 4 * np.pi, 40) + phase) + rng.normal(0, 0.5, (300, 40))
    labels = aw.cluster(x, 5).labels
    assert min(abs(np.exp(1j * phase[labels == c]).mean()) for c in range(5)) > 0.85


@pytest.mark.parametrize("normalize", [True, False])
def test_given_matrices_with_unknown_pairs(normalize):
    x, truth = modules([20, 15, 10], 40, 0.5)
    unknown = np.triu(np.random.default_rng(0).random((45, 45)) < 0.1, 1)
    for kind, values in (
        ("precomputed", np.corrcoef(x) * 1e-6),
        ("precomputed", aw.mutual_information(x)),
        ("distance", cdist(x, x) * 1e9),
    ):
        values[unknown | unknown.T] = np.nan
        result = aw.cluster(values, 3, similarity=kind, normalize=normalize)
        assert agreement(truth, result.labels) == pytest.approx(1)


def test_only_ranks_matter():
    x, _ = modules([20] * 3, 30, 1.5)
    expected = aw.cluster(x, 3).membership
    np.testing.assert_array_equal(aw.cluster(np.exp(3 * x) - 5, 3).membership, expected)


def test_an_item_between_clusters_is_soft():
    x, _ = modules([20, 20], 400, 0.5)
    between = np.corrcoef(np.vstack([x, x.mean(axis=0)]))
    largest = aw.cluster(between, 2, similarity="precomputed").membership.max(axis=1)
    assert largest[-1] < 0.99 < largest[:-1].min()


def test_rows_with_too_few_values_do_not_spoil_the_rest():
    x, truth = modules([20] * 3, 40, 0.5)
    x[0, 2:], x[1, 20:], x[2, :20] = np.nan, np.nan, np.nan
    result = aw.cluster(x, 3)
    assert result.labels[0] == -1 and np.isnan(result.sign[0])
    assert agreement(truth[1:], result.labels[1:]) == pytest.approx(1)
    with pytest.raises(aw.InputError, match="largest possible k is 59"):
        aw.cluster(x, 60)
    with pytest.raises(aw.InputError, match="3 or more values"):
        aw.cluster(x[:, :2], 2)


@given(st.integers(1, 14), st.integers(3, 30), st.floats(0, 1), st.sampled_from(METHODS))
def test_no_cluster_is_empty_at_any_size(items, samples, share, method):
    x = np.random.default_rng(items * samples).normal(size=(items, samples))
    k = max(1, round(share * items))
    result = aw.cluster(x, k, method, assign_all=True)
    assert result.converged and len(set(result.labels)) == k
    np.testing.assert_allclose(result.item_given_cluster.sum(axis=0), 1)


def test_collapse_copies_and_an_early_stop_are_reported():
    x, _ = modules([20] * 3, 30, 2)
    assert any("collapsed" in note for note in aw.cluster(x, 3, temperature=100).notes)
    assert any("2 distinct patterns" in note for note in aw.cluster(x[[0, 1] * 4], 3).notes)
    with pytest.warns(aw.ConvergenceWarning):
        assert not aw.cluster(x, 3, max_sweeps=1).converged


@pytest.mark.parametrize("options", [{"method": "iclust-triplet"}, {"max_items": 69_999}])
def test_too_many_items_are_refused(options):
    with pytest.raises(aw.LimitError, match=r"at most \d+"):
        aw.cluster(np.random.default_rng(0).normal(size=(70_000, 4)), 5, **options)


@pytest.mark.parametrize(
    ("task", "method", "options"),
    [
        ("cluster", "iclust-pairwise", {"k": 7}),
        ("cluster", "iclust-triplet", {"k": 7, "examined_triplets": 3_000_000}),
        ("tool", "mutual_information", {}),
    ],
)
def test_threads_do_not_change_the_result(task, method, options):
    request = Request(task, Matrix(modules([200] * 3, 40, 2)[0]), method, options, seed=3)
    one, three = (Engine(executor=ThreadExecutor(threads)).run(request) for threads in (1, 3))
    assert one.values == three.values
    for name, array in one.arrays.items():
        np.testing.assert_array_equal(array.values, three.arrays[name].values)


def test_tradeoff_runs_from_hard_clusters_to_none():
    x = pd.DataFrame(modules([20] * 4, 40, 0.7)[0])
    curve = aw.tool(x, "tradeoff", k=[2, 4]).curve
    for _, points in curve.groupby("k"):
        assert points.temperature.is_monotonic_increasing
        assert points[["information", "mean_similarity"]].diff().max(axis=None) < 1e-2
        assert points.information.iloc[-1] < 1e-3
    assert curve.information.max() == pytest.approx(2, abs=0.01)
    fit = aw.cluster(x, 4, temperature=1.5)
    point = aw.tool(x, "tradeoff", k=4, temperature=1.5).curve.iloc[0]
    assert point.mean_similarity == pytest.approx(fit.mean_similarity, rel=1e-3)


def test_decoding_example(tmp_path):
    script = Path(__file__).parents[3] / "examples" / "decoding.py"
    printed = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True)
    assert "stochastic: 220 grey levels" in printed and "centroid: 2 grey levels" in printed
    assert (tmp_path / "decoding.png").exists()
