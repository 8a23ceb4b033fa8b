"""A response that varies among replicates stays in, and a technical pattern like it does not."""

import numpy as np
import pytest

import arraywise as aw
from planted_differences import ROWS, noise, run


def changes(rng, share):
    sizes = rng.choice([-1, 1], ROWS) * (0.5 + rng.exponential(1, ROWS))
    return sizes * (rng.random(ROWS) < share)


def assert_matches(q_value, effects, power):
    found = q_value < 0.05
    assert found[effects != 0].mean() > power
    assert found[effects == 0].sum() < 0.08 * found.sum()


@pytest.mark.parametrize(
    ("strengths", "share", "power"),
    [
        pytest.param([0, 0, 0, 0.6, 1, 1.4], 0.6, 0.5, id="three replicates"),
        pytest.param([0, 0, 0, 0, 0.8, 1.2, 0.9, 1.1], 0.8, 0.7, id="most features"),
        pytest.param([0, 0, 0, 0, 1, 1, 2, 2], 0.3, 0.7, id="two doses"),
        pytest.param([0.2, -0.2, 0.1, 0, 1.3, 0.7, 1, 0.9], 0.4, 0.6, id="purity"),
        pytest.param(np.linspace(0, 1.5, 12), 0.4, 0.6, id="early against late"),
        pytest.param([0] * 10 + [1] * 6, 0.3, 0.6, id="two do not respond"),
    ],
)
def test_a_response_of_varying_strength_is_found(strengths, share, power):
    rng, size = np.random.default_rng(0), len(strengths)
    effects = changes(rng, share)
    x = noise(rng, size) + np.outer(effects, strengths)
    assert_matches(run(x, np.arange(size) >= size // 2).q_value, effects, power)


@pytest.mark.parametrize("pattern", [np.linspace(-1, 1, 8), np.arange(8) >= 5])
def test_run_order_or_a_batch_beside_many_changes_is_still_removed(pattern):
    rng, y = np.random.default_rng(1), np.arange(8) >= 4
    effects = changes(rng, 0.4)
    x = noise(rng, 8) + np.outer(effects, y) + np.outer(rng.normal(0, 0.5, ROWS), pattern)
    assert_matches(run(x, y).q_value, effects, 0.5)


def test_each_comparison_is_judged_by_itself():
    rng, groups = np.random.default_rng(2), np.repeat(list("abc"), 5)
    varying, steady = changes(rng, 0.4), changes(rng, 0.1)
    x = noise(rng, 15) + np.outer(rng.normal(0, 0.5, ROWS), np.tile([-1, 1, 0, 1, -1], 3))
    x[:, 5:10] += np.outer(varying, [0.6, 0.8, 1, 1.2, 1.4])
    x[:, 10:] += steady[:, None]
    q_values = aw.differential(x, groups).q_values
    assert_matches(q_values["b - a"], varying, 0.5)
    assert_matches(q_values["c - a"], steady, 0.6)
