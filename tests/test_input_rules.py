"""Each rule of docs/input.md, with the built-in plugins, embedded and through a server."""

import random

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import arraywise as aw
from planted import named, planted, rmse
from servers import running_server

CALLS = {
    "impute": lambda api, x, **options: api.impute(x, **options),
    "robust_svd": lambda api, x, **options: api.robust_svd(x, rank=3, **options),
    "pairwise": lambda api, x, **options: api.cluster(x, k=3, **options),
    "triplet": lambda api, x, **options: api.cluster(x, k=3, method="iclust-triplet", **options),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture(scope="module")
def client():
    with running_server() as server, aw.connect(server.address) as connected:
        yield connected


@pytest.fixture
def x():
    return planted()[0]


def answer(result):
    name = next(n for n in ("completed", "fitted", "membership") if n in result.fields)
    return np.asarray(getattr(result, name))


def refusal(client, attempt):
    """The text of the error, which must be the same embedded and served."""
    errors = []
    for api in (aw, client):
        with pytest.raises(aw.InputError) as caught:
            attempt(api)
        assert isinstance(caught.value, ValueError)
        errors.append((type(caught.value), str(caught.value), caught.value.field))
    assert errors[0] == errors[1]
    return errors[0][1]


@each_call
def test_served_equals_embedded(client, call, x):
    x[4], x[:, 2] = np.nan, np.nan
    here, there = (call(api, named(x), seed=2**63 + 1).raw for api in (aw, client))
    for part in ("method", "options", "seed", "version", "notes", "values", "names"):
        assert getattr(here, part) == getattr(there, part)
    assert list(here.arrays) == list(there.arrays)
    for name, array in here.arrays.items():
        np.testing.assert_array_equal(there.arrays[name].values, array.values, strict=True)


@pytest.mark.parametrize(
    "spell",
    [
        lambda x: pd.DataFrame(x).astype("Float64"),
        lambda x: pd.DataFrame(x).astype("Int64"),
        lambda x: pd.DataFrame(np.where(np.isnan(x), pd.NA, x.astype(object))),
        lambda x: np.where(np.isnan(x), None, x.astype(object)).tolist(),
        lambda x: np.ma.masked_array(np.nan_to_num(x, nan=999).astype(int), np.isnan(x)),
        lambda x: np.where(np.isnan(x), -np.inf, x),
    ],
    ids=["Float64", "Int64", "pd.NA", "None", "masked", "-Inf"],
)
def test_spellings_of_missing(spell, x):
    x = np.round(10 * x)
    result = aw.impute(spell(x))
    np.testing.assert_array_equal(result.missing, np.isnan(x))
    np.testing.assert_array_equal(result.completed, aw.impute(x).completed)


def test_logical_na_is_missing(x):
    frame = pd.DataFrame(x > 0).astype("boolean").mask(np.isnan(x))
    np.testing.assert_array_equal(aw.impute(frame).missing, np.isnan(x))


def test_minus_infinity_is_counted(x):
    x[:2, 0] = -np.inf
    assert any("2 cells of -Inf" in note for note in aw.impute(x).notes)


@each_call
def test_infinity_and_text_are_named(client, call, x):
    frame = named(x)
    frame.loc["g7", "s3"] = np.inf
    assert "row 'g7', column 's3' is +Inf" in refusal(client, lambda api: call(api, frame))
    frame = named(x).astype({"s3": str})
    frame.loc["g7", "s3"] = "high"
    message = refusal(client, lambda api: call(api, frame))
    assert "row 'g7', column 's3' holds the text 'high'" in message


@each_call
@pytest.mark.parametrize("empty", [np.empty((0, 3)), np.empty((3, 0)), [], pd.DataFrame()])
def test_empty_matrix(client, call, empty):
    assert "empty" in refusal(client, lambda api: call(api, empty))


def test_matrix_with_no_value(client):
    assert "no observed value" in refusal(client, lambda api: api.impute(np.full((4, 3), np.nan)))


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda api, x: api.impute(x, method="kmn"), ["'kmn'", "bayes-spectral"]),
        (lambda api, x: api.impute(x, method="lts-rsvd"), ["'lts-rsvd'", "bayes-spectral"]),
        (lambda api, x: api.cluster(x, method="wart"), ["iclust-pairwise", "iclust-triplet"]),
        (lambda api, x: api.impute(x, transfrom="log2"), ["'transfrom'", "transform"]),
        (lambda api, x: api.robust_svd(x, center="mean"), ["option center ", "'row'", "'grand'"]),
        (lambda api, x: api.robust_svd(x, rank=True), ["option rank ", "True"]),
        (lambda api, x: api.cluster(x, k=2.5), ["option k ", "2.5"]),
        (lambda api, x: api.impute(x, seed=-1), ["seed"]),
        (lambda api, x: api.impute(x, at_random=np.isnan(x)[1:]), ["at_random", "(89, 40)"]),
        (lambda api, x: api.impute(x, groups=["a", "b"]), ["groups", "40 columns"]),
        (lambda api, x: api.impute(x, transform="log2"), ["log2", "row 1", "column"]),
        (lambda api, x: api.impute(x, transform="é" * 900), ["option transform ", "..."]),
    ],
)
def test_wrong_names_and_options(client, x, attempt, words):
    message = refusal(client, lambda api: attempt(api, x))
    assert [word for word in words if word not in message] == []


