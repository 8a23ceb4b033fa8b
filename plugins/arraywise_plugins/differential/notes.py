"""What the test decided from the data, in words."""

import numpy as np

from arraywise_core import Floats, Ints, Matrix
from arraywise_plugins.differential.alignment import NOTABLE, Alignment
from arraywise_plugins.differential.experiment import Experiment, listed
from arraywise_plugins.differential.strata import Stratum

_SURPRISING = 5  # standard errors


def on_alignment(alignments: list[Alignment], experiment: Experiment) -> list[str]:
    c = min(range(len(alignments)), key=lambda c: alignments[c].p_value)
    if alignments[c].p_value * len(alignments) >= NOTABLE:
        return []
    outcome = {
        "batch": "It divides the samples of both sides in two, so it was removed as a batch.",
        "biology": "It looks like a response of varying strength, so it was left in. "
        "If it has a technical cause, give that in `covariates`.",
    }.get(
        alignments[c].cause,
        "It may be partly removed. If it is a batch, give it in `batches`. If it is biology, "
        "set `shared_noise=False`.",
    )
    return [
        "A pattern that varies between replicates also differs in "
        f"{experiment.comparisons[c]!r}, by more than chance. {outcome}"
    ]


def on_loading(surprises: Floats, levels: Floats, experiment: Experiment) -> list[str]:
    """A difference in loading and a change in every feature give the same data."""
    c = np.abs(surprises).argmax()
    if abs(surprises[c]) < _SURPRISING:
        return []
    side = experiment.sides[:, c]
    return [
        f"The samples' levels differ by {levels @ side / (side @ side):.2g} in "
        f"{experiment.comparisons[c]!r}, far more than among replicates. That was removed as "
        "loading. If nearly all features truly move together, set `level=False`."
    ]


def on_gaps(are_random: bool, lost: Ints, experiment: Experiment) -> list[str]:
    advice = "If they are below a limit of detection, set `censored=True`."
    notes = []
    if are_random:
        notes.append(f"The gaps do not lie where values are low, so they were not used. {advice}")
    if lost.any():
        notes.append(
            f"In {experiment.comparisons[lost.argmax()]!r}, {lost.max()} features are absent from "
            "one side or the other, as when each is a plex or study that has lost some. Nothing "
            f"else shows changes that large, so they have no p-value. {advice}"
        )
    return notes


def on_units(strata: list[Stratum], experiment: Experiment, matrix: Matrix) -> list[str]:
    notes = []
    for names in dict.fromkeys(s.named_by for s in strata if not s.has_samples_as_units):
        own = [stratum for stratum in strata if stratum.named_by == names]
        if names:
            comparisons = [experiment.comparisons[c] for s in own for c in s.comparisons]
            notes.append(
                f"The categories of {listed(names)} lie within the sides of {listed(comparisons)}, "
                "so they are the replicates there: each counts once, by the mean of its samples."
            )
            continue
        sets = [np.flatnonzero(experiment.used)[unit > 0] for unit in own[0].shares.T]
        repeated = [matrix.describe("columns", samples) for samples in sets if len(samples) > 1]
        notes.append(
            f"Some samples of a group share their noise as technical replicates do, such as "
            f"{'; '.join(repeated[:3])}. Each such set counts once, by its mean, "
            f"which leaves {len(sets)} replicates. Name the subjects in `covariates` to be sure, "
            "or set `shared_noise=False` if the samples are independent."
        )
    return notes
