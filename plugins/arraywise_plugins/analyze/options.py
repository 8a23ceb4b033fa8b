"""The options of analyze, and how those of its steps reach them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from pydantic import Field

from arraywise_core import InputError, InputOptions
from arraywise_core.calls import Client, PluginInfo
from arraywise_core.options import Value

TASKS = {"svd": "robust_svd", "impute": "impute", "test": "tool", "cluster": "cluster"}
"""Of each step that a plugin does."""
STEP_NAMES = {
    "svd": "decomposition",
    "check": "check of the samples",
    "impute": "imputation",
    "test": "test for differences",
    "cluster": "clustering",
}
SKIP = "none"

_MOST_NAMES = 10_000_000
# The pipeline decides these for every step.
NOT_FOR_STEPS = ("transform", "missing_values", "axis")
# Several steps have these, each with its own meaning. Alone, the name means this step's.
_STEP_OF = {"rank": "svd", "k": "cluster", "center": "svd", "scale": "svd"}


def _for_page(description: str, default: Any = None, most: int = _MOST_NAMES) -> Any:
    """These change no number, so a result does not repeat them among its options."""
    return Field(default=default, max_length=most, exclude=True, description=description)


class AnalyzeOptions(InputOptions):
    exclude: list[str] = Field(
        default=[], max_length=_MOST_NAMES, description="Names of samples to leave out."
    )
    level: bool | None = Field(
        default=None,
        description="Remove each sample's overall level, such as its loading. By default yes, "
        "unless the features are few, are proportions, have mixed units (scale), or do not agree "
        "on a shift for each sample.",
    )
    order: list[str] | None = Field(
        default=None,
        max_length=_MOST_NAMES,
        description="The order of the groups, the reference first. By default, as they appear.",
    )
    svd_method: str = Field(default="lts-rsvd", description="The plugin that decomposes.")
    impute_method: str = Field(
        default="bayes-spectral", description="The plugin that fills gaps, or none."
    )
    test_method: str = Field(
        default="differential", description="The tool that compares the groups, or none."
    )
    cluster_method: str = Field(
        default="iclust-pairwise", description="The plugin that clusters the features, or none."
    )
    settings: list[str] = Field(
        default=[],
        max_length=100,
        description="Options of the steps, each as NAME=VALUE or STEP.NAME=VALUE, such as k=10 or "
        "svd.max_iterations=900. The steps are svd, impute, test and cluster.",
    )
    report: bool = Field(default=True, description="Make the page and its figures.")
    title: str = _for_page("Of the page.", "", 1000)
    command: str = _for_page("The call, for the page to quote.", "", 100_000)
    client: Client | None = Field(
        default=None,
        exclude=True,
        description="Whose syntax the page uses; by default the caller's. For r, it counts "
        "clusters from 1.",
    )
    is_log2: bool = Field(
        default=False, exclude=True, description="The values are known to be in log2 already."
    )
    input_notes: list[str] = _for_page("How the input was read, for the page.", [], 1000)
    feature_labels: list[str] | None = _for_page("What the page calls each row, such as its gene.")
    sample_labels: list[str] | None = _for_page("What the page calls each column.")

    @classmethod
    def parse(cls, given: Mapping[str, Value], owner: str) -> Self:
        """Any other option is taken for a setting, so what a step's note advises works here too."""
        own = {name: value for name, value in given.items() if name in cls.model_fields}
        options = super().parse(own, owner)
        others = [
            f"{name}={json.dumps(given[name], ensure_ascii=False)}"
            for name in sorted(given.keys() - own.keys())
            if given[name] is not None
        ]
        return options.model_copy(update={"settings": [*options.settings, *others]})

    def method_of(self, step: str) -> str:
        return str(getattr(self, f"{step}_method"))


def plugins_of_steps(
    options: AnalyzeOptions, installed: Sequence[PluginInfo]
) -> dict[str, PluginInfo]:
    """Without the steps that are skipped. A wrong name fails here, before any work."""
    found = {}
    for step, task in TASKS.items():
        choices = {info.name: info for info in installed if info.task == task}
        if step == "test":
            choices = {n: info for n, info in choices.items() if _is_test(info)}
        name, may_skip = options.method_of(step), step != "svd"
        if name in choices:
            found[step] = choices[name]
        elif not (may_skip and name == SKIP):
            listed = ", ".join([*choices, *[SKIP] * may_skip])
            field = f"{step}_method"
            raise InputError(f"`{field}` cannot be {name!r}; the choices are: {listed}", field)
    return found


def _is_test(info: PluginInfo) -> bool:
    return {"difference", "p_value", "q_value"} <= {output.name for output in info.outputs}


def options_of(info: PluginInfo) -> list[str]:
    return list(info.schema.get("properties", ()))


def settings_of_steps(
    options: AnalyzeOptions, plugins: Mapping[str, PluginInfo]
) -> dict[str, dict[str, Value]]:
    offered = {
        step: [name for name in options_of(info) if name not in NOT_FOR_STEPS]
        for step, info in plugins.items()
    }
    settings: dict[str, dict[str, Value]] = {step: {} for step in plugins}
    for setting in options.settings:
        key, is_pair, text = setting.partition("=")
        if not is_pair:
            raise InputError(f"a setting is NAME=VALUE, not {setting!r}", "settings")
        step, _, name = key.strip().rpartition(".")
        step = step or _STEP_OF.get(name, "")
        takers = [one for one in offered if name in offered[one] and step in ("", one)]
        if not takers:
            own = ", ".join(AnalyzeOptions.model_fields)
            theirs = "; ".join(f"{one}: {', '.join(names)}" for one, names in offered.items())
            raise InputError(
                f"analyze has no option {key!r}; its options are: {own}. Its steps have {theirs}",
                key,
            )
        for taker in takers:
            settings[taker][name] = _value_of(text.strip())
    return settings


def _value_of(text: str) -> Value:
    """JSON, with Python's and R's spelling of a switch; anything else is text."""
    value: Value = text.strip("'")
    with suppress(ValueError):
        value = json.loads(text.lower() if text.lower() in ("true", "false") else text)
    return value
