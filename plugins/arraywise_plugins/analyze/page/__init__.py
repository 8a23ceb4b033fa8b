"""The report's page: one file that holds its data, its scripts and the libraries that they use.

Jinja escapes the text. The data and the libraries are compressed and in base64, which keeps the
file small and leaves a user's name no way to end a script.
"""

import base64
import hashlib
import json
import zlib
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2

from arraywise_core import Ints
from arraywise_core.errors import MissingDependencyError
from arraywise_core.version import __version__
from arraywise_plugins.analyze.actions import TO_ACT_ON, Finding
from arraywise_plugins.analyze.gallery import Figure
from arraywise_plugins.analyze.methods import Methods
from arraywise_plugins.analyze.options import STEP_NAMES
from arraywise_plugins.analyze.page.data import cells_of, data_of
from arraywise_plugins.analyze.pipeline import Analysis
from arraywise_plugins.analyze.tables import Table

_LIBRARIES = {
    "plotly": ("plotly", "package_data/plotly.min.js"),
    "datatables": ("itables", "html/dt_bundle.js"),
    "datatables-style": ("itables", "html/dt_bundle.css"),
}
_SCRIPTS = ("store.js", "charts.js", "features.js", "tables.js", "main.js")


def page_of(
    analysis: Analysis,
    rows: Ints,
    findings: list[Finding],
    tables: dict[str, Table],
    figures: list[Figure],
    methods: Methods,
    notes: dict[str, list[str]],
) -> str:
    """`rows` are the features that it holds."""
    cells, layout = cells_of(analysis, rows)
    data = data_of(analysis, rows, tables, figures) | {"cells": layout}
    parcels = {"data": _packed(json.dumps(data, separators=(",", ":")).encode(), level=5)}
    parcels |= {"cells": _packed(cells, strategy=zlib.Z_RLE), **_libraries()}
    script = "\n".join(map(_source, _SCRIPTS))
    return _template().render(
        title=analysis.options.title or "Analysis",
        version=__version__,
        features=(len(rows), analysis.given.shape[0]),
        is_tested="test" in analysis.steps,
        to_act_on=[finding for finding in findings if finding.topic == TO_ACT_ON],
        findings=_by_topic(finding for finding in findings if finding.topic != TO_ACT_ON),
        figures=figures,
        tables=data["tables"],
        methods=methods,
        command=analysis.options.command or _python_call(analysis),
        notes=notes,
        steps={STEP_NAMES[step]: fit.result for step, fit in analysis.steps.items()},
        parcels=parcels,
        style=_source("style.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _by_topic(findings: Any) -> dict[str, list[str]]:
    topics: dict[str, list[str]] = {}
    for finding in findings:
        topics.setdefault(finding.topic, []).append(finding.text)
    return topics


def _python_call(analysis: Analysis) -> str:
    request, options = analysis.call.request, analysis.options
    parts = {"groups": "groups", "batches": "batches", "covariates": "samples"}
    words = [f"{name}={name}" for name, part in parts.items() if getattr(request.matrix, part)]
    words += ["annotations=annotations"] * bool(request.annotations)
    given = options.model_dump(exclude_defaults=True) | {"seed": request.seed}
    return f"aw.analyze({', '.join(['x', *words, *(f'{n}={v!r}' for n, v in given.items())])})"


def _source(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(_source("template.html"))


@cache
def _libraries() -> dict[str, str]:
    """Only the packages' files are read: importing them would take longer than the analysis."""
    packed = {}
    for name, (package, path) in _LIBRARIES.items():
        spec = find_spec(package)
        if spec is None or spec.origin is None:
            raise MissingDependencyError(f"the report needs {package}: pip install {package}")
        packed[name] = _packed((Path(spec.origin).parent / path).read_bytes())
    return packed


def _packed(content: bytes, level: int = 1, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> str:
    """Z_RLE suits measurements, in which there are runs but no other repeats."""
    packer = zlib.compressobj(level, strategy=strategy)
    return base64.b64encode(packer.compress(content) + packer.flush()).decode()
