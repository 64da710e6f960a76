"""Work on a real Dask cluster of worker processes, on the loopback interface."""

import os
import socket
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fasbook._utils import parallel
from fasbook._utils.validation import FasbookError
from fasbook.data import CropConfig, faces
from fasbook.experiments import Experiment, evaluate_protocols
from fasbook.features import lbp
from fasbook.models import make_settings

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow

SETTINGS = make_settings("smoke", finder="frame", methods="lbp-rf")


@pytest.fixture(scope="module")
def scheduler():
    """The address of a cluster whose worker runs under a nanny, as `dask worker` does."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def use_empty_cache(sample, monkeypatch, tmp_path):
    return lambda: monkeypatch.setenv("FASBOOK_CACHE", str(tmp_path / "cache"))


def raise_if_called(*args, **kwargs):
    raise AssertionError("This call must run on a worker.")


def make_estimator(on_fit):
    """Return an estimator that calls ``on_fit``. A local class is pickled by value."""

    class Estimator:
        def fit(self, images, y):
            on_fit()
            return self

        def decision_function(self, images):
            return images.std(axis=(1, 2, 3))

    return Estimator()


def test_folds_on_workers_give_the_local_results(sample, scheduler, use_empty_cache, monkeypatch):
    splits = sample.manifest["split"].replace({"train": "test", "test": "train"})
    folds = [sample, replace(sample, protocol="2", manifest=sample.manifest.assign(split=splits))]
    expected = evaluate_protocols(Experiment(sample, SETTINGS), folds=folds)
    use_empty_cache()
    monkeypatch.setattr(Experiment, "train", raise_if_called)
    experiment = Experiment(sample, replace(SETTINGS, scheduler=scheduler))
    pd.testing.assert_frame_equal(evaluate_protocols(experiment, folds=folds), expected)


def test_training_with_a_scheduler_gives_the_local_model(sample, scheduler, use_empty_cache):
    expected = Experiment(sample, SETTINGS).train("lbp-rf")
    use_empty_cache()
    detector = Experiment(sample, SETTINGS).train("lbp-rf", scheduler=scheduler)
    images = Experiment(sample, SETTINGS).faces("test", detector.crop).images
    assert detector.threshold == expected.threshold
    np.testing.assert_array_equal(detector.score_crops(images), expected.score_crops(images))


def test_distributed_feature_rows_preserve_order(scheduler, use_empty_cache):
    images = np.random.default_rng(0).integers(0, 256, (200, 32, 32, 3), dtype=np.uint8)
    use_empty_cache()
    rows = parallel.compute_cached_rows(lbp, images, 8, 1, "rgb", scheduler=scheduler)
    np.testing.assert_array_equal(rows, lbp(images, 8, 1, "rgb"))
    assert parallel.parallel_map(lambda _: os.getpid(), [0], scheduler=scheduler) != [os.getpid()]


def test_networks_on_workers_use_all_cores(sample, scheduler, tmp_path):
    def write_thread_count():
        import torch

        (tmp_path / "thread_count").write_text(str(torch.get_num_threads()))

    experiment = Experiment(sample, replace(SETTINGS, scheduler=scheduler))
    evaluate_protocols(experiment, make_estimator(write_thread_count))
    assert int((tmp_path / "thread_count").read_text()) == parallel.get_thread_count(-1)


@pytest.mark.parametrize("error_type", [FasbookError, ZeroDivisionError])
def test_worker_errors_propagate_to_caller(sample, scheduler, error_type):
    client_pid = os.getpid()

    def raise_on_worker():
        if os.getpid() != client_pid:
            raise error_type("raised on the worker")

    experiment = Experiment(sample, replace(SETTINGS, scheduler=scheduler))
    with pytest.raises(error_type, match="raised on the worker"):
        evaluate_protocols(experiment, make_estimator(raise_on_worker))


def test_worker_error_is_logged_with_its_method(sample, scheduler):
    def raise_error():
        raise FasbookError("no weights")

    experiment, skipped = Experiment(sample, replace(SETTINGS, scheduler=scheduler)), []
    methods = {"failing": make_estimator(raise_error), "lbp-rf": "lbp-rf"}
    assert set(evaluate_protocols(experiment, methods, skipped=skipped)["method"]) == {"lbp-rf"}
    assert [(test.method, test.reason) for test in skipped] == [("failing", "no weights")]


def test_worker_that_cannot_read_the_data_raises(sample, scheduler, use_empty_cache, monkeypatch):
    use_empty_cache()
    monkeypatch.setattr(faces, "compute_file_digest", lambda path: "the client's digest")
    with pytest.raises(FasbookError, match="A worker cannot read"):
        faces.crop_faces(sample.manifest[:2], CropConfig("frame", 32), scheduler=scheduler)


def test_worker_code_mismatch_raises(scheduler, monkeypatch):
    monkeypatch.setattr(parallel, "_hash_package_source", lambda: "another version")
    with pytest.raises(FasbookError, match="other versions of fasbook"):
        parallel.parallel_map(abs, [1], scheduler=scheduler)


def test_worker_without_the_cache_raises(scheduler, use_empty_cache, tmp_path):
    def delete_marker(index):
        next((tmp_path / "cache").glob(".cluster-*")).rename(tmp_path / "marker")

    use_empty_cache()
    with pytest.raises(FasbookError, match="cannot see the cache"):
        parallel.parallel_map(
            lambda index: index or delete_marker(index), range(20), scheduler=scheduler
        )


def test_task_of_a_killed_worker_is_rerun(scheduler, tmp_path):
    def square_or_exit(number):
        if number == 2 and not (tmp_path / "exited").exists():
            (tmp_path / "exited").touch()
            os._exit(1)
        return number**2

    assert parallel.parallel_map(square_or_exit, range(5), scheduler=scheduler) == [0, 1, 4, 9, 16]
    assert (tmp_path / "exited").exists()


def test_closed_port_raises(monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as closed_socket:  # bound, so that no other process can listen there
        closed_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed_socket.getsockname()[1]}"
        with pytest.raises(FasbookError, match="No Dask scheduler answers"):
            parallel.parallel_map(abs, [1], scheduler=address)
