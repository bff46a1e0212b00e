import socket

import psutil
import pytest
from made_up import clinics
from sklearn.ensemble import RandomForestClassifier

import sitefold as sf
from sitefold.validation import workers


def run(**options):
    study = sf.Study(clinics(sites=12, size=30), outcome="y", site="site")
    return sf.validate(study, "rcs(age, 3) + marker + stage", **options)


def assert_same(first, second):
    assert first.predictions.equals(second.predictions)
    assert first.summary.equals(second.summary)
    assert first.model.equation == second.model.equation


def test_threads_give_the_same_numbers_as_one_core():
    options = {"model": ["random-intercept", "lasso"], "bootstrap": 20, "impute": "simple"}
    one, three = run(jobs=1, **options), run(jobs=3, **options)
    assert_same(one, three)
    assert one.tables["optimism"].equals(three.tables["optimism"])


def test_processes_give_the_same_numbers_as_one_core():
    options = {
        "model": ["random-intercept", RandomForestClassifier(3)],
        "tune": {"max_depth": [1, 3]},
        "folds": 4,
    }
    assert_same(run(jobs=1, **options), run(jobs=2, **options))


def test_progress_counts_the_folds():
    seen = []
    run(progress=lambda *step: seen.append(step))
    assert [step[1:] for step in seen if step[0] == "Folds"] == [(done, 12) for done in range(1, 13)]


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_numbers():
    from distributed import Client, LocalCluster

    options = {
        "model": ["random-intercept", "ridge"],
        "target": "new-patient",
        "folds": 10,
        "repeats": 6,
        "impute": "simple",
    }
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        nanny = cluster.workers[0]
        doomed = nanny.worker_address

        def end_a_worker(stage, done, total):
            if stage == "Folds" and done == 5:
                psutil.Process(nanny.pid).terminate()

        found = run(scheduler=cluster.scheduler_address, progress=end_a_worker, **options)
        assert doomed not in client.nthreads()
    assert_same(found, run(**options))


@pytest.fixture
def queued():
    from distributed import LocalCluster

    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        yield cluster


def test_queued_workers_are_waited_for_and_the_first_gets_the_work(queued):
    from distributed import get_worker

    def start_a_worker(stage, done, total):
        if stage == "Waiting for a Dask worker":
            queued.scale(1)

    where = workers.Workers(scheduler=queued.scheduler_address, progress=start_a_worker)
    found = workers.run_all(lambda base, item: (base + item, get_worker().name), 10, [1, 2], where, stage="")
    assert found == [(11, 0), (12, 0)]


def test_a_cluster_that_gets_no_worker_is_named(queued, monkeypatch):
    monkeypatch.setattr(workers, "QUEUE_SECONDS", 1)
    with pytest.raises(sf.InputError, match="no free worker"):
        run(scheduler=queued.scheduler_address)


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(sf.InputError, match=f"No Dask scheduler answers at '{address}'"):
            run(scheduler=address)
