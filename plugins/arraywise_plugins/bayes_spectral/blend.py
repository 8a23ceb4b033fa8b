"""Builds the corrections, and weighs them by how they do on held-out cells."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from arraywise_core import Floats
from arraywise_plugins.bayes_spectral.corrections import (
    Adjacent,
    Clipped,
    Correction,
    Factored,
    Neighbours,
    Smoothed,
    Uncensored,
)
from arraywise_plugins.bayes_spectral.gaussian import Gaussian
from arraywise_plugins.bayes_spectral.low_rank import LowRank
from arraywise_plugins.bayes_spectral.mixture import Mixtures
from arraywise_plugins.bayes_spectral.view import Source, View

# Saved models refer to the corrections by these names.
_BUILDERS: dict[str, Callable[[Source], Correction]] = {
    "mixtures": Mixtures.of,
    "neighbours": Neighbours.of,
    "adjacent": Adjacent.of,
    "clipped": Clipped.of,
    "smoothed": Smoothed.of,
}
ADJACENT = "adjacent"
FACTORED = "factored"
UNCENSORED = "uncensored"
NAMES = (*_BUILDERS, FACTORED, UNCENSORED)

# What a weight is taken to be before any cell is seen, and the standard deviations around that of
# the weight and of its change with the log of a row's scale.
_PRIOR_WEIGHTS = {
    "mixtures": 0.7,
    "neighbours": 0.3,
    "adjacent": 0.8,
    "clipped": 0.3,
    FACTORED: 0.3,
    UNCENSORED: 0.5,
}
_PRIOR_SD = (0.4, 0.2)
# A correction must cut the squared error by this share, or it is not worth its time.
_LEAST_GAIN = 3e-4
_HUBER = 3.0


def build(
    names: Iterable[str], source: Source, low_rank: LowRank | None, uncensored: Gaussian | None
) -> dict[str, Correction]:
    built: dict[str, Correction] = {}
    for name in names:
        if name in _BUILDERS:
            built[name] = _BUILDERS[name](source)
        elif name == FACTORED and low_rank:
            built[name] = Factored(low_rank)
        elif name == UNCENSORED and uncensored:
            built[name] = Uncensored(uncensored)
    return built


def terms(correction: Correction, view: View) -> Floats:
    """Two numbers for each gap: the proposed shift, and that times the log of the row's scale."""
    conditional = view.conditional
    # Where a detection limit pins a value down, the rest of the row has less say.
    say = np.minimum(conditional.variance / conditional.plain_variance, 1)
    shift = say * correction.correction(view)
    return np.array([shift, shift * np.clip(np.log(conditional.scale), -2, 2)[view.gaps.rows]])


def weigh(proposed: Mapping[str, Floats], errors: Floats, variance: Floats) -> dict[str, Floats]:
    """Two weights for each useful correction, from its `terms` at cells with these errors."""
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
    prior_mean = np.ravel([(_PRIOR_WEIGHTS.get(name, 0.0), 0.0) for name in names])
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
