"""Turns an error into one line and an exit code."""

import click

from arraywise_core import errors

FAILED = 1
BAD_INPUT = 2  # what click gives for a wrong flag
SERVER_REFUSED = 3
TIMED_OUT = 4
INTERRUPTED = 130  # 128 + SIGINT, as shells report it

# The first match counts.
_EXIT_CODES: tuple[tuple[type[BaseException], int], ...] = (
    (errors.InputError, BAD_INPUT),
    (errors.UnavailableError, SERVER_REFUSED),
    (errors.AuthenticationError, SERVER_REFUSED),
    (errors.DeadlineError, TIMED_OUT),
    (errors.ArraywiseError, FAILED),
    (OSError, FAILED),
    (MemoryError, FAILED),
    (KeyboardInterrupt, INTERRUPTED),
)


class _Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]


def as_failure(error: BaseException) -> click.ClickException | None:
    """None for an error that is a bug, whose traceback should be seen."""
    for kind, exit_code in _EXIT_CODES:
        if isinstance(error, kind):
            return _Failure(_message_of(error), exit_code)
    return None


def _message_of(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
