"""Applying a model to a few samples: by digest, and in a lane of its own."""

import grpc
import numpy as np
import psutil
import pytest

import arraywise as aw
from arraywise_proto import analysis_pb2 as pb
from arraywise_proto.analysis_pb2_grpc import AnalysisServiceStub
from arraywise_proto.arrays import write_values
from servers import BackgroundJob, eventually, running_server


@pytest.fixture(scope="module")
def small(trial_env):
    flags = ["--workers", 1, "--queue", 0, "--model-cache", 1]
    with running_server(*flags, env=trial_env) as server, aw.connect(server.address) as session:
        yield server, session


def fit_of(session, rows, seed=0):
    """Its model has 17 bytes for each row, and fills a gap with the row's mean plus 1."""
    x = np.random.default_rng(seed).normal(size=(rows, 4))
    new = np.full((rows, 1), np.nan)
    new[0] = 0
    return session.impute(x, "trial"), new, x.mean(axis=1)[1:] + 1


def calls_so_far(server, session):
    """A call is logged after its answer, so a later one marks the end."""
    before = len(server.events("call"))
    session.plugins()
    eventually(lambda: "ListPlugins" in [call["rpc"] for call in server.events("call")[before:]])
    return server.events("call")


def apply(server, fit, new, expected):
    """How each of its calls went."""
    before = len(calls_so_far(server, fit.caller))
    np.testing.assert_array_equal(fit.impute(new).completed[1:, 0], expected)
    calls = calls_so_far(server, fit.caller)[before:]
    return [(call["model"], call["code"]) for call in calls if "model" in call]


def test_a_model_is_sent_once_and_again_after_the_cache_has_dropped_it(small):
    server, session = small
    first, second = fit_of(session, 40_000), fit_of(session, 40_000, seed=1)
    assert apply(server, *first) == [("sent", "OK")]
    assert apply(server, *first) == [("named", "OK")]
    assert apply(server, *second) == [("sent", "OK")]
    assert apply(server, *first) == [("named", "NOT_FOUND"), ("sent", "OK")]


def test_a_model_larger_than_the_cache_is_always_sent(small):
    server, session = small
    large = fit_of(session, 70_000)
    assert apply(server, *large) == apply(server, *large) == [("sent", "OK")]


def test_a_model_with_a_replaced_array_is_another_model(small):
    server, session = small
    fit, new, expected = fit_of(session, 10)
    apply(server, fit, new, expected)
    fit.raw.model.arrays["grid"] = np.zeros((2, 3), np.int32)
    assert apply(server, fit, new, fit.raw.model.arrays["means"][1:]) == [("sent", "OK")]


def test_a_model_that_was_sent_cannot_be_edited_unseen(small):
    server, session = small
    fit, new, expected = fit_of(session, 10)
    means = fit.raw.model.arrays["means"] = fit.raw.model.arrays["means"].copy()
    apply(server, fit, new, expected)
    with pytest.raises(ValueError, match="read-only"):
        means += 1
    means.flags.writeable = True
    means += 1
    assert apply(server, fit, new, means[1:] + 1) == [("sent", "OK")]


def test_a_short_call_passes_a_full_queue_and_a_busy_worker(small, x):
    server, session = small
    fitted = fit_of(session, 5000)
    job = BackgroundJob(session, x, act="hang")
    with pytest.raises(aw.UnavailableError, match="full"):
        session.impute(x, "trial")
    with pytest.raises(aw.UnavailableError, match="full"):
        fitted[0].impute(np.zeros((5000, 100)))
    assert apply(server, *fitted) == [("sent", "OK")]
    assert not job.outcome.done()
    assert psutil.Process(job.pids["pid"]).nice() == min(19, psutil.Process().nice() + 10)
    session.close()


def test_any_client_can_use_the_digest_and_it_shows_damage(server, x):
    matrix = pb.Matrix()
    write_values(matrix, x, None, row_major=False)
    with grpc.insecure_channel(server.address) as channel:
        stub = AnalysisServiceStub(channel)
        model = stub.RobustSVD(pb.RobustSVDRequest(matrix=matrix, fields=["model"])).result.model

        def project(model):
            return stub.Apply(pb.ApplyRequest(matrix=matrix, method="project", model=model)).result

        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            project(pb.Model(digest="0" * 64))
        with pytest.raises(grpc.RpcError, match="characters in the digest"):
            project(pb.Model(digest="0" * 1_000_000, arrays=model.arrays))
        whole = project(model)
        assert whole.model_digest == model.digest
        for _ in range(2):
            named = project(pb.Model(digest=model.digest))
            assert [a.SerializeToString() for a in named.arrays] == [
                a.SerializeToString() for a in whole.arrays
            ]
        next(array for array in model.arrays if array.name == "center").doubles[0] += 1e-9
        with pytest.raises(grpc.RpcError, match="does not match its digest"):
            project(model)
