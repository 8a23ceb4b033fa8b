"""Where the features that do not change lie, among all the differences of a comparison.

Unchanged features agree on one difference, which is the loading. Changed ones scatter, even when
they are the majority. Each place for that centre gets its likelihood under a family of mixtures,
and a prior from how much the replicates' loadings vary. Where two places fit, the answer is wide.
"""

from functools import cache
from math import exp, lgamma, pi, sqrt

import numpy as np
from scipy.special import logsumexp, softmax

from arraywise_core import Floats

# Places are in steps of a quarter of a typical standard error, up to this many from the median.
_STEP, _REACH = 0.25, 160
# The mixtures are too rough for more rows than this to count as independent evidence.
_MOST_ROWS = 500
# The share of the features that is unchanged, and its prior.
_SHARES = {0.2: 1, 0.35: 1, 0.5: 2, 0.65: 3, 0.8: 5, 0.9: 6, 0.98: 6}
# Their spread in standard errors, which drift and shared noise widen, and its prior.
_WIDTHS = {1.0: 8, 2.2: 1}
_WILD, _ALL_CHANGE = 0.02, 0.2
# The prior chance that the groups were loaded or normalised unlike each other, and its scale in
# standard deviations of the noise.
_UNLIKE, _UNLIKE_SCALE = 0.1, 5


def find_centre(
    differences: Floats, se: float, sd: float, as_given: float, by_chance: float, df: int
) -> tuple[float, float]:
    """The centre of `differences`, and its variance.

    `se` and `sd` are a typical row's. If both sides had the same loading, the centre would be
    `as_given`; `by_chance` is the standard error of that, with `df` degrees of freedom.
    """
    low, middle, high = np.quantile(differences, [0.05, 0.5, 0.95])
    step = max(_STEP * se, (high - low) / _REACH)
    bins = np.clip(np.rint((differences - middle) / step), -_REACH, _REACH).astype(int)
    filled, counts = np.unique(bins, return_counts=True)
    margin = round(3 / _STEP)
    places = np.arange((low - middle) // step - margin, (high - middle) // step + margin + 1)
    places = np.clip(places, -_REACH, _REACH).astype(int)
    logs, priors = _mixtures()
    histograms = np.zeros((len(places), len(logs)))
    at = filled - places[:, None] + 2 * _REACH
    np.put_along_axis(histograms, at, counts * min(1, _MOST_ROWS / len(bins)), axis=1)
    used = slice(at.min(), at.max() + 1)
    likelihood = logsumexp(histograms[:, used] @ logs[used] + priors, axis=1)

    centres = middle + step * places
    prior = (1 - _UNLIKE) * _student(centres - as_given, np.hypot(by_chance, step), df + 1)
    prior += _UNLIKE * _student(centres - as_given, _UNLIKE_SCALE * sd, 1)
    chances = softmax(likelihood + np.log(prior))
    lower, centre, upper = np.interp([0.05, 0.5, 0.95], np.cumsum(chances) - chances / 2, centres)
    # The grid alone gives the 90% interval a half-width of about one step.
    reach = max(centre - lower, upper - centre) ** 2 - step**2
    return float(centre), float(max(reach, 0) / 1.645**2)


def _student(x: Floats, scale: float, df: int) -> Floats:
    constant = exp(lgamma((df + 1) / 2) - lgamma(df / 2)) / sqrt(df * pi) / scale
    return np.asarray(constant * (1 + (x / scale) ** 2 / df) ** (-(df + 1) / 2))


@cache
def _mixtures() -> tuple[Floats, Floats]:
    """Distances from the centre by mixtures: the log density. And each mixture's log prior."""
    x = np.arange(-2 * _REACH, 2 * _REACH + 1, dtype=np.float64) * _STEP
    # Changes go both ways, or one way with unequal sizes, or one way and all alike.
    kinds = [
        ([(0.0, sd) for sd in np.geomspace(3, 24, 4)], 0.5),
        ([(s * m, 0.4 * m) for m in np.geomspace(2.5, 40, 7) for s in (-1, 1)], 0.4),
        ([(s * m, 0.08 * m) for m in np.geomspace(3, 40, 15) for s in (-1, 1)], 0.1),
    ]
    densities, priors = [], []
    for width, width_prior in _WIDTHS.items():
        null = (1 - _WILD) * _student(x, width, 6) + _WILD * _student(x, 10, 1)
        for kind, (changes, kind_prior) in enumerate(kinds):
            for mean, sd in changes:
                changed = _student(x - mean, np.hypot(sd, width), 6 if kind == 2 else 30)
                for share, share_prior in _SHARES.items():
                    densities.append(share * null + (1 - share) * changed)
                    # A majority that changes all alike is far more likely the loading.
                    unlikely = 0.02 if kind == 2 and share < 0.5 else 1
                    priors.append(width_prior * kind_prior / len(changes) * share_prior * unlikely)
    # Or every feature changes a little, as between tissues, and the centre is that of them all.
    bells = [_student(x, sd, df) for sd in np.geomspace(1.3, 16, 16) for df in (3, 8, 100)]
    densities += [(1 - _WILD / 4) * bell + _WILD / 4 * _student(x, 10, 1) for bell in bells]
    priors += [sum(priors) * _ALL_CHANGE / len(bells)] * len(bells)
    return np.log(densities).T.copy(), np.log(priors)
