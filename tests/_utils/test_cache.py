import errno
import os
import stat
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from fasbook._utils.cache import (
    cached,
    compute_file_digest,
    concatenate_on_disk,
    get_cache_directory,
    get_or_compute,
    get_or_compute_array,
    is_cached,
    release_pages,
)
from fasbook._utils.files import atomic_write
from fasbook._utils.parallel import compute_cached_rows
from fasbook._utils.validation import FasbookError
from fasbook.features import lbp


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FASBOOK_CACHE", str(directory))
    return directory


def list_entries():
    return [path for path in get_cache_directory().rglob("*") if path.is_file()]


def test_cached_function_runs_once_per_argument(capsys):
    @cached
    def double_value(value):
        print(value, end=" ")
        return 2 * value

    assert [double_value(1), double_value(1), double_value(2)] == [2, 2, 4]
    assert capsys.readouterr().out == "1 2 "


@pytest.mark.parametrize("is_array", [False, True])
def test_concurrent_requests_compute_an_entry_once(is_array):
    calls = []

    def compute():
        calls.append(time.sleep(0.2))
        return [np.ones((1, 1))]

    def request_entry(_):
        return get_or_compute_array("aa", 1, compute) if is_array else get_or_compute("aa", compute)

    with ThreadPoolExecutor(3) as pool:
        assert np.sum(list(pool.map(request_entry, range(3)))) == 3
    assert len(calls) == len(list_entries()) == 1


def test_entry_is_stored_on_a_file_system_without_locks(monkeypatch):
    def refuse_lock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse_lock)
    assert get_or_compute("aa", lambda: 1) == get_or_compute("aa", lambda: 2) == 1


def test_rejected_and_unpicklable_results_are_returned_and_not_stored():
    lock = threading.Lock()
    assert get_or_compute("aa", lambda: lock) is lock
    assert get_or_compute("bb", lambda: "failure", should_store=lambda _: False) == "failure"
    assert not list_entries()


def test_interrupted_entry_is_not_served():
    def generate_then_interrupt():
        yield np.ones((2, 3))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        get_or_compute_array("aa", 4, generate_then_interrupt)
    rows = get_or_compute_array("aa", 4, lambda: [np.zeros((2, 3)), np.full((2, 3), 7.0)])
    assert rows[:, 0].tolist() == [0, 0, 7, 7]


@pytest.mark.parametrize("size", [0, 20, 200])
def test_truncated_entries_are_recomputed(size):
    for value in (1, 2):
        array = np.full((50, 2), value)
        assert np.array_equal(get_or_compute("aa", array.copy), array)
        assert np.array_equal(get_or_compute_array("bb", 50, lambda a=array: [a]), array)
        for path in list_entries():
            os.truncate(path, size)


def test_least_recently_used_entries_are_evicted(monkeypatch):
    monkeypatch.setenv("FASBOOK_CACHE_GB", "0.00001")  # 10 kB
    for index, key in enumerate(["aa", "bb", "cc"]):
        get_or_compute(key, lambda: bytes(2500))
        os.utime(next(path for path in list_entries() if path.name == key), (index, index))
    get_or_compute("aa", bytes)
    get_or_compute("dd", lambda: bytes(2500))
    assert [is_cached(key) for key in ("aa", "bb", "cc", "dd")] == [True, False, True, True]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_entries_are_private_and_shared_directory_is_refused(cache_directory):
    cache_directory.chmod(0o755)
    get_or_compute("aa", lambda: 1)
    get_or_compute_array("bb", 1, lambda: [np.ones((1, 1))])
    assert [stat.S_IMODE(path.stat().st_mode) for path in list_entries()] == [0o600, 0o600]
    cache_directory.chmod(0o777)
    with pytest.raises(FasbookError, match="Other users can write"):
        get_or_compute("aa", lambda: 1)


def test_cached_rows_depend_on_images_and_arguments():
    images = np.random.default_rng(0).integers(256, size=(300, 32, 32, 3), dtype=np.uint8)
    for color in ("rgb", "hsv"):
        rows = compute_cached_rows(lbp, images, 8, 1, color)
        assert np.array_equal(rows, lbp(images, 8, 1, color))
    images[299, 5, 5] ^= 128
    assert np.array_equal(compute_cached_rows(lbp, images, 8, 1, "rgb"), lbp(images, 8, 1, "rgb"))


@pytest.mark.parametrize("row_count", [0, 3])
def test_concatenate_on_disk_leaves_no_file(row_count):
    expected = np.arange(2.0 * row_count).reshape(-1, 2)
    assert np.array_equal(concatenate_on_disk(row_count, [expected[:1], expected[1:]]), expected)
    assert not list_entries()


@pytest.mark.parametrize("size", [100, 5_000_000])
@pytest.mark.parametrize("age_seconds", [0, 60])
def test_file_digest_changes_with_content_at_equal_size_and_mtime(
    tmp_path, monkeypatch, size, age_seconds
):
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9 + age_seconds)
    path = tmp_path / "clip.mp4"
    path.write_bytes(bytes(size))
    before, status = compute_file_digest(path), path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # until the file system's clock advances
        path.write_bytes(b"x" + bytes(size - 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert compute_file_digest(path) != before


def test_failed_write_keeps_previous_file(tmp_path):
    path = tmp_path / "model"
    path.write_text("valid")
    with pytest.raises(OSError, match="full"), atomic_write(path) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError("disk full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model", "valid")]


@pytest.mark.skipif(sys.platform != "linux", reason="resident size is defined by the system")
def test_release_pages_reduces_resident_size():
    rows = get_or_compute_array("aa", 64, lambda: [np.ones((64, 2**20), np.uint8)])
    assert rows.all()
    before = psutil.Process().memory_info().rss
    release_pages(rows[3:5])
    assert before - psutil.Process().memory_info().rss > 2**25
    assert rows.all()


def test_release_pages_keeps_changes_to_copy_on_write_map(tmp_path):
    np.save(tmp_path / "zeros.npy", np.zeros(2**16))
    array = np.load(tmp_path / "zeros.npy", mmap_mode="c")
    array += 1
    release_pages(array)
    assert array.all()
