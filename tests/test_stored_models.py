"""Models that released versions wrote must open whole, and give the answers they gave then.

Each folder of stored_models/ is one format, fitted on `planted` data. Never rewrite one: add a
folder when the format changes.
"""

from pathlib import Path

import numpy as np
import pytest

import arraywise as aw

STORED = sorted(Path(__file__).with_name("stored_models").glob("*/*.awm"))


def test_each_kind_of_model_is_stored():
    assert {path.stem for path in STORED} >= {"impute-tall", "impute-wide", "robust-svd"}


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_gives_its_old_answers(path):
    model, then = aw.load_model(path), np.load(path.with_suffix(".npz"))
    if path.stem == "robust-svd":
        now = {"columns": model.project(then["new_columns"]).column_markers}
    else:
        axes = ("rows", "columns")
        now = {axis: model.impute(then[f"new_{axis}"], axis=axis).completed for axis in axes}
    for axis, answer in now.items():
        np.testing.assert_allclose(answer, then[f"answer_for_{axis}"], rtol=1e-4, atol=1e-4)
