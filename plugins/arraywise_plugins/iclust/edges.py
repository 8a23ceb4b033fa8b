"""The strongest relations as a table, under the headings that Cytoscape looks for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Array, Ints
from arraywise_plugins.iclust.similarity.relations import Relations


def edges(relations: Relations, labels: Ints, names: NDArray[Any]) -> dict[str, Array]:
    """Each clustered item's strongest relations with others, once for each pair."""
    others, strength = relations.links.strongest.ravel(), relations.links.strengths.ravel()
    ends = np.column_stack([np.arange(len(others)) // (len(others) // len(names)), others])
    listed = np.flatnonzero(
        (others >= 0) & (labels[ends] >= 0).all(axis=1) & (strength == strength)
    )
    listed = listed[np.unique(np.sort(ends[listed]) @ [len(names), 1], return_index=True)[1]]
    merit = strength if relations.around is None else np.abs(strength)
    listed = listed[np.argsort(-merit[listed], kind="stable")]
    (source, target), strength = ends[listed].T, strength[listed]
    is_negative = (strength < 0) & (relations.around is not None)
    columns = {
        "source": names[source],
        "target": names[target],
        "interaction": np.array(["positive", "negative"], object)[is_negative.astype(int)],
        "strength": -strength if relations.kind == "distance" else strength,
        "cluster": np.where(labels[source] == labels[target], labels[source], -1),
    }
    return {f"edges.{name}": Array(column, ("edge",)) for name, column in columns.items()}
