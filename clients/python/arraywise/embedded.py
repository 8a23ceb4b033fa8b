"""The session that runs the engine in this process. Its methods are the package's functions."""

import time
from functools import cached_property

from arraywise.session import Session
from arraywise_core.calls import PluginInfo, Progress, Request, Result
from arraywise_core.errors import DeadlineError
from arraywise_server.engine import Engine


class EmbeddedSession(Session):
    def __init__(self, engine: Engine | None = None) -> None:
        self._given_engine = engine

    @cached_property
    def engine(self) -> Engine:
        return self._given_engine or Engine()

    def send(self, request: Request, timeout: float | None, progress: Progress | None) -> Result:
        started = time.monotonic()

        def check_deadline() -> None:
            if timeout is not None and time.monotonic() - started > timeout:
                raise DeadlineError(f"the call did not finish within {timeout:g} s")

        return self.engine.run(request, progress or (lambda stage, share: None), check_deadline)

    def describe(self, timeout: float | None = None) -> list[PluginInfo]:
        return self.engine.describe()


default_session = EmbeddedSession()

cluster = default_session.cluster
compare = default_session.compare
error_curves = default_session.error_curves
impute = default_session.impute
load_model = default_session.load_model
mutual_information = default_session.mutual_information
plugins = default_session.plugins
robust_svd = default_session.robust_svd
screen = default_session.screen
tool = default_session.tool
