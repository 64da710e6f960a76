"""A private, size-limited disk cache. Keys come from `fasbook._utils.hashing`."""

import hashlib
import mmap
import os
import pickle
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, wraps
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import cloudpickle
import numpy as np
import platformdirs

from fasbook._utils.files import atomic_write
from fasbook._utils.hashing import compute_digest, get_memory_map
from fasbook._utils.validation import FasbookError

_DEFAULT_LIMIT_GB = "20"
_MAX_REHASHED_BYTES = 2**22
_TIMESTAMP_SECONDS = 2  # the coarsest resolution: writes within it may share a timestamp
_bytes_until_eviction: dict[Path, float] = {}


def get_cache_directory() -> Path:
    """Return ``FASBOOK_CACHE`` or the user's cache directory, creating it if necessary."""
    directory = Path(os.environ.get("FASBOOK_CACHE") or platformdirs.user_cache_path("fasbook"))
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    is_writable = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if os.name == "posix" and (is_writable or status.st_uid != os.geteuid()):
        raise FasbookError(
            f"Other users can write to the cache directory {directory}, and loading their entries "
            "would run their code. Run `chmod go-w` on it, or set FASBOOK_CACHE to a directory "
            "that you own."
        )
    return directory.resolve()


def cached[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Store the results of ``function`` under a digest of its loaded code and its arguments."""

    @wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        key = compute_digest(function, args, kwargs)
        return get_or_compute(key, lambda: function(*args, **kwargs))

    return wrapper


def is_cached(key: str) -> bool:
    """Return whether `get_or_compute` has an entry for ``key``."""
    return _get_entry_path(key).exists()


def get_or_compute[Result](
    key: str,
    compute: Callable[[], Result],
    *,
    should_store: Callable[[Result], bool] = lambda result: True,
) -> Result:
    """Return the entry for ``key``. If it is missing or damaged, compute and store it."""

    def load(path: Path) -> Result:
        with path.open("rb") as file:
            return pickle.load(file)

    def create(path: Path) -> Result:
        result = compute()
        if should_store(result):
            # An unpicklable result is still valid.
            with suppress(pickle.PicklingError, TypeError), _write_entry(path) as output:
                cloudpickle.dump(result, output)
        return result

    return _load_or_create(_get_entry_path(key), load, create)


def get_or_compute_array(
    key: str, row_count: int, generate_chunks: Callable[[], Iterable[np.ndarray]]
) -> np.ndarray:
    """Like `get_or_compute`, for a memory-mapped array that is written chunk by chunk.

    ``generate_chunks`` must yield at least one chunk, which may be empty.
    """

    def create(path: Path) -> np.ndarray:
        with _write_entry(path) as file:
            return _write_array(file, row_count, generate_chunks())

    path = _get_entry_path(f"{key}.npy")
    return _load_or_create(path, lambda path: np.asarray(np.load(path, mmap_mode="r")), create)


def _load_or_create[Result](
    path: Path, load: Callable[[Path], Result], create: Callable[[Path], Result]
) -> Result:
    """Load an entry or create it. Other threads and processes that need it wait meanwhile."""
    with suppress(Exception):  # a damaged pickle can raise anything
        os.utime(path)
        return load(path)
    with _lock_entry(path):
        with suppress(Exception):
            return load(path)
        return create(path)


@contextmanager
def _lock_entry(path: Path) -> Iterator[None]:
    """Hold an entry's lock. It only prevents duplicate work, so a failure to lock is ignored."""
    from filelock import FileLock  # slow to import, and scoring does not need it

    lock_path = path.parents[1] / f".{path.name}.lock"
    lock_path.parent.mkdir(mode=0o700, exist_ok=True)
    # A soft lock would outlive a killed process.
    lock = FileLock(lock_path, mode=0o600, fallback_to_soft=False)
    with suppress(OSError, NotImplementedError):
        lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


def concatenate_on_disk(row_count: int, chunks: Iterable[np.ndarray]) -> np.ndarray:
    """Concatenate ``chunks`` into a read-only mapped file that is deleted with the array."""
    with TemporaryFile(dir=get_cache_directory()) as file:
        return _write_array(file, row_count, chunks)


def _write_array(file: IO[bytes], row_count: int, chunks: Iterable[np.ndarray]) -> np.ndarray:
    for index, chunk in enumerate(chunks):
        if index == 0:
            shape = (row_count, *chunk.shape[1:])
            header = np.lib.format.header_data_from_array_1_0(chunk)
            np.lib.format.write_array_header_1_0(
                file, header | {"shape": shape, "fortran_order": False}
            )
            offset = file.tell()
        file.write(np.ascontiguousarray(chunk))
    file.flush()
    return np.asarray(np.memmap(file, chunk.dtype, "r", offset, shape))


def compute_file_digest(path: str | Path) -> str:
    """Return the SHA-256 of a file's bytes, or an empty string if it cannot be read."""
    try:
        status = Path(path).stat()
        # st_ctime changes on every write, even one that restores st_mtime.
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if status.st_size >= _MAX_REHASHED_BYTES:
            # Benchmarks reach 200 GB, so a large file is hashed again only if it may have changed.
            key = compute_digest(str(Path(path).resolve()), version)
            return get_or_compute(key, lambda: _hash_file(path))
        is_recent = time.time() - max(status.st_mtime, status.st_ctime) < _TIMESTAMP_SECONDS
        return _hash_file(path) if is_recent else _hash_file_version(path, version)
    except OSError:
        return ""


def _hash_file(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=2**17)
def _hash_file_version(path: str | Path, version: tuple[int, ...]) -> str:
    return _hash_file(path)


def release_pages(array: np.ndarray) -> None:
    """Drop the resident pages of a read-only mapped array. They are reloaded on access."""
    if (memory_map := get_memory_map(array)) and hasattr(mmap, "MADV_DONTNEED"):
        memory_map.madvise(mmap.MADV_DONTNEED)


def _get_entry_path(name: str) -> Path:
    return get_cache_directory() / "entries" / name[:2] / name


@contextmanager
def _write_entry(path: Path) -> Iterator[IO[bytes]]:
    """Write an entry atomically, so that runs can share a cache or be killed."""
    directory = path.parents[1]
    with atomic_write(path, 0o600) as temporary_path, temporary_path.open("w+b") as file:
        yield file
        remaining = _bytes_until_eviction.get(directory, 0) - file.seek(0, os.SEEK_END)
    _bytes_until_eviction[directory] = remaining if remaining > 0 else _evict_entries(directory)


def _evict_entries(directory: Path) -> float:
    """Delete the least recently used entries. Return the bytes to write before the next scan."""
    limit_text = os.environ.get("FASBOOK_CACHE_GB") or _DEFAULT_LIMIT_GB
    if not limit_text.replace(".", "", 1).isdecimal():
        raise FasbookError(f"FASBOOK_CACHE_GB must be a number of gigabytes, not {limit_text!r}.")
    limit, total_size = float(limit_text) * 1e9, 0
    entries: list[Any] = []
    for path in directory.glob("??/[!.]*"):
        with suppress(OSError):  # another process evicted it
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        total_size += size
        if total_size > 0.9 * limit:
            with suppress(OSError):
                path.unlink()
    return 0.1 * limit
