"""Depth, uneven noise and batches make no cluster and split none; real responses are kept."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as agreement

import arraywise as aw

TRUTH = np.arange(240) % 4


def modules(rng, samples, strays):
    members = rng.normal(size=(4, samples))[TRUTH] + rng.normal(0, 0.5, (240, samples))
    return np.vstack([members, rng.normal(size=(strays, samples))])


NOISE = {
    "depth": lambda rng, m: (
        rng.normal(9, 2, (900, 1)) + rng.normal(rng.normal(0, 0.7, m), 1, (900, m))
    ),
    "counts": lambda rng, m: rng.poisson(rng.lognormal(3, 2, (1500, 1)) * rng.uniform(0.3, 2, m)),
    "uneven noise": lambda rng, m: rng.normal(size=(900, m)) * rng.lognormal(0, 0.7, m),
}


@pytest.mark.parametrize("samples", [12, 30])
@pytest.mark.parametrize("name", NOISE)
def test_unequal_samples_make_no_cluster_in_noise(name, samples):
    assert aw.cluster(NOISE[name](np.random.default_rng(0), samples)).k == 0


@pytest.mark.parametrize("depth", [0, 1.5])
def test_modules_are_found_and_assigned_at_any_depth(depth, tmp_path):
    rng = np.random.default_rng(0)
    x = modules(rng, 20, 700) + rng.normal(0, depth, 20)
    fit = aw.cluster(x[40:])
    assert fit.k == 4 and agreement(TRUTH[40:], fit.labels[:200]) > 0.95
    assert any("levels were taken out" in note for note in fit.notes) == bool(depth)
    fit.save(tmp_path / "model.awm")
    placed = aw.load_model(tmp_path / "model.awm").assign(np.vstack([x[:40], x[-200:]])).labels
    assert np.mean(placed[:40] == fit.labels[:40]) > 0.9 and np.mean(placed[40:] < 0) > 0.9


@pytest.mark.parametrize("strays", [0, 60, 180])
def test_the_average_of_real_modules_is_not_taken_for_depth(strays):
    for seed in range(3):
        result = aw.cluster(modules(np.random.default_rng(seed), 20, strays))
        assert result.k == 4 and not any("taken out" in note for note in result.notes)


@pytest.mark.parametrize("sizes", [[150] * 4, [360, 240], [300, 150, 150], [60] * 10])
def test_noisy_modules_that_fill_the_table_keep_their_profiles(sizes):
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    factors = rng.normal(size=(len(sizes), 40))
    result = aw.cluster(factors[truth] + rng.normal(size=(600, 40)))
    assert np.corrcoef(result.eigengenes[result.labels[0]], factors[0])[0, 1] > 0.98


def test_shifted_copies_of_one_row_are_one_cluster():
    rng = np.random.default_rng(0)
    assert aw.cluster(np.add.outer(rng.normal(size=300), rng.normal(size=8))).k == 1


def test_named_batches_split_no_module_and_leave_the_groups():
    rng, batches, treated = np.random.default_rng(0), np.arange(24) // 8, np.arange(24) % 8 < 3
    x = modules(rng, 24, 300)
    x[240:300] = 2 * treated + rng.normal(0, 0.5, (60, 24))
    x += rng.normal(0, 2, (540, 3))[:, batches]
    x[rng.random(x.shape) < 0.05] = np.nan
    fit = aw.cluster(x, batches=batches, groups=np.where(treated, "treated", "control"))
    assert fit.k == 5 and agreement(np.append(TRUTH, [4] * 60), fit.labels[:300]) > 0.95
    assert fit.association.r_squared.max() > 0.95 and fit.explained.min() > 0.6
    assert np.mean(fit.assign(x).labels == fit.labels) > 0.95
    assert aw.cluster(x[300:], batches=batches).k == 0


def test_a_batch_that_is_also_a_group_is_not_removed():
    rng, batches = np.random.default_rng(0), np.repeat(["a", "b"], 6)
    x = rng.normal(size=(300, 12)) + 5 * np.outer(np.arange(300) < 50, batches == "b")
    assert (aw.cluster(x, batches=batches, groups=batches).labels[:50] == 0).all()


def test_unnamed_batches_of_the_size_of_the_noise_split_no_module():
    rng = np.random.default_rng(0)
    x = modules(rng, 30, 0) + rng.normal(0, 0.5, (240, 3))[:, np.arange(30) % 3]
    assert agreement(TRUTH, aw.cluster(x).labels) > 0.95


@pytest.mark.parametrize("assign_all", [False, True])
@pytest.mark.parametrize("share, effect", [(0.1, 2), (0.3, 6)])
def test_one_sample_stands_apart_from_nine(share, effect, assign_all):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 10)) + rng.normal(10, 2, (2000, 1))
    x[:, 3] += (rng.random(2000) < share) * rng.normal(0, effect, 2000)
    result = aw.cluster(x, 2, axis="columns", assign_all=assign_all)
    assert result.labels.tolist() == [0, 0, 0, 1, 0, 0, 0, 0, 0, 0] and result.p_value[1] < 0.01


@pytest.mark.parametrize("samples", [6, 8])
def test_a_time_course_in_which_all_features_rise_is_not_taken_for_depth(samples):
    rng, time, truth = np.random.default_rng(0), np.linspace(0, 1, samples), np.arange(600) % 3
    shapes = np.array([time, 1 - np.exp(-8 * time), time**5])
    x = rng.uniform(2, 4, (600, 1)) * shapes[truth] + rng.normal(0, 0.25, (600, samples))
    result = aw.cluster(x + rng.normal(10, 2, (600, 1)))
    assert agreement(truth, result.labels) > 0.9
    assert not any("taken out" in note for note in result.notes)


def test_a_treatment_that_lowers_nearly_all_features_in_four_samples_is_kept():
    rng, falls = np.random.default_rng(0), np.arange(800) < 760
    x = np.outer(np.where(falls, -rng.uniform(1.5, 3, 800), 1.5), [0, 0, 1, 1])
    labels = aw.cluster(x + rng.normal(rng.normal(10, 2, (800, 1)), 0.25, (800, 4))).labels
    assert np.mean((labels == 0) == falls) > 0.98


def test_noise_in_two_pairs_has_no_clusters():
    x = np.random.default_rng(0).normal(size=(800, 4))
    assert aw.cluster(x, batches=["a", "a", "b", "b"]).k == 0


def test_a_paired_design_splits_no_module():
    rng, pairs, signs = np.random.default_rng(0), np.arange(12) // 2, np.resize([1, -1], 200)
    x = rng.normal(0, 0.3, (800, 12)) + rng.normal(0, 0.5, (800, 6))[:, pairs]
    x[:200] += np.outer(signs, [0, 2] * 6)
    result = aw.cluster(x, batches=pairs)
    assert result.k == 2 and agreement(signs, result.labels[:200]) > 0.95
