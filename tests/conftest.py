import os
from pathlib import Path

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under xdist, keep tests that share a fixture on one worker, and start the slow ones first."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        return
    slow_paths = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: ("smoke_run" not in item.fixturenames, item.path not in slow_paths))
    for item in items:
        name = "smoke_run" if "smoke_run" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(name))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Set ``FASBOOK_CACHE`` to a temporary directory, to isolate tests from the user's cache."""
    directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share one cache
        directory = directory.parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FASBOOK_CACHE", str(directory / "cache"))
        yield


@pytest.fixture(scope="session")
def shared_directory():
    """The directory of real photographs and reference values, which may not be redistributed."""
    default = Path(__file__).parents[2] / "shared"
    directory = Path(os.environ.get("FASBOOK_SHARED", default))
    if not directory.is_dir():
        pytest.skip("the reference data are absent; set FASBOOK_SHARED to their directory")
    return directory.resolve()


@pytest.fixture(scope="session")
def sample(private_cache):
    """The tiny synthetic dataset: nine subjects, with every class and camera in every split."""
    from fasbook.experiments.datasets import load_sample_dataset

    return load_sample_dataset(tiny=True)


@pytest.fixture(scope="session")
def smoke_run(sample, tmp_path_factory):
    """One run of every chapter, on the sample given as if it were a user's data."""
    from fasbook.book.runner import run_book

    return run_book(out=tmp_path_factory.mktemp("run"), preset="smoke", data=sample.root)
