"""Whose spelling of options this process uses: Python's, unless it is the command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from arraywise_core.calls import Client
from arraywise_core.spelling import spelled_option

_clients: list[Client] = ["python"]


def current_client() -> Client:
    return _clients[-1]


@contextmanager
def speaking_for(client: Client) -> Iterator[None]:
    _clients.append(client)
    try:
        yield
    finally:
        _clients.pop()


def option(name: str, value: Any = ...) -> str:
    """Name an option in a message, alone or set to a value."""
    return spelled_option(current_client(), name, value)
