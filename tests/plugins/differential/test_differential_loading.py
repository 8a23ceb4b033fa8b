"""Levels where many features change, or where there are few."""

import numpy as np
import pytest

from planted_differences import ROWS, assert_finds, censored, noise, run

Y = np.arange(12) >= 6


def one_way(rng, rows, share, sizes=(0.7, 2.5), loading=0.4):
    changed = np.arange(rows) < share * rows
    x = noise(rng, 12)[:rows] + np.outer(changed * rng.uniform(*sizes, rows), Y)
    return x + rng.normal(0, loading, 12), changed


@pytest.mark.parametrize(
    ("share", "sizes", "measure"),
    [
        (0.5, (1.5, 1.5), lambda rng, x: x),
        (0.7, (0.7, 2.5), lambda rng, x: x),
        (0.7, (1, 6), lambda rng, x: censored(rng, x + Y)),
        (0.55, (1, 3), lambda rng, x: rng.poisson(2 ** (x - 16))),
    ],
)
def test_most_features_may_move_one_way(share, sizes, measure):
    rng = np.random.default_rng(0)
    x, changed = one_way(rng, ROWS, share, sizes, loading=0.2)
    result = run(measure(rng, x), Y)
    assert_finds(result, 0.85, changed)
    assert abs(np.nanmedian(result.difference[~changed])) < 0.05


@pytest.mark.parametrize(
    ("rows", "share", "loading", "measure"),
    [
        (12, 0.8, 0, lambda rng, x: x),
        (12, 0.2, 0.3, lambda rng, x: x + Y),
        (30, 0.5, 0.4, lambda rng, x: x),
        (50, 0.75, 0, lambda rng, x: x),
        (15, 0.2, 0.6, lambda rng, x: rng.poisson(2 ** (x + Y - 16))),
        (12, 0.2, 0, lambda rng, x: 100 * 2**x / (2**x).sum(axis=0)),
    ],
)
def test_targeted_panels(rows, share, loading, measure):
    rng, found = np.random.default_rng(rows), []
    for _ in range(10):
        x, changed = one_way(rng, rows, share, loading=loading)
        found.append(run(measure(rng, x), Y).q_value < 0.05)
    found = np.array(found)
    assert found[:, changed].mean() > 0.75
    assert found[:, ~changed].sum() < 0.1 * found.sum()


def test_a_panel_in_mixed_units_is_not_levelled():
    x = np.random.default_rng(1).normal(size=(10, 12)) * np.geomspace(0.01, 100, 10)[:, None]
    assert not run(x, Y).sample_levels.any()


def test_two_equal_halves_are_not_told_apart_by_a_guess():
    """Half rises by 1.5 if the groups were loaded alike, or the other half falls."""
    x, _ = one_way(np.random.default_rng(2), ROWS, 0.5, (1.5, 1.5), loading=0)
    result = run(x - 0.75 * Y, Y)
    assert result.discoveries < 50


def test_a_shift_of_every_feature_is_noted():
    x, _ = one_way(np.random.default_rng(3), ROWS, 0, loading=0.05)
    assert "level=False" in run(x + Y, Y).notes[-1]
    assert not any("level=False" in note for note in run(x, Y).notes)
