"""The built-in plugins on a real scheduler with two worker processes."""

import os
import signal
import time
import uuid

import numpy as np
import pytest

import arraywise as aw
from arraywise.embedded import EmbeddedSession
from arraywise_core import Imputation, Imputer, Matrix
from arraywise_engine.engine import Engine
from arraywise_engine.registry import Registry
from planted import planted
from servers import running_server

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
zarr = pytest.importorskip("zarr")


@pytest.fixture(scope="module")
def cluster():
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **settings) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def x():
    x = planted(rows=3000, columns=30)[0]
    x[3], x[8] = np.nan, 2.0
    return x


def assert_same(spread, local):
    assert spread.fields == local.fields
    for name, array in local.raw.arrays.items():
        found = np.asarray(spread.raw.arrays[name].values)
        if array.values.dtype.kind == "f":
            np.testing.assert_allclose(found, array.values, rtol=1e-6, atol=1e-6, err_msg=name)
        else:
            np.testing.assert_array_equal(found, array.values, err_msg=name)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **where: aw.impute(x, **where),
        lambda x, **where: aw.robust_svd(x, **where),
        lambda x, **where: aw.cluster(x[:900], k=3, **where),
        lambda x, **where: aw.cluster(x, k=6, exact_items=100, **where),
        lambda x, **where: aw.cluster(x[:60], k=3, method="iclust-triplet", **where),
        lambda x, **where: aw.tool(x[:1500], "mutual_information", **where),
    ],
    ids=["impute", "svd", "pairwise", "candidates", "triplet", "information"],
)
def test_results_match_local_ones(cluster, x, call):
    assert_same(call(x, dask=cluster), call(x))


def test_zarr_in_gives_lazy_results(cluster, x, tmp_path):
    raw = np.exp2(x + np.linspace(10, 25, len(x))[:, None]).astype(np.float32)
    stored = zarr.create_array(tmp_path / "x.zarr", data=raw, chunks=(700, 20))
    result, local = aw.impute(stored, dask=cluster), aw.impute(raw)
    assert isinstance(result.completed, da.Array)
    assert isinstance(result.sd, da.Array)
    with cluster.as_current():
        assert_same(result, local)
        np.testing.assert_allclose(result.draws(1)[0], local.draws(1)[0], rtol=1e-6)


def test_dask_array_uses_the_current_client(cluster, x):
    with cluster.as_current():
        result = aw.robust_svd(da.from_array(x, chunks=(1000, 10)).persist(), rank=3)
        assert isinstance(result.fitted, da.Array)
        assert_same(result, aw.robust_svd(x, rank=3))


@pytest.mark.parametrize("center", ["column", "grand"])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose], ids=["tall", "wide"])
def test_lazy_svd_matches_for_each_centre_and_shape(cluster, x, center, turn):
    with cluster.as_current():
        result = aw.robust_svd(da.from_array(turn(x), chunks=1000), rank=3, center=center)
        assert_same(result, aw.robust_svd(turn(x), rank=3, center=center))


@pytest.mark.parametrize("turn", [np.asarray, np.transpose], ids=["tall", "wide"])
def test_lazy_svd_matches_with_groups_and_both_centres(cluster, x, turn):
    y = turn(x[10:400])
    options = {"rank": 2, "center": "both", "groups": [f"g{j % 3}" for j in range(y.shape[1])]}
    with cluster.as_current():
        assert_same(aw.robust_svd(da.from_array(y), **options), aw.robust_svd(y, **options))


def test_the_factor_form_matches_on_a_lazy_matrix_with_a_wild_cell(cluster, x):
    wild = x[10:400].copy()
    wild[5, 5] = 1e12
    with cluster.as_current():
        assert_same(aw.impute(da.from_array(wild), rank=3), aw.impute(wild, rank=3))


def test_a_censored_panel_matches_on_a_lazy_matrix(cluster, x):
    values = np.where(x[10:100] < -1, np.nan, x[10:100])
    values *= 10 ** np.random.default_rng(0).uniform(-2, 4, (90, 1))
    with cluster.as_current():
        assert_same(aw.impute(da.from_array(values)), aw.impute(values))


def logged_source(x, folder, rows, seconds=0):
    """Leaves a file in `folder` each time that a chunk is read."""

    def read(chunk):
        (folder / uuid.uuid4().hex).touch()
        time.sleep(seconds)
        return chunk

    return da.from_array(x, chunks=(rows, -1)).map_blocks(read, meta=x[:0])


@pytest.mark.parametrize(("call", "field"), [(aw.impute, "completed"), (aw.robust_svd, "cleaned")])
def test_a_lazy_source_is_read_once(cluster, x, tmp_path, call, field):
    source = logged_source(x, tmp_path, 700)
    with cluster.as_current():
        getattr(call(source), field).compute()
    assert len(list(tmp_path.iterdir())) == source.npartitions


