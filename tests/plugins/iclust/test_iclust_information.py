from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy, hypergeom, rankdata

import arraywise as aw
from arraywise_core import Matrix
from arraywise_core.calls import Request
from arraywise_engine.engine import Engine
from arraywise_engine.threads import ThreadExecutor
from arraywise_plugins.iclust.information.bins import Sorted
from arraywise_plugins.iclust.information.counting import Binned
from arraywise_plugins.iclust.information.ranks import Ranks

SHARES = (0.7, 0.7875, 0.9, 1.0)


def intercept(sizes, values):
    return np.polyfit(1 / np.array(sizes), values, 1)[1]


def plug_in_entropy(*rows):
    return entropy(np.unique(np.stack(rows), axis=1, return_counts=True)[1], base=2)


def direct_entropy(*rows):
    """The mean plug-in entropy of sub-samples, from scipy's distribution, extrapolated."""
    counts = np.unique(np.stack(rows), axis=1, return_counts=True)[1]
    sizes, means = [round(counts.sum() * share) for share in SHARES], []
    for size in sizes:
        drawn = np.arange(1, size + 1)
        chances = hypergeom.pmf(drawn, counts.sum(), counts[:, None], size)
        means.append(-(chances * drawn / size * np.log2(drawn / size)).sum())
    return intercept(sizes, means)


def related_codes(samples, bins, seed, rows=3):
    rng = np.random.default_rng(seed)
    codes = np.where(rng.random((rows, samples)) < 0.5, rng.integers(bins, size=samples), 0)
    codes = np.where(rng.random(codes.shape) < 0.4, rng.integers(bins, size=codes.shape), codes)
    return np.where(rng.random(codes.shape) < 0.05, -1, codes).astype(np.int8)


def test_extrapolation_equals_that_over_every_subsample():
    x, y = np.array([[0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 1, 0, 0, 1, 1, 1, 1]], np.int8)
    sizes, means = [round(11 * share) for share in SHARES], []
    for size in sizes:
        subsamples = [(x[list(s)], y[list(s)]) for s in combinations(range(11), size)]
        values = [
            plug_in_entropy(a) + plug_in_entropy(b) - plug_in_entropy(a, b) for a, b in subsamples
        ]
        means.append(np.mean(values))
    found = Binned.of(np.stack([x, y])).information(np.array([0]))[0, 1]
    assert found == pytest.approx(intercept(sizes, means), abs=1e-5)


@pytest.mark.parametrize(("samples", "bins"), [(45, 3), (173, 5), (900, 2), (1500, 8)])
def test_pairs_with_gaps_match_a_slow_reference(samples, bins):
    codes = related_codes(samples, bins, seed=samples, rows=131)
    found = Binned.of(codes).information(np.array([0, 130]))
    for row, (i, j) in enumerate([(0, 129), (130, 1)]):
        x, y = codes[[i, j]][:, (codes[[i, j]] >= 0).all(axis=0)]
        expected = direct_entropy(x) + direct_entropy(y) - direct_entropy(x, y)
        assert found[row, j] == pytest.approx(expected, abs=1e-4)


def test_pairs_and_interaction_add_up_to_the_multi_information():
    codes = related_codes(200, 3, seed=1)
    x, y, z = codes[:, (codes >= 0).all(axis=0)]
    expected = sum(map(direct_entropy, (x, y, z))) - direct_entropy(x, y, z)
    pairs = Binned.of(np.stack([x, y, z])).information(np.arange(3))
    interaction = Binned.of(codes).interaction(*np.array([[0], [1], [0]]))[0, 2]
    assert pairs[np.triu_indices(3, 1)].sum() + interaction == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 10_000), st.integers(5, 120), st.integers(2, 7), st.sampled_from([0, 1, 9]))
