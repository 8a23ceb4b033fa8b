"""What the page's scripts work from: the tables, the charts, and the values of its features."""

from typing import Any

import numpy as np

from arraywise_core import Ints
from arraywise_core.words import counted
from arraywise_plugins.analyze.gallery import Figure, comparisons_shown
from arraywise_plugins.analyze.outputs import OUTPUTS
from arraywise_plugins.analyze.pipeline import Analysis
from arraywise_plugins.analyze.tables import Table
from arraywise_plugins.figures import chart, differences
from arraywise_plugins.figures.fit import names_along, order_by_group

# How a value is stored, and the steps in a feature's range and in the largest sd of its fills.
# Coarse steps are about two pixels in its chart, and keep 20,000 x 200 well under 15 MB.
_FINE, _COARSE = (np.dtype("<u2"), 65_000, 250), (np.dtype("u1"), 100, 20)
_MOST_FINE_CELLS = 1_500_000
_MOST_MINOR_LINES = 20_000
_MOST_MARKERS = 3
_DIGITS = 4
_MEANINGS = {output.name: output.meaning for output in OUTPUTS}
_HEADINGS = {
    "q_value": "q",
    "p_value": "p",
    "on_off": "on/off",
    "block": "absent from",
    "outlying_cells": "outlying values",
    "expected_error": "error of fills",
}


def data_of(
    analysis: Analysis, rows: Ints, tables: dict[str, Table], figures: list[Figure]
) -> dict[str, Any]:
    given, check = analysis.given, analysis.check
    units = check.in_units("value" if analysis.levels is None else "levelled value")
    named = {"labels": analysis.feature_labels, "names": names_along(given, "row")}
    return {
        "row": {key: [names[row] for row in rows.tolist()] for key, names in named.items()},
        "column": {
            "labels": check.names("column"),
            "groups": given.groups,
            "order": order_by_group(given)[0].tolist(),
        },
        "tables": {
            name: _table(analysis, rows, name, one) for name, one in tables.items() if len(one)
        },
        "figures": {figure.name: figure.records for figure in figures},
        # One feature's chart, but for the heights of its points.
        "feature": chart.as_record(differences.feature(given, np.zeros(given.shape[1]), "", units)),
        "colours": {"diverging": chart.DIVERGING, "gap": chart.GAP, "grey": chart.GREY},
    }


def _table(analysis: Analysis, rows: Ints, name: str, table: Table) -> dict[str, Any]:
    """Its columns, and for each line the feature, sample or cluster that it selects."""
    columns, (lines, part) = dict(table.columns), _lines(analysis, name, table)
    dim, items = "row", None
    if table.rows is not None:
        items, is_held = np.searchsorted(rows, table.rows), np.isin(table.rows[lines], rows)
        if not is_held.all():
            lines, part = (
                lines[is_held],
                f"{np.count_nonzero(is_held):,} of its {len(table):,} lines",
            )
    if name == "samples":
        dim, items = "column", np.full(len(table), -1)
        items[analysis.kept] = np.arange(len(analysis.kept))
        names, labels = (
            np.array(names_along(analysis.whole, "column"), object),
            columns.pop("label"),
        )
        columns = {
            "sample": labels,
            **({} if (labels == names).all() else {"id": names}),
            **columns,
        }
    elif name == "features":
        markers = analysis.steps["svd"].array("u") * analysis.steps["svd"].array("d")
        columns |= {f"component_{i + 1}": one for i, one in enumerate(markers.T[:_MOST_MARKERS])}
    elif name in ("clusters", "enrichment"):
        dim, items = "cluster", columns["cluster"] + analysis.first_cluster
    if "cluster" in columns:
        numbers = columns["cluster"]
        columns["cluster"] = np.where(numbers < 0, np.nan, numbers + analysis.first_cluster)
    # The scripts look up the names of features, which saves a third of a large page.
    looked_up = {"feature", "label"} & set(columns) if table.rows is not None else set()
    return {
        "dim": dim,
        "items": None if items is None else items[lines].tolist(),
        "namesFeatures": bool(looked_up),
        "columns": [
            _column(name, heading, values[lines])
            for heading, values in columns.items()
            if heading not in looked_up and (values.dtype.kind in "if" or values.astype(bool).any())
        ],
        "part": part,
    }


def _lines(analysis: Analysis, name: str, table: Table) -> tuple[Ints, str]:
    """Those that the page has, in its order, and which they are if they are not all."""
    if name == "samples":
        return np.argsort(~table.columns["doubtful"], kind="stable"), ""
    if name == "differences":
        shown = set(comparisons_shown(analysis.steps["test"]))
        lines = np.flatnonzero([one in shown for one in table.columns["comparison"].tolist()])
        part = f"the {counted(len(shown), 'comparison')} with the most changes"
        return lines, part if len(lines) < len(table) else ""
    if name in ("outlying_cells", "absent") and len(table) > _MOST_MINOR_LINES:
        return np.arange(_MOST_MINOR_LINES), f"the first {_MOST_MINOR_LINES:,}"
    return np.arange(len(table)), ""


def _column(table: str, name: str, values: Any) -> dict[str, Any]:
    kind = values.dtype.kind
    if kind == "f" and name != "cluster":
        cells = [float(f"{value:.{_DIGITS}g}") for value in values.tolist()]
        values = np.where(np.isfinite(values), cells, np.array(None))
    elif kind == "f":
        values = np.where(np.isnan(values), np.array(None), np.nan_to_num(values).astype(int))
    elif kind == "b":
        values = np.where(values, "yes", "")
    return {
        "name": name,
        "heading": _HEADINGS.get(name, name.replace("_", " ")),
        "meaning": _MEANINGS.get(f"{table}.{name}", ""),
        "isNumber": kind in "if",
        "values": values.tolist(),
    }


def cells_of(analysis: Analysis, rows: Ints) -> tuple[bytes, dict[str, Any]]:
    """Every value and fill as a step within its feature's range, and how the bytes are laid out.

    They are: each row's lowest value, its step and the step of its sd, as doubles; each cell's
    number of steps plus 1, or 0 if it has no value; and a byte for each cell, which is 0 for a
    measured one, and for a fill 1 plus its sd in steps. All are little-endian.
    """
    values, seen, sd = analysis.values[rows], analysis.seen[rows], np.zeros((1, 1))
    if fit := analysis.steps.get("impute"):
        values = np.where(seen, values, analysis.levelled(fit.array("completed")[rows]))
        scale = analysis.call.transform
        spread = fit.array("sd" if scale == "none" else f"{scale}_sd")
        sd = sd if spread is None else np.nan_to_num(spread[rows])
    values = np.where(np.isfinite(values), values, np.nan)
    code, value_steps, sd_steps = _FINE if values.size <= _MOST_FINE_CELLS else _COARSE
    low, high = (np.nan_to_num(end.reduce(values, axis=1))[:, None] for end in (np.fmin, np.fmax))
    step = (high - low) / value_steps
    steps = np.nan_to_num(np.rint((values - low) / np.where(step > 0, step, 1)) + 1)
    sd_step = np.broadcast_to(sd.max(axis=1, keepdims=True) / sd_steps, low.shape)
    fills = np.where(seen, 0, 1 + np.rint(sd / np.where(sd_step > 0, sd_step, 1)))
    parts = (np.hstack([low, step, sd_step]).astype("<f8"), steps.astype(code), fills.astype("u1"))
    return b"".join(part.tobytes() for part in parts), {"bytesPerValue": code.itemsize}
