"""Many clients on a loopback server, with cancels, malformed messages and killed workers."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import grpc
import numpy as np
import psutil

import arraywise as aw
from arraywise_proto import analysis_pb2 as pb
from arraywise_proto.codec import SERVICE, UNARY_RPCS
from servers import RunningServer

SHARES = {
    "unary": 40,
    "stream": 20,
    "list": 4,
    "wrong option": 5,
    "deadline": 6,
    "cancel": 6,
    "garbage": 8,
    "short upload": 5,
    "too large": 4,
    "crash": 0.5,
    "hang": 0.5,
    "kill": 1,
}


@dataclass(frozen=True)
class Usage:
    server_megabytes: int
    server_descriptors: int
    worker_megabytes: int
    worker_descriptors: int


def usage(server: RunningServer) -> Usage:
    """Of the server, and of its largest worker."""
    process, workers = psutil.Process(server.process.pid), server.workers()
    return Usage(
        process.memory_info().rss // 10**6,
        process.num_fds(),
        max(worker.memory_info().rss for worker in workers) // 10**6,
        max(worker.num_fds() for worker in workers),
    )


def soak(server: RunningServer, clients: int, calls: int, seed: int = 0) -> Counter:
    """Counts (kind, outcome). A wrong answer or an unfitting status raises."""
    rng = random.Random(seed)
    kinds = [*SHARES, *rng.choices(list(SHARES), list(SHARES.values()), k=calls - len(SHARES))]
    rng.shuffle(kinds)

    def run(number: int) -> Counter:
        with aw.connect(server.address) as session, grpc.insecure_channel(server.address) as raw:
            client = _Client(server, session, raw, np.random.default_rng([seed, number]))
            return Counter((kind, client.call(kind)) for kind in kinds[number::clients])

    with ThreadPoolExecutor(clients) as threads:
        return sum(threads.map(run, range(clients)), Counter())


class _Stop(Exception):
    pass


def _stop(stage, share):
    raise _Stop


@dataclass
class _Client:
    server: RunningServer
    session: object
    raw: grpc.Channel
    rng: np.random.Generator

    def call(self, kind: str) -> str:
        allowed = {
            "wrong option": aw.InputError,
            "deadline": aw.DeadlineError,
            "hang": aw.DeadlineError,
            "cancel": _Stop,
            "crash": aw.PluginError,
        }.get(kind, ())
        try:
            return getattr(self, f"_{kind.replace(' ', '_')}")() or "correct"
        except allowed as error:
            return "cancelled" if kind == "cancel" else type(error).__name__
        except aw.PluginError as error:
            if "signal 9" not in str(error):
                raise
            return "its worker was killed"

    def _impute(self, rows, **options):
        x = self.rng.normal(size=(self.rng.integers(rows // 2, rows), 12))
        gaps = self.rng.random(x.shape) < 0.05
        gaps[:, :2] = gaps[0] = False
        x[gaps] = np.nan
        given = np.asfortranarray(x) if self.rng.random() < 0.5 else x
        result = self.session.impute(given, "trial", **{"timeout": 120, **options})
        expected = np.where(gaps, np.nanmean(x, axis=1, keepdims=True), x)
        np.testing.assert_array_equal(result.completed, expected)

    def _unary(self):
        self._impute(60)

    def _stream(self):
        self._impute(16_000)

    def _list(self):
        assert "trial" in [plugin.name for plugin in self.session.plugins()]

    def _wrong_option(self):
        self._impute(self.rng.choice([60, 16_000]), colour="red")
        raise AssertionError("a wrong option was accepted")

    def _deadline(self):
        self._impute(self.rng.choice([60, 16_000]), timeout=self.rng.uniform(0.001, 0.15))

    def _cancel(self):
        self._impute(60, act="work", seconds=30, progress=_stop)

    def _crash(self):
        self._impute(60, act="crash")

    def _hang(self):
        self._impute(60, act="hang", timeout=0.5)

    def _kill(self):
        workers = self.server.workers()
        with suppress(psutil.NoSuchProcess):
            if workers:
                workers[self.rng.integers(len(workers))].kill()
        time.sleep(0.01)
        self._unary()

    def _garbage(self):
        rpc = self.rng.choice([*UNARY_RPCS.values(), "Run"])
        return self._refused(rpc, [self.rng.bytes(self.rng.integers(200))], "INVALID_ARGUMENT")

    def _short_upload(self):
        chunk = pb.RunRequest(chunk=bytes(int(self.rng.integers(8000)))).SerializeToString()
        return self._refused("Run", [_header(100, 10), chunk], "INVALID_ARGUMENT")

    def _too_large(self):
        return self._refused("Run", [_header(2**31, 2**31)], "RESOURCE_EXHAUSTED")

    def _refused(self, rpc, messages, code):
        call = self.raw.stream_stream(f"/{SERVICE}/{rpc}")(iter(messages), timeout=120)
        with suppress(grpc.RpcError):
            list(call)
        assert call.code().name == code or "signal 9" in call.details(), call
        return call.code().name


def _header(rows: int, columns: int) -> bytes:
    request = pb.ImputeRequest(matrix=pb.Matrix(rows=rows, columns=columns), method="trial")
    return pb.RunRequest(header=pb.RunHeader(impute=request)).SerializeToString()
