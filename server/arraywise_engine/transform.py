"""The scale that a fit works on, and the range that its answers must keep to."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arraywise_core.errors import InputError
from arraywise_core.matrix import Floats, Matrix
from arraywise_engine.rowwise import map_rows
from arraywise_engine.slabs import read_only
from arraywise_engine.spread_level import spread_grows_with_level
from arraywise_engine.survey import Survey

_CELLS_SAMPLED = 100_000
_FEWEST_ROWS_SAMPLED = 500
_PILE_OF_ZEROS = 0.01
_STEPS_IN_GULF = 10
_WHOLES = (1.0, 100.0)  # Of proportions, and of percentages.
_QUADRATURE_POINTS = 20

UNBOUNDED = (-np.inf, np.inf)
POSSIBLE_BOUNDS = [[*UNBOUNDED], *([0.0, whole] for whole in (*_WHOLES, np.inf))]


@dataclass(frozen=True)
class Transform:
    """none, log2(x + offset), or logit: ln((x + offset) / (whole - x + offset))."""

    name: str = "none"
    offset: float = 0.0
    bounds: tuple[float, float] = UNBOUNDED
    """What is possible, in the input's units. Under logit the upper one is the whole."""

    def forward(self, found: Survey, matrix: Matrix) -> Matrix:
        """Put `matrix`, the surveyed one or a part of it, on the working scale."""
        if self.name == "none":
            return matrix
        self._check_domain(found)
        values = read_only(map_rows(self.to_scale, matrix.values))
        return replace(matrix, values=values, transform=self.name, offset=self.offset)

    def inverse(self, values: Floats) -> Floats:
        """Back in the input's units, and within the bounds."""
        low, high = self.bounds
        if self.name == "log2":
            values, low = np.exp2(values) - self.offset, 0.0
        elif self.name == "logit":
            values = (high + 2 * self.offset) * (1 + np.tanh(values / 2)) / 2 - self.offset
        return values if (low, high) == UNBOUNDED else np.clip(values, low, high)

    def sd_in_input_units(self, median: Floats, sd: Floats) -> Floats:
        """Of values that are normal on the working scale, where they have this `sd`."""
        if self.name == "log2":
            variance = (np.log(2) * sd) ** 2
            spread: Floats = (median + self.offset) * np.sqrt(np.exp(variance) * np.expm1(variance))
            return spread
        spread, unsure = sd.copy(), sd > 0
        points, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS)
        centre = self.to_scale(np.clip(median[unsure], 1e-300, np.nextafter(self.bounds[1], 0)))
        values = self.inverse(centre[:, None] + sd[unsure][:, None] * points)
        deviations = values - np.average(values, axis=1, weights=weights, keepdims=True)
        spread[unsure] = np.sqrt(np.average(deviations**2, axis=1, weights=weights))
        return spread

    def admitting(self, found: Survey) -> "Transform":
        """For new data: a bound that they pass was none."""
        if self.name == "logit":
            return self
        low, high = self.bounds
        low = low if np.nanmin(found.row_minima) >= low else -np.inf
        return replace(self, bounds=(low, high if np.nanmax(found.row_maxima) <= high else np.inf))

    def to_scale(self, values: Floats) -> Floats:
        """For values that are known to lie within its domain."""
        if self.name == "none":
            return values
        if self.name == "log2":
            return np.log2(values + self.offset)
        return np.log((values + self.offset) / (self.bounds[1] - values + self.offset))

    def _check_domain(self, found: Survey) -> None:
        margins: list[tuple[Floats, Floats, Any]] = [
            (found.row_minima, found.row_minima, np.nanargmin)
        ]
        if self.name == "logit":
            margins.append((self.bounds[1] - found.row_maxima, found.row_maxima, np.nanargmax))
        for margin, extremes, find in margins:
            if len(rows := np.flatnonzero(margin < 0 if self.offset else margin <= 0)):
                row, value = int(rows[0]), extremes[rows[0]]
                if margin[row] == 0:
                    advice = f"the model was fitted without any {value:g}, so mark it as missing"
                elif self.name == "log2":
                    advice = "use `transform='none'` if the data are already logged"
                else:
                    advice = "it takes proportions from 0 to 1, or percentages"
                where = found.matrix.describe_cell(row, find(np.asarray(found.matrix.values[row])))
                problem = f"cannot take {self.name} of {value:g} in {where}; {advice}"
                raise InputError(problem, "transform")


def choose_transform(
    found: Survey, asked: str, bounds: str = "auto"
) -> tuple[Transform, list[str]]:
    """The transform for the options `transform` and `bounds`, with notes on what was seen."""
    lowest, highest = np.nanmin(found.row_minima), np.nanmax(found.row_maxima)
    if lowest < 0 and asked in ("auto", "none"):
        return Transform(), []
    whole = next((whole for whole in _WHOLES if highest <= whole), np.inf)
    possible = (0.0, whole) if bounds == "auto" else UNBOUNDED
    sample = _sample_rows(found)
    if asked == "logit":
        whole = min(whole, _WHOLES[-1])
        at_edge = lowest == 0 or highest == whole
        offset = _offset(np.minimum(sample, whole - sample)) if at_edge else 0.0
        squeezed = f", with {offset:.4g} added to both parts" if offset else ""
        note = f"The fit is on the scale of logit: the log odds of a share of {whole:g}{squeezed}."
        return Transform("logit", offset, (0.0, whole)), [note]

    notes = _notes_on_zeros(sample)
    is_raw = asked == "auto" and np.nanmax(sample) > 0 and spread_grows_with_level(sample)
    if asked != "log2" and not is_raw:
        return Transform(bounds=possible), notes
    if is_raw:
        notes.append("The values look like raw intensities or counts.")
    log2 = Transform("log2", _offset(sample) if lowest == 0 else 0.0, possible)
    scale = f"log2(x + {log2.offset:.4g})" if log2.offset else "log2"
    return log2, [*notes, f"The fit is on the scale of {scale}."]


def _sample_rows(found: Survey) -> Floats:
    rows = np.flatnonzero(found.row_counts)
    cells = len(rows) * found.matrix.shape[1]
    step = max(1, min(len(rows) // _FEWEST_ROWS_SAMPLED, cells // _CELLS_SAMPLED))
    return np.asarray(found.matrix.values[rows[::step]])


def _offset(distances: Floats) -> float:
    """Half of a small distance from the edge, so that a change of units changes nothing else."""
    positive = distances[distances > 0]
    return float(np.quantile(positive, 0.01)) / 2 if positive.size else 1.0


def _notes_on_zeros(sample: Floats) -> list[str]:
    zeros = np.count_nonzero(sample == 0) / np.count_nonzero(~np.isnan(sample))
    if zeros < _PILE_OF_ZEROS:
        return []
    # Counts run down to zero in steps; a detection limit leaves a gulf between zero and the rest.
    steps = np.diff(np.unique(sample[sample > 0])[:50])
    if not steps.size or 2 * _offset(sample) <= _STEPS_IN_GULF * np.median(steps):
        return []
    return [
        f"About {zeros:.0%} of the values are zeros, far below the rest. They are treated as "
        "values; if they mean 'not detected', set `missing_values=0`."
    ]