def test_zeros_are_values_unless_declared(x):
    gaps = np.isnan(x)
    zeroed = np.where(gaps, 0, x + 25)
    kept = aw.impute(zeroed)
    assert not kept.missing.any()
    assert any("missing_values=0" in note for note in kept.notes)
    declared = aw.impute(zeroed, missing_values=0)
    np.testing.assert_array_equal(declared.completed, aw.impute(x + 25).completed)


@pytest.mark.parametrize("most", [1, 2, 9])
def test_small_counts_are_no_pile_of_zeros(most):
    counts = np.random.default_rng(0).integers(most + 1, size=(50, 10))
    assert not any("zeros" in note for note in aw.impute(counts).notes)


@each_call
def test_empty_row_and_column_keep_their_place(call, x):
    padded = named(np.insert(np.insert(x, 5, np.nan, axis=0), 2, np.nan, axis=1))
    result = call(aw, padded)
    assert "'g5'" in " ".join(result.notes)
    found = answer(result)
    assert np.isnan(found[5]).all()
    found = np.delete(found, 5, axis=0)
    if "labels" in result.fields:
        assert result.labels["g5"] == -1
    else:
        assert "'s2'" in " ".join(result.notes)
        assert np.isnan(found[:, 2]).all()
        found = np.delete(found, 2, axis=1)
    np.testing.assert_allclose(found, answer(call(aw, x)), atol=1e-12)


def test_constant_row_is_filled_with_its_value_and_harms_nothing(x):
    constant = np.where(np.arange(x.shape[1]) < 3, 1e4, np.nan)
    result = aw.impute(np.vstack([x, constant]))
    assert (result.completed[-1] == 1e4).all()
    assert all((draw[-1] == 1e4).all() for draw in result.draws(2))
    np.testing.assert_array_equal(result.completed[:-1], aw.impute(x).completed)


def test_constant_rows_harm_neither_svd_nor_clusters():
    x, signal, group = planted()
    padded = np.vstack([x, np.full((10, x.shape[1]), 7.0)])
    fitted = aw.robust_svd(padded, rank=3).fitted
    assert rmse(fitted[:90], signal) < 0.12
    np.testing.assert_allclose(fitted[90:], 7, atol=1e-6)
    labels = aw.cluster(padded, k=3).labels
    assert adjusted_rand_score(group, labels[:90]) == 1
    assert (labels[90:] == -1).all()


def test_matrix_of_constant_rows():
    x = np.array([[1, 1, 1, np.nan], [np.nan, 2, 2, 2]])
    np.testing.assert_array_equal(aw.impute(x).completed, [[1] * 4, [2] * 4])


def test_rows_of_one_or_two_cells_have_honest_uncertainty():
    full, _, _ = planted(rows=400, missing=0)
    x = full.copy()
    x[:40, 1:], x[40:80, 2:], x[80:, 5][::4] = np.nan, np.nan, np.nan
    result = aw.impute(x, at_random=np.isnan(x))
    within = (np.abs(result.completed - full) < 1.96 * result.sd)[:80, 2:]
    assert 0.88 < within.mean() <= 1
    assert result.sd[:80, 2:].mean() > 2 * result.sd[80:, 5][::4].mean()


def intensities(x):
    return np.exp2(x + np.linspace(15, 30, len(x))[:, None])


def test_raw_intensities_are_fitted_on_log2(x):
    raw = intensities(x)
    result, on_logs = aw.impute(raw), aw.impute(np.log2(raw))
    assert (result.transform, on_logs.transform) == ("log2", "none")
    np.testing.assert_array_equal(result.completed[~np.isnan(x)], raw[~np.isnan(x)])
    np.testing.assert_allclose(np.log2(result.completed), on_logs.completed)
    np.testing.assert_allclose(result.log2_sd, on_logs.sd)
    assert result.expected_rmse == pytest.approx(on_logs.expected_rmse)
    assert "log2" in repr(result)
    assert aw.impute(raw, transform="none").transform == "none"
    assert aw.impute(x + 20, transform="log2").transform == "log2"


def test_fills_are_never_negative_when_zeros_are_values(x):
    raw = intensities(x)
    raw[raw < np.nanquantile(raw, 0.1)] = 0
    result = aw.impute(raw)
    assert result.transform == "log2"
    assert min(result.completed.min(), result.draws(1)[0].min()) == 0
    np.testing.assert_allclose(aw.impute(raw * 1e-6).completed, result.completed * 1e-6, rtol=1e-4)


def test_svd_of_intensities_stays_in_log2(x):
    result = aw.robust_svd(intensities(x), rank=3)
    assert result.transform == "log2"
    assert any("log2 units" in note for note in result.notes)
    np.testing.assert_allclose(result.fitted, aw.robust_svd(np.log2(intensities(x)), rank=3).fitted)


