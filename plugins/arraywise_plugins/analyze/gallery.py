"""The report's figures, each with a caption on how to read it."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from arraywise_core import Array, InputError, Ints
from arraywise_plugins.analyze.excerpt import features_on_page, room_for_features, within
from arraywise_plugins.analyze.pipeline import Analysis
from arraywise_plugins.analyze.samples import Association, Flag
from arraywise_plugins.figures import clustering, decomposition, dependence, differences, imputation
from arraywise_plugins.figures.chart import AMOUNT, Axis, Chart, Image, as_record, named_axis
from arraywise_plugins.figures.fit import Fit, order_by_group

MOST_DIFFERENCES = 120_000
"""Lines of the page's table, and points of its volcano plots. It keeps the page under 15 MB."""
_MOST_COMPONENTS_DRAWN = 10
_MOST_PROFILE_POINTS = 50_000

_CAPTIONS = {
    "markers": "Samples that lie close together have similar values. Doubtful ones are ringed.",
    "strip": "With one pattern, samples differ only from left to right. Doubtful ones are ringed.",
    "associations": "How much of each component each property of the samples accounts for. A "
    "component that follows the batch or the number of values is likely to be technical.",
    "counts": "A sample far below its neighbours may be a failed run.",
    "levels": "How high each sample is overall, as when more was loaded. This was subtracted.",
    "volcano": "Each point is a feature: the higher up, the clearer its change. Coloured ones have "
    f"a false discovery rate under {differences.FALSE_DISCOVERY_RATE:.0%}.",
    "heatmap": "Measured values only: grey is a gap. Each line is one feature, centred and scaled. "
    "Those that mirror their cluster come last in it.",
    "profiles": "The median and the middle 80% of a cluster's measured values, with mirror images "
    "turned over. Of very many clusters, the largest are here.",
    "gaps": "Dark marks are gaps. Gaps that crowd toward the bottom point to a limit of detection; "
    "a dark stripe is a poorly measured sample.",
    "fills": "Fills lie below the measured values where there is a limit of detection, and among "
    "them otherwise.",
    "detection": "The chance that a value goes missing. A flat line means that gaps are random; "
    "a rise to the left means that low values go undetected.",
    "scree": "The share of the variation in each component. The coloured ones make the fit.",
    "outlier_map": "Points past the upright line are extreme but follow the common patterns. "
    "Points above the level line do not follow them.",
    "cells_by_sample": "A run of high samples points to a batch.",
    "normal": "Normal noise follows the straight line. Values beyond the dashed lines are flagged.",
    "cell_map": "Red values are far above the fit, blue ones far below, and grey ones are gaps.",
    "rank_posterior": "How many independent patterns the imputer finds support for.",
    "error": "How far a fill is expected to be from the truth, beside filling each gap with its "
    "feature's mean, which does worse than shown if low values go missing. Lower is better.",
    "information": f"Each pair of up to {dependence.MOST_ITEMS:,} clustered features. Pairs far "
    "above the dashed curve are related in a way that correlation misses.",
    "nonlinear_pairs": "The ringed pairs, with a point for each sample. Grey ones are no further "
    "from linear than a search of linear data finds by chance.",
}
_WIDE = ("heatmap", "profiles", "cell_map", "gaps")


@dataclass(frozen=True)
class Figure:
    name: str
    section: str
    caption: str
    charts: list[Chart]
    """The reader chooses among them."""

    @property
    def is_wide(self) -> bool:
        return self.name in _WIDE

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        return [as_record(chart) for chart in self.charts]


def as_json(figures: list[Figure]) -> str:
    return json.dumps({figure.name: figure.records for figure in figures}, separators=(",", ":"))


def figures_of(
    analysis: Analysis, flags: list[Flag], associations: list[Association]
) -> tuple[list[Figure], Ints]:
    """Those that the plugins give data for, and the rows that they and the page may show."""
    figures = []
    for section, name, make in _planned(analysis, flags, associations):
        with suppress(InputError):
            charts = list(map(_reworded, made if isinstance(made := make(), list) else [made]))
            is_strip = name == "markers" and charts[0].y.names is not None
            if charts:
                figures.append(
                    Figure(name, section, _CAPTIONS["strip" if is_strip else name], charts)
                )
    rows = features_on_page(analysis, [chart for figure in figures for chart in figure.charts])
    if len(rows) < analysis.given.shape[0]:
        figures = [_excerpt(figure, rows) for figure in figures]
    return figures, rows


def _excerpt(figure: Figure, rows: Ints) -> Figure:
    is_thinned = any(chart.dim == "row" for chart in figure.charts)
    caption = figure.caption + " Only the features that this page holds are drawn." * is_thinned
    return replace(figure, caption=caption, charts=[within(one, rows) for one in figure.charts])


