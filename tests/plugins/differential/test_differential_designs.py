"""Ways to describe an experiment, and what is refused."""

import numpy as np
import pandas as pd
import pytest

import arraywise as aw

GROUPS = list("aaabbbccc")
SUBJECTS = list("pqrpqrpqr")
X = np.random.default_rng(0).normal(size=(200, 9))
PLAIN = {"level": False, "shared_noise": False}
MEANS = dict(zip("abc", X.reshape(200, 3, 3).mean(axis=2).T, strict=True))


def test_the_later_group_less_the_earlier():
    two = aw.differential(X[:, :6], list("zzzyyy"), **PLAIN)
    assert two.comparison == "y - z"
    np.testing.assert_allclose(two.difference, MEANS["b"] - MEANS["a"], atol=1e-9)
    paired = aw.differential(X, GROUPS, pair=["a", "c"], **PLAIN)
    np.testing.assert_allclose(paired.difference, MEANS["a"] - MEANS["c"], atol=1e-9)


@pytest.mark.parametrize(
    "contrasts",
    [
        "(b + c) / 2 - a",
        [-1, 0.5, 0.5],
        ["-1 * a + 0.5 * (b + c)"],
        {"mine": [-1, 0.5, 0.5]},
        pd.DataFrame({"mine": [0.5, 0.5, -1]}, list("cba")),
    ],
)
def test_contrasts_of_groups_and_of_a_design(contrasts):
    expected = (MEANS["b"] + MEANS["c"]) / 2 - MEANS["a"]
    for given in ({"groups": GROUPS}, {"design": pd.get_dummies(GROUPS)}):
        result = aw.differential(X, contrasts=contrasts, **given, **PLAIN)
        np.testing.assert_allclose(result.difference, expected, atol=1e-9)


def test_a_design_tests_its_last_column():
    dose = np.array([0, 1, 2, 4, 8, 16, 3, 5, 7.0])
    result = aw.differential(X, design=np.column_stack([np.ones(9), dose]), **PLAIN)
    whole = ~result.outlying_cells.any(axis=1)
    np.testing.assert_allclose(result.difference[whole], np.polyfit(dose, X[whole].T, 1)[0])
    ratios = aw.differential(X + 3, design=np.ones((9, 1)))
    assert ratios.discoveries == 200
    assert ratios.difference.mean() == pytest.approx(3, abs=0.1)


def test_names_in_a_contrast_may_hold_anything():
    groups = np.repeat(["wild-type", "wild-type + drug", "2"], 3)
    result = aw.differential(X, groups, contrasts="wild-type + drug - wild-type", **PLAIN)
    np.testing.assert_allclose(result.difference, MEANS["b"] - MEANS["a"], atol=1e-9)


def test_batches_are_a_covariate_and_nested_ones_do_no_harm():
    expected = aw.differential(X, GROUPS, covariates={"subject": SUBJECTS}).p_value
    nested = {"subject": SUBJECTS, "site": list("xxyxxyxxy"), "same": [1] * 9}
    for given in ({"batches": SUBJECTS}, {"covariates": nested}):
        np.testing.assert_allclose(aw.differential(X, GROUPS, **given).p_value, expected, atol=1e-6)
    numbered = aw.differential(X, GROUPS, covariates={"subject": [1, 2, 3] * 3})
    assert "fitted as a slope" in numbered.notes[-1]


def test_samples_and_features_without_data_keep_their_places():
    x = X.copy()
    x[0], x[1], x[2, 1:], x[:, 8] = np.nan, 5, np.nan, np.nan
    x[3] = [1, np.nan, np.nan, 2, *[np.nan] * 5]
    result = aw.differential(x, [None, *GROUPS[1:]], pair=["b", "a"])
    assert np.flatnonzero(np.isnan(result.p_value)).tolist() == [0, 1, 2, 3]
    assert np.flatnonzero(np.isnan(result.sample_levels)).tolist() == [0, 8]
    assert sum("left out" in note for note in result.notes) == 2


def test_one_feature_gets_students_t():
    from scipy.stats import ttest_ind

    result = aw.differential(X[:1, :6], GROUPS[:6])
    assert result.p_value[0] == pytest.approx(ttest_ind(X[0, :3], X[0, 3:6]).pvalue)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": None}, "groups must be given"),
        ({"groups": list("a" * 9)}, "at least 2"),
        ({"groups": list("abcdefghi")}, "no replicates"),
        ({"covariates": pd.DataFrame(X[:6].T, columns=list("uvwxyz"))}, "no replicates.*'u'"),
        ({"covariates": {"day": list("xxxyyyyyy"), "sex": list("mfmfmfmfm")}}, "from 'day'$"),
        ({"batches": GROUPS}, "confounded.*'batches'"),
        ({"covariates": {"age": [30, np.nan, *range(7)]}}, "'age' has no usable value.*column 2"),
        ({"covariates": SUBJECTS}, "DataFrame"),
        ({"pair": ["a", "z"]}, "no group 'z'"),
        ({"pair": ["a", "a"]}, "at least 2"),
        ({"pair": ["a", "b"], "contrasts": "a - b"}, "not both"),
        ({"contrasts": "a * b"}, "cannot read"),
        ({"contrasts": "__import__('os')"}, "cannot read"),
        ({"contrasts": "a - a"}, "compares nothing"),
        ({"contrasts": [1, -1]}, "one weight for each"),
        ({"design": pd.get_dummies(GROUPS).assign(one=1, age=range(9))}, "'c', 'one' are linearly"),
        ({"design": [1, 2]}, "matrix of numbers"),
    ],
)
def test_what_cannot_be_answered_is_refused(arguments, message):
    with pytest.raises(aw.InputError, match=message):
        aw.differential(X, **{"groups": GROUPS, **arguments})


def test_copies_of_a_sample_are_no_replicates():
    with pytest.raises(aw.InputError, match="replicates that differ"):
        aw.differential(np.repeat(X[:, :3], 3, axis=1), GROUPS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_any_small_matrix_gets_an_answer_or_a_reason(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 3, 25, 70, 200]), rng.integers(3, 14)
    x = rng.normal(10, 2, (shape[0], 1)) + rng.normal(size=shape)
    x = [x, x.round(), rng.poisson(2 ** (x - 9)), (x > 10), 2**x][seed % 5].astype(float)
    x[rng.random(shape) < rng.choice([0, 0.02, 0.4, 0.8])] = np.nan
    groups = np.arange(shape[1]) % rng.integers(2, 5)
    covariates = {"age": rng.normal(size=shape[1])} if seed % 3 == 0 else None
    try:
        result = aw.differential(x, groups, covariates=covariates, level=seed % 7 > 0)
    except aw.InputError:
        return
    tested = ~np.isnan(result.p_value)
    assert (result.p_value[tested] >= 0).all() and (result.q_value[tested] <= 1).all()
    assert np.isfinite(result.difference[tested]).all() and (result.se[tested] > 0).all()
    assert np.isnan(result.difference[~tested]).all()
    assert "differ at" in repr(result)
