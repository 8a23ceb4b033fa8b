"""The tables and matrices of an analysis, gathered from the results of its steps."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.analyze.pipeline import Analysis
from arraywise_plugins.analyze.samples import Association, Flag, minorities_of
from arraywise_plugins.figures.differences import FALSE_DISCOVERY_RATE, comparisons_of
from arraywise_plugins.figures.fit import Fit, names_along, row_means

Columns: TypeAlias = dict[str, Any]

_HUBS_LISTED = 5
_TERMS_LISTED = 3
_BLANKS: dict[str, Any] = {"f": np.nan, "i": -1, "b": False, "O": ""}


class Table(NamedTuple):
    columns: Columns
    rows: Ints | None = None
    """The feature that each line is about."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def tables_of(
    analysis: Analysis, flags: list[Flag], associations: list[Association], cleaned: Floats
) -> dict[str, Table]:
    steps = analysis.steps
    tables = {"samples": _samples(analysis, flags), "features": _features(analysis)}
    if "test" in steps:
        tables["differences"] = _differences(analysis)
    if "cluster" in steps:
        tables["clusters"] = _clusters(analysis)
        if found := steps["cluster"].result.tables.get("enrichment"):
            tables["enrichment"] = Table({name: array.values for name, array in found.items()})
    if "impute" in steps and (found := steps["impute"].result.tables.get("absent")):
        tables["absent"] = _absent(analysis, {name: array.values for name, array in found.items()})
    if analysis.pairs and analysis.pairs.number("nonlinear"):
        tables["nonlinear_pairs"] = _nonlinear_pairs(analysis.pairs)
    if associations:
        columns = zip(Association._fields, zip(*associations, strict=True), strict=True)
        tables["associations"] = Table({name: np.array(entries) for name, entries in columns})
    if analysis.check.has("outlying_cells"):
        tables["outlying_cells"] = _outlying_cells(analysis, cleaned)
    return {
        name: Table({n: c for n, c in table.columns.items() if c is not None}, table.rows)
        for name, table in tables.items()
    }


def cleaned_of(analysis: Analysis) -> Floats:
    """In the input's units. No replacement lies outside the range of the measured values."""
    check, values = analysis.check, analysis.given.values
    imputation = analysis.steps.get("impute")
    cleaned: Floats = np.array(imputation.array("completed") if imputation else values)
    if check.has("outlying_cells"):
        rows, columns = np.nonzero(check.array("outlying_cells"))
        fitted = check.array("fitted")[rows, columns]
        if analysis.levels is not None:
            fitted = fitted + analysis.levels[columns]
        possible = np.nanmin(values), np.nanmax(values)
        cleaned[rows, columns] = np.clip(analysis.call.from_scale(fitted), *possible)
    return cleaned


def for_every_sample(analysis: Analysis, values: Any, axis: int = 0) -> Any:
    """With a blank for each sample that was left out."""
    count = analysis.whole.shape[1]
    if values is None or len(analysis.kept) == count:
        return values
    values = np.moveaxis(values, axis, 0)
    spread = np.full((count, *values.shape[1:]), _BLANKS[values.dtype.kind], values.dtype)
    spread[analysis.kept] = values
    return np.ascontiguousarray(np.moveaxis(spread, 0, axis))


def _text(entries: Any) -> Any:
    return None if entries is None else np.array(entries, dtype=object)


def _of_step(analysis: Analysis, step: str, name: str) -> Any:
    return analysis.steps[step].array(name) if step in analysis.steps else None


def _outlyingness(check: Fit, dim: str) -> Columns:
    cells = check.array("outlying_cells")
    return {
        "outlying_cells": None if cells is None else cells.sum(axis=int(dim == "row")),
        "outlying": check.array(f"outlying_{dim}s"),
        **{
            name: check.array(f"{dim}_{name}") for name in ("score_distance", "orthogonal_distance")
        },
    }


def _samples(analysis: Analysis, flags: list[Flag]) -> Table:
    whole, count = analysis.whole, len(analysis.kept)
    doubtful, reasons = np.zeros(count, bool), np.full(count, "", object)
    for flag in flags:
        doubtful[flag.sample], reasons[flag.sample] = flag.is_doubtful, flag.reason
    minorities: list[list[str]] = [[] for _ in range(count)]
    for component, samples in minorities_of(analysis).items():
        for sample in samples:
            minorities[sample].append(str(component))
    gaps = np.isnan(whole.values).sum(axis=0)
    of_kept = {
        "doubtful": doubtful,
        "reason": reasons,
        "minority_on": _text(["; ".join(numbers) for numbers in minorities]),
        "level": analysis.levels,
        "weight": _of_step(analysis, "test", "sample_weights"),
        "expected_error": _of_step(analysis, "impute", "by_sample.expected_error"),
        **_outlyingness(analysis.check, "column"),
    }
    return Table(
        {
            "label": _text(analysis.sample_labels),
            "group": _text(whole.groups),
            "batch": _text(whole.batches),
            "found_batch": for_every_sample(analysis, _text(analysis.found_batches)),
            "left_out": ~for_every_sample(analysis, np.ones(count, bool)),
            "values": whole.shape[0] - gaps,
            "gaps": gaps,
            **{name: for_every_sample(analysis, column) for name, column in of_kept.items()},
        }
    )


