"""Puts an analysis together as the tool's result."""

import json
import math
from typing import Any

import numpy as np

from arraywise_core import Array, Findings
from arraywise_core.calls import Progress
from arraywise_plugins.analyze.findings import findings_of
from arraywise_plugins.analyze.methods import methods_of
from arraywise_plugins.analyze.notes import notes_of
from arraywise_plugins.analyze.options import TASKS
from arraywise_plugins.analyze.outputs import OUTPUTS
from arraywise_plugins.analyze.pipeline import Analysis
from arraywise_plugins.analyze.samples import associations_of, flags_of
from arraywise_plugins.analyze.tables import cleaned_of, for_every_sample, tables_of

_DIMS = {output.name: tuple(output.dims.split()) for output in OUTPUTS}


def answer_of(analysis: Analysis, progress: Progress) -> Findings:
    flags, associations = flags_of(analysis), associations_of(analysis)
    cleaned = cleaned_of(analysis)
    tables = tables_of(analysis, flags, associations, cleaned)
    findings = [
        finding._replace(text=analysis.respelled(finding.text))
        for finding in findings_of(analysis, flags, associations, tables)
    ]
    methods, notes = methods_of(analysis), notes_of(analysis)

    values: dict[str, Any] = {"methods": str(methods), "steps": json.dumps(_record(analysis))}
    if analysis.options.report:
        from arraywise_plugins.analyze.gallery import as_json, figures_of
        from arraywise_plugins.analyze.page import page_of

        progress("making the report", 1)
        figures, rows = figures_of(analysis, flags, associations)
        values["figures"] = as_json(figures)
        values["page"] = page_of(analysis, rows, findings, tables, figures, methods, notes)

    arrays = {
        "findings.topic": np.array([finding.topic for finding in findings], object),
        "findings.text": np.array([finding.text for finding in findings], object),
        **{
            f"{name}.{c}": one for name, table in tables.items() for c, one in table.columns.items()
        },
        **_matrices(analysis, cleaned),
    }
    clusters = analysis.steps.get("cluster")
    return Findings(
        values=values,
        names={"level": clusters.result.names.get("level", ())} if clusters else {},
        arrays={name: Array(one, _DIMS[name]) for name, one in arrays.items() if name in _DIMS},
        notes=[note for source, made in notes.items() if source != "input" for note in made],
        converged=all(fit.result.values["converged"] for fit in analysis.steps.values()),
    )


def _matrices(analysis: Analysis, cleaned: Any) -> dict[str, Any]:
    """A sample that was left out keeps its place, with no values."""
    steps, svd = analysis.steps, analysis.steps["svd"]
    cells = {"cleaned": cleaned}
    if "impute" in steps:
        names = ("completed", "sd", "log2_sd")
        cells |= {name: steps["impute"].array(name) for name in names if steps["impute"].has(name)}
    matrices = {name: for_every_sample(analysis, one, axis=1) for name, one in cells.items()}
    matrices["column_markers"] = for_every_sample(analysis, svd.array("column_markers"))
    matrices["row_markers"] = svd.array("u") * svd.array("d")
    if "cluster" in steps:
        kept = filter(steps["cluster"].has, ("membership", "level_labels"))
        matrices |= {name: steps["cluster"].array(name) for name in kept}
    return matrices


def _record(analysis: Analysis) -> dict[str, Any]:
    def finite(value: Any) -> Any:
        if isinstance(value, list):
            return [finite(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    keys = {**TASKS, "test": "test", "check": "check"}
    return {
        keys[step]: {
            **{n: getattr(fit.result, n) for n in ("method", "seed", "version", "plugin_version")},
            "options": dict(fit.result.options),
            "values": {name: finite(value) for name, value in fit.result.values.items()},
            "notes": fit.result.notes,
        }
        for step, fit in analysis.steps.items()
    }
