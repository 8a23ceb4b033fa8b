"""The options of the tool differential."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from arraywise_core import InputOptions

MOST_COMPARISONS = 500
_MOST_NAMES = 10_000

_Contrast = Annotated[str, Field(max_length=10_000)] | list[float]


class DifferentialOptions(InputOptions):
    pair: list[str] | None = Field(
        default=None,
        min_length=2,
        max_length=2,
        description="Two groups: the difference is the first less the second. By default every "
        "pair is compared, the later group less the earlier.",
    )
    order: list[str] | None = Field(
        default=None,
        max_length=_MOST_NAMES,
        description="The order of the groups, the reference first. By default, as they appear.",
    )
    design: list[str] | None = Field(
        default=None,
        min_length=1,
        max_length=_MOST_NAMES,
        description="Headings in the table of samples that make a design matrix, in place of the "
        "groups. Without contrasts, the last is tested.",
    )
    contrasts: list[_Contrast] | None = Field(
        default=None,
        min_length=1,
        max_length=MOST_COMPARISONS,
        description="What to test: sums of groups or of columns of the design, such as "
        "'(b + c) / 2 - a', or lists of their weights.",
    )
    contrast_names: list[str] | None = Field(
        default=None, max_length=MOST_COMPARISONS, description="A name for each contrast."
    )
    level: bool = Field(default=True, description="Remove each sample's level first.")
    shared_noise: bool = Field(
        default=True,
        description="Weigh the samples, and allow for noise that they share. If false, they are "
        "taken to be independent and equally good.",
    )
    drift: bool | None = Field(
        default=None,
        description="Take a small difference in the bulk of the features for drift between the "
        "groups, and widen the standard errors by it. By default: fully for data with gaps, "
        "a little without, and not for counts.",
    )
    censored: bool | None = Field(
        default=None,
        description="Take gaps for low values, and so for evidence of a difference. By default "
        "the data decide: not where gaps are unrelated to the values, or are the losses of runs.",
    )

    @model_validator(mode="after")
    def _one_way_to_compare(self) -> Self:
        if self.pair is not None and self.contrasts is not None:
            raise ValueError("give `pair` or `contrasts`, not both")
        return self
