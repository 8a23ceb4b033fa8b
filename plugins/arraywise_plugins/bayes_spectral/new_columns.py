"""Fills new columns, by regression on a summary of the fitted matrix's rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Block, Floats
from arraywise_plugins.bayes_spectral.detection import DetectionCurve
from arraywise_plugins.bayes_spectral.gaps import Gaps
from arraywise_plugins.bayes_spectral.predictor import Parameters

_MOST_COMPONENTS = 128
_MOST_ENTRIES = 1 << 22
_FEWEST_COMPONENTS = 4
# A new column's signal and noise are these multiples of the fitted columns', with a prior that is
# heavy-tailed in their logs.
_MULTIPLES = np.geomspace(1e-8, 1e4, 56)
_LOG_PRIOR = -2 * np.log1p(np.log(_MULTIPLES) ** 2 / 4)


def summary_axes(parameters: Parameters, count: int) -> Floats:
    """Takes a completed row's deviations to its level, and its scores on how columns differ."""
    units = parameters.columns.units
    factors = parameters.base.factors() / units[:, None]
    most = np.clip(_MOST_ENTRIES // count, _FEWEST_COMPONENTS, _MOST_COMPONENTS)
    vectors = np.linalg.svd(factors - factors.mean(axis=0), full_matrices=False)[0]
    vectors = vectors[:, : min(most, len(units) - 1)]
    axes = np.column_stack([np.full(len(units), 1 / len(units)), vectors / np.sqrt(len(units))])
    scaled: Floats = axes / units[:, None]
    return scaled


@dataclass(frozen=True)
class ColumnModel:
    """A column is its rows' levels, plus an offset and a mix of the scores, plus noise."""

    parameters: Parameters
    summary: Floats
    """Each row's relative variance, its level, and its scores."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "ColumnModel":
        parameters = Parameters.from_arrays(
            {k: a for k, a in arrays.items() if "reference/" not in k}
        )
        return cls(parameters, arrays["row_summary"])

    def predict(self, block: Block, gaps: Gaps) -> tuple[Floats, Floats]:
        """Each row of `block` is a new column."""
        found = [self._predict_one(column) for column in block.values]
        fills, variance = map(np.concatenate, zip(*found, strict=True))
        if (curve := self.parameters.curve) is None or not self.parameters.columns.share_units:
            return fills, variance
        typical = (np.full(len(self.summary), np.median(a)) for a in vars(curve).values())
        return DetectionCurve(*typical).tilt(gaps, fills, variance)

    def _predict_one(self, column: Floats) -> tuple[Floats, Floats]:
        columns, seen = self.parameters.columns, ~np.isnan(column)
        scale, level, scores = self.summary[:, 0], self.summary[:, 1], self.summary[:, 2:]
        centre, unit = columns.mean.mean(), np.median(columns.units)
        if not columns.share_units and seen.any():
            centre, unit = column[seen].mean(), column[seen].std() or unit
        # Where the columns share little, a new one's part in their mean is anyone's guess.
        offset_sd = np.hypot(columns.mean.std() / unit if columns.share_units else 0, 1)
        design = np.column_stack([np.full(len(level), offset_sd), 0.5 * level, scores])
        root = np.sqrt(scale[seen])
        known, target = (
            design[seen] / root[:, None],
            ((column[seen] - centre) / unit - level[seen]) / root,
        )
        values, vectors = np.linalg.eigh(known.T @ known)
        values, along = np.maximum(values, 0), vectors.T @ (target @ known)

        usual = np.median((self.parameters.base.residual_sd / columns.units) ** 2)
        signal, noise = _MULTIPLES[:, None], usual * _MULTIPLES
        gains = 1 / (values + (noise / signal)[..., None])
        misfit = np.maximum(target @ target - gains @ along**2, 0) / noise
        volume = np.log1p(values * (signal / noise)[..., None]).sum(-1) + len(target) * np.log(
            noise
        )
        logs = _LOG_PRIOR[:, None] + _LOG_PRIOR - (misfit + volume) / 2
        odds = np.exp(logs - logs.max())
        odds /= odds.sum()
        # Means of logs, which the far tails of the prior do not sway.
        signal_level, noise_level = (np.exp(np.sum(odds * np.log(a))) for a in (signal, noise))
        gain, rotated = 1 / (values + noise_level / signal_level), design[~seen] @ vectors
        fills = centre + unit * (level[~seen] + rotated @ (gain * along))
        return fills, unit**2 * noise_level * (scale[~seen] + rotated**2 @ gain)
