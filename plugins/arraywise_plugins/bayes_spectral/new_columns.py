"""Fills new columns, by Bayesian regression on a few parameters of each fitted row."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from arraywise_core import Floats
from arraywise_plugins.bayes_spectral.censoring import Layout, explain_rows
from arraywise_plugins.bayes_spectral.factors.kernels import stand_ins
from arraywise_plugins.bayes_spectral.gaps import Columns, Conditional, Gaps
from arraywise_plugins.bayes_spectral.predictor import Parameters, Prediction
from arraywise_plugins.missingness.curve import Curve
from arraywise_plugins.missingness.detection import match_each

# Rows keep their scores on few of the components, or the model would multiply back to the matrix.
_MOST_SHARE_OF_COMPONENTS, _MOST_COMPONENTS, _MOST_ENTRIES = 1 / 3, 64, 1 << 22


def summary_axes(parameters: Parameters, count: int, rng: np.random.Generator) -> Floats:
    """Takes a completed row's deviations to its level, and its scores on how columns differ."""
    units = parameters.columns.units
    factors = parameters.form.factors() / units[:, None]
    most = int(_MOST_SHARE_OF_COMPONENTS * min(count, len(units)))
    most = min(most, _MOST_COMPONENTS, max(_MOST_ENTRIES // count, 4))
    vectors = np.linalg.svd(factors - factors.mean(axis=0), full_matrices=False)[0][:, :most]
    # Any rotation of the scores predicts as well, and only this one pairs up with the columns'.
    vectors = vectors @ np.linalg.qr(rng.standard_normal((vectors.shape[1],) * 2))[0]
    axes = np.column_stack([np.full(len(units), 1 / len(units)), vectors / np.sqrt(len(units))])
    scaled: Floats = axes / units[:, None]
    return scaled


@dataclass(frozen=True)
class RowSummary:
    """A column is its rows' levels, plus an offset and a mix of the scores, plus noise."""

    summary: Floats
    """Each row's relative variance, its level, and its scores."""
    lag_weights: Floats = field(default_factory=lambda: np.empty(0))
    """Predict a new column's residual from its own in the rows 1, 2, ... away."""
    multiples: Floats = field(default_factory=lambda: np.geomspace(1e-8, 1e4, 40))
    """A new column's signal and noise are one of these times the fitted columns'."""
    newton_steps: int = 3
    """For a new column of which much is below a limit."""

    @cached_property
    def design(self) -> Floats:
        """With each row divided by its relative sd."""
        scale, level, scores = self.summary[:, :1], self.summary[:, 1], self.summary[:, 2:]
        design: Floats = np.column_stack([np.ones(len(level)), level / 2, scores]) / np.sqrt(scale)
        return design

    @cached_property
    def gram(self) -> Floats:
        gram: Floats = self.design.T @ self.design
        return gram

    def regress(
        self, column: Floats, standing: Floats, columns: Columns, usual_noise: float
    ) -> Floats:
        """The means and variances of its gaps, as two rows. `standing` is from `stand_ins`."""
        gaps, is_shared = np.isnan(column), columns.share_units
        centre, unit = columns.mean.mean(), np.median(columns.sd)
        if not is_shared and not gaps.all():
            centre, unit = column[~gaps].mean(), column[~gaps].std() or unit
        # Where the columns share little, a new one's part in their mean is anyone's guess.
        prior_sd = np.ones(len(self.gram))
        prior_sd[0] = np.hypot(columns.mean.std() / unit if is_shared else 0, 1)
        sd, origin = unit * np.sqrt(self.summary[:, 0]), centre + unit * self.summary[:, 1]
        target, unknown = (column - origin) / sd, self.design[gaps]
        shares = np.ones(len(column))
        target[gaps] = np.nan_to_num((standing[0] - origin[gaps]) / sd[gaps])
        shares[gaps] = standing[1]
        gram = self.gram - unknown.T * (1 - standing[1]) @ unknown
        values, vectors = np.linalg.eigh(gram * np.outer(prior_sd, prior_sd))
        vectors *= prior_sd[:, None]
        values, along = np.maximum(values, 0), vectors.T @ (shares * target @ self.design)

        # The evidence for each signal and noise, under a prior that is heavy-tailed in their logs.
        signal, noise = self.multiples[:, None], usual_noise * self.multiples
        spreads = 1 + values * (signal / noise)[..., None]
        explained = (1 / spreads) @ along**2 * signal / noise
        misfit = np.maximum(shares @ target**2 - explained, 0) / noise
        volume = np.log(spreads).sum(axis=-1) + shares.sum() * np.log(noise)
        priors = -2 * np.log1p(np.log(self.multiples) ** 2 / 4)
        logs = priors[:, None] + priors - (misfit + volume) / 2
        odds = np.exp(logs - logs.max())
        # Means of logs, which the far tails of the prior do not sway.
        signal, noise = (np.exp(np.sum(odds * np.log(a)) / odds.sum()) for a in (signal, noise))
        gain, rotated = 1 / (values + noise / signal), unknown @ vectors
        variance = sd[gaps] ** 2 * noise * (1 + rotated**2 @ gain)
        fit = self.design @ (vectors @ (gain * along))
        if longest := len(self.lag_weights):
            window = np.concatenate([self.lag_weights[::-1], [0], self.lag_weights])
            fit += np.convolve((target - fit) * ~gaps, window)[longest:-longest]
        return np.array([(origin + sd * fit)[gaps], variance])


def predict_columns(
    rows: RowSummary, parameters: Parameters, curve: Curve | None, gaps: Gaps, layout: Layout
) -> Prediction:
    """Each row of `gaps` is a new column, and `curve` holds for any of those."""
    columns, noise = parameters.columns, parameters.usual_noise
    spans = [slice(*pair) for pair in pairwise(gaps.starts)]
    beliefs, scale = np.zeros((2, len(gaps.flat))), np.ones(len(spans))
    for column, span in zip(gaps.values, spans, strict=True):
        beliefs[:, span] = rows.regress(column, beliefs[:, span], columns, noise)
    (mean, variance), none = beliefs, np.zeros(len(gaps.flat))
    if curve is None:
        return Prediction(mean, variance, none, scale, None)
    plain = Conditional(mean, variance, scale, mean, variance, beliefs)
    gaps, curve = explain_rows(gaps, curve, layout, lambda _: plain, parameters.limit_rounds)
    assert gaps.terms is not None
    for column, span in zip(gaps.values, spans, strict=True):
        # The values of a column that is mostly below its limit would bias its regression.
        for _ in range(rows.newton_steps * (3 * len(mean[span]) > len(column))):
            standing = stand_ins(gaps.terms[:, span].copy(), mean[span], variance[span])
            beliefs[:, span] = rows.regress(column, standing, columns, noise)
    slope, curvature = match_each(gaps.terms, mean, variance)
    fills = mean + variance * slope
    return Prediction(fills, variance * (1 - variance * curvature), none, scale, curve)
