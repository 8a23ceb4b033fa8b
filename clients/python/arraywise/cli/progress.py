"""A progress bar on a terminal, and the word that kernels are being compiled."""

import logging
import shutil
import sys
import threading
import time
from typing import Self

import click

_BAR_WIDTH = 24
_SECONDS_BETWEEN_DRAWS = 0.1
_ERASE_LINE = "\r\033[K"


class ProgressLine(logging.Handler):
    """Call it as `progress(stage, share)`. All of it goes to standard error."""

    def __init__(self, quiet: bool = False) -> None:
        super().__init__()
        self._quiet = quiet
        self._is_live = not quiet and sys.stderr.isatty()
        self._drawing = threading.Lock()
        self._stage: str | None = None
        self._drawn_at = 0.0
        self._log = logging.getLogger("arraywise.compile")

    def __enter__(self) -> Self:
        self._log.setLevel(logging.INFO)
        self._log.addHandler(self)
        return self

    def __exit__(self, *error: object) -> None:
        self._log.removeHandler(self)
        self.clear()

    def __call__(self, stage: str, share: float) -> None:
        now = time.monotonic()
        is_fresh = stage == self._stage and now - self._drawn_at < _SECONDS_BETWEEN_DRAWS
        if not self._is_live or is_fresh:
            return
        share = min(share, 1.0) if share > 0 else 0.0
        bar = ("#" * round(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
        line = f"[{bar}] {share:4.0%} {printable(stage)}"[: shutil.get_terminal_size().columns - 1]
        with self._drawing:
            self._stage, self._drawn_at = stage, now
            click.echo(_ERASE_LINE + line, nl=False, err=True)

    def clear(self) -> None:
        with self._drawing:
            if self._stage is not None:
                click.echo(_ERASE_LINE, nl=False, err=True)
            self._stage = None

    def emit(self, record: logging.LogRecord) -> None:
        if not self._quiet:
            self.clear()
            click.echo(record.getMessage(), err=True)


def printable(text: str) -> str:
    """Keep the control characters in a name from acting on the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
