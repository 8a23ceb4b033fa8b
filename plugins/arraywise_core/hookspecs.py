"""The pluggy hook that a module in the entry-point group "arraywise" implements."""

from collections.abc import Iterable

import pluggy

from arraywise_core.plugin import Plugin

PROJECT = "arraywise"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def arraywise_plugins() -> Iterable[Plugin]:
    """Return this module's plugins. Leave heavy imports to the methods that run them."""
    raise NotImplementedError