def comparisons_shown(test: Fit) -> list[str]:
    """As many as the page has room for, those with the most changes first."""
    found = {
        name: np.count_nonzero(columns["q_value"] < differences.FALSE_DISCOVERY_RATE)
        for name, columns in differences.comparisons_of(test).items()
    }
    room = max(1, MOST_DIFFERENCES // room_for_features(test.matrix.shape))
    return sorted(found, key=lambda name: -found[name])[:room]


def _planned(
    analysis: Analysis, flags: list[Flag], associations: list[Association]
) -> Iterator[tuple[str, str, Callable[[], Chart | list[Chart]]]]:
    steps, first = analysis.steps, analysis.first_cluster
    svd, check = (_ringing(fit, flags) for fit in (steps["svd"], analysis.check))
    yield "samples", "markers", lambda: _markers(svd)
    if associations:
        yield "samples", "associations", lambda: _associations(associations)
    if not analysis.seen.all():
        counts, axis = analysis.seen.sum(axis=0), Axis("values", format="whole")
        yield "samples", "counts", lambda: _each(check, counts, "Values in each sample", axis)
    if (levels := analysis.levels) is not None:
        height = Axis(check.in_units("level"))
        yield "samples", "levels", lambda: _each(check, levels, "Level of each sample", height)
    if test := steps.get("test"):
        shown = comparisons_shown(test)
        yield "differences", "volcano", lambda: [differences.volcano(test, one) for one in shown]
    if clusters := steps.get("cluster"):
        most = _MOST_PROFILE_POINTS // len(analysis.kept)
        yield "clusters", "heatmap", lambda: clustering.heatmap(clusters, first)
        yield "clusters", "profiles", lambda: clustering.profiles(clusters, most, first)
    for section, fit, draw, needs in (
        ("gaps", "impute", imputation.gaps, ()),
        ("gaps", "impute", imputation.fills, ()),
        ("gaps", "impute", imputation.detection, ("detection",)),
        ("diagnostics", svd, decomposition.scree, ()),
        ("diagnostics", check, outlier_map, ("column_score_distance", "row_score_distance")),
        ("diagnostics", check, decomposition.cells_by_sample, ("residuals", "outlying_cells")),
        ("diagnostics", check, decomposition.normal, ("residuals",)),
        ("diagnostics", check, decomposition.cell_map, ("residuals", "outlying_cells")),
        ("diagnostics", "impute", imputation.rank_posterior, ("rank_posterior",)),
        ("diagnostics", "impute", imputation.error, ("expected_rmse", "baseline_rmse")),
    ):
        source = fit if isinstance(fit, Fit) else steps.get(fit)
        if source and source.has(*needs):
            yield section, draw.__name__, partial(draw, source)
    if pairs := analysis.pairs:
        for draw_pairs in (dependence.information, dependence.nonlinear_pairs):
            yield "diagnostics", draw_pairs.__name__, partial(draw_pairs, steps["cluster"], pairs)


def _ringing(fit: Fit, flags: list[Flag]) -> Fit:
    """The page rings the samples that its findings call doubtful, and no others."""
    ringed = np.zeros(fit.matrix.shape[1], bool)
    ringed[[flag.sample for flag in flags if flag.is_doubtful]] = True
    arrays = {**fit.result.arrays, "outlying_columns": Array(ringed, ("column",))}
    return replace(fit, result=replace(fit.result, arrays=arrays))


def _reworded(chart: Chart) -> Chart:
    layers = [
        replace(one, name=one.name.replace("outlying", "doubtful")) if one.mark == "rings" else one
        for one in chart.layers
    ]
    return replace(chart, layers=layers)


def outlier_map(fit: Fit) -> list[Chart]:
    return [decomposition.outlier_map(fit, axis) for axis in ("columns", "rows")]


def _markers(svd: Fit) -> list[Chart]:
    rank = min(len(svd.array("d")), _MOST_COMPONENTS_DRAWN)
    pairs: list[tuple[int, ...]] = [(number, number + 1) for number in range(1, rank)]
    return [decomposition.markers(svd, pair) for pair in pairs or [(1,)]]


def _each(fit: Fit, values: Any, title: str, y: Axis) -> Chart:
    order, boundaries = order_by_group(fit.matrix)
    names = fit.names("column")
    frame = Chart(title, named_axis([names[i] for i in order]), y, upright=boundaries)
    distance = np.abs(values - np.median(values))
    x = np.argsort(order).astype(float)
    return decomposition.of_samples(fit, frame, x, values.astype(float), distance)


def _associations(associations: list[Association]) -> Chart:
    factors = list(dict.fromkeys(a.factor for a in associations))
    shares = np.array([a.share for a in associations]).reshape(len(factors), -1)
    x = named_axis(range(1, shares.shape[1] + 1), "component")
    image = Image(shares, "share explained", AMOUNT, (0, 1))
    return Chart("What each component follows", x, named_axis(factors), image=image)
