"""Clustering: fitting, and assigning new items with a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from arraywise_core import Array, Axis, Clustering, Context, Findings, Ints, Matrix, Model
from arraywise_core.calls import Request
from arraywise_core.errors import InputError
from arraywise_core.options import ClusterOptions, Options
from arraywise_core.plugin import Clusterer
from arraywise_engine import summaries
from arraywise_engine.checks import of_shape, of_type, put_back_all
from arraywise_engine.enrichment import Annotations, enrichment
from arraywise_engine.fitted_input import PREFIX, FittedInput, entry_of
from arraywise_engine.selection import Selection, Window
from arraywise_engine.survey import survey
from arraywise_engine.tasks import Outcome, nearest_mean
from arraywise_engine.tasks.items import as_given, usable_items
from arraywise_engine.tasks.membership import Membership


def fit(
    plugin: Clusterer[Any], request: Request, options: ClusterOptions, context: Context
) -> Outcome:
    matrix, axis = request.matrix, options.axis
    items, window, transform, notes = usable_items(matrix, options)
    if options.k is not None and options.k > (count := window.shape[0]):
        raise InputError(
            f"k = {options.k} is too large for {count} usable {axis}; "
            f"the largest possible k is {count}",
            "k",
        )
    # Matched first, so that a table of the wrong items fails before the long work.
    pairs = request.annotations
    annotations = Annotations.match(pairs, matrix, axis) if pairs else None

    names = items.row_names or tuple(str(i + 1) for i in window.rows.positions)
    items = replace(items, row_names=names)
    returned = of_type(plugin.cluster(items, options, context), Clustering)
    membership = Membership.checked(returned.membership, window.shape[0], options.k)
    labels, k = membership.labels, membership.shares.shape[1]
    if empty := k - len(np.unique(labels[labels >= 0])):
        notes.append(f"{empty} of the {k} clusters have no member.")
    described = items
    if returned.profiles is not None:
        described = replace(
            items, values=of_shape("profiles", returned.profiles, items.shape, False)
        )
    summary = _summary(described, labels, k, options, matrix, window)
    core = membership.as_findings(window)
    arrays = core.arrays | put_back_all(window, summary.arrays | returned.arrays) | core.arrays
    if annotations is not None:
        enriched = enrichment(annotations, arrays["labels"].values, k, window.rows.kept)
        arrays, notes = arrays | enriched.arrays, notes + enriched.notes
    findings = Findings(
        values={**returned.values, "k": k, "transform": transform.name},
        arrays=as_given(arrays, axis),
        names=summary.names | returned.names,
        notes=[*notes, *returned.notes, *core.notes],
        converged=returned.converged,
    )
    if options.input_kind != "profiles":
        return Outcome(findings)
    state = returned.state or nearest_mean.state_of(items.values, labels, k)
    fitted = FittedInput.of(_in_rows(matrix, axis), window, transform, options.missing_values)
    own = {PREFIX + "axis": np.array(axis, dtype=object)}
    return Outcome(findings, fitted.model(plugin, {**state, **own}))


def assign(
    plugin: Clusterer[Any], model: Model, matrix: Matrix, options: Options, context: Context
) -> Outcome:
    fitted, axis = model.derived(FittedInput.read), entry_of(model, "axis").item()
    found = survey(matrix, fitted.missing_values)
    shared: Axis = "columns" if axis == "rows" else "rows"
    # The model has the items in rows, whichever they are for the caller.
    known = Selection.by_name(matrix, shared, fitted.names["columns"], len(fitted.kept["columns"]))
    known = known.only(fitted.kept["columns"])
    items = _in_rows(fitted.transform.forward(found, found.matrix), axis)
    seen = ~np.isnan(known.take(items.values, 1))
    window = Window(Selection.where(np.asarray(seen.any(axis=1))), known)
    if not window.shape[0]:
        raise InputError(f"nothing is observed in the {shared} that the model knows", "matrix")
    if nearest_mean.is_state(model):
        returned = nearest_mean.assign(model, window.cut(items).values)
    else:
        returned = of_type(plugin.assign(model, window.cut(items), context), Clustering)
    membership = Membership.checked(returned.membership, window.shape[0], None)
    core, notes = membership.as_findings(window), list(found.notes)
    if len(unknown := np.flatnonzero(~known.kept)):
        notes.append(f"The model knows nothing of {matrix.describe(shared, unknown)}: ignored.")
    if absent := np.count_nonzero(known.positions < 0):
        notes.append(f"{absent} of the model's {shared} are not given: treated as missing.")
    values = {"k": membership.shares.shape[1], "axis": axis, "transform": fitted.transform.name}
    return Outcome(
        Findings(
            values={**returned.values, **values},
            arrays=as_given(put_back_all(window, dict(returned.arrays)) | core.arrays, axis),
            names=returned.names,
            notes=[*notes, *returned.notes, *core.notes],
            converged=returned.converged,
        )
    )


def _summary(
    items: Matrix, labels: Ints, k: int, options: ClusterOptions, given: Matrix, window: Window
) -> Findings:
    values, is_square = items.values, options.input_kind != "profiles"
    arrays = {"sizes": Array(np.bincount(labels[labels >= 0], minlength=k), ("cluster",))}
    if is_square:
        centrality = summaries.mean_within(values, labels)
        merit = -centrality if options.input_kind == "distance" else centrality
    else:
        if options.axis == "columns":
            # Every cluster of samples would otherwise have the features' levels for its profile.
            values = values - summaries.means_of_columns(values)
        profiles, explained, centrality = summaries.eigengenes(values, labels, k)
        arrays["eigengenes"] = Array(profiles, ("cluster", "column"))
        arrays["explained"], merit = Array(explained, ("cluster",)), np.abs(centrality)
    arrays["centrality"] = Array(centrality, ("row",))
    arrays |= summaries.hubs(items.row_names or (), labels, centrality, merit)

    are_samples = is_square or options.axis == "columns"
    groups = (window.rows if are_samples else window.columns).take_names(given.groups)
    if not groups or not any(groups):
        return Findings(arrays=arrays)
    if are_samples:
        arrays |= summaries.samples_by_group(labels, k, groups)
    else:
        arrays |= summaries.profiles_by_group(profiles, groups)
    return Findings(arrays=arrays, names={"group": summaries.group_names(groups)})


def _in_rows(matrix: Matrix, axis: Axis) -> Matrix:
    return matrix.transposed() if axis == "columns" else matrix