def test_a_timeout_stops_the_reading_of_a_lazy_source(cluster, x, tmp_path):
    source = logged_source(x, tmp_path, 10, seconds=0.1)
    with pytest.raises(aw.DeadlineError):
        aw.impute(source, dask=cluster, timeout=0.5)
    while any(cluster.processing().values()):
        time.sleep(0.1)
    assert len(list(tmp_path.iterdir())) < source.npartitions


def test_dask_array_without_a_cluster_is_read_into_memory(x):
    assert_same(aw.impute(da.from_array(x[:100])), aw.impute(x[:100]))


def test_input_rules_hold_for_lazy_arrays(cluster, x):
    bad = x.copy()
    bad[2500, 4] = np.inf
    with pytest.raises(aw.InputError, match=r"row 2501 .* column 5 .* \+Inf"):
        aw.impute(da.from_array(bad, chunks=1000), dask=cluster)


def test_a_simple_plugin_gets_a_plain_array(cluster, x):
    class Zeros(Imputer):
        name = "zeros"

        def impute(self, matrix, options, context):
            assert type(matrix.values) is np.ndarray
            return Imputation(np.zeros(matrix.shape))

    session = EmbeddedSession(Engine(Registry([Zeros()])))
    result = session.impute(da.from_array(x[10:]), "zeros", dask=cluster)
    np.testing.assert_array_equal(result.completed, np.nan_to_num(x[10:]))


def context_on(cluster, check=lambda: None):
    from arraywise_engine.dask.executor import DaskExecutor

    return DaskExecutor(cluster).context(0, print, check)


def test_blocks_stay_on_their_workers(cluster, x):
    with context_on(cluster) as context:
        blocks = context.row_blocks(Matrix(x))
        homes = [
            blocks.map(lambda block: (os.getpid(), block.values.ctypes.data)) for _ in range(4)
        ]
    assert len({pid for pid, _ in homes[0]}) == 2
    assert all(home == homes[0] for home in homes)


def test_a_lazy_matrix_that_one_worker_holds_is_shared_evenly(cluster, x):
    first = min(cluster.scheduler_info()["workers"])
    lopsided = cluster.persist(da.from_array(np.vstack([x, x]), chunks=-1) + 0, workers=first)
    with context_on(cluster) as context:
        pids = context.row_blocks(Matrix(lopsided)).map(lambda block: os.getpid())
    assert [pids.count(pid) for pid in set(pids)] == [len(pids) // 2] * 2


def test_each_pass_gets_its_own_large_arguments(cluster, x):
    with context_on(cluster) as context:
        blocks = context.row_blocks(Matrix(x))
        for value in range(3):
            found = blocks.map(lambda block, shared: shared[0], np.full(100_000, value))
            assert set(found) == {value}


def test_blocks_get_only_their_own_rows_of_assigned_arrays(cluster, x):
    with context_on(cluster) as context:
        blocks = context.row_blocks(Matrix(x), most_rows=400)
        blocks.assign(number=np.arange(len(x)))
        blocks.assign(other=x[:, 0])
        for rows, numbers in blocks.map(lambda block: (block.rows, block.state["number"])):
            assert 0 < len(numbers) <= 400
            np.testing.assert_array_equal(numbers, np.arange(len(x))[rows])


def test_cancelling_stops_further_tasks(cluster, tmp_path):
    def slow(number, folder):
        (folder / str(number)).touch()
        time.sleep(0.2)

    def cancel_once_started():
        if any(tmp_path.iterdir()):
            raise aw.CancelledError("enough")

    with pytest.raises(aw.CancelledError), context_on(cluster, cancel_once_started) as context:
        context.map(slow, range(200), tmp_path)
    while any(cluster.processing().values()):
        time.sleep(0.1)
    assert len(list(tmp_path.iterdir())) <= 4 * context.threads


def test_server_runs_jobs_on_the_cluster(cluster, x):
    with (
        running_server("--dask", cluster.scheduler.address) as server,
        aw.connect(server.address) as client,
        distributed.get_task_stream(cluster) as tasks,
    ):
        assert_same(client.robust_svd(x, rank=3), aw.robust_svd(x, rank=3))
    assert len({task["worker"] for task in tasks.data}) == 2


def test_a_killed_worker_does_not_lose_the_job(cluster, x):
    reports, victim = [], min(cluster.run(os.getpid).values())

    def kill_midway(stage, share):
        reports.append(stage)
        if len(reports) == 2:
            os.kill(victim, signal.SIGKILL)

    result = aw.robust_svd(x, dask=cluster, progress=kill_midway)
    assert victim not in cluster.run(os.getpid).values()
    assert_same(result, aw.robust_svd(x))
