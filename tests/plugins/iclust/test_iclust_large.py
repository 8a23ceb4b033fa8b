"""The route through candidates, against planted answers and the exhaustive route."""

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from sklearn.metrics import adjusted_rand_score as agreement

import arraywise as aw
from arraywise_engine.tasks import membership
from arraywise_plugins.iclust import assignment, levels
from arraywise_plugins.iclust.search import restarts
from arraywise_plugins.iclust.search.sweeps import Similarity, State
from arraywise_plugins.iclust.similarity.cells import Cells
from arraywise_plugins.iclust.similarity.correlation import UnitRows
from arraywise_plugins.iclust.similarity.profiles import Profiles


def table(sizes, strays, samples=60, noise=0.6, shapes=(np.positive,)):
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    factors = rng.normal(size=(len(sizes), samples))
    x = np.array([shapes[i % len(shapes)](factors[module]) for i, module in enumerate(truth)])
    x = x / x.std(axis=1, keepdims=True) + rng.normal(0, noise, x.shape)
    x = np.vstack([x, rng.normal(size=(strays, samples))])
    x[rng.random(x.shape) < 0.04] = np.nan
    return x, truth


@pytest.mark.parametrize("samples", [9, 70, 600])
@pytest.mark.parametrize("by_information", [False, True])
def test_listed_pairs_have_the_strengths_of_the_whole_strip(samples, by_information):
    x = table([20, 20], 20, samples, 0.3, (np.positive, np.square, np.negative))[0]
    x[5], x[6, samples // 2 :] = x[5] > 1, np.nan
    profiles, rows, enough = Profiles.of(x, by_information), np.arange(60), np.full(60, samples / 2)
    columns = np.random.default_rng(0).integers(-1, 60, (60, 40), np.int32)
    expected = np.take_along_axis(profiles.strengths(rows, profiles, enough), columns, axis=1)
    expected[columns < 0] = np.nan
    np.testing.assert_allclose(
        profiles.strengths(rows, profiles, enough, columns), expected, atol=2e-4
    )


def test_cells_find_a_near_copy_or_mirror_image_among_many_equal_rows():
    rng = np.random.default_rng(0)
    x = np.vstack([rng.normal(size=(5000, 40)), np.tile(rng.normal(size=40), (3000, 1))])
    queries = (x + rng.normal(0, 0.5, x.shape)) * rng.choice([-1, 1], (len(x), 1))
    cells = Cells.of(UnitRows.of(x).scores, len(x), True, rng)
    found = cells.nearest(UnitRows.of(queries).scores, 1, 20)[:, 0]
    assert len(cells.centres) > 100
    assert np.mean(found[:5000] == np.arange(5000)) > 0.9 and found[5000:].min() >= 5000


def test_candidates_lose_little_of_what_all_pairs_find():
    shapes = (np.positive, np.negative, np.positive, np.square, *[np.positive] * 6)
    x, truth = table([1000, 200, *[30] * 20, *[10] * 40], 2200, noise=0.4, shapes=shapes)
    exact, listed = (aw.cluster(x, exact_items=most) for most in (len(x), 1))
    scores = [agreement(truth[1200:], c.labels[1200 : len(truth)]) for c in (exact, listed)]
    assert scores[1] > scores[0] - 0.05 and scores[1] > 0.5
    assert np.mean(listed.labels[len(truth) :] < 0) > 0.97
    assert [any("candidates" in note for note in c.notes) for c in (exact, listed)] == [False, True]


def test_modules_of_curves_are_joined_when_k_is_given():
    curves = (np.positive, np.square, lambda t: np.cos(2 * t))
    x, truth = table([30] * 12, 4000, samples=150, noise=0.3, shapes=curves)
    assert agreement(truth, aw.cluster(x, 12, exact_items=1).labels[: len(truth)]) > 0.9


@pytest.mark.parametrize("samples", [6, 40])
def test_noise_has_no_clusters(samples):
    assert aw.cluster(table([1], 4500, samples)[0], exact_items=1).k == 0


def test_many_clusters_are_joined_nested_and_assigned_without_all_their_pairs(monkeypatch):
    monkeypatch.setattr(restarts, "_MOST_PIECES_COMPARED", 8)
    monkeypatch.setattr(levels, "_MOST_JOINED", 40)
    monkeypatch.setattr(levels, "_LADDER", (2, 6, 20))
    monkeypatch.setattr(assignment, "_MOST_PROFILES_COMPARED", 10)
    rng, module = np.random.default_rng(0), np.arange(1800) % 60
    x = rng.normal(size=(6, 80))[module % 6] + rng.normal(size=(60, 80))[module]
    x += rng.normal(0, 0.6, x.shape)
    fine = aw.cluster(x[:1500], exact_items=1)
    assert agreement(module[:1500], fine.labels) == 1
    assert agreement(module[:1500] % 6, fine.level_labels["6"]) > 0.9
    assert fine.assign(x[1500:]).labels.tolist() == fine.labels[:300].tolist()
    assert agreement(module % 6, aw.cluster(x, 6, exact_items=1).labels) > 0.95


def test_the_sums_over_shortlists_are_those_over_all_clusters():
    rng = np.random.default_rng(0)
    graph = random_array((200, 200), density=0.03, rng=rng, dtype=np.float32).toarray()
    graph = csr_array(np.triu(graph, 1) + np.triu(graph, 1).T)
    s = Similarity.of(graph, np.full(200, 0.5), None, exhaustive=False)
    state = State.hard(s, np.arange(200) % 9)
    history = [state.objective(0.01)]
    for _ in range(5):
        state.sweep(s, 0.01)
        history.append(state.objective(0.01))
    whole = State.of(s, state.shares.toarray())
    assert state.q.shape == (200, 4) and np.diff(history).min() > 0
    assert history[-1] == pytest.approx(whole.objective(0.01))
    np.testing.assert_allclose(
        state.linked, np.take_along_axis(whole.linked, state.clusters, 1), atol=1e-9
    )


def test_a_membership_that_is_too_large_gives_way_to_each_own_share(monkeypatch):
    x = table([30] * 4, 20)[0]
    x[3] = np.nan
    whole = aw.cluster(x)
    monkeypatch.setattr(membership, "MOST_MEMBERSHIP_CELLS", 100)
    result = aw.cluster(x)
    assert "membership" not in result.fields and any("own_share" in note for note in result.notes)
    np.testing.assert_array_equal(result.own_share, whole.membership.max(axis=1))
    np.testing.assert_array_equal(result.assign(x).labels, whole.assign(x).labels)
    assert len(aw.analyze(x, level=False).clusters) == 4
