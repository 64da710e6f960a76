"""Concurrent execution of chapters: how many run at once, and in which order."""

import sys
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from threading import Event

import psutil
from tqdm import tqdm

from fasbook._utils.device import is_gpu_selected
from fasbook._utils.parallel import get_thread_count
from fasbook.book.source import Chapter
from fasbook.book.study import Study
from fasbook.experiments.datasets import has_videos

_MAX_JOB_COUNT = 4  # each chapter is multithreaded too
_BYTES_PER_CHAPTER = 3e9
_BYTES_PER_FRAME = 2e5  # a cascade's peak
_REPORT_INTERVAL_SECONDS = 60


def select_job_count(study: Study) -> int:
    """Return the number of chapters that the cores and the memory can run at once."""
    if study.preset == "paper" or study.settings.scheduler or is_gpu_selected():
        return 1  # one chapter saturates the hardware
    frame_count = sum(
        len(dataset.manifest) * (study.settings.frames if has_videos(dataset) else 1)
        for dataset in study.datasets
    )
    capacity = _get_available_memory() // (_BYTES_PER_CHAPTER + frame_count * _BYTES_PER_FRAME)
    return max(1, min(get_thread_count(-1), int(capacity), _MAX_JOB_COUNT))


def _get_available_memory() -> int:
    limits = [psutil.virtual_memory().available]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # a container's limit
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def schedule_chapters[Result](
    execute: Callable[[Chapter, Event], Result], chapters: Sequence[Chapter], job_count: int
) -> Generator[tuple[Chapter, Result]]:
    """Call ``execute`` on ``job_count`` threads, and yield each chapter's result as it completes.

    With several jobs the longest chapters start first, and the exclusive ones run last, alone.
    Closing the iterator sets the event that ``execute`` receives, and waits for it to return.
    """
    queue = list(chapters)
    if job_count > 1:
        queue.sort(key=lambda chapter: (chapter.exclusive, -chapter.seconds))
    running: dict[Future[Result], Chapter] = {}
    canceled, estimator = Event(), _TimeEstimator(chapters, job_count)
    with ThreadPoolExecutor(job_count) as pool:
        try:
            while queue or running:
                while queue and len(running) < job_count:
                    if running and any(c.exclusive for c in [queue[0], *running.values()]):
                        break
                    chapter = queue.pop(0)
                    estimator.record_start(chapter)
                    prefix = f"[{len(chapters) - len(queue)}/{len(chapters)}]"
                    print(f"{prefix} {chapter.name}{estimator.format_estimate()}", file=sys.stderr)
                    running[pool.submit(execute, chapter, canceled)] = chapter
                done, _ = wait(running, _REPORT_INTERVAL_SECONDS, FIRST_COMPLETED)
                if not done:
                    names = ", ".join(chapter.name for chapter in running.values())
                    tqdm.write(f"Running {names}{estimator.format_estimate()}", sys.stderr)
                for future in [future for future in running if future in done]:
                    estimator.record_end(chapter := running.pop(future))
                    yield chapter, future.result()
        finally:
            canceled.set()


class _TimeEstimator:
    """Scales the chapters' typical durations by the speed of the completed ones."""

    def __init__(self, chapters: Sequence[Chapter], job_count: int) -> None:
        self.incomplete, self.job_count = list(chapters), job_count
        self.start_times: dict[str, float] = {}
        self.measured_seconds = self.typical_seconds = 0.0

    def record_start(self, chapter: Chapter) -> None:
        self.start_times[chapter.name] = time.monotonic()

    def record_end(self, chapter: Chapter) -> None:
        self.incomplete.remove(chapter)
        self.measured_seconds += time.monotonic() - self.start_times[chapter.name]
        self.typical_seconds += chapter.seconds

    def format_estimate(self) -> str:
        now = time.monotonic()
        if self.typical_seconds:
            scale = self.measured_seconds / self.typical_seconds
        elif (
            self.job_count > 1 and now - min(self.start_times.values()) >= _REPORT_INTERVAL_SECONDS
        ):
            scale = 1  # the longest chapters come first, so a measurement is minutes away
        else:
            return ""
        shared, exclusive = [0.0], [0.0]
        for chapter in self.incomplete:
            elapsed = now - self.start_times.get(chapter.name, now)
            seconds = scale * chapter.seconds
            # A chapter that is overdue still has some work left.
            (exclusive if chapter.exclusive else shared).append(
                max(seconds - elapsed, seconds / 10)
            )
        seconds = max(sum(shared) / self.job_count, *shared) + sum(exclusive)
        return f", about {tqdm.format_interval(seconds)} remaining"
