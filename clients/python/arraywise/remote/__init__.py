"""Clients of an arraywise server: the same calls as the embedded ones, with the same results."""

from arraywise.remote.asynchronous import AsyncSession, connect_async
from arraywise.remote.blocking import RemoteSession, connect

__all__ = ["AsyncSession", "RemoteSession", "connect", "connect_async"]
