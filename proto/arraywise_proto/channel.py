"""What both ends of a connection agree on."""

from arraywise_core.errors import InputError

TRANSPORT_OPTIONS = (
    # Pings find a peer that vanished without closing, and keep proxies from dropping a long call.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Left to itself, gRPC widens the window until tens of megabytes wait for a busy reader.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 8 << 20),
    ("grpc.http2.max_frame_size", 4 << 20),
)


def checked_token(token: str | None) -> str | None:
    """Without the line break that a file or a secret store leaves at its end."""
    if token is None:
        return None
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InputError("the token must be printable ASCII, and not empty", "token")
    return token
