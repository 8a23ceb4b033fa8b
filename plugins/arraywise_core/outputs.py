"""Outputs are declared once, beside the options; each client's help comes from that."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Output:
    """One entry of a result's `values` or `arrays`. Say in `meaning` if it is not always there."""

    name: str
    dims: str
    """Those of an array, with spaces between, such as "row column"; empty for a single value.
    A dimension that depends on the options lists its choices, as in "row|column"."""
    type: Literal["double", "integer", "boolean", "text"]
    meaning: str


TRANSFORM = Output("transform", "", "text", "The scale that the method worked on.")
CONVERGED = Output("converged", "", "boolean", "False if the fit stopped at its iteration limit.")

# What the engine makes of the core of each kind of result.
IMPUTATION = (
    Output("completed", "row column", "double", "The input with its gaps filled, in its units."),
    Output("missing", "row column", "boolean", "Where the gaps were."),
    Output("by_sample.filled", "column", "double", "The share of a sample's cells that are fills."),
    Output("by_feature.filled", "row", "double", "The same for each feature."),
)
IMPUTATION_SD = (
    Output("sd", "row column", "double", "Each fill's standard deviation; 0 at observed cells."),
    Output("log2_sd", "row column", "double", "Under log2: the same in log2 units."),
    Output("logit_sd", "row column", "double", "Under logit: the same in log odds."),
    Output("by_sample.expected_error", "column", "double", "The RMS sd of its fills, as fitted."),
    Output("by_feature.expected_error", "row", "double", "The same for each feature."),
)
"""For an imputer that returns `sd`."""
DECOMPOSITION = (
    Output("u", "row component", "double", "The orthonormal factors of the features."),
    Output("d", "component", "double", "The singular values."),
    Output("v", "column component", "double", "The orthonormal factors of the samples."),
    Output("center", "row|one one|column", "double", "The level that was removed first."),
    Output("row_center", "row", "double", "Where center is the sum of two levels: the rows'."),
    Output("column_center", "column", "double", "Where center is such a sum: the columns'."),
    Output("column_markers", "column component", "double", "The samples' scores, v * d."),
    Output("fitted", "row column", "double", "center + u diag(d) v', on the scale of the fit."),
    Output(
        "cleaned", "row column", "double", "The input, with the fit in gaps and outlying cells."
    ),
    Output("rank", "", "integer", "The number of components."),
)
MOST_MEMBERSHIP_CELLS = 100_000_000
"""A larger table of items by clusters is not returned."""
CLUSTERING = (
    Output("labels", "row|column", "integer", "Each item's cluster, if it has one."),
    Output("membership", "row|column cluster", "double", "Each item's share in each cluster."),
    Output("own_share", "row|column", "double", "If membership is too large: each row's maximum."),
    Output("k", "", "integer", "The number of clusters; 0 if there are none."),
    Output("sizes", "cluster", "integer", "The number of members."),
    Output("eigengenes", "cluster column|row", "double", "Unless square: each cluster's profile."),
    Output("explained", "cluster", "double", "The share of its members' variance in that profile."),
    Output(
        "centrality",
        "row|column",
        "double",
        "A member's correlation with its profile; if square, its mean entry in its cluster.",
    ),
    Output("hubs.cluster", "hub", "integer", "A cluster."),
    Output("hubs.item", "hub", "text", "One of its five most central members; unnamed, from 1."),
    Output("hubs.centrality", "hub", "double", "That member's centrality."),
    Output(
        "group_means",
        "cluster group",
        "double",
        "With groups: the profile's mean in each; for clusters of samples, each group's share.",
    ),
    Output("association.cluster", "association", "integer", "With groups: a cluster."),
    Output("association.group", "association", "text", "Where it is highest or most enriched."),
    Output("association.r_squared", "association", "double", "The share that groups explain."),
    Output(
        "association.p_value", "association", "double", "By an F test, or for samples Fisher's."
    ),
    Output("association.q_value", "association", "double", "Benjamini-Hochberg, over clusters."),
    Output("coherence", "cluster", "double", "With annotations: the share with an enriched term."),
    Output("enrichment.cluster", "enrichment", "integer", "With annotations: a cluster."),
    Output("enrichment.term", "enrichment", "text", "A term that is enriched in it."),
    Output("enrichment.name", "enrichment", "text", "Its name, if the annotations give names."),
    Output("enrichment.members", "enrichment", "integer", "Its members that carry the term."),
    Output("enrichment.annotated", "enrichment", "integer", "All the items that carry the term."),
    Output("enrichment.p_value", "enrichment", "double", "Hypergeometric, Bonferroni-corrected."),
)
