"""Placing new samples in a fit."""

import numpy as np
import pytest

import arraywise as aw
from planted import named
from rsvd_data import contaminated

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("shape", [(400, 50), (50, 400)], ids=["tall", "wide"])
@pytest.mark.parametrize(
    "options",
    [{}, {"scale": True}, {"center": "column"}, {"center": "grand"}, {"center": "none"}],
    ids=str,
)
def test_the_fitted_samples_land_on_their_own_markers(shape, options):
    x = contaminated(shape, cells=0.05).x
    fit = aw.robust_svd(x, rank=3, **options)
    error = fit.project(x).column_markers - fit.column_markers
    assert np.linalg.norm(error) < 0.01 * np.linalg.norm(fit.column_markers)


def test_gaps_and_bad_cells_do_not_move_a_sample():
    data, rng = contaminated((600, 80), gaps=0), np.random.default_rng(1)
    fit, new = aw.robust_svd(data.x[:, :50], rank=3), data.x[:, 50:]
    bad, gaps = rng.random(new.shape) < 0.25, rng.random(new.shape) < 0.5
    placed = fit.project(np.where(gaps, np.nan, new + 20 * bad))
    truth = (data.signal[:, 50:] - fit.center).T @ fit.u
    assert np.linalg.norm(placed.column_markers - truth) < 0.04 * np.linalg.norm(truth)
    assert placed.outlying_cells[bad & ~gaps].all()


@pytest.mark.parametrize(("rows", "references"), [(1000, 12), (1000, 60), (30, 300)])
def test_new_samples_are_flagged_only_if_they_differ(rows, references):
    rng = np.random.default_rng(2)
    x = contaminated((rows, references + 220), noise=np.exp(rng.normal(0, 0.5, (rows, 1)))).x
    x[:, -20:] += rng.normal(0, 8, (rows, 1))
    placed = aw.robust_svd(x[:, :references], rank=3).project(x[:, references:])
    assert placed.outlying_columns[:-20].mean() <= 0.03
    assert placed.outlying_cells[:, :-20].mean() <= 0.015
    assert placed.outlying_columns[-20:].all()


def test_a_sample_is_placed_alike_alone_or_in_company_and_by_a_saved_model(tmp_path):
    x = named(contaminated(cells=0.05).x)
    fit = aw.robust_svd(x.iloc[:, :40])
    fit.save(tmp_path / "fit.model")
    together = fit.project(x.iloc[:, 40:]).column_markers
    alone = aw.load_model(tmp_path / "fit.model").project(x.iloc[::-1, [45]]).column_markers
    np.testing.assert_allclose(alone.loc["s45"], together.loc["s45"], rtol=1e-6)


def test_a_sample_with_none_of_the_models_rows_has_no_markers():
    x = named(contaminated().x)
    new = x.iloc[:, :2].copy()
    new["s1"] = np.nan
    new.loc["unknown"] = 1.0
    placed = aw.robust_svd(x).project(new)
    assert placed.column_markers.isna().all(axis=1).tolist() == [False, True]
    assert any("'s1'" in note for note in placed.notes)
