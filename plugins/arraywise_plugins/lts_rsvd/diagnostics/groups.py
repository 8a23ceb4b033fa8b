"""What the labels add. They never enter the fit: they only say what is replicated."""

import numpy as np

from arraywise_core import Bools, Floats, Ints
from arraywise_core.matrix import Names

# A replicate shares a change if it goes at least this part of the way. Of many replicates,
# three quarters must.
SHARED = 0.4


def members_of(labels: Names | None) -> dict[str, Ints]:
    """The columns of each label that has replicates."""
    listed = np.array(labels or (), dtype=object)
    members = {label: np.flatnonzero(listed == label) for label in dict.fromkeys(listed) if label}
    return {label: columns for label, columns in members.items() if len(columns) > 1}


def row_quantiles(values: Floats, share: float) -> Floats:
    """Of each row's observed values, rounded down to one of them. NaN if there is none."""
    places = share * np.maximum(np.count_nonzero(values == values, axis=1) - 1, 0)
    found: Floats = np.sort(values, axis=1)[np.arange(len(values)), places.astype(int)]
    return found


def is_replicated(deviations: Floats, flagged: Bools, groups: dict[str, Ints]) -> Bools:
    """Which flagged samples, one to a row of `deviations`, deviate as their replicates do."""
    shared = np.zeros(len(flagged), bool)
    for members in groups.values():
        own = members[flagged[members]]
        products = deviations[own] @ deviations[members].T
        products[own[:, None] == members] = np.nan
        shared[own] = row_quantiles(products, 1 / 4) > SHARED * np.sum(deviations[own] ** 2, axis=1)
    return shared
