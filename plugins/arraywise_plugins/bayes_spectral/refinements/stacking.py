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

Form: TypeAlias = FullCovariance | Factors
Shift: TypeAlias = Callable[[View], Floats]

NAMES = ("coarse", "fine", "neighbours", "adjacent", "huber", "ridge")
FOR_NEW_ROWS = ("coarse", "huber", "ridge")
"""The others need the rows of the fitted matrix, which no model holds."""
# A refinement must cut the squared error by this share, or it is not worth its time.
_LEAST_GAIN = 1e-3
# Of each refinement's weight, and of its change with the log of a row's scale. Typical of the fits
# to large matrices.
_PRIOR_MEAN, _PRIOR_SD = (0.3, 0.0), (0.4, 0.2)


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
    form: Form, gaps: Gaps, shifts: Mapping[str, Shift]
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
    """Two weights for each useful refinement, from its two terms at cells with these errors."""
    names = [name for name, shifts in proposed.items() if shifts.any()]
    if not names:
        return {}
    # Uncertain cells make up most of the error but say the least; this is a compromise.
    importance = np.minimum(variance / np.median(variance), 1e3) ** 0.5
    root = np.sqrt(importance * importance.sum() / (importance @ importance) / variance)
    design, target = np.array([proposed[name] for name in names]) * root, errors * root
    kept = list(range(len(names)))
    weights, loss = _regress(design, target)
    for dropped in range(len(names)):
        if others := [other for other in kept if other != dropped]:
            trial, trial_loss = _regress(design[others], target)
            if trial_loss < loss * (1 + _LEAST_GAIN):
                kept, weights, loss = others, trial, trial_loss
    return {names[at]: pair for at, pair in zip(kept, weights, strict=True)}


def _regress(terms: Floats, target: Floats) -> tuple[Floats, float]:
    """The posterior mean of the weights, and the sum of squares that they leave."""
    design, prior = terms.reshape(-1, len(target)), np.tile(_PRIOR_MEAN, len(terms))
    left = target - prior @ design
    ridge = np.diag((np.mean(target**2) + 1e-24) / np.tile(_PRIOR_SD, len(terms)) ** 2)
    change = np.linalg.solve(design @ design.T + ridge, design @ left)
    return (prior + change).reshape(-1, 2), float(np.sum((left - change @ design) ** 2))
