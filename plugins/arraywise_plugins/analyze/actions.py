"""What a reader must look at before trusting the rest. The report opens with it."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from arraywise_core.spelling import spelled_option
from arraywise_core.words import agreeing, counted, joined, percent
from arraywise_plugins.analyze.notes import reworded
from arraywise_plugins.analyze.options import STEP_NAMES
from arraywise_plugins.analyze.pipeline import Analysis
from arraywise_plugins.analyze.samples import BATCH, Association, Flag, main_factor, minorities_of

TO_ACT_ON = "To act on"
MOST_SAMPLES_TOLD = 8
"""One by one. More would bury the other findings."""

_MAJOR_COMPONENT = 0.1  # of the variation
_MOST_OF_IT = 0.5


class Finding(NamedTuple):
    topic: str
    text: str
    samples: tuple[int, ...] = ()
    """Those that it is about, by their positions among those kept."""


def to_act_on(
    analysis: Analysis, flags: list[Flag], associations: list[Association]
) -> Iterator[Finding]:
    yield from _doubts(analysis, [flag for flag in flags if flag.is_doubtful])
    yield from _unexplained(analysis, associations)
    if found := analysis.found_batches:
        blocks = counted(len(set(found) - {""}), "block")
        text = f"Features go missing from whole blocks of samples at once ({blocks}), as in plexes."
        yield Finding(
            TO_ACT_ON,
            f"{text} If those are batches, give them in `batches`, for the test.",
        )
    first = main_factor(associations, 1)
    if first and first.factor == BATCH and first.share > _MOST_OF_IT:
        allowed = (
            "The test allows for batches; the" if "test" in analysis.steps and not found else "The"
        )
        text = f"The strongest pattern follows the batches. {allowed} clusters may follow them too."
        yield Finding(TO_ACT_ON, text)
    for step, why in analysis.skipped.items():
        yield Finding(TO_ACT_ON, f"The {STEP_NAMES[step]} was not done: {reworded(why)}.")
    for step, fit in analysis.steps.items():
        if not fit.result.values["converged"]:
            text = f"The {STEP_NAMES[step]} stopped before it converged, so treat it with care."
            yield Finding(TO_ACT_ON, text)


def _doubts(analysis: Analysis, doubtful: list[Flag]) -> Iterator[Finding]:
    names = analysis.check.names("column")
    if len(doubtful) <= MOST_SAMPLES_TOLD:
        for flag in doubtful:
            name = names[flag.sample]
            subject = f"Sample {name}" if name.isdigit() else name
            yield Finding(TO_ACT_ON, f"{subject} {flag.reason}.", (flag.sample,))
        shown, them = doubtful, agreeing(len(doubtful), "it", "them")
    else:
        for reason in dict.fromkeys(flag.in_brief for flag in doubtful):
            samples = tuple(flag.sample for flag in doubtful if flag.in_brief == reason)
            each = "One sample" if len(samples) == 1 else f"Each of {len(samples):,} samples"
            text = f"{each} {reason}: {'; '.join(names[i] for i in samples)}."
            yield Finding(TO_ACT_ON, text, samples)
        shown, them = doubtful[:1], "one"
    if doubtful:
        these = agreeing(len(doubtful), "This sample is", "These samples are")
        again = _excluding(analysis, [names[flag.sample] for flag in shown])
        yield Finding(TO_ACT_ON, f"{these} still in the results. To leave {them} out, use {again}")


def _unexplained(analysis: Analysis, associations: list[Association]) -> Iterator[Finding]:
    """A few samples that differ alike are a treatment or a bad batch. Only the user can tell."""
    svd = analysis.steps["svd"]
    shares = svd.array("variance_share")
    for component, samples in minorities_of(analysis).items():
        factor = main_factor(associations, component)
        is_explained = factor and factor.share > _MOST_OF_IT
        if not is_explained and shares is not None and shares[component - 1] >= _MAJOR_COMPONENT:
            yield Finding(
                TO_ACT_ON,
                f"{joined(svd.names('column')[i] for i in samples)} differ from the rest in the "
                f"same way (component {component}, {percent(shares[component - 1])} of the "
                "variation). If no treatment explains that, they may be a bad batch.",
                samples,
            )


def _excluding(analysis: Analysis, names: list[str]) -> str:
    client, every = analysis.call.request.client, [*analysis.options.exclude, *names]
    if client == "shell":
        return " ".join(shlex.quote(f"--exclude={name}") for name in names)
    return spelled_option(client, "exclude", every)
