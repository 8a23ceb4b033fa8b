"""The Student t as a normal whose variance each row multiplies by a scale of its own."""

import numpy as np
from scipy.special import gammaln

from arraywise_core import Floats, Ints

TAILS = np.array([3.0, 4.0, 6.0, 9.0, 15.0, 30.0, 100.0, 1000.0])
"""The degrees of freedom to choose from. At 3 a row with one value still has a finite variance."""


def row_scale(tail: float, distance: Floats, observed: Ints | Floats) -> Floats:
    """Given the squared Mahalanobis distance of so many observed cells."""
    return (tail + distance) / (tail + observed)


def variance_of_t(tail: float, observed: Ints) -> Floats:
    """Of a gap over its squared scale, given so many observed cells."""
    variance: Floats = np.divide(tail + observed, tail + observed - 2)
    return variance


def tail_likelihoods(distance: Floats, observed: Ints | Floats) -> Floats:
    """The log likelihood of each of `TAILS`, but for terms that they share."""
    tails, (sizes, counts) = TAILS[:, None], np.unique(observed, return_counts=True)
    logs = gammaln((tails + sizes) / 2) - gammaln(tails / 2) - sizes / 2 * np.log(tails)
    misfit = np.einsum("ij,ij->i", tails + observed, np.log1p(distance / tails)) / 2
    likelihoods: Floats = logs @ counts - misfit
    return likelihoods
