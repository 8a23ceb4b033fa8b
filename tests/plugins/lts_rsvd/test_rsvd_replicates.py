"""What the data themselves show to be replicated, and what they cannot show to be a swap."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import fisher_exact

import arraywise as aw
from arraywise_plugins.lts_rsvd.diagnostics.swaps import _chance_of_split

pytestmark = pytest.mark.filterwarnings("error")


def rugged(rows, columns, rng):
    """More components than a fit has room for, each strong in a few features, as in real data."""
    loadings = rng.standard_t(2.5, (rows, 2 * columns)) / np.arange(4, 4 + 2 * columns)
    x = loadings @ rng.normal(size=(2 * columns, columns)) + rng.normal(0, 0.2, (rows, columns))
    return x + rng.normal(0, 0.5, columns)


@pytest.mark.parametrize("shape", [(2000, 20), (1500, 40), (150, 200)], ids=str)
def test_a_change_in_two_samples_stays_on_a_rugged_background(shape):
    for seed in range(2):
        rng = np.random.default_rng(seed)
        x, change = rugged(*shape, rng), rng.choice([-5, 5], (15, 1)) * rng.uniform(1, 1.5, (15, 1))
        x[:15, :2] += change
        lone = np.arange(20, 60), rng.integers(shape[1], size=40)
        x[lone] += 10
        fit = aw.robust_svd(x, rank=3)
        assert np.sum((x - fit.cleaned)[:15, :2] * change) < 0.1 * 2 * np.sum(change**2)
        assert fit.outlying_cells[lone].mean() > 0.85


@pytest.mark.parametrize("columns", [12, 30, 100])
def test_features_that_are_prone_to_outliers_make_no_mates(columns):
    rng = np.random.default_rng(columns)
    x = rng.normal(size=(2000, 1)) * rng.normal(size=columns) + rng.normal(0, 0.3, (2000, columns))
    planted = np.zeros(x.shape, bool)
    planted[:100] = rng.random((100, columns)) < 0.15
    fit = aw.robust_svd(x + planted * rng.uniform(5, 8, x.shape))
    assert fit.outlying_cells[planted].mean() > 0.93


@pytest.mark.parametrize("columns", [6, 10, 20])
def test_two_scratched_arrays_share_no_component(columns):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = rng.normal(0, 0.5, (1500, 1)) * rng.normal(size=columns)
        x += rng.normal(0, 0.25, x.shape)
        x[:, :2] += (rng.random((1500, 2)) < 0.15) * rng.uniform(2, 5, (1500, 2))
        fit = aw.robust_svd(x)
        assert (fit.rank, *fit.column_reason[:2]) == (1, "noisy", "noisy")


def two_kinds(size, rng):
    x = rng.normal(20, 2, (1000, 1)) + rng.normal(0, 0.3, (1000, 2 * size))
    x[:80, :size] += rng.normal(0, 3, (80, 1))
    return x


def test_three_against_three_cannot_tell_a_swap_from_a_batch():
    x = two_kinds(3, np.random.default_rng(0))
    for others in combinations(range(1, 6), 2):
        fit = aw.robust_svd(x, groups=np.where(np.isin(range(6), [0, *others]), "a", "b"))
        assert "unlike its group" not in set(fit.column_reason)
        assert any("likeness" in note for note in fit.notes) == (others != (1, 2))


@pytest.mark.parametrize("size", [3, 4])
def test_a_swap_in_a_small_design_is_still_to_be_acted_on(size):
    x, groups = two_kinds(size, np.random.default_rng(0)), ["a"] * size + ["b"] * size
    quick = {"cluster_method": "none", "test_method": "none", "report": False}
    assert "To act on" not in aw.analyze(x, groups, **quick).topics
    groups[0], groups[-1] = "b", "a"
    assert list(aw.robust_svd(x, groups=groups).like_group) == ["a", *[""] * (2 * size - 2), "b"]
    topics = aw.analyze(x, groups, **quick).topics
    assert f"1 is labelled 'b', but is like 'a'; {2 * size} is" in topics["To act on"][0]
    assert "No sample is doubtful." not in topics["Samples"]


def test_six_against_six_can():
    fit = aw.robust_svd(two_kinds(6, np.random.default_rng(0)), groups=list("aaaaababbbbb"))
    assert np.flatnonzero(fit.column_reason == "unlike its group").tolist() == [5, 6]


def test_the_chance_of_a_split_is_fishers():
    expected = 2 * fisher_exact([[6, 2], [1, 8]], alternative="greater").pvalue
    assert _chance_of_split(8, 9, 2, 1) == pytest.approx(expected)
