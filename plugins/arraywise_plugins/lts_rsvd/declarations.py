"""What the plugin returns, and what its models hold."""

from math import inf

from arraywise_core import POSITIVE, Output, Stored

FORMAT_1 = (
    Stored("u", "row component"),
    Stored("center", "row"),
    Stored("columns_have_level", "", "boolean"),
    Stored("row_unit", "row", low=POSITIVE),
    Stored("row_noise", "row", low=0),
    Stored("row_weight", "row", low=0),
    Stored("spare_samples", "", low=POSITIVE),
    Stored("marker_center", "component"),
    Stored("marker_whitening", "component whitened", may_be_empty=True),
    Stored("score_cutoff", "", low=0, high=inf),
    Stored("distance_spread", "3", low=0, high=inf),
    Stored("cell_coverage", "", low=0.4, high=1),
    Stored("false_alarm_rate", "", low=1e-9, high=0.2),
)
FORMAT_2 = (
    *FORMAT_1,
    Stored("orthogonal_cutoff", "", low=0, high=inf),
    Stored("cell_cutoff", "", low=0),
    Stored("row_median", "row"),
    Stored("level_bounds", "2"),
    Stored("count_bounds", "2", low=0),
)
FORMAT_3 = (
    *FORMAT_2,
    Stored("leverage_center", "component"),
    Stored("leverage_whitening", "component component"),
)
FORMATS = {1: FORMAT_1, 2: FORMAT_2, 3: FORMAT_3}


def _for_each(dim: str) -> tuple[Output, ...]:
    return (
        Output(f"outlying_{dim}s", dim, "boolean", f"Whether the {dim} has any flag."),
        Output(
            f"{dim}_reason", dim, "text", "The first reason for its flag; empty if it has none."
        ),
        Output(f"badly_fitted_{dim}s", dim, "boolean", "Flagged for its orthogonal distance."),
        Output(
            f"extreme_{dim}s", dim, "boolean", "Well fitted, but flagged for its score distance."
        ),
        Output(f"{dim}_score_distance", dim, "double", "Of its markers from the sound ones'."),
        Output(f"{dim}_score_cutoff", "", "double", "The largest sound score distance."),
        Output(f"{dim}_orthogonal_distance", dim, "double", "Its residuals' size over the usual."),
        Output(f"{dim}_orthogonal_cutoff", "", "double", "The largest sound orthogonal distance."),
        Output(f"minority_{dim}s", f"{dim} component", "boolean", "On whom a component rests."),
        Output(
            f"left_out_{dim}s", dim, "boolean", "Shares a pattern that the rank left no room for."
        ),
    )


OUTPUTS = (
    Output("effective_rank", "", "integer", "How many of the components stand above the noise."),
    Output("iterations", "", "integer", "The passes over the whole matrix."),
    Output("row_markers", "row component", "double", "The features' scores, u * d."),
    Output("robust_d", "component", "double", "The singular values of the sound rows and columns."),
    Output("variance_share", "component", "double", "Each component's share of their variation."),
    Output("scree.component", "term", "integer", "Components from 1, continued past the rank."),
    Output("scree.d", "term", "double", "The robust singular value."),
    Output("scree.share", "term", "double", "Its share of the variation."),
    Output(
        "components.rests_on", "component", "text", "A minority of: columns, rows, both or none."
    ),
    Output("components.members", "component", "text", "That minority, by name."),
    Output("components.is_loading", "component", "boolean", "It moves all the features alike."),
    Output("scale", "row", "double", "What each row was divided by; ones unless scale is set."),
    Output("noise", "row", "double", "Each row's residual standard deviation, moderated."),
    Output("loading", "column", "double", "A sample's median difference from the rows' medians."),
    Output("like_group", "column", "text", "The other group that it is like, flagged or not."),
    Output("residuals", "row column", "double", "Leave-one-out, over their standard deviation."),
    Output("outlying_cells", "row column", "boolean", "Past the cutoff, and not replicated."),
    Output("cell_cutoff", "", "double", "The largest sound residual."),
    Output("flags.axis", "flag", "text", "Whether a column or a row is flagged."),
    Output("flags.name", "flag", "text", "Its name, or else its number."),
    Output("flags.number", "flag", "integer", "Its place in the input, from 1."),
    Output(
        "flags.reason",
        "flag",
        "text",
        "Few values, unlike its group, unusual level, noisy, left-out pattern or extreme.",
    ),
    Output("flags.component", "flag", "integer", "On which it is extreme, from 1; otherwise 0."),
    Output("flags.detail", "flag", "text", "The reason with its figures."),
    *_for_each("column"),
    *_for_each("row"),
)
