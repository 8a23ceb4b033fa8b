"""The steps, in order. Each is a request to the engine, so any plugin may do it.

No step is given another's fills or replacements: each works on what was measured.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from arraywise_core import Bools, Floats, InputError, Ints, LimitError, Matrix, Request, ToolCall
from arraywise_core.calls import PluginInfo, Result
from arraywise_core.matrix import Names
from arraywise_core.options import Value
from arraywise_core.spelling import respelled
from arraywise_plugins.analyze.loading import features_agree_on
from arraywise_plugins.analyze.options import (
    TASKS,
    AnalyzeOptions,
    options_of,
    plugins_of_steps,
    settings_of_steps,
)
from arraywise_plugins.differential.levels import sample_levels
from arraywise_plugins.figures.dependence import pairs_of
from arraywise_plugins.figures.fit import Fit, names_along

# Milder flags are mostly the tails of the noise. Hiding those too made the fills no better on
# real arrays, and their expected error too hopeful.
GROSS_RESIDUAL = 5
# The mean of n features moves by 1/sqrt(n) of their spread by chance. Below this many, removing
# it would change their relations more than most loading does.
FEWEST_FEATURES_LEVELLED = 50
# A feature is clustered if it was measured in half the samples, or in this many.
_ENOUGH_TO_CLUSTER = 20
_FEWEST_TO_CLUSTER = 3
_CHECKER = str(AnalyzeOptions.model_fields["svd_method"].default)


@dataclass
class Analysis:
    """All of it is about the samples that were kept."""

    options: AnalyzeOptions
    call: ToolCall
    whole: Matrix
    """With every sample, on the working scale."""
    kept: Ints
    """The positions of the samples that are analysed."""
    given: Matrix
    """Those samples in the input's units, with NaN for every spelling of a gap."""
    plugins: dict[str, PluginInfo]
    settings: dict[str, dict[str, Value]]
    levels: Floats | None = None
    is_loading_unknown: bool = False
    """The levels were left, because the features do not agree on them."""
    steps: dict[str, Fit] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why a step could not be done."""
    hidden_cells: int = 0
    """Outlying values that the imputer did not see."""
    pairs: Fit | None = None
    """The search for non-linear pairs, if the features were clustered by information."""

    @cached_property
    def seen(self) -> Bools:
        return ~np.isnan(self.given.values)

    @cached_property
    def feature_labels(self) -> Names:
        return tuple(self.options.feature_labels or names_along(self.whole, "row"))

    @cached_property
    def sample_labels(self) -> Names:
        """Of every sample, kept or not."""
        return tuple(self.options.sample_labels or names_along(self.whole, "column"))

    @property
    def first_cluster(self) -> int:
        return int(self.call.request.client == "r")

    def respelled(self, text: str) -> str:
        """The engine does this for notes, but not for the findings or the page."""
        return respelled(text, self.call.request, AnalyzeOptions.model_fields)

    @property
    def scale(self) -> str:
        is_logged = self.options.is_log2 and self.call.transform == "none"
        return "log2" if is_logged else self.call.transform

    @property
    def check(self) -> Fit:
        """The fit that judges the samples."""
        return self.steps.get("check", self.steps["svd"])

    @property
    def fewest_to_cluster(self) -> int:
        half = -(-len(self.kept) // 2)
        return min(max(half, _FEWEST_TO_CLUSTER), _ENOUGH_TO_CLUSTER, len(self.kept))

    @property
    def found_batches(self) -> Names | None:
        """If none were given: blocks of samples that the imputer finds to share their gaps."""
        if self.given.batches or "impute" not in self.steps:
            return None
        blocks = self.steps["impute"].array("block")
        # A few samples that share gaps by themselves are no design.
        is_design = (
            blocks is not None and len(set(blocks) - {""}) > 1 and np.mean(blocks != "") > 0.5
        )
        if not is_design:
            return None
        # Blocks made of whole groups are what the conditions themselves give.
        pairs = {pair for pair in zip(self.given.groups or (), blocks, strict=False) if all(pair)}
        return None if pairs and len(pairs) == len(dict(pairs)) else tuple(blocks)

    def levelled(self, values: Floats) -> Floats:
        """From the input's units to those of the decomposition, the clusters and the figures."""
        scaled = self.call.to_scale(values)
        return scaled if self.levels is None else scaled - self.levels

    @cached_property
    def values(self) -> Floats:
        return self.levelled(self.given.values)

    def run(self, step: str, values: Floats, transform: str, **parts: Any) -> Result:
        """`parts` replace those of the matrix, but for `options`: defaults, where they apply."""
        info = self.plugins[step]
        self.call.context.progress(f"{step}: {info.name}", len(self.steps) / len(TASKS))
        defaults = {"transform": transform, **parts.pop("options", {})}
        options = {name: value for name, value in defaults.items() if name in options_of(info)}
        request = Request(
            info.task,  # type: ignore[arg-type]
            replace(replace(self.given, values=values, samples=None, at_random=None), **parts),
            info.name,
            options | self.settings.get(step, {}),
            self.call.request.seed,
            self.call.request.annotations if step == "cluster" else (),
        )
        return self.call.run(request)

    def record(self, step: str, result: Result) -> Fit:
        def to_scale(values: Floats) -> Floats:
            return self.values if values is self.given.values else self.levelled(values)

        def ask(tool: str, matrix: Matrix, **options: Value) -> Result:
            return self.call.run(Request("tool", matrix, tool, options, result.seed))

        shown = replace(self.given, row_names=self.feature_labels)
        self.steps[step] = Fit(result, shown, to_scale, self.scale, ask)
        return self.steps[step]


