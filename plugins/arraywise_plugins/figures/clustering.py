"""Figures of a clustering. They draw the values that were clustered, and leave gaps as gaps."""

from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from arraywise_core.errors import InputError
from arraywise_core.matrix import Ints, Matrix
from arraywise_plugins.figures.chart import (
    AMOUNT,
    DIVERGING,
    PALETTE,
    Axis,
    Chart,
    Image,
    Layer,
    block_means,
    evenly,
    named_axis,
)
from arraywise_plugins.figures.fit import Fit, names_along, order_by_group, standardised

_MOST_ITEMS_IN_TRADEOFF = 600  # the curve takes dozens of clusterings
_MOST_CLUSTERS_MARKED = 50
_STRONGEST_SCORE_SHOWN = 2.5


def heatmap(fit: Fit, first: int = 0) -> Chart:
    """The items by cluster, with mirror images last in each. `groups` orders the samples."""
    labels = fit.array("labels")
    strength = (
        fit.array("own_share")
        if fit.has("own_share")
        else fit.array("membership").max(axis=1, initial=0)
    )
    # Coarser levels keep related clusters together.
    coarser = fit.array("level_labels").T[::-1] if fit.has("level_labels") else ()
    order = np.lexsort((-strength, -_signs(fit), labels, *coarser))
    if not len(placed := order[labels[order] >= 0]):
        raise InputError("there is no cluster to draw", "plot")
    # Whole items at even steps: an average of neighbours would paint over their gaps.
    order = evenly(placed)
    boundaries: Any = ()
    if _is_square(fit):
        square = fit.values[np.ix_(order, order)]
        image = Image(square, "value given", AMOUNT, (np.nanmin(square), np.nanmax(square)))
        x = named_axis([])
    else:
        items = profiles_of(fit)
        across, boundaries = order_by_group(items)
        limit = _STRONGEST_SCORE_SHOWN
        scores = np.clip(standardised(items.values[np.ix_(order, across)]), -limit, limit)
        image = Image(block_means(scores, (1,)), "sd from its mean", DIVERGING, (-limit, limit))
        boundaries = (boundaries + 0.5) * image.values.shape[1] / len(across) - 0.5
        names, across = names_along(items, "column"), evenly(across)
        x = named_axis([names[i] for i in across])
        if fit.result.options["axis"] == "rows":
            image = replace(image, rows=order, columns=across)
    clusters, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    roomy = np.flatnonzero(sizes >= len(order) / _MOST_CLUSTERS_MARKED)
    roomy = roomy[np.argsort(starts[roomy])]
    part = f" ({len(order)} of {len(placed):,} shown)" if len(order) < len(placed) else ""
    ticks, numbers = (starts + (sizes - 1) / 2)[roomy], [str(c + first) for c in clusters[roomy]]
    y = Axis(f"cluster{part}", ticks=ticks, names=numbers)
    edges = np.union1d(starts[roomy], (starts + sizes)[roomy])
    rules = edges[(edges > 0) & (edges < len(order))] - 0.5
    return Chart("Clustered heat map", x, y, [], image, boundaries, rules)


def profiles(fit: Fit, most: int = 20, first: int = 0) -> list[Chart]:
    """The median and the middle 80% of the largest clusters, with mirror images turned over."""
    items, labels = profiles_of(fit), fit.array("labels")
    across, boundaries = order_by_group(items)
    names = names_along(items, "column")
    x = named_axis([names[i] for i in across])
    clusters, sizes = np.unique(labels[labels >= 0], return_counts=True)
    if not len(clusters):
        raise InputError("there is no cluster to draw", "plot")
    signs, charts = _signs(fit), []
    for i in np.sort(np.argsort(-sizes, kind="stable")[:most]):
        members = np.flatnonzero(labels == clusters[i])
        # NaN sorts last, and numpy's nanquantile goes through the columns one by one.
        scores = standardised(items.values[np.ix_(members, across)]) * signs[members, None]
        scores.sort(axis=0)
        last = np.maximum(np.count_nonzero(~np.isnan(scores), axis=0) - 1, 0)
        places = np.rint(np.outer([0.1, 0.5, 0.9], last)).astype(int)
        low, median, high = np.take_along_axis(scores, places, axis=0)
        band = Layer("band", np.arange(len(across)), median, low=low, high=high)
        title = f"Cluster {clusters[i] + first} ({sizes[i]:,})"
        charts.append(Chart(title, x, Axis("sd from the mean"), [band], upright=boundaries))
    return charts


def tradeoff(fit: Fit) -> Chart:
    """Mean similarity against I(C;i) over temperature and k, from new fits to up to 600 items."""
    from arraywise_plugins.iclust.tools.tradeoff import USUAL_KS

    positions = sample_of_items(fit, _MOST_ITEMS_IN_TRADEOFF)
    if _is_square(fit):
        values = fit.values[np.ix_(positions, positions)]
    else:
        values = profiles_of(fit).values[positions]
    found = len(fit.array("sizes"))
    ks = sorted({k for k in (*USUAL_KS, found) if 1 <= k <= len(positions) // 2} or {1})
    decided = {**fit.result.options, **fit.result.values}
    settings = {n: decided[n] for n in ("similarity", "normalize", "opposite") if n in decided}
    result = fit.ask("tradeoff", Matrix(values), k=ks, transform="none", **settings)
    return curve(replace(fit, result=result))


def curve(fit: Fit) -> Chart:
    """One line for each k, from the highest temperature to the lowest."""
    columns = ("k", "temperature", "information", "mean_similarity")
    ks, temperature, information, similarity = (fit.array(f"curve.{c}") for c in columns)
    layers = []
    for k, colour in zip(np.unique(ks), cycle(PALETTE), strict=False):
        points = np.flatnonzero(ks == k)[np.argsort(-temperature[ks == k])]
        x, y = information[points], similarity[points]
        layers += [Layer("line", x, y, colour, f"k = {k:g}"), Layer("points", x, y, colour)]
    axes = Axis("information kept, I(C;i), in bits"), Axis("mean similarity in a cluster")
    return Chart("Trade-off curve", *axes, layers)


def profiles_of(fit: Fit) -> Matrix:
    """The clustered items in rows, on the working scale."""
    if _is_square(fit):
        raise InputError(
            "this plot needs profiles, and a square matrix was clustered", "similarity"
        )
    matrix = replace(fit.matrix, values=fit.values)
    return matrix.transposed() if fit.result.options["axis"] == "columns" else matrix


def sample_of_items(fit: Fit, most: int) -> Ints:
    placed = np.flatnonzero(fit.array("labels") >= 0)
    return np.sort(np.random.default_rng(fit.result.seed).permutation(placed)[:most])


def _is_square(fit: Fit) -> bool:
    return fit.result.options.get("similarity") in ("precomputed", "distance")


def _signs(fit: Fit) -> Any:
    signs = fit.array("sign")
    if signs is None or fit.result.values.get("opposite") == "apart":
        return np.ones(len(fit.array("labels")))
    return np.where(signs < 0, -1, 1)
