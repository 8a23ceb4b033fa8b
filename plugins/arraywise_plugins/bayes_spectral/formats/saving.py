"""Writes format 3, and reads it and the earlier ones."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Floats, Matrix, Model
from arraywise_plugins.bayes_spectral.absences import Off, Patterns
from arraywise_plugins.bayes_spectral.calibration import Calibration
from arraywise_plugins.bayes_spectral.censoring import Layout, without_rows
from arraywise_plugins.bayes_spectral.covariance.model import FullCovariance
from arraywise_plugins.bayes_spectral.factors.model import Factors
from arraywise_plugins.bayes_spectral.gaps import Columns, Sample, sample_rows
from arraywise_plugins.bayes_spectral.new_columns import RowSummary
from arraywise_plugins.bayes_spectral.predictor import Blend, Parameters
from arraywise_plugins.bayes_spectral.refinements.mixtures import (
    Mixture,
    Partition,
    find_partitions,
)
from arraywise_plugins.bayes_spectral.refinements.residuals import lag_weights
from arraywise_plugins.bayes_spectral.refinements.stacking import Refinements
from arraywise_plugins.bayes_spectral.refinements.view import Settings
from arraywise_plugins.missingness import Detection, Missingness
from arraywise_plugins.missingness.curve import Curve

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
T = TypeVar("T")

_BLENDS = ("for_fitted_rows", "for_new_rows")
_RENAMED_SINCE_1 = {
    "mixtures": "fine",
    "clipped": "huber",
    "smoothed": "ridge",
    "neighbours": "neighbours",
    "adjacent": "adjacent",
}


@dataclass(frozen=True)
class Saved:
    parameters: Parameters
    curve: Curve | None
    """With the limits of the fitted rows, which `parameters` leaves out."""
    patterns: Patterns | None
    off: Off
    rows: RowSummary
    fingerprint: Floats
    reference: tuple[Sample, Layout] | None = None
    """Rows that a model of format 1 came with. They are never written."""

    @cached_property
    def curve_for_new_columns(self) -> Curve | None:
        if self.curve is None or not self.parameters.columns.share_units:
            return None
        return without_rows(self.curve, not self.parameters.is_wide)

    def is_fitted_on(self, tall: Matrix) -> bool:
        if tall.shape[0] != len(self.rows.summary):
            return False
        return np.allclose(fingerprint(tall), self.fingerprint, rtol=1e-9, atol=0)


def fingerprint(tall: Matrix) -> Floats:
    """Three sums that tell one matrix from another, and that rounding does not change."""
    values = Sample.of(tall, sample_rows(tall.shape[0], 8192)).values
    left, right = (2 + np.sin(np.arange(size) ** 1.5) for size in values.shape)
    gaps = np.isnan(values)
    return np.array(
        [gaps.sum(), left @ gaps @ right, left @ np.where(gaps, 0, abs(values)) @ right]
    )


def write(saved: Saved) -> dict[str, NDArray[Any]]:
    parameters, refinements = saved.parameters, saved.parameters.refinements
    form = "covariance" if isinstance(parameters.form, FullCovariance) else "factors"
    parts: list[tuple[str, Any]] = [
        *(("columns/", parameters.columns), (f"{form}/", parameters.form), ("", parameters)),
        *(("curve/", saved.curve), ("off/", saved.off), ("rows/", saved.rows)),
    ]
    if patterns := saved.patterns:
        parts += [
            ("patterns/", p)
            for p in (patterns, patterns.missingness, patterns.missingness.detection)
        ]
    arrays = {"fingerprint": saved.fingerprint}
    if refinements:
        parts += [("", refinements), ("settings/", refinements.settings)]
        for kind in ("coarse", "fine"):
            parts += [(f"{kind}/{n}/", one) for n, one in enumerate(getattr(refinements, kind))]
    for name in _BLENDS:
        weights, calibration = getattr(parameters, name)
        parts.append((f"{name}/", calibration))
        arrays |= {f"{name}/weights/{key}": pair for key, pair in weights.items()}
    for prefix, part in parts:
        for key in inspect.signature(type(part)).parameters if part is not None else ():
            if isinstance(value := getattr(part, key), np.ndarray | np.generic | float | int):
                arrays[prefix + key] = np.asarray(value)
    return arrays


def read(model: Model) -> Saved:
    if model.format_version == 1:
        return _migrate(model.arrays)
    arrays = model.arrays
    is_wide, curve = bool(arrays["is_wide"]), _optional(Curve, arrays, "curve/")
    refinements = patterns = None
    if "lag_weights" in arrays:
        coarse, fine = (
            range(sum(n.startswith(k) and n.endswith("/axes") for n in arrays))
            for k in ("coarse", "fine")
        )
        refinements = Refinements(
            [Mixture(**_under(arrays, f"coarse/{n}/")) for n in coarse],
            [Partition(**_under(arrays, f"fine/{n}/")) for n in fine],
            arrays["lag_weights"],
            Settings(**_under(arrays, "settings/")),
        )
    if found := _under(arrays, "patterns/"):
        detection = Detection(found["limit"], found["width"], found["chance"])
        account = Missingness(detection, found["clumping"], found["block"], found["loss_rate"])
        patterns = Patterns(
            account, found["offsets"], found["off_share"], found.get("erratic", 0.0)
        )
    fitted, new = (
        Blend(_under(arrays, f"{b}/weights/"), Calibration(**_under(arrays, f"{b}/")))
        for b in _BLENDS
    )
    form = _optional(FullCovariance, arrays, "covariance/") or Factors(**_under(arrays, "factors/"))
    columns, shared = Columns(**_under(arrays, "columns/")), curve and without_rows(curve, is_wide)
    settings = (arrays[name].item() for name in ("unseen_tail", "shift_power", "limit_rounds"))
    parameters = Parameters(is_wide, columns, form, shared, refinements, fitted, new, *settings)
    off, rows = Off(**_under(arrays, "off/")), RowSummary(**_under(arrays, "rows/"))
    return Saved(parameters, curve, patterns, off, rows, arrays["fingerprint"])


def _migrate(arrays: Arrays) -> Saved:
    """Format 1 had a limit for each column, and rows from which to rebuild the refinements."""
    is_wide, rows = bool(arrays["is_wide"]), RowSummary(arrays["row_summary"], newton_steps=0)
    columns, curve = Columns(**_under(arrays, "columns/")), None
    if old := _under(arrays, "curve/"):
        unit = old["width"] / (width := np.median(old["width"] / columns.sd))
        odds, centre = (
            old["floor"] / (1 - old["floor"] + 1e-6) + 1e-9,
            np.full(len(unit), np.median(old["limit"])),
        )
        odds = odds.mean(keepdims=True) if is_wide else odds
        curve = Curve(centre, unit, (old["limit"] - centre) / unit, odds, is_wide, width, 0.0)
    old = _under(arrays, "calibration/")
    slopes = np.array([old["power"], 0.0])
    calibration = Calibration(
        old["factor"], slopes, old["ignorance"], arrays["error_factor"].item()
    )
    old = _under(arrays, "weights/")
    weights = {now: old[then] for then, now in _RENAMED_SINCE_1.items() if then in old}
    parameters = Parameters(
        is_wide,
        columns,
        _optional(FullCovariance, arrays, "gaussian/") or Factors(**_under(arrays, "low_rank/")),
        curve,
        None,
        Blend(weights, calibration),
        Blend({name: pair for name, pair in weights.items() if name != "adjacent"}, calibration),
        shift_power=0.0,
    )
    if curve and is_wide:
        # New features had the fitted ones' median limit, in every sample.
        centre, unit = (
            np.full(len(rows.summary), np.median(a)) for a in (curve.centre, curve.unit)
        )
        curve = Curve(centre, unit, np.zeros(len(unit)), curve.odds, False, curve.width)
    off = Off(arrays["foot"][0], arrays["foot"][1], certainty=0.7, margin=2.0)
    saved = Saved(parameters, curve, None, off, rows, np.full(3, np.nan))
    if not weights or not (sample := _optional(Sample, arrays, "reference/")):
        return saved
    features, samples = sample.values.shape[:: -1 if is_wide else 1]
    layout = Layout(is_wide, np.zeros((features, 1)), np.full(samples, -1))
    view = parameters.view(sample, layout)
    coarse, fine = find_partitions(view, columns.units, arrays["seed"].item())
    refinements = Refinements([], coarse + fine, lag_weights(view.scores), Settings())
    parameters = replace(parameters, refinements=refinements)
    return replace(
        saved,
        parameters=parameters,
        fingerprint=fingerprint(sample.matrix),
        reference=(sample, layout),
    )


def _under(arrays: Arrays, prefix: str) -> dict[str, Any]:
    found = {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
    return {name: a if a.ndim else a.item() for name, a in found.items() if "/" not in name}


def _optional(kind: Callable[..., T], arrays: Arrays, prefix: str) -> T | None:
    return kind(**found) if (found := _under(arrays, prefix)) else None
