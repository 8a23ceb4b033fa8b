"""Single cells that lie far from what the rest of their row predicts."""

import numpy as np
from scipy.special import fdtrc, stdtrit

from arraywise_core import Bools, Floats
from arraywise_plugins.differential.design import Design
from arraywise_plugins.differential.moderation import fit_prior
from arraywise_plugins.differential.regression import Regression, RowFits

# A cell is outlying if a row has less than this chance of holding one as far off.
_CHANCE = 0.002
_MOST_ROUNDS = 6
_LEAST_ROOM = 1e-4
# It must also lie this share of that distance outside the levels of all the groups.
_ALONE = 0.7


def set_outliers_aside(
    values: Floats, design: Design, regression: Regression, fits: RowFits, trend: Floats
) -> Bools:
    """Find the outlying cells by their deleted residuals, and refit their rows in `fits`."""
    outlying, capped = np.zeros(values.shape, bool), np.zeros(len(values))
    tested = design.sides @ np.linalg.pinv(design.contrasts.T @ design.sides, rcond=1e-8)
    to_effects = tested @ design.contrasts.T @ design.model.basis
    for _ in range(_MOST_ROUNDS):
        # Outliers widen the prior and so hide each other: it is fitted anew in each round.
        prior, rows = fit_prior(fits.squares, fits.df, trend), np.flatnonzero(fits.df > 1)
        room = np.where(fits.pull_variance[rows] > _LEAST_ROOM, fits.pull_variance[rows], np.inf)
        drops = fits.pulls[rows] ** 2 / room
        worst, (second, first) = drops.argmax(axis=1), np.sort(drops, axis=1)[:, -2:].T
        df, cells = fits.df[rows] - 1 + prior.df, np.isfinite(room).sum(axis=1)
        rest = (np.maximum(fits.squares[rows] - first, 0) + prior.df * prior.variance[rows]) / df
        with np.errstate(divide="ignore", invalid="ignore"):
            is_far = fdtrc(1, df, first / rest) * cells < _CHANCE
        # Of two replicates that disagree, neither can be blamed.
        is_far &= second < 0.999 * first
        if not is_far.any():
            break
        rows, worst, df, cells, rest = (a[is_far] for a in (rows, worst, df, cells, rest))
        limit = stdtrit(df, _CHANCE / 2 / cells) ** 2 * rest

        trial = np.where(outlying[rows], np.nan, values[rows])
        trial[np.arange(len(rows)), worst] = np.nan
        refits = regression.fit(trial)
        # A cell that looks like another group is no accident: it is evidence against a difference.
        effects, room = refits.coefficients @ to_effects.T, fits.pull_variance[rows, worst]
        place = effects[np.arange(len(rows)), worst] + fits.pulls[rows, worst] / room
        effects[np.isnan(trial)] = np.nan
        beyond = np.maximum(place - np.nanmax(effects, axis=1), np.nanmin(effects, axis=1) - place)
        is_alone = beyond > _ALONE * np.sqrt(limit / room)

        if not is_alone.any():
            break
        rows = rows[is_alone]
        outlying[rows, worst[is_alone]] = True
        capped[rows] += limit[is_alone]
        for name, array in vars(fits).items():
            array[rows] = getattr(refits, name)[is_alone]
    # A row with one wild cell may have more, so in its variance each counts as one at the limit.
    fits.squares += capped
    fits.df += outlying.sum(axis=1)
    return outlying