def run_steps(matrix: Matrix, options: AnalyzeOptions, call: ToolCall) -> Analysis:
    call = replace(
        call, request=replace(call.request, client=options.client or call.request.client)
    )
    installed = call.plugins()
    plugins = plugins_of_steps(options, installed)
    settings = settings_of_steps(options, plugins)
    for name, size in (("feature_labels", matrix.shape[0]), ("sample_labels", matrix.shape[1])):
        if (labels := getattr(options, name)) is not None and len(labels) != size:
            raise InputError(f"{name} has {len(labels)} entries instead of {size}", name)
    kept = _kept_samples(matrix, options)
    given = _input_of(matrix, kept, options, call)
    analysis = Analysis(options, call, matrix, kept, given, plugins, settings)

    _level(analysis)
    svd = analysis.record("svd", analysis.run("svd", analysis.values, "none"))
    checker = next((info for info in installed if info.name == _CHECKER and info.task), None)
    if checker and svd.result.method != _CHECKER and not svd.has("flags"):
        plugins["check"] = checker
        settings["check"] = {"scale": bool(settings["svd"].get("scale"))}
        analysis.record("check", analysis.run("check", analysis.values, "none"))
    if "impute" in plugins and not analysis.seen.all():
        _impute(analysis)
    if "test" in plugins and (any(given.groups or ()) or settings["test"]):
        _attempt("test", analysis)
    if "cluster" in plugins:
        _attempt("cluster", analysis)
    if (clusters := analysis.steps.get("cluster")) and similarity_of(clusters) == "information":
        with suppress(InputError):
            analysis.pairs = pairs_of(clusters)
    return analysis


def similarity_of(clusters: Fit) -> str:
    return str({**clusters.result.options, **clusters.result.values}.get("similarity", ""))


def _kept_samples(matrix: Matrix, options: AnalyzeOptions) -> Ints:
    """Those that are not excluded, by name or by label, and have a value."""
    names = names_along(matrix, "column")
    labels, excluded = options.sample_labels or names, set(options.exclude)
    if unknown := sorted(excluded - {*names, *labels}):
        raise InputError(
            f"there is no sample {unknown[0]!r} to leave out; the samples are: {', '.join(labels)}",
            "exclude",
        )
    is_kept = np.array(
        [not excluded.intersection(pair) for pair in zip(names, labels, strict=True)]
    )
    kept = np.flatnonzero(is_kept & ~np.isnan(matrix.values).all(axis=0))
    if len(kept) < 2:
        culprit = "exclude" if excluded else "matrix"
        raise InputError(f"analyze needs at least 2 samples with values, not {len(kept)}", culprit)
    return kept


