"""A page that has room for only some features still ties each line and point to the right one."""

import base64
import json
import re
import zlib

import numpy as np

import arraywise as aw
from arraywise_plugins.analyze import excerpt
from pull_down import GROUPS, pull_down


def parcel(page, name):
    return zlib.decompress(base64.b64decode(re.search(f'id="parcel-{name}">(.*?)<', page)[1]))


def test_it_holds_the_clearest_changes_with_their_own_values(monkeypatch):
    monkeypatch.setattr(excerpt, "MOST_FEATURES", 200)
    x = np.log2(pull_down(rows=900))
    result = aw.analyze(x, GROUPS, level=False, impute_method="none", cluster_method="none")
    data = json.loads(parcel(result.page, "data"))
    names = np.array(data["row"]["names"])
    assert 200 <= len(names) < 600 and f"hold {len(names)} of the 900" in result.page
    assert len(result.features) == 900
    assert set(result.features.q_value.nsmallest(100).index) <= set(names)

    lowest = np.frombuffer(parcel(result.page, "cells"), "<f8", 3 * len(names))[::3]
    np.testing.assert_allclose(lowest, x.loc[names].min(axis=1).fillna(0))
    table = data["tables"]["features"]
    counts = next(column["values"] for column in table["columns"] if column["name"] == "values")
    assert counts == x.loc[names[table["items"]]].count(axis=1).tolist()
    volcano = data["figures"]["volcano"][0]
    truth = result.differences.set_index(["comparison", "feature"]).difference[volcano["title"]]
    for layer in volcano["layers"]:
        np.testing.assert_allclose(layer["x"], truth[names[layer["items"]]], atol=0.01)
