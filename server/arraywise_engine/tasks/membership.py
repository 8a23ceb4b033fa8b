"""A clusterer's memberships, dense or sparse, and what the caller gets of them."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from arraywise_core import Array, Findings, Floats, Ints
from arraywise_core.errors import PluginError
from arraywise_core.outputs import MOST_MEMBERSHIP_CELLS
from arraywise_engine.checks import of_shape, put_back_all
from arraywise_engine.selection import Window

if TYPE_CHECKING:
    from scipy.sparse import coo_array


class Membership(NamedTuple):
    shares: "coo_array"
    labels: Ints
    own_shares: Floats

    @classmethod
    def checked(cls, returned: Any, items: int, k: int | None) -> "Membership":
        from scipy.sparse import coo_array, issparse

        shape = (items, k or np.shape(returned)[-1])
        if not issparse(returned):
            dense = of_shape("membership", returned, shape, finite=False)
            placed = np.asarray(~np.isnan(dense).all(axis=1))
            shares = coo_array(np.where(placed[:, None], dense, 0))
        elif returned.shape == shape:
            shares = coo_array(returned, dtype=np.float64)
            shares.sum_duplicates()
            placed = np.bincount(shares.row, minlength=items) > 0
        else:
            raise PluginError(f"membership has the shape {returned.shape} instead of {shape}")
        totals = np.bincount(shares.row, shares.data, items)[placed]
        if (shares.data < 0).any() or not np.allclose(totals, 1, atol=1e-5):
            raise PluginError("each row of membership must be non-negative and sum to 1")
        own, labels = np.zeros(items), np.full(items, shape[1])
        np.maximum.at(own, shares.row, shares.data)
        is_own = shares.data == own[shares.row]
        np.minimum.at(labels, shares.row[is_own], shares.col[is_own])
        return cls(shares, np.where(placed, labels, -1), np.where(placed, own, np.nan))

    def as_findings(self, window: Window) -> Findings:
        """Over all of the caller's items."""
        arrays = {
            "labels": Array(self.labels, ("row",)),
            "own_share": Array(self.own_shares, ("row",)),
        }
        found, k = Findings(arrays=put_back_all(window, arrays)), self.shares.shape[1]
        labels = found.arrays["labels"].values
        if len(labels) * k > MOST_MEMBERSHIP_CELLS:
            found.notes.append(
                f"The membership of {len(labels):,} items in {k:,} clusters would take "
                f"{8e-9 * len(labels) * k:.1f} GB, nearly all zeros. own_share stands in for it: "
                "each item's share in its own cluster."
            )
            return found
        dense = np.zeros((len(labels), k))
        dense[labels < 0] = np.nan
        dense[window.rows.positions[self.shares.row], self.shares.col] = self.shares.data
        del found.arrays["own_share"]
        found.arrays["membership"] = Array(dense, ("row", "cluster"))
        return found
