"""Which features a page holds, where a browser could not hold them all."""

from dataclasses import replace
from typing import Any

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.analyze.pipeline import Analysis
from arraywise_plugins.figures.chart import Chart, Layer, evenly
from arraywise_plugins.figures.fit import row_means

# At either limit, a page has about 15 to 25 MB.
MOST_FEATURES = 50_000
_MOST_CELLS = 10_000_000
_FEWEST_FEATURES = 5000
_SHARE_STRONGEST, _SHARE_OUTLYING = 0.6, 0.05


def room_for_features(shape: tuple[int, int]) -> int:
    return min(shape[0], MOST_FEATURES, max(_MOST_CELLS // shape[1], _FEWEST_FEATURES))


def features_on_page(analysis: Analysis, charts: list[Chart]) -> Ints:
    """Those in a heat map, the strongest, the most outlying, and an even sample of the rest."""
    height, room = analysis.given.shape[0], room_for_features(analysis.given.shape)
    chosen = np.full(height, room == height)
    if chosen.all():
        return np.arange(height)
    for chart in charts:
        if chart.image and chart.image.rows is not None:
            chosen[chart.image.rows] = True
    if test := analysis.steps.get("test"):
        strength = -test.array("p_value")
    else:
        strength = row_means(np.square(analysis.values - row_means(analysis.values)[:, None]))
    chosen[_highest(strength, _SHARE_STRONGEST * room)] = True
    for name in filter(analysis.check.has, ("row_score_distance", "row_orthogonal_distance")):
        chosen[_highest(analysis.check.array(name), _SHARE_OUTLYING * room)] = True
    chosen[evenly(np.flatnonzero(~chosen), max(room - int(chosen.sum()), 0))] = True
    return np.flatnonzero(chosen)


def _highest(values: Floats, count: float) -> Ints:
    return np.argsort(-values, kind="stable")[: int(count)]  # NaN sorts last


def within(chart: Chart, rows: Ints) -> Chart:
    """With only these features, each known by its place among them."""
    if chart.image and chart.image.rows is not None:
        image = replace(chart.image, rows=np.searchsorted(rows, chart.image.rows))
        chart = replace(chart, image=image)
    if chart.dim != "row":
        return chart
    return replace(chart, layers=[_layer_within(layer, rows) for layer in chart.layers])


def _layer_within(layer: Layer, rows: Ints) -> Layer:
    if layer.items is None:
        return layer
    kept = np.isin(layer.items, rows)
    points: dict[str, Any] = {
        name: np.asarray(values)[kept]
        for name in ("x", "y", "low", "high")
        if (values := getattr(layer, name)) is not None
    }
    return replace(layer, items=np.searchsorted(rows, layer.items[kept]), **points)
