"""Gaps are evidence only where they are low values."""

import numpy as np
import pytest

from planted_differences import CHANGED, ROWS, assert_finds, censored, experiment, run


@pytest.mark.parametrize("size", [3, 8])
@pytest.mark.parametrize("cause", ["chance", "a print batch", "bad spots", "a faint channel"])
def test_gaps_in_log_ratios_are_no_evidence(cause, size):
    rng = np.random.default_rng(size)
    x, y = experiment(rng, size, size)
    x += rng.normal(0, 0.4, (ROWS, 1)) - x.mean(axis=1, keepdims=True)
    by_side = rng.random((ROWS, 2))[:, y.astype(int)]
    chance = {
        "chance": 0.15,
        "a print batch": np.where(by_side < 0.06, 1, 0.03),
        "bad spots": np.where(by_side < 0.1, 0.6, 0.02),
        "a faint channel": rng.normal(size=(ROWS, 1)) - np.abs(x) / 2 < -1.3,
    }[cause]
    result = run(np.where(rng.random(x.shape) < 0.95 * chance, np.nan, x), y)
    assert_finds(result, 0.65)
    assert not result.on_off.any()
    assert "were not used" in result.notes[-1]


@pytest.mark.parametrize("has_other_gaps", [False, True])
def test_losses_of_plexes_that_are_the_groups_are_no_discoveries(has_other_gaps):
    rng = np.random.default_rng(0)
    x, y = experiment(rng, 5, 5, size=1)
    is_lost = x.mean(axis=1, keepdims=True) + rng.normal(0, 1.5, (ROWS, 2)) < 20
    x = censored(rng, x, 0.03, 1.5) if has_other_gaps else x
    x[is_lost[:, y.astype(int)]] = np.nan
    result = run(x, y)
    assert_finds(result, 0.55)
    assert "plex or study" in result.notes[-1]
    assert run(x, y, censored=True).on_off.sum() > 300


@pytest.mark.parametrize("size", [3, 7])
def test_switches_in_both_directions_are_found(size):
    rng = np.random.default_rng(1)
    x, y = experiment(rng, 4, 4, size=size)
    x = censored(rng, x)
    result = run(x, y)
    assert_finds(result, 0.75)
    np.testing.assert_array_equal(result.p_value, run(x, y, censored=True).p_value)
    assert result.on_off[CHANGED].sum() > 25


def test_a_limit_for_each_feature_is_evidence():
    rng = np.random.default_rng(2)
    x, y = experiment(rng, 3, 3, size=1.2)
    x[x < x.mean(axis=1, keepdims=True) + rng.normal(-0.6, 0.4, (ROWS, 1))] = np.nan
    assert run(x, y).discoveries > 1.3 * run(x, y, censored=False).discoveries


def test_features_that_only_one_side_lacks_are_found_without_other_gaps():
    x, y = experiment(np.random.default_rng(3), 4, 4)
    x[:50, :4] = np.nan
    assert (run(x, y).q_value[:50] < 0.05).all()


def test_faint_partners_of_two_baits_are_no_losses_of_plexes():
    rng = np.random.default_rng(4)
    x, y = experiment(rng, 3, 3, size=0)
    level = x.mean(axis=1)
    partners = rng.permutation(np.flatnonzero((level > 20) & (level < 22)))[:170]
    x[partners[:135], :3] -= 6
    x[partners[135:], 3:] -= 6
    assert (run(censored(rng, x, 0.1), y).q_value[partners] < 0.05).mean() > 0.7
