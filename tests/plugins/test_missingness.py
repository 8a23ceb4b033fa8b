"""The account of why cells are missing, against planted mechanisms."""

from itertools import product

import numpy as np
import pytest

from arraywise_plugins.missingness import Detection, Missingness


def censored(rows=3000, columns=12, own=0.0, seed=0):
    rng = np.random.default_rng(seed)
    level = rng.normal(22, 2, (rows, 1))
    x = level + rng.normal(0, 0.5, (rows, columns))
    limit = np.linspace(19.5, 20.5, columns)
    blur = own * rng.normal(size=(rows, 1)) + 0.6 * rng.normal(size=x.shape)
    x[(x + blur < limit) | (rng.random(x.shape) < 0.04)] = np.nan
    return x, level, limit, rng


def test_the_curve_is_recovered():
    x, level, limit, _ = censored()
    found = Missingness.fit(x, level, 0.25)
    np.testing.assert_allclose(found.detection.limit, limit, atol=0.2)
    np.testing.assert_allclose(found.detection.width, 0.6, atol=0.12)
    np.testing.assert_allclose(found.detection.chance, 0.04, atol=0.015)
    assert found.clumping <= 0.1
    assert (found.block == -1).all()


def test_features_that_differ_in_detectability_are_clumps_and_no_blocks():
    x, level, _, _ = censored(own=0.9)
    found = Missingness.fit(x, level, 0.25)
    assert found.clumping == pytest.approx(0.81 / (0.81 + 0.36), abs=0.15)
    assert (found.block == -1).all()


@pytest.mark.parametrize("is_given", [False, True])
def test_losses_from_batches_are_told_from_censoring(is_given):
    x, level, limit, rng = censored()
    batch = np.arange(12) % 3
    lost = (rng.random((len(x), 3)) < 0.15)[:, batch]
    x[lost] = np.nan
    found = Missingness.fit(x, level, 0.25, batches=batch.astype(str) if is_given else None)
    assert found.block.tolist() == batch.tolist()
    np.testing.assert_allclose(found.loss_rate, 0.15, atol=0.03)
    np.testing.assert_allclose(found.detection.limit, limit, atol=0.25)
    high = level[:, 0] > 22
    assert np.mean((found.lost(np.isnan(x), level, 0.25) > 0.5)[high] == lost[high]) > 0.999


def test_the_chances_of_all_patterns_add_up_to_one():
    curve = Detection(np.linspace(-1, 1, 5), np.full(5, 0.7), np.full(5, 0.1))
    model = Missingness(curve, 0.4, np.array([0, 0, 1, 1, -1]), np.array([0.2, 0.05]))
    patterns = np.array(list(product([False, True], repeat=5)))
    chances = np.exp(model.log_likelihood(patterns, np.full((32, 5), 0.3), 0.5))
    assert chances.sum() == pytest.approx(1)
    last = np.array([4])
    assert chances @ patterns[:, 4] == pytest.approx(curve.missing(last, last, 0.3, 0.5)[0])