def test_bins_follow_ranks_and_keep_ties_together(seed, samples, bins, decimals):
    rng = np.random.default_rng(seed)
    row = rng.normal(size=samples).round(decimals)
    ranks = Ranks.of(row[None])
    assert np.array_equal(ranks.centred[0], 2 * rankdata(row) - samples - 1)
    codes = Sorted.of(row[None]).codes(np.array([bins]))[0]
    steps = np.diff(codes[row.argsort()])
    assert set(steps) <= {0, 1} and not steps[np.diff(np.sort(row)) == 0].any()
    assert codes.min() == 0 and codes.max() < bins
    if decimals == 9:
        assert np.abs(np.bincount(codes) - samples / bins).max() < 2


@given(st.integers(0, 10_000), st.integers(12, 130))
def test_symmetric_and_unchanged_by_monotone_transforms(seed, samples):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(6, samples)) + rng.normal(size=samples)).round(1)
    x[rng.random(x.shape) < 0.1] = np.nan
    information = aw.mutual_information(x)
    np.testing.assert_array_equal(information, information.T)
    np.testing.assert_array_equal(aw.mutual_information(np.exp(x) * 1e9), information)
    bins = aw.tool(x, "mutual_information").bins
    flipped = x * np.array([1, -1, -1, 1, -1, 1])[:, None]
    np.testing.assert_allclose(
        aw.mutual_information(flipped, bins=bins), aw.mutual_information(x, bins=bins), atol=1e-5
    )


@pytest.mark.parametrize("samples", [8, 12, 24, 60, 173, 700])
@pytest.mark.parametrize("kind", ["continuous", "tied", "binary", "gaps"])
def test_independent_rows_average_zero(samples, kind):
    rng = np.random.default_rng(samples)
    x = rng.normal(size=(200, samples))
    x = {"tied": x.round(), "binary": x > 0.3, "gaps": np.where(x < -0.5, np.nan, x)}.get(kind, x)
    assert abs(np.nanmean(aw.mutual_information(x)[np.triu_indices(200, 1)])) < 0.01


def test_closed_forms():
    rng = np.random.default_rng(0)
    symbols, t = rng.integers(4, size=4000), rng.normal(size=4000)
    noisy = 0.7 * t + np.sqrt(0.51) * rng.normal(size=4000)
    information = aw.mutual_information([symbols, (3 * symbols) % 4, symbols % 2, t, noisy, t**2])
    assert information[0, 1:4] == pytest.approx([2, 1, 0], abs=0.01)
    assert 0.8 < information[3, 4] / (-0.5 * np.log2(0.51)) < 1.02
    assert information[3, 5] > 1.5


def test_rows_without_enough_values_keep_their_place():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 60)), list("abcdefgh"))
    x.loc["a"], x.loc["b"], x.iloc[2, 30:], x.iloc[3, :28] = np.nan, 7.0, np.nan, np.nan
    result = aw.tool(x, "mutual_information")
    information = result.information
    assert list(information.index) == list(information.columns) == list(x.index)
    assert information["a"].isna().all() and np.isnan(information.loc["c", "d"])
    assert information.loc["b", "e"] == pytest.approx(0, abs=1e-6)
    assert information.loc["e":, "c":].notna().all(axis=None)
    assert any("8 pairs share too few" in note for note in result.notes)


def test_too_many_bins_are_called_out():
    x = np.random.default_rng(0).normal(size=(50, 60))
    assert "fewer bins" in aw.tool(x, "mutual_information", bins=5).notes[-1]


@pytest.mark.parametrize(("task", "method"), [("tool", "mutual_information"), ("cluster", "")])
def test_the_size_named_in_a_refusal_fits(task, method):
    x = np.random.default_rng(0).normal(size=(3000, 10))
    engine = Engine(executor=ThreadExecutor(threads=1, memory_limit=8_000_000))
    with pytest.raises(aw.LimitError, match=r"at most \d+ items would fit") as refusal:
        engine.run(Request(task, Matrix(x), method))
    largest = int(str(refusal.value).split("at most ")[1].split()[0])
    assert engine.run(Request(task, Matrix(x[:largest]), method)).values["converged"]
    with pytest.raises(aw.LimitError):
        engine.run(Request(task, Matrix(x[: largest + 1]), method))
