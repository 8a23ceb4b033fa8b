"""AnnData in and out: the same numbers as for a plain matrix, in scanpy's places."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import adjusted_rand_score

import arraywise as aw
from arraywise.embedded import default_session
from planted import named, planted

anndata = pytest.importorskip("anndata")
X, _, MODULE = planted()


@pytest.fixture
def adata():
    data = anndata.AnnData(named(X).T.copy())
    data.obs["batch"] = pd.Categorical(["a", "b"] * 20)
    return data


def test_impute_adds_layers_and_leaves_x(adata):
    assert aw.impute(adata, groups="batch") is None
    plain = aw.impute(X, groups=["a", "b"] * 20)
    np.testing.assert_array_equal(adata.X, X.T)
    np.testing.assert_allclose(adata.layers["imputed"], plain.completed.T)
    np.testing.assert_allclose(adata.layers["imputed_sd"], plain.sd.T)
    assert adata.uns["imputed"]["params"]["method"] == "bayes-spectral"
    assert adata.uns["imputed"]["rank"] == plain.rank


def test_layer_key_added_and_copy(adata):
    adata.layers["raw"] = np.exp2(X.T + 20)
    adata.layers["hidden"] = np.isnan(X.T)
    settings = {"key_added": "filled", "at_random": "hidden"}
    copied = aw.impute(adata, layer="raw", transform="log2", copy=True, **settings)
    assert (set(adata.layers), dict(adata.uns)) == ({"raw", "hidden"}, {})
    assert copied.layers["filled"].min() > 1000
    assert "filled_log2_sd" in copied.layers
    aw.impute(copied, **settings)
    assert "filled_log2_sd" not in copied.layers


def test_gaps_that_an_imputation_took_as_random_stay_so(adata, monkeypatch):
    aw.impute(adata, "knn", at_random=np.isnan(X.T))
    sent, send = [], default_session.send
    monkeypatch.setattr(default_session, "send", lambda *call: sent.append(call[0]) or send(*call))
    aw.differential(adata, "batch", layer="imputed")
    np.testing.assert_array_equal(sent[0].matrix.at_random, np.isnan(X))


def test_the_svd_rebuilds_from_obsm_varm_and_var(adata):
    aw.robust_svd(adata, rank=3)
    rebuilt = adata.obsm["X_rsvd"] @ adata.varm["rsvd"].T + adata.var["rsvd_center"].to_numpy()
    np.testing.assert_allclose(rebuilt, aw.robust_svd(X, rank=3).fitted.T, atol=1e-9)
    assert adata.obs["rsvd_outlying_columns"].dtype == bool
    aw.robust_svd(adata, rank=2, center="obs", key_added="X_two")
    assert adata.obsm["X_two"].shape == (40, 2)
    assert "X_two_center" in adata.obs


def test_obs_are_clustered_unless_var_is_asked_for(adata):
    adata.X[:, 0] = np.nan
    aw.cluster(adata, k=3, axis="var")
    assert adata.var["iclust"].isna().tolist() == [True] + [False] * 89
    assert adjusted_rand_score(MODULE[1:], adata.var["iclust"][1:]) == 1
    turned = anndata.AnnData(named(X))
    aw.cluster(turned, 3)
    assert list(turned.obs["iclust"].cat.categories) == ["0", "1", "2"]
    assert adjusted_rand_score(MODULE, turned.obs["iclust"]) == 1
    assert turned.obsm["iclust_membership"].shape == (90, 3)


@pytest.mark.parametrize("terms", [MODULE, np.zeros(90, int)], ids=["enriched", "none enriched"])
def test_everything_survives_h5ad(adata, terms, tmp_path):
    aw.impute(adata, seed=2**64 - 1, missing_values=[0, -1])
    aw.robust_svd(adata)
    aw.cluster(adata, k=3, axis="var", annotations=list(zip(adata.var_names, terms, strict=True)))
    aw.mutual_information(adata, axis="var")
    adata.write_h5ad(tmp_path / "a.h5ad")
    back = anndata.read_h5ad(tmp_path / "a.h5ad")
    pd.testing.assert_frame_equal(back.var, adata.var)
    np.testing.assert_array_equal(back.varp["information"], aw.mutual_information(X))
    assert back.uns["imputed"]["params"]["seed"] == 2**64 - 1
    assert len(back.uns["iclust"]["enrichment"]) == 3 * terms.any()


def test_sparse_backed_and_views(adata, tmp_path):
    complete = np.nan_to_num(X)
    expected = aw.robust_svd(complete, rank=2).column_markers
    adata.X = scipy.sparse.csr_matrix(complete.T)
    adata.write_h5ad(tmp_path / "a.h5ad")
    for data in (adata, adata[:], anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")):
        np.testing.assert_allclose(aw.robust_svd(data, rank=2, copy=True).obsm["X_rsvd"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "counts"}, "no layer 'counts'"),
        ({"groups": "Batch"}, "it has: batch"),
        ({"center": "row"}, "one of var, obs"),
    ],
)
def test_mistakes_name_the_choices(adata, options, message):
    with pytest.raises(aw.InputError, match=message):
        aw.robust_svd(adata, **options)
