"""Held-out error of imputation against the share missing and against iteration.

It shows where reconstruction breaks down, and whether noise or non-linearity limits it. An error is
the RMSE over that of row means, so lower is better and 1 is no gain.
"""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from arraywise_core import Findings, Floats, Matrix
from arraywise_core.errors import InputError
from arraywise_core.findings import table
from arraywise_core.options import InputOptions
from arraywise_server.selection import Selection, Window
from arraywise_server.survey import survey
from arraywise_server.tools import ToolCall
from arraywise_server.tools._trials import Trial, completed
from arraywise_server.transform import choose_transform

# Dozens of fits are made, so a larger matrix is thinned along its longer side.
_MOST_CELLS = 250_000
_FEWEST_HIDDEN_CELLS = 10
_MOST_TRUNCATIONS = 50
# Non-linearity is the limit if allowing for it cuts the error by this share.
_NONLINEAR_GAIN = 0.1
# Above this error, there is next to nothing to reconstruct.
_NO_GAIN = 0.95
_SHARE_COLUMNS = ("hidden", "missing", "posterior", "truncated")
_ITERATION_COLUMNS = ("estimate", "hidden", "iteration", "error")

Share = Annotated[float, Field(gt=0, lt=1)]


class ToolOptions(InputOptions):
    shares: Share | Annotated[list[Share], Field(min_length=1)] = Field(
        default=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9],
        description="Shares of the observed cells to hide.",
    )
    iterations: int = Field(default=5, ge=1, description="Rounds to follow at each share.")


def run(call: ToolCall, options: ToolOptions) -> Findings:
    from arraywise_plugins.bayes_spectral.trajectories import completions

    values, transform, notes = _working_values(call, options)
    keys = call.context.rng().random(values.shape)
    shares = np.unique(options.shares)
    by_share: list[tuple[Any, ...]] = []
    by_iteration: list[tuple[Any, ...]] = []
    for done, share in enumerate(shares):
        call.context.progress("hiding cells", done / len(shares))
        trial = _hiding_below(values, keys, share)
        missing, errors = np.isnan(trial.matrix.values).mean(), {}
        for estimate, most in (("posterior", 0), ("truncated", _MOST_TRUNCATIONS)):
            rounds = completions(
                trial.matrix.values, estimate, max(most, options.iterations), call.context
            )
            errors[estimate] = [1.0, *(trial.error(filled[trial.hidden]) for filled in rounds)]
            by_iteration += [
                (estimate, share, number, errors[estimate][min(number, len(errors[estimate]) - 1)])
                for number in range(options.iterations + 1)
            ]
        fills = _fills(call, trial, "fast")
        by_share.append((share, missing, trial.error(fills), errors["truncated"][-1]))
        if not done:
            gain = _nonlinear_gain(call, trial, fills)

    floor = by_share[0][2]
    broken = [missing for _, missing, error, _ in by_share if error > (1 + floor) / 2]
    breakdown = broken[0] if broken and floor < _NO_GAIN else None
    limit = "non-linearity" if gain > _NONLINEAR_GAIN else "noise"
    return Findings(
        values={
            "least_error": floor,
            "breakdown_share": breakdown,
            "nonlinear_gain": gain,
            "limited_by": limit,
            "transform": transform,
        },
        arrays={
            **table("by_share", "by_share", _SHARE_COLUMNS, by_share),
            **table("by_iteration", "by_iteration", _ITERATION_COLUMNS, by_iteration),
        },
        notes=[*notes, *_verdict(floor, breakdown, gain, limit)],
    )


def _working_values(call: ToolCall, options: ToolOptions) -> tuple[Floats, str, list[str]]:
    found = survey(call.request.matrix, options.missing_values)
    transform, notes = choose_transform(found, options.transform)
    kept = [found.row_maxima > found.row_minima, found.observed("columns")]
    if not kept[0].any():
        raise InputError("error curves need a row with two different values", "matrix")
    sizes = [int(mask.sum()) for mask in kept]
    if (step := min(sizes[0] * sizes[1] // _MOST_CELLS, max(sizes) // min(sizes))) > 1:
        longer = int(sizes[1] > sizes[0])
        kept[longer] = kept[longer] & (np.cumsum(kept[longer]) % step == 0)
        notes.append(f"One in {step} of the {('rows', 'columns')[longer]} is used.")
    window = Window(*map(Selection.where, kept))
    values = np.asarray(transform.forward(found, window.cut(found.matrix)).values)
    seen = ~np.isnan(values)
    return values[seen.any(axis=1)][:, seen.any(axis=0)], transform.name, [*found.notes, *notes]


def _hiding_below(values: Floats, keys: Floats, share: float) -> Trial:
    """Hide cells whose keys are below `share`, but for the highest of each row and column."""
    keys = np.where(np.isnan(values), -1.0, keys)
    is_last = (keys == keys.max(axis=0)) | (keys == keys.max(axis=1, keepdims=True))
    hidden = (keys >= 0) & (keys < share) & ~is_last
    if hidden.sum() < _FEWEST_HIDDEN_CELLS:
        raise InputError(
            f"the matrix is too small for error curves: a share of {share:g} hides "
            f"{hidden.sum()} cells, and at least {_FEWEST_HIDDEN_CELLS} are needed",
            "shares",
        )
    return Trial.hiding(Matrix(values), hidden)


def _fills(call: ToolCall, trial: Trial, effort: str) -> Floats:
    filled = completed(call, "bayes-spectral", trial.matrix, censoring="none", effort=effort)
    return filled[trial.hidden]


def _nonlinear_gain(call: ToolCall, trial: Trial, linear: Floats) -> float:
    """The share of the error that mixtures, or a bend in the response, take away."""
    scores = (linear - linear.mean()) / (linear.std() or 1.0)
    powers = np.vander(np.clip(scores, -4, 4), 4)
    hat = powers @ np.linalg.pinv(powers.T @ powers)
    errors = trial.truth - linear
    # Each cell is judged by the curve through the others.
    bent = (errors - hat @ (errors @ powers)) / np.maximum(1 - (hat * powers).sum(axis=1), 1e-3)
    least = min(trial.error(trial.truth - bent), trial.error(_fills(call, trial, "default")))
    # Below this the error is rounding.
    return max(0.0, 1 - least / trial.error(linear)) if trial.error(linear) > 1e-6 else 0.0


def _verdict(floor: float, breakdown: float | None, gain: float, limit: str) -> list[str]:
    if floor >= _NO_GAIN:
        where = "The other cells say next to nothing about a hidden one, beyond its row's mean."
    elif breakdown is None:
        where = "Reconstruction keeps over half of its gain at every share tried."
    else:
        where = f"Reconstruction has lost half of its gain with {breakdown:.0%} missing."
    return [where, f"The limit is {limit}: a non-linear fit cuts the error by {gain:.0%}."]
