"""What a block of long lines does in each pass. Its lines' weights and scales stay with it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Floats
from arraywise_plugins.lts_rsvd import kernels
from arraywise_plugins.lts_rsvd.frame import Margin, standardised
from arraywise_plugins.lts_rsvd.regression import (
    Basis,
    Scales,
    products,
    reweight,
    squared_residuals,
    with_level,
)
from arraywise_plugins.lts_rsvd.spread import Trimming
from arraywise_plugins.lts_rsvd.trimmed import trimmed_start

# About this many long lines report their scales in each pass.
_REPORTING_LINES = 4000


@dataclass(frozen=True)
class Step:
    """All that a block needs for one pass."""

    basis: Basis
    short: Margin
    trimming: Trimming | None = None
    """For the long lines. None leaves their weights as they are."""
    squeeze: float = 1.0
    """Below 1, cells are judged as if the noise were that much smaller."""
    pace: float = 1.0
    """How far the cells' weights move toward their new values."""
    reach: float = np.inf
    """Markers longer than this have no more leverage than if they were this long."""

    def values(self, block: Block) -> Floats:
        return standardised(block.values, block.state["margin"], self.short, self.basis.level)


class Sums(NamedTuple):
    """The short side's normal equations, on the long lines' markers followed by a 1."""

    grams: Floats
    moments: Floats
    marker_moments: Floats
    cell_sums: Floats
    reports: list[Floats]
    """The `Scales` of some lines, and then the length of their markers."""


class Lines(NamedTuple):
    """One side of a fit, in standardised units."""

    markers: Floats
    level: Floats
    weight: Floats
    scale: Floats
    noise_freedom: Floats
    distance: Floats
    freedom: Floats

    @classmethod
    def join(cls, parts: list["Lines"]) -> "Lines":
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def begin(block: Block, usable_lines: int) -> int:
    """The block's state holds the fields of its lines' `Margin`."""
    margin = Margin(*(block.state[name] for name in Margin._fields))
    share = _REPORTING_LINES / usable_lines
    drawn = np.random.default_rng(block.start).random(len(block.values)) < share
    block.state.update(margin=margin, reports=drawn & margin.usable, weight=margin.usable * 1.0)
    return len(drawn)


def restart(block: Block, step: Step, noise: float) -> list[Floats]:
    """Trim each line's cells afresh."""
    kept, scales = trimmed_start(step.values(block), step.basis, noise)
    block.state.update(kept=kept, scales=scales)
    return [np.array(scales)[:, block.state["reports"]]]


def line_scales(block: Block, basis: Basis) -> Floats:
    scales: Scales = block.state["scales"]
    return basis.noise.moderate(scales.noise, scales.noise_freedom, basis.floor)


def refit(block: Block, step: Step, y: Floats | None = None) -> Floats:
    """Fit each line, and weigh it and its cells anew. Returns the sums across the lines."""
    state, basis = block.state, step.basis
    y = step.values(block) if y is None else y
    votes = (state["weight"] > 0) * 1.0
    coefficients, kept, scales, cell_sums = reweight(
        y, state["kept"], line_scales(block, basis) * step.squeeze, votes, basis
    )
    if step.pace < 1:
        kept = state["kept"] + step.pace * (kept - state["kept"])
    state.update(kept=kept, scales=scales, coefficients=coefficients)
    if step.trimming is not None:
        weight = step.trimming.weights(scales.distance, scales.freedom) * state["margin"].usable
        # A line with no cell to spare fits any basis, so it says little of this one.
        state["weight"] = weight * np.clip(scales.noise_freedom, 1e-3, 1)
    return cell_sums


def sweep(block: Block, step: Step) -> Sums:
    state, basis = block.state, step.basis
    y = step.values(block)
    cell_sums = refit(block, step, y)
    if basis.lines_have_level:
        y -= state["coefficients"][:, -1:]
    kept, weighted = kernels.weighted(y, state["kept"])
    design = with_level(state["coefficients"][:, : basis.rank], True)
    lengths = np.linalg.norm(design[:, :-1], axis=1)
    weight = state["weight"] / np.maximum(lengths / step.reach, 1) ** 2
    scaled = design.T * weight
    grams = (products(design).T * weight) @ kept
    reports = np.array([*state["scales"], lengths])[:, state["reports"]]
    return Sums(grams, scaled @ weighted, scaled @ design, cell_sums, [reports])


def lines_of(block: Block, basis: Basis) -> Lines:
    state = block.state
    markers, level = np.hsplit(state["coefficients"], [basis.rank])
    scale = line_scales(block, basis)
    return Lines(markers, level.sum(axis=1), state["weight"], scale, *state["scales"][1:])


def standardised_residuals(block: Block, step: Step) -> Floats:
    """Leave-one-out residuals over their standard deviation, given each line's `final_scale`."""
    y, basis, state = step.values(block), step.basis, block.state
    coefficients, squares, *_ = squared_residuals(y, state["kept"], state["final_scale"], basis)
    y -= coefficients @ basis.design.T
    return np.copysign(np.sqrt(squares, out=squares), y, out=squares)
