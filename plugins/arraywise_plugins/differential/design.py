"""A linear model of independent units, and its contrasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.missingness.blocks import members_of

TOLERANCE = 1e-8
# With fewer categories than this, absorbing them saves no time.
_FEWEST_ABSORBED = 8


@dataclass(frozen=True)
class Model:
    """The span of a design matrix."""

    basis: Floats
    """Orthonormal columns. With `blocks`, they sum to 0 in each."""
    blocks: Ints | None = None
    """Each sample's category, such as its subject, of those that are fitted without columns."""

    @classmethod
    def of(cls, columns: Floats, blocks: Ints | None = None) -> "Model":
        if blocks is None:
            return cls(span(columns))
        members, scaled = members_of(blocks), columns / lengths(columns)
        means = members / lengths(members)
        return cls(span(scaled - means @ (means.T @ scaled), unit=True), blocks)

    @cached_property
    def whole(self) -> Floats:
        """Orthonormal columns that span the blocks too."""
        if self.blocks is None:
            return self.basis
        members = members_of(self.blocks)
        return np.hstack([self.basis, members / lengths(members)])

    @property
    def residual_df(self) -> int:
        return len(self.basis) - int(self.whole.shape[1])


@dataclass(frozen=True)
class Design:
    model: Model
    contrasts: Floats
    """Samples by comparisons: the weights that turn fitted values into each difference."""
    sides: Floats
    """Samples by comparisons: how far each sample moves when the difference grows by 1."""
    adjusted_sides: Floats
    """The same, less what the rest of the design explains among the samples that move."""
    members: Bools
    """Samples by groups."""

    @classmethod
    def of(
        cls,
        tested: Floats,
        covariates: Floats,
        weights: Floats,
        members: Bools,
        categories: Sequence[Ints],
    ) -> "Design":
        """`weights` on the `tested` columns give each comparison, which must be estimable.
        `categories` are the codes of those covariates that have them."""
        columns = np.hstack([tested, covariates])
        contrasts, sides = on_samples(columns, weights), sides_of(tested, weights)
        model = Model.of(columns)
        adjusted = np.column_stack(
            [_adjusted(s, model.basis, c) for s, c in zip(sides.T, contrasts.T, strict=True)]
        )
        most = max(categories, key=lambda codes: len(set(codes)), default=None)
        if most is not None and len(set(most)) >= _FEWEST_ABSORBED:
            absorbed = Model.of(columns, np.unique(most, return_inverse=True)[1])
            is_within = np.allclose(absorbed.basis @ (absorbed.basis.T @ contrasts), contrasts)
            if is_within and absorbed.residual_df == model.residual_df:
                model = absorbed
        return cls(model, contrasts, sides, adjusted, members)

    @cached_property
    def alike(self) -> Ints:
        """A number for each sample that it shares with those of its group and its sides."""
        parts = np.hstack([self.members, np.sign(self.sides)])
        return np.unique(parts, axis=0, return_inverse=True)[1].ravel()

    @property
    def is_relative(self) -> Bools:
        """For each comparison, that a constant added to a row leaves it as it is."""
        size = np.abs(self.contrasts).sum(axis=0)
        return np.asarray(np.abs(self.contrasts.sum(axis=0)) < TOLERANCE * size)


def lengths(columns: Floats) -> Floats:
    found = np.linalg.norm(columns, axis=0)
    return np.where(found > 0, found, 1)


def span(columns: Floats, unit: bool = False) -> Floats:
    """`unit` says that the columns stem from ones of length 1, so a tiny one is a zero."""
    scaled = columns if unit else columns / lengths(columns)
    vectors, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
    return np.asarray(vectors[:, sizes > TOLERANCE])


def on_samples(columns: Floats, weights: Floats) -> Floats:
    """Each contrast of the first columns as weights on the samples; NaN if it is not estimable."""
    sizes = lengths(columns)
    wanted = np.pad(weights, [(0, len(sizes) - len(weights)), (0, 0)]) / sizes[:, None]
    scaled = (columns / sizes).T
    found = np.linalg.lstsq(scaled, wanted, rcond=TOLERANCE)[0]
    missed = np.linalg.norm(scaled @ found - wanted, axis=0) / np.linalg.norm(wanted, axis=0)
    return np.where(missed < 1e-6, found, np.nan)


def is_hidden(columns: Sequence[Floats], weights: Floats) -> Bools:
    """For each contrast of the first columns, that it is not estimable."""
    return np.asarray(np.isnan(on_samples(np.hstack(columns), weights)).any(axis=0))


def sides_of(tested: Floats, weights: Floats) -> Floats:
    plain = on_samples(tested, weights)
    plain[np.abs(plain) < TOLERANCE * np.abs(plain).max(axis=0)] = 0
    return np.asarray(plain / (plain**2).sum(axis=0))


def _adjusted(side: Floats, basis: Floats, contrast: Floats) -> Floats:
    moves, adjusted = side != 0, np.zeros(len(side))
    at_zero = span(basis - np.outer(contrast, contrast @ basis) / (contrast @ contrast), unit=True)
    others = span(at_zero[moves], unit=True)
    adjusted[moves] = side[moves] - others @ (others.T @ side[moves])
    return adjusted
