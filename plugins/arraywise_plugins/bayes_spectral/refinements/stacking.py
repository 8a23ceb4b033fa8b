"""Builds the refinements, and weighs them on held-out cells: stacked regression (Breiman 1996)."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from arraywise_core import Context, Floats
from arraywise_plugins.bayes_spectral.covariance.model import FullCovariance
from arraywise_plugins.bayes_spectral.factors.model import Factors
from arraywise_plugins.bayes_spectral.gaps import Conditional, Gaps
from arraywise_plugins.bayes_spectral.refinements import mixtures, residuals
from arraywise_plugins.bayes_spectral.refinements.view import Settings, View

Shift: TypeAlias = Callable[[View], Floats]

# What each weight is taken to be before any cell is seen, and the standard deviations around that
# of the weight and of its change with the log of a row's scale.
PRIOR_WEIGHTS = {
    "coarse": 0.4,
    "fine": 0.5,
    "neighbours": 0.3,
    "adjacent": 0.8,
    "huber": 0.3,
    "ridge": 0.0,
}
_PRIOR_SD = (0.4, 0.2)
FOR_NEW_ROWS = ("coarse", "huber", "ridge")
"""The others need the rows of the fitted matrix, which no model holds."""
# A refinement must cut the squared error by this share, or it is not worth its time.
_LEAST_GAIN = 3e-4
_HUBER = 3.0


@dataclass(frozen=True)
class Refinements:
    coarse: list[mixtures.Mixture]
    fine: list[mixtures.Partition]
    lag_weights: Floats
    settings: Settings

    @classmethod
    def learn(cls, reference: View, units: Floats, seed: int, context: Context) -> "Refinements":
        (coarse, fine), settings = mixtures.find_partitions(reference, units, seed), Settings()
        fitted = mixtures.fit_mixtures(coarse, reference, settings, context)
        return cls(fitted, fine, residuals.lag_weights(reference.scores), settings)

    def build(
        self,
        names: Iterable[str],
        model: FullCovariance,
        units: Floats,
        reference: View | None,
        context: Context,
    ) -> dict[str, Shift]:
        """Those of `names` that have anything to propose."""
        built: dict[str, Shift] = {}
        for name in names:
            if name == "coarse" and self.coarse:
                built[name] = partial(mixtures.mean_shift, self.coarse, self.settings)
            elif name == "fine" and self.fine and reference:
                fitted = mixtures.fit_mixtures(self.fine, reference, self.settings, context)
                built[name] = partial(mixtures.mean_shift, fitted, self.settings)
            elif name == "neighbours" and reference:
                built[name] = residuals.Neighbours.among(reference, units, self.settings).shift
            elif name == "adjacent" and len(self.lag_weights):
                built[name] = partial(residuals.adjacent_shift, self.lag_weights)
            elif name == "huber":
                built[name] = partial(residuals.huber_shift, self.settings.huber)
            elif name == "ridge":
                built[name] = partial(residuals.ridge_shift, residuals.with_more_noise(model))
        return built


def propose(
    form: FullCovariance | Factors, gaps: Gaps, shifts: Mapping[str, Shift]
) -> tuple[Conditional, dict[str, Floats]]:
    """What the form says of the gaps, and two terms for each refinement: its shift, and that times
    the log of the row's scale."""
    if isinstance(form, Factors) or not len(gaps.flat):
        return form.condition(gaps), dict.fromkeys(shifts, np.empty((2, 0)))
    view = View(form, gaps, with_variances=True)
    found = view.conditional
    # Where a detection limit pins a value down, the rest of the row has less say.
    say = np.minimum(found.variance / found.plain_variance, 1)
    factors = np.array([say, say * np.clip(np.log(found.scale), -2, 2)[gaps.rows]])
    return found, {name: factors * shift(view) for name, shift in shifts.items()}


def weigh(proposed: Mapping[str, Floats], errors: Floats, variance: Floats) -> dict[str, Floats]:
    """Two weights for each useful refinement, from its `terms` at cells with these errors."""
    names = [name for name, shifts in proposed.items() if shifts.any()]
    if not names:
        return {}
    weights, loss = _regress(names, proposed, errors, variance)
    for name in list(names):
        if others := [other for other in names if other != name]:
            trial, trial_loss = _regress(others, proposed, errors, variance)
            if trial_loss < loss * (1 + _LEAST_GAIN):
                names, weights, loss = others, trial, trial_loss
    return dict(zip(names, weights, strict=True))


def _regress(
    names: list[str], proposed: Mapping[str, Floats], errors: Floats, variance: Floats
) -> tuple[Floats, float]:
    """Bayesian regression with Huber's weights. Returns the weights and the loss."""
    sd = np.sqrt(variance)
    design, target = np.concatenate([proposed[name] for name in names]) / sd, errors / sd
    # Uncertain cells make up most of the error but say the least; this is a compromise.
    importance = np.minimum(variance / np.median(variance), 1e3) ** 0.5
    importance *= importance.sum() / (importance @ importance)
    prior_mean = np.ravel([(PRIOR_WEIGHTS[name], 0.0) for name in names])
    precision = np.tile(np.power(_PRIOR_SD, -2.0), len(names))
    weights = prior_mean
    for _ in range(3):
        misses = np.abs(target - weights @ design) + 1e-12
        trust = importance * np.minimum(1, _HUBER * 1.25 * misses.mean() / misses)
        loss = float(trust @ misses**2 / importance.sum())
        weighted = design * (trust / loss)
        weights = np.linalg.solve(
            weighted @ design.T + np.diag(precision), weighted @ target + precision * prior_mean
        )
    return weights.reshape(-1, 2), loss
