"""One parallel map: over threads, or over the workers of a Dask cluster."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np
from tqdm import tqdm

from fasbook._utils.cache import get_cache_directory, get_or_compute_array, release_pages
from fasbook._utils.hashing import compute_digest
from fasbook._utils.validation import FasbookError

_CONNECT_TIMEOUT_SECONDS = 4
_WORKER_TIMEOUT_SECONDS = 60
_BATCH_SIZE = 64

_get_core_count = cache(joblib.cpu_count)  # respects container limits, unlike os.cpu_count


def get_thread_count(n_jobs: int | None) -> int:
    """Resolve scikit-learn's ``n_jobs``: ``None`` is one thread, -1 all cores, -2 all but one."""
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0: give a number of threads, or -1 for all cores.")
    n_jobs = n_jobs or 1
    return n_jobs if n_jobs > 0 else max(1, _get_core_count() + 1 + n_jobs)


def parallel_imap[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None = -1,
    *,
    label: str | None = None,
    scheduler: str | None = None,
) -> Iterator[Result]:
    """Yield ``function(item)`` in order, with a bounded number of results in memory.

    ``label`` adds a progress bar. With the address of a Dask ``scheduler``, the calls run on its
    workers, which share this process's cache.
    """
    items = list(items)
    thread_count = min(get_thread_count(n_jobs), len(items))
    results: Iterator[Result] = map(function, items)
    # joblib's thread backend polls every 10 ms, which is longer than scoring a batch takes.
    with ThreadPoolExecutor(thread_count or 1) as pool:
        if scheduler and items:
            results = _map_on_cluster(function, items, scheduler)
        elif thread_count > 1:
            results = pool.map(function, items, buffersize=8 * thread_count)
        for _, result in zip(show_progress(items, label) if label else items, results, strict=True):
            yield result


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None = -1,
    **options: Any,
) -> list[Result]:
    """Return the results of `parallel_imap` as a list."""
    return list(parallel_imap(function, items, n_jobs, **options))


def compute_cached_rows(
    function: Callable[..., Any], images: np.ndarray, *args: Any, scheduler: str | None = None
) -> np.ndarray:
    """Return ``function(images, *args)``, one row per image, as a cached memory-mapped array."""

    def generate_chunks() -> Iterator[np.ndarray]:
        starts = range(0, len(images) or 1, _BATCH_SIZE)
        batches = [np.asarray(images[start : start + _BATCH_SIZE]) for start in starts]
        # The feature functions are multithreaded themselves.
        for rows in parallel_imap(lambda x: function(x, *args), batches, 1, scheduler=scheduler):
            release_pages(images)
            yield np.asarray(rows)

    key = compute_digest(function, images, args)
    release_pages(images)  # hashing made them all resident
    return get_or_compute_array(key, len(images), generate_chunks)


def show_progress[Item](items: Iterable[Item], label: str) -> Iterable[Item]:
    """Wrap ``items`` in a progress bar that shows on a terminal only, never on a page."""
    return tqdm(items, desc=label, leave=False, delay=1, disable=None)


def connect_cluster(scheduler: str) -> Any:
    """Return a Dask client for the address ``scheduler``, once it has a worker."""
    try:
        from distributed import Client
    except ImportError as error:
        raise FasbookError("--scheduler needs Dask: pip install distributed.") from error
    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FasbookError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler` and give "
            "the address that it prints, or omit --scheduler to run on this machine."
        ) from error
    try:
        client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
    except TimeoutError as error:
        client.close()
        raise FasbookError(
            f"The scheduler at {scheduler} has no workers. Start one: `dask worker {scheduler}`."
        ) from error
    return client


def _map_on_cluster(function: Callable, items: list, scheduler: str) -> Iterator[Any]:
    with (
        connect_cluster(scheduler) as client,
        TemporaryDirectory(dir=get_cache_directory(), prefix=".cluster-") as marker,
    ):
        with joblib.parallel_config("dask", client=client):
            parallel = joblib.Parallel(n_jobs=-1, return_as="generator", batch_size=1)
        task = partial(_run_on_worker, Path(marker), _hash_package_source(), function)
        # Inside a partial, an item is not searched for Dask's task syntax.
        yield from parallel(joblib.delayed(partial(task, item))() for item in items)


@cache
def _hash_package_source() -> str:
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return compute_digest(hashlib.sha256(b"".join(map(Path.read_bytes, paths))).digest())


def _run_on_worker(marker: Path, source_digest: str, function: Callable, item: Any) -> Any:
    if not marker.exists():
        raise FasbookError(
            f"A worker cannot see the cache {marker.parent}. Set FASBOOK_CACHE to a directory that "
            "every machine mounts at the same path."
        )
    if source_digest != _hash_package_source():
        raise FasbookError(
            "A worker has other versions of fasbook or its libraries than this machine. Install "
            "the same versions everywhere, and restart the workers."
        )
    os.environ["FASBOOK_CACHE"] = str(marker.parent)
    return function(item)
