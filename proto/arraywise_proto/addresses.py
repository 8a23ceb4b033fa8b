"""HOST:PORT, as both ends of a connection read it."""

import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

from arraywise_core.errors import InputError

DEFAULT_ADDRESS = "127.0.0.1:50051"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, field: str) -> "Address":
        try:
            parts = urlsplit(f"//{text}")
            if (
                parts.netloc == text
                and "@" not in text
                and parts.hostname
                and parts.port is not None
            ):
                return cls(parts.hostname, parts.port)
        except ValueError:
            pass
        raise InputError(
            f"{field} must be HOST:PORT, such as {DEFAULT_ADDRESS}, not {text!r}", field
        )

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"
