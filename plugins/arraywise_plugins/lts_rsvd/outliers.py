"""The verdict on rows and columns, from their score and orthogonal distances."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from arraywise_core import Array, Bools, Floats
from arraywise_core.options import Value


def cell_cutoff(false_alarm_rate: float) -> float:
    return float(-ndtri(false_alarm_rate / 2))


@dataclass(frozen=True)
class Verdict:
    score: Floats
    score_cutoff: float
    orthogonal: Floats
    orthogonal_cutoff: float

    @property
    def fits_badly(self) -> Bools:
        return self.orthogonal > self.orthogonal_cutoff

    @property
    def outlying(self) -> Bools:
        return (self.score > self.score_cutoff) | self.fits_badly

    def arrays(self, side: str) -> dict[str, Array]:
        return {
            f"{side}_score_distance": Array(self.score, (side,)),
            f"{side}_orthogonal_distance": Array(self.orthogonal, (side,)),
            f"outlying_{side}s": Array(self.outlying, (side,)),
        }

    def values(self, side: str) -> dict[str, Value]:
        return {
            f"{side}_score_cutoff": self.score_cutoff,
            f"{side}_orthogonal_cutoff": self.orthogonal_cutoff,
        }


def flag_cells(residuals: Floats, cutoff: float) -> Bools:
    # Two comparisons need no second array of doubles.
    return np.logical_or(residuals > cutoff, residuals < -cutoff)