def _features(analysis: Analysis) -> Table:
    counts = analysis.seen.sum(axis=1)
    return Table(
        {
            "label": _text(analysis.feature_labels),
            "values": counts,
            "gaps": len(analysis.kept) - counts,
            "mean": row_means(analysis.values),
            "absent_from": _absences(analysis),
            "q_value": _of_step(analysis, "test", "q_value"),
            "cluster": _of_step(analysis, "cluster", "labels"),
            "sign": _signs(analysis),
            "centrality": _of_step(analysis, "cluster", "centrality"),
            "expected_error": _of_step(analysis, "impute", "by_feature.expected_error"),
            **_outlyingness(analysis.check, "row"),
            "reason": analysis.check.array("row_reason"),
        },
        np.arange(len(counts)),
    )


def _signs(analysis: Analysis) -> Any:
    """The engine's blank for an integer is -1, which here would claim a mirror image."""
    signs = _of_step(analysis, "cluster", "sign")
    if signs is None:
        return None
    return np.where(analysis.steps["cluster"].array("labels") >= 0, signs, 0).astype(int)


def _absences(analysis: Analysis) -> Any:
    groups, seen = _text(analysis.given.groups), analysis.seen
    if groups is None or seen.all():
        return None
    listed = np.full(len(seen), "", object)
    for group in filter(None, dict.fromkeys(groups)):
        absent = seen.any(axis=1) & ~seen[:, groups == group].any(axis=1)
        listed[absent] = [f"{before}; {group}" if before else group for before in listed[absent]]
    return listed


def _differences(analysis: Analysis) -> Table:
    names, labels = _text(names_along(analysis.whole, "row")), _text(analysis.feature_labels)
    parts, positions = [], []
    for comparison, columns in comparisons_of(analysis.steps["test"]).items():
        p_value = columns["p_value"]
        rows = np.argsort(p_value, kind="stable")[: np.count_nonzero(~np.isnan(p_value))]
        part = {
            "comparison": np.full(len(rows), comparison, object),
            "feature": names[rows],
            "label": labels[rows],
        }
        parts.append(part | {name: column[rows] for name, column in columns.items()})
        positions.append(rows)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Table(columns, np.concatenate(positions))


def _clusters(analysis: Analysis) -> Table:
    fit = analysis.steps["cluster"]
    labels, numbers = fit.array("labels"), np.arange(len(fit.array("sizes")))
    columns = {"cluster": numbers, "size": np.bincount(labels[labels >= 0], minlength=len(numbers))}
    if fit.has("centrality"):
        order = np.argsort(-np.abs(fit.array("centrality")), kind="stable")
        columns["hubs"] = _leading(labels[order], _text(fit.names("row"))[order], numbers)
    if fit.has("association"):
        q_value = fit.array("association.q_value")
        highest = fit.array("association.group")
        columns["highest_in"] = np.where(q_value < FALSE_DISCOVERY_RATE, highest, "")
        columns["q_value"] = q_value
    columns["stability"] = fit.array("stability")
    if fit.has("enrichment"):
        clusters = fit.array("enrichment.cluster")
        columns["terms"] = _leading(clusters, term_names(fit), numbers, _TERMS_LISTED)
        columns["coherence"] = fit.array("coherence")
    return Table(columns)


def term_names(clustering: Fit) -> Any:
    """Of the enriched terms: the name where there is one, else the id."""
    terms, names = (clustering.array(f"enrichment.{name}") for name in ("term", "name"))
    return terms if names is None else np.where(names != "", names, terms)


def _leading(clusters: Ints, names: Any, numbers: Ints, most: int = _HUBS_LISTED) -> Any:
    return _text(["; ".join(names[clusters == number][:most]) for number in numbers])


def _absent(analysis: Analysis, columns: Columns) -> Table:
    """The imputer gives names, and one that repeats cannot be traced to its feature."""
    names = names_along(analysis.whole, "row")
    row_of = {name: row for row, name in enumerate(names)}
    if len(row_of) < len(names):
        return Table(columns)
    return Table(columns, np.array([row_of[name] for name in columns["feature"]], int))


def _nonlinear_pairs(pairs: Fit) -> Table:
    clear = pairs.array("pairs.excess") > pairs.number("chance")
    first, second = (pairs.array(f"pairs.{n}")[clear].astype(int) for n in ("first", "second"))
    labels = _text(pairs.names("row"))
    measures = {n: pairs.array(f"pairs.{n}")[clear] for n in ("information", "correlation")}
    return Table({"first": labels[first], "second": labels[second], **measures}, first)


def _outlying_cells(analysis: Analysis, cleaned: Floats) -> Table:
    check = analysis.check
    rows, columns = np.nonzero(check.array("outlying_cells"))
    residuals = np.full(len(rows), np.nan)
    if check.has("residuals"):
        residuals = check.array("residuals")[rows, columns]
    order = np.argsort(-np.abs(residuals), kind="stable")
    cells = rows[order], columns[order]
    found = {
        "feature": _text(names_along(analysis.whole, "row"))[cells[0]],
        "sample": _text(names_along(analysis.whole, "column"))[analysis.kept][cells[1]],
        "value": analysis.given.values[cells],
        "replacement": cleaned[cells],
        "residual": residuals[order],
    }
    return Table(found, cells[0])
