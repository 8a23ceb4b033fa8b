"""The built-in tools that belong to no one method. Each leaves heavy imports to its `run`."""

from arraywise_core import Plugin, hookimpl
from arraywise_plugins.tools.cluster_markers import ClusterMarkers
from arraywise_plugins.tools.compare import Compare
from arraywise_plugins.tools.discriminate import Discriminate
from arraywise_plugins.tools.error_curves import ErrorCurves
from arraywise_plugins.tools.sample_columns import SampleColumns
from arraywise_plugins.tools.screen import Screen


@hookimpl
def arraywise_plugins() -> list[Plugin]:
    return [ClusterMarkers(), Compare(), Discriminate(), ErrorCurves(), SampleColumns(), Screen()]
