"""A saved model holds parameters only, and all that its answers depend on."""

import sys

import numpy as np
import pytest

import arraywise as aw


def clustered(rows, columns, seed=0):
    """With clusters, repeated rows and a limit, so that every part of a model is used."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(4, 2, columns))[np.arange(rows // 2) % 4]
    x = np.einsum("ik,ikj->ij", rng.normal(size=(rows // 2, 2)), loadings)
    x = x + rng.normal(0, 0.5, x.shape) + rng.normal(0, 2, (len(x), 1))
    x = rng.permutation(np.tile(x, (2, 1))) + rng.normal(0, 0.2, (rows, columns))
    return np.where((x < -3.5) | (rng.random(x.shape) < 0.1), np.nan, x)


@pytest.fixture(scope="module", params=["tall", "wide"])
def fitted(request):
    x = clustered(800, 18)
    x = x[~np.isnan(x).all(axis=1)]
    x = x if request.param == "tall" else x.T
    return x, aw.impute(x)


def test_no_value_of_the_matrix_is_in_the_model(fitted):
    x, result = fitted
    assert "similar" in result.refinements
    numbers = [a.ravel() for a in result.model.raw.arrays.values() if a.dtype.kind == "f"]
    assert not np.isin(x, np.concatenate(numbers)).any()


def test_no_arrays_of_the_model_multiply_back_to_the_matrix(fitted):
    x, result = fitted
    tall = result.completed if len(x) > x.shape[1] else result.completed.T
    arrays = [a for a in result.model.raw.arrays.values() if a.dtype.kind == "f" and a.ndim]
    arrays = [np.nan_to_num(a) for a in arrays]
    by_row = np.column_stack([np.ones(len(tall)), *(a for a in arrays if len(a) == len(tall))])
    # Even the best combination, which takes the matrix itself to find, misses most of the noise.
    residuals = tall - by_row @ np.linalg.lstsq(by_row, tall)[0]
    assert residuals.std() > 0.35


def test_answers_do_not_depend_on_constants_in_the_code(fitted, monkeypatch):
    x, result = fitted

    def answers():
        rows, columns = result.impute(x[:5], axis="rows"), result.impute(x[:, :5], axis="columns")
        return rows.completed, rows.sd, columns.completed, columns.sd, result.draws(1)[0]

    before = answers()
    for name, module in list(sys.modules.items()):
        if name.startswith(("arraywise_plugins.bayes_spectral", "arraywise_plugins.missingness")):
            for key, value in list(vars(module).items()):
                if key.isupper() and type(value) is float:
                    monkeypatch.setattr(module, key, value * 0.8)
    for then, now in zip(before, answers(), strict=True):
        np.testing.assert_allclose(now, then, atol=1e-9)


def test_the_model_gives_the_fitted_matrix_its_own_fills(fitted):
    x, result = fitted
    again = result.impute(x, axis="rows" if len(x) > x.shape[1] else "columns")
    np.testing.assert_allclose(again.completed, result.completed)
    np.testing.assert_allclose(again.sd, result.sd)


@pytest.mark.parametrize("axis", ["rows", "columns"])
def test_new_data_are_filled_whatever_comes_with_them(fitted, axis):
    x, result = fitted
    new = (lambda n: x[:n]) if axis == "rows" else (lambda n: x[:, :n])
    alone, together = (result.impute(new(n), axis=axis).completed for n in (2, 9))
    np.testing.assert_allclose(alone, together[: len(alone), : alone.shape[1]])


def test_a_new_sample_gets_a_limit_of_its_own():
    rng = np.random.default_rng(1)
    x = rng.normal(20, 2, (1000, 1)) + rng.normal(0, 0.5, (1000, 13))
    given = np.where(x < np.append(np.full(12, 17), 21), np.nan, x)
    kept = ~np.isnan(given[:, :12]).all(axis=1)
    x, given = x[kept], given[kept]
    new = aw.impute(given[:, :12]).impute(given[:, 12:], axis="columns")
    errors = (new.completed - x[:, 12:])[new.missing]
    assert np.sqrt(np.mean(errors**2)) < 0.65
    assert np.mean(abs(errors) < 1.96 * new.sd[new.missing]) > 0.88


def test_a_new_spectrum_borrows_from_its_own_adjacent_values():
    rng = np.random.default_rng(0)
    x = np.sin(np.arange(600)[:, None] / 6 * np.linspace(1, 2, 16) + np.arange(16))
    x += rng.normal(0, 0.05, x.shape)
    given = np.where(rng.random(x.shape) < 0.1, np.nan, x)
    new = aw.impute(given[:, :15]).impute(given[:, 15:], axis="columns")
    assert np.std((new.completed - x[:, 15:])[new.missing]) < 0.6 * x.std()