def _input_of(matrix: Matrix, kept: Ints, options: AnalyzeOptions, call: ToolCall) -> Matrix:
    """The steps know the samples by their labels, so their notes do too."""

    def of_kept(entries: Any) -> Any:
        return entries and tuple(entries[i] for i in kept)

    values = np.asarray(call.request.matrix.values)[:, kept]
    return Matrix(
        np.ascontiguousarray(np.where(np.isnan(matrix.values)[:, kept], np.nan, values)),
        matrix.row_names,
        of_kept(options.sample_labels or names_along(matrix, "column")),
        None if matrix.at_random is None else matrix.at_random[:, kept],
        of_kept(matrix.groups),
        of_kept(matrix.batches),
        matrix.samples and {name: entries[kept] for name, entries in matrix.samples.items()},
    )


def _level(analysis: Analysis) -> None:
    wanted = analysis.options.level
    if wanted is None:
        wanted = bool(
            np.count_nonzero(analysis.seen.any(axis=1)) >= FEWEST_FEATURES_LEVELLED
            and analysis.call.transform != "logit"
            and not analysis.settings["svd"].get("scale")
        )
    if not wanted:
        return
    values = analysis.levelled(analysis.given.values)
    levels = np.nan_to_num(sample_levels(values))
    if analysis.options.level or features_agree_on(levels, values, analysis.given.groups):
        analysis.levels = levels
    else:
        analysis.is_loading_unknown = True


def _impute(analysis: Analysis) -> None:
    """In the input's units and at its levels: that is where the limits of detection are."""
    given, hidden = analysis.given, _gross_outliers(analysis)
    at_random = given.at_random
    if hidden.any():
        at_random = hidden if at_random is None else hidden | at_random
    values = np.where(hidden, np.nan, given.values)
    result = analysis.run("impute", values, analysis.call.transform, at_random=at_random)
    # What was hidden counts as observed again.
    observed: dict[str, Any] = {"completed": given.values, "missing": False, "sd": 0}
    observed[f"{analysis.call.transform}_sd"] = 0
    restored = {
        name: replace(array, values=np.where(hidden, observed[name], array.values))
        for name, array in result.arrays.items()
        if name in observed
    }
    analysis.hidden_cells = int(np.count_nonzero(hidden))
    analysis.record("impute", replace(result, arrays={**result.arrays, **restored}))


def _gross_outliers(analysis: Analysis) -> Bools:
    check = analysis.check
    if not check.has("outlying_cells", "residuals"):
        return np.zeros(analysis.given.shape, bool)
    hidden: Bools = check.array("outlying_cells") & (
        np.abs(check.array("residuals")) > GROSS_RESIDUAL
    )
    # A row or column with nothing left would not be filled at all.
    left = analysis.seen & ~hidden
    hidden &= left.any(axis=1, keepdims=True) & left.any(axis=0, keepdims=True)
    return hidden


def _attempt(step: str, analysis: Analysis) -> None:
    """Past a limit, or where nobody asked anything of the step, the rest is still worth having."""
    try:
        analysis.record(step, (_test if step == "test" else _cluster)(analysis))
    except InputError as error:
        is_asked = analysis.settings[step] or error.field == "annotations"
        if is_asked and not isinstance(error, LimitError):
            raise
        analysis.skipped[step] = str(error)


def _test(analysis: Analysis) -> Result:
    given, is_levelled = analysis.given, analysis.levels is not None
    parts = {"samples": given.samples, "at_random": given.at_random}
    if "level" not in options_of(analysis.plugins["test"]):
        return analysis.run("test", analysis.values, "none", **parts)
    options = {"level": is_levelled, "order": analysis.options.order}
    return analysis.run("test", given.values, analysis.call.transform, options=options, **parts)


def _cluster(analysis: Analysis) -> Result:
    from arraywise_plugins.iclust.nuisance import less_levels

    enough = analysis.seen.sum(axis=1, keepdims=True) >= analysis.fewest_to_cluster
    if not enough.any():
        raise InputError(f"no feature has {analysis.fewest_to_cluster} values", "matrix")
    values, rows = np.full(analysis.given.shape, np.nan), enough[:, 0]
    values[rows] = analysis.call.to_scale(analysis.given.values)[rows]
    if analysis.levels is not None:
        values[rows] = less_levels(values[rows], analysis.levels)
    return analysis.run("cluster", values, "none")
