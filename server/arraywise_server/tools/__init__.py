"""Analyses that are not plugins, such as mutual information. Every client calls them by name.

Each public module here is one tool, under the module's name, and its docstring is the tool's help.
It has a class `ToolOptions` and a function `run(call: ToolCall, options) -> Findings`, whose arrays
run over the caller's own rows and columns. Like a plugin, it leaves heavy imports to `run`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from arraywise_core.calls import PluginInfo, Request, Result
from arraywise_core.context import Context
from arraywise_core.errors import InputError
from arraywise_server.registry import Registry, summary_of


@dataclass(frozen=True)
class ToolCall:
    request: Request
    context: Context
    registry: Registry
    run: Callable[[Request], Result]
    """Runs another request through the engine."""


def tool_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]


def find_tool(name: str) -> ModuleType:
    if name not in tool_names():
        choices = ", ".join(tool_names())
        raise InputError(f"there is no tool {name!r}; the choices are: {choices}", "method")
    return importlib.import_module(f"{__name__}.{name}")


def describe_tools() -> list[PluginInfo]:
    tools = {name: find_tool(name) for name in tool_names()}
    return [
        PluginInfo(
            name, "tool", summary_of(tool), tool.ToolOptions.model_json_schema(), "arraywise"
        )
        for name, tool in tools.items()
    ]
