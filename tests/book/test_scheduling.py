import time
from pathlib import Path
from threading import Barrier

import pytest

from fasbook.book import scheduling
from fasbook.book.scheduling import schedule_chapters, select_job_count
from fasbook.book.source import Chapter
from fasbook.book.study import Study

CHAPTERS = [
    Chapter(Path(name), None, [], seconds=seconds, exclusive=name == "timing")
    for name, seconds in {"short": 1, "timing": 9, "medium": 2, "long": 3}.items()
]


def test_one_job_runs_chapters_in_book_order():
    results = schedule_chapters(lambda chapter, _: chapter.name, CHAPTERS, 1)
    assert [name for _, name in results] == ["short", "timing", "medium", "long"]


def test_longest_chapters_run_together_and_exclusive_chapter_runs_alone():
    barrier, completed = Barrier(2, timeout=10), set()

    def execute(chapter, canceled):
        earlier = set(completed)
        if chapter.name in ("long", "medium"):
            barrier.wait()
        time.sleep(0.1)
        completed.add(chapter.name)
        return earlier

    earlier = {chapter.name: names for chapter, names in schedule_chapters(execute, CHAPTERS, 2)}
    assert earlier["long"] == earlier["medium"] == set() != earlier["short"]
    assert earlier["timing"] == {"short", "medium", "long"}


def test_long_chapter_reports_remaining_time(monkeypatch, capsys):
    monkeypatch.setattr(scheduling, "_REPORT_INTERVAL_SECONDS", 0.01)
    list(schedule_chapters(lambda *_: time.sleep(0.1), CHAPTERS[:2], 1))
    assert "Running timing, about 00:" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("preset", "cores", "gigabytes", "expected"),
    [("smoke", 2, 16, 2), ("smoke", 1, 16, 1), ("smoke", 8, 10, 3), ("paper", 8, 64, 1)],
)
def test_job_count_is_bounded(sample, monkeypatch, preset, cores, gigabytes, expected):
    monkeypatch.setattr(scheduling, "get_thread_count", lambda _: cores)
    monkeypatch.setattr(scheduling, "_get_available_memory", lambda: gigabytes * 1e9)
    assert (
        select_job_count(Study.open("", data=sample.root, preset=preset, device="cpu")) == expected
    )
