"""Options are declared once, here or in a subclass; validation and all help come from that."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from arraywise_core.errors import InputError

Scalar: TypeAlias = bool | int | float | str | None
Value: TypeAlias = Scalar | list["Value"]


class Options(BaseModel):
    """A frozen set of options. Each is a boolean, number, string, None or a list of those."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans_as_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[info.field_name or ""].annotation
        given = value if isinstance(value, list) else [value]
        if any(isinstance(item, bool) for item in given) and not _mentions_bool(annotation):
            raise ValueError("this option is not a true/false switch")
        return value

    @classmethod
    def parse(cls, given: Mapping[str, Value], owner: str) -> Self:
        """Validate what a caller gave to the plugin or tool named `owner`."""
        for name in sorted(given):
            if name not in cls.model_fields:
                valid = ", ".join(f"`{field}`" for field in cls.model_fields)
                raise InputError(f"{owner} has no option {name!r}; its options are: {valid}", name)
        try:
            return cls.model_validate(dict(given))
        except ValidationError as error:
            problems = error.errors()
            location = problems[0]["loc"][:1]
            reasons = (p["msg"] for p in problems if p["loc"][:1] == location)
            reason = "; or ".join(text.removeprefix("Value error, ") for text in reasons)
            if not location:
                raise InputError(f"the options of {owner} conflict: {reason}", "options") from None
            name = str(location[0])
            problem = f"cannot be {given[name]!r}" if name in given else "must be given"
            raise InputError(f"option `{name}` of {owner} {problem}: {reason}", name) from None


def _mentions_bool(annotation: Any) -> bool:
    return annotation is bool or any(_mentions_bool(part) for part in get_args(annotation))


MissingValues: TypeAlias = Annotated[
    float | list[float] | None,
    Field(description="A value that means missing, such as 0, or a list of them."),
]


class InputOptions(Options):
    """How the matrix is read. The engine applies these before a plugin sees it."""

    transform: Literal["auto", "log2", "logit", "none"] = Field(
        default="auto",
        description="Scale to fit on. auto takes log2 of raw intensities and counts. logit is for "
        "proportions and percentages.",
    )
    missing_values: MissingValues = None


Bounds: TypeAlias = Annotated[
    Literal["auto", "none"],
    Field(
        description="auto keeps answers from going below 0, or above 1 or 100, where no observed "
        "value does. none lets them, as for logs that are positive by chance."
    ),
]


class ImputeOptions(InputOptions):
    """The base of every imputer's options."""

    bounds: Bounds = "auto"
    min_values: int = Field(
        default=1,
        ge=1,
        le=2**31 - 1,
        description="A feature with fewer observed values is left out, and stays missing.",
    )
    min_values_in: Literal["group", "all"] = Field(
        default="group",
        description="Where there are groups: whether one group must have that many values, or all "
        "the samples together.",
    )


class SvdOptions(InputOptions):
    """The base of every decomposer's options."""

    bounds: Bounds = "auto"
    rank: int | None = Field(
        default=None, ge=1, description="Number of components. Chosen from the data if not given."
    )

    def largest_rank(self, shape: tuple[int, int]) -> int:
        """The most components that a matrix of this shape can carry."""
        return min(shape)


class ItemOptions(InputOptions):
    """For a method that relates rows or columns to each other. It gets the usable ones, in rows."""

    axis: Literal["rows", "columns"] = Field(default="rows", description="What to cluster.")

    @property
    def input_kind(self) -> Literal["profiles", "similarity", "distance"]:
        """What the matrix holds. A plugin that takes a square matrix overrides this."""
        return "profiles"


class ClusterOptions(ItemOptions):
    """The base of every clusterer's options."""

    k: int | None = Field(
        default=None,
        ge=1,
        le=1_000_000,
        description="Number of clusters. Chosen from the data if not given.",
    )
    assign_all: bool = Field(
        default=False,
        description="Label every usable item, even one that belongs to no cluster beyond chance.",
    )
