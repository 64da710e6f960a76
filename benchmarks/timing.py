"""Wall-clock measurement of fasbook and of a baseline, in alternating calls."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter

import cv2
import torch
from threadpoolctl import threadpool_limits

_MAX_REPEATS = 50


@dataclass(frozen=True)
class Case:
    """A computation, and optionally a baseline to time against it.

    Attributes
    ----------
    name, size : str
        The computation, and its input.
    function, baseline_function : callable
        Each call processes ``item_count`` items.
    baseline : str
        The baseline's name.
    target : float
        The minimum speedup, which is the baseline's time divided by fasbook's.
    is_baseline_slow, is_slow : bool
        Whether the baseline, or the function, is a long call that needs no warm-up. It runs once.
    """

    name: str
    size: str
    function: Callable[[], object]
    baseline: str = ""
    baseline_function: Callable[[], object] | None = None
    target: float | None = None
    item_count: int = 1
    is_baseline_slow: bool = False
    is_slow: bool = False


def measure_case(case: Case, min_seconds: float) -> dict[str, object]:
    """Return a row with each function's first-call time and median later time, per item.

    The two functions alternate, so that a change in the machine's load affects both.
    """
    times: list[float] = []
    baseline_times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < min_seconds and len(times) <= _MAX_REPEATS):
        times.append(_time_call(case.function))
        if case.baseline_function and not (case.is_baseline_slow and baseline_times):
            baseline_times.append(_time_call(case.baseline_function))
        if case.is_slow:
            break
    seconds = statistics.median(times[1:] or times)
    scale = 1000 / case.item_count
    row: dict[str, object] = {"case": case.name, "size": case.size, "calls": len(times)}
    row |= {"ms": scale * seconds, "first_ms": scale * times[0]}
    if baseline_times:
        baseline_seconds = statistics.median(baseline_times[1:] or baseline_times)
        row |= {
            "baseline": case.baseline,
            "baseline_ms": scale * baseline_seconds,
            "baseline_first_ms": scale * baseline_times[0],
            "speedup": baseline_seconds / seconds,
            "target": case.target,
        }
    return row


def _time_call(function: Callable[[], object]) -> float:
    start = perf_counter()
    function()
    return perf_counter() - start


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Limit BLAS, OpenMP, OpenCV and torch to ``count`` threads."""
    opencv_count, torch_count = cv2.getNumThreads(), torch.get_num_threads()
    cv2.setNumThreads(count)
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        cv2.setNumThreads(opencv_count)
        torch.set_num_threads(torch_count)
