"""Iclust's trade-off between mean similarity and I(C;i), over temperatures and values of k."""

from typing import Annotated

from pydantic import Field

from arraywise_core import Findings
from arraywise_core.matrix import Axis
from arraywise_plugins.iclust import PairSimilarityOptions, PairwiseOptions
from arraywise_server.tasks.cluster import usable_items
from arraywise_server.tools import ToolCall

USUAL_KS = (2, 5, 10, 20)
_Count = Annotated[int, Field(ge=1)]
_Temperature = Annotated[float, Field(ge=1e-100)]


class ToolOptions(PairSimilarityOptions):
    k: _Count | list[_Count] | None = Field(
        default=None, description="Numbers of clusters. If not given: 2, 5, 10 and 20."
    )
    temperature: _Temperature | list[_Temperature] | None = Field(
        default=None,
        description="Temperatures. If not given, ten for each k, from hard clusters to none.",
    )
    axis: Axis = Field(default="rows", description="What to cluster.")


def run(call: ToolCall, options: ToolOptions) -> Findings:
    from arraywise_plugins.iclust.tradeoff import tradeoff_curve

    ks = [options.k] if isinstance(options.k, int) else options.k
    given = options.temperature
    temperatures = [given] if isinstance(given, float) else given
    shared = options.model_dump(exclude={"k", "temperature"})
    clustering = PairwiseOptions(k=max(ks) if ks else None, **shared)
    items = usable_items(call.request.matrix, clustering)
    ks = sorted(set(ks or [k for k in USUAL_KS if k < items.window.shape[0]] or [1]))
    findings = tradeoff_curve(items.matrix.values, ks, temperatures, options, call.context)
    findings.notes[:0] = items.notes
    return findings