def test_positive_data_with_additive_noise_are_not_logged():
    rng = np.random.default_rng(0)
    x = np.abs(np.linspace(0, 30, 200)[:, None] + rng.normal(size=(200, 20)))
    x[:10] /= 50
    assert np.quantile(x, 0.99) > 100 * np.quantile(x, 0.01)
    assert aw.impute(x).transform == "none"


@each_call
@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e9, 0), (1, 1000)])
def test_change_of_units(call, x, factor, shift):
    result = call(aw, x * factor + shift)
    found = answer(result) if "labels" in result.fields else (answer(result) - shift) / factor
    np.testing.assert_allclose(found, answer(call(aw, x)), atol=1e-5)


def test_precomputed_similarity(client):
    x, _, group = planted(missing=0)
    similarity = named(x).T.corr()
    distance = 1 - similarity
    for square, kind in ((similarity, "precomputed"), (distance, "distance")):
        assert adjusted_rand_score(group, aw.cluster(square, k=3, similarity=kind).labels) == 1
    lopsided = similarity.copy()
    lopsided.iloc[3, 8] += 0.1
    for square, words in (
        (similarity.iloc[1:], "square"),
        (lopsided, "symmetric, but row 'g3', column 'g8'"),
        (similarity.rename(columns={"g4": "other"}), "matching names"),
        (distance, "similarity='distance'"),
    ):
        assert words in refusal(
            client, lambda api, s=square: api.cluster(s, k=3, similarity="precomputed")
        )


@each_call
def test_layout_and_type_do_not_matter(call, x):
    x = x.astype(np.float32)
    expected = answer(call(aw, x.astype(float)))
    strided = np.repeat(x, 2, axis=1)[:, ::2]
    for same in (x, np.asfortranarray(x, dtype=float), strided, x.astype(">f8"), named(x)):
        np.testing.assert_array_equal(answer(call(aw, same)), expected)


@each_call
def test_the_callers_array_and_random_state_are_untouched(call, x):
    x[0, 0] = -np.inf
    before = x.copy(), random.getstate(), np.random.get_state()  # noqa: NPY002
    call(aw, x)
    np.testing.assert_equal((x, random.getstate(), np.random.get_state()), before)  # noqa: NPY002
    assert x.flags.writeable


def test_wide_matrix_with_no_complete_row():
    x, signal, group = planted(rows=24, columns=300, missing=0.2)
    gaps = np.isnan(x)
    assert gaps.any(axis=1).all()
    assert rmse(aw.impute(x).completed[gaps], signal[gaps]) < 0.2
    assert rmse(aw.robust_svd(x, rank=3).fitted, signal) < 0.2
    assert adjusted_rand_score(group, aw.cluster(x, k=3).labels) == 1


def test_duplicate_and_non_ascii_names_come_back(client, x):
    frame = pd.DataFrame(x, ["β-actin", "β-actin", *range(88)], ["样本"] * 40)
    for api in (aw, client):
        completed = api.impute(frame).completed
        assert completed.index.equals(frame.index)
        assert completed.columns.equals(frame.columns)
        assert api.robust_svd(frame, rank=2).v.index.equals(frame.columns)
        assert api.cluster(frame, k=3).labels.index.equals(frame.index)


def test_rank_or_k_past_the_data_states_the_largest(client):
    x = planted(rows=30, columns=12, missing=0)[0]
    largest = int(refusal(client, lambda api: api.robust_svd(x, rank=13)).split()[-1])
    assert len(aw.robust_svd(x, rank=largest).d) == largest
    assert str(largest) in refusal(client, lambda api: api.robust_svd(x, rank=largest + 1))
    largest = int(refusal(client, lambda api: api.cluster(x, k=31)).split()[-1])
    assert len(set(aw.cluster(x, k=largest, assign_all=True).labels)) == largest


def test_no_convergence_is_flagged_and_warned(client, x):
    for api in (aw, client):
        with pytest.warns(aw.ConvergenceWarning):
            result = api.impute(x, max_iterations=1)
        assert result.converged is False
        assert np.isfinite(result.completed).all()


def test_groups_in_a_file_are_matched_by_name(tmp_path):
    x = named(planted(rows=60, columns=8)[0])
    labels = dict(zip(x.columns, "aaaabbbb", strict=True))
    path = tmp_path / "groups.tsv"
    path.write_text("".join(f"{name}\t{labels[name]}\n" for name in reversed(labels)), "utf-8")
    assert aw.impute(x, groups=path, effort="fast").input.matrix.groups == tuple("aaaabbbb")


def test_notes_count_rows_as_the_input_does(x):
    x[:3], x[10] = np.nan, 7
    assert any("spread in row 11 " in note for note in aw.robust_svd(x, rank=3).notes)


def test_a_model_takes_new_data_from_a_file(x, tmp_path):
    named(x).to_csv(tmp_path / "new.csv")
    fit = aw.robust_svd(named(x), "pca", rank=3)
    np.testing.assert_allclose(fit.project(tmp_path / "new.csv").column_markers, fit.column_markers)
