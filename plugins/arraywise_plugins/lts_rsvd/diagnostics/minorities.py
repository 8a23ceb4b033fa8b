"""On whom each component rests, and the patterns that got no component."""

from typing import NamedTuple

import numpy as np

from arraywise_core import Array, Block, Bools, Floats, Matrix
from arraywise_core.matrix import Axis
from arraywise_plugins.lts_rsvd.alternation import kernels
from arraywise_plugins.lts_rsvd.alternation.basis import Basis
from arraywise_plugins.lts_rsvd.alternation.blocks import values_of
from arraywise_plugins.lts_rsvd.diagnostics.groups import members_of
from arraywise_plugins.lts_rsvd.factors import Factors
from arraywise_plugins.lts_rsvd.spread import MAD_TO_SD, row_medians
from arraywise_plugins.lts_rsvd.start.growth import Start
from arraywise_plugins.lts_rsvd.start.patterns import shared_patterns, sharing_rows

# A minority is at most this share. Its members lie so many deviations from the rest, and hold so
# much of a component's variation beyond the noise.
_MINORITY, _FAR, _MOST_OF = 0.25, 4.0, 0.75
_MOST_LEFT_OUT = 3


def minority_of(markers: Floats, errors: Floats) -> Bools:
    """For each component, the minority that it rests on, if any. `errors` are the markers'."""
    deviations = np.abs(markers - row_medians(markers.T))
    usual = MAD_TO_SD * row_medians(deviations.T)
    members = deviations > _FAR * np.maximum(usual, errors[:, None])
    # The smallest of them are the tail of the majority.
    members &= (
        deviations
        > np.sum(members * deviations**2, axis=0)
        / np.maximum(np.sum(members * deviations, axis=0), 1e-300)
        / 4
    )
    beyond_noise = deviations**2 - np.minimum(errors[:, None] ** 2, deviations**2 + usual**2)
    holds_most = np.sum(beyond_noise * members, axis=0) > _MOST_OF * beyond_noise.sum(axis=0)
    found: Bools = members & holds_most & (members.mean(axis=0) <= _MINORITY)
    return found


def describe_members(matrix: Matrix, members: dict[Axis, Bools]) -> str:
    parts = []
    for axis, chosen in members.items():
        if len(positions := np.flatnonzero(chosen)):
            parts.append(matrix.describe(axis, positions))
            for kind, labels in (("group", matrix.groups), ("batch", matrix.batches)):
                for label, columns in members_of(labels if axis == "columns" else None).items():
                    if np.array_equal(columns, positions):
                        parts[-1] += f", which are the {kind} {label!r}"
    return "; ".join(parts)


def describe_components(
    matrix: Matrix, factors: Factors, rows: Bools, columns: Bools, is_loading: Bools
) -> tuple[dict[str, Array], list[str]]:
    """`rows` and `columns` are the minorities of each component."""
    kinds = np.array(["", "columns", "rows", "both"], object)
    members = [
        describe_members(matrix, {"columns": columns[:, k], "rows": rows[:, k]})
        for k in range(len(factors.d))
    ]
    notes = [
        f"Component {k + 1} is only the samples' loading: it moves all the features alike. "
        "`center='both'` removes it."
        for k in np.flatnonzero(is_loading)
    ]
    notes += [
        f"Component {k + 1} rests on a minority: {members[k]}."
        for k in np.flatnonzero(columns.any(axis=0))
    ]
    if len(of_rows := np.flatnonzero(rows.any(axis=0) & ~columns.any(axis=0))):
        listed = ", ".join(f"{k + 1} ({rows[:, k].sum():,} rows)" for k in of_rows)
        notes.append(f"These components rest on a minority of the rows: {listed}.")
    return {
        "components.rests_on": Array(
            kinds[columns.any(axis=0) + 2 * rows.any(axis=0)], ("component",)
        ),
        "components.members": Array(np.array(members, object), ("component",)),
        "components.is_loading": Array(is_loading, ("component",)),
        "minority_rows": Array(rows, ("row", "component")),
        "minority_columns": Array(columns, ("column", "component")),
    }, notes


def loading_components(factors: Factors, sound: Bools) -> Bools:
    """Those whose row markers are nearly all the same."""
    u = (factors.u / factors.scale[:, None])[sound]
    is_level: Bools = u.sum(axis=0) ** 2 > _MOST_OF * len(u) * np.sum(u**2, axis=0)
    return is_level & (factors.d > 0)


class LeftOut(NamedTuple):
    """The rows and columns of the tall matrix that share a pattern without a component."""

    rows: Bools
    columns: Bools


def left_out_patterns(start: Start, rows: int) -> LeftOut:
    """Find them, and judge their cells anew: what replicates is no outlier, fitted or not."""
    fit, columns = start.fit, start.minority_columns.copy()
    if not start.is_full or not (directions := shared_patterns(fit, _MOST_LEFT_OUT)).size:
        return LeftOut(np.zeros(rows, bool), columns)
    extended = fit.basis.extended(directions, directions.shape[1])
    members = np.concatenate(fit.total(_judge_anew, fit.basis, extended, directions))
    largest = max(_MINORITY, 1 - fit.coverage)
    sizes = np.abs(directions - row_medians(directions.T))
    support = sizes > sizes.max(axis=0) / 2
    # One column shares nothing.
    is_narrow = (
        (support.sum(axis=0) > 1)
        & (support.mean(axis=0) <= largest)
        & (np.sum(support * sizes**2, axis=0) > _MOST_OF * np.sum(sizes**2, axis=0))
    )
    columns |= support[:, is_narrow].any(axis=1)
    return LeftOut(members & (members.mean() <= largest), columns)


def _judge_anew(block: Block, basis: Basis, extended: Basis, directions: Floats) -> list[Bools]:
    state, members = block.state, sharing_rows(block, basis, directions)
    y, residuals = values_of(block, basis)[members], state["residuals"].copy()
    expected, rules = np.empty((len(y), extended.rank)), extended.rules(kernels.SEARCH)
    scale, kept = state["scale"][members], state["kept"][members]
    kernels.fit_rows(y, kept, expected, scale, scale, extended.design, rules)
    residuals[members] = y
    state["residuals"] = residuals
    return [members]
