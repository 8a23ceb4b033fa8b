"""The detection curve, P(missing | x) = chance + (1 - chance) * Phi((limit - x) / width)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from arraywise_core import Floats, Ints
from arraywise_plugins.jit import kernel


@kernel
def probit_terms(z: float, odds: float) -> tuple[float, float, float]:
    """For the likelihood odds + Phi(z): its value, its log's slope, and the share of Phi in it."""
    if z > 6.0:
        return 1.0 + odds, 0.0, 1.0 / (1.0 + odds)
    # Further out than this, the tail of a normal says nothing about real data.
    z = max(z, -6.0)
    below = 0.5 * math.erfc(-z / math.sqrt(2.0))
    total = below + odds
    return total, math.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * total), below / total


@kernel
def match_moments(terms: Floats, gap: int, mean: float, variance: float) -> tuple[float, float]:
    """The slope and curvature, in `mean`, of the log likelihood of a gap whose value is normal.

    Given the gap, the mean gains `variance * slope`, and the variance loses
    `variance**2 * curvature` (Minka 2001). `terms` is from `Detection.terms`.
    """
    limit, width, odds, weight = terms[0, gap], terms[1, gap], terms[2, gap], terms[3, gap]
    spread, sign = math.sqrt(variance + width * width), math.copysign(1.0, weight)
    z = max(sign * (limit - mean) / spread, -6.0)
    hazard = probit_terms(z, odds)[1]
    return -weight * hazard / spread, abs(weight) * hazard * (hazard + z) / (spread * spread)


@kernel
def match_each(terms: Floats, mean: Floats, variance: Floats) -> Floats:
    """The slopes and curvatures of `match_moments`, as two rows."""
    moves = np.empty((2, len(variance)))
    for gap in range(len(variance)):
        moves[0, gap], moves[1, gap] = match_moments(terms, gap, mean[gap], variance[gap])
    return moves


@dataclass(frozen=True)
class Detection:
    """`limit` and `width` have an entry for each sample, or for each feature if `per_feature`."""

    limit: Floats
    width: Floats
    chance: Floats
    """Of a gap at any level, for each sample."""
    per_feature: bool = False
    floor: Floats | None = None
    """Each sample's, under which no feature's limit lies."""
    shift: Floats | None = None
    """What scaling each sample after detection has added to the features' limits."""

    def limit_at(self, features: Ints, samples: Ints) -> Floats:
        limit = self.limit[features if self.per_feature else samples]
        limit = limit if self.shift is None else limit + self.shift[samples]
        return limit if self.floor is None else np.maximum(limit, self.floor[samples])

    def below(
        self, features: Ints, samples: Ints, mean: Floats, variance: Floats | float = 0.0
    ) -> Floats:
        """The chance that a normal value goes undetected."""
        spread = np.sqrt(self.width[features if self.per_feature else samples] ** 2 + variance)
        chance: Floats = ndtr((self.limit_at(features, samples) - mean) / spread)
        return chance

    def missing(
        self, features: Ints, samples: Ints, mean: Floats, variance: Floats | float = 0.0
    ) -> Floats:
        chance = self.chance[samples]
        return chance + (1 - chance) * self.below(features, samples, mean, variance)

    def terms(self, features: Ints, samples: Ints, weight: Floats) -> Floats:
        """For each gap: the limit, the width, the odds of a random gap, and `weight`.

        That is 1 for an ordinary gap, 0 for one that was lost with its block and so says nothing,
        and -1 for a value that is known to have been detected.
        """
        at, odds = features if self.per_feature else samples, self.chance / (1 - self.chance)
        limit = self.limit_at(features, samples)
        return np.array([limit, self.width[at], odds[samples] * (weight > 0), weight])
