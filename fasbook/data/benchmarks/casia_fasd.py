"""CASIA-FASD: twelve clips of each of 50 people, from three cameras."""

import re

from fasbook.data.benchmarks.base import DEFAULT, Benchmark
from fasbook.data.label_parsing import LIVE

_SPECIES = (LIVE, "warped", "cut", "video")
# Cameras are named by frame size, since sources disagree on "low" and "normal" quality.
_CLIPS = {
    "640x480": ("1", "3", "5", "7"),
    "480x640": ("2", "4", "6", "8"),
    "720x1280": ("HR_1", "HR_2", "HR_3", "HR_4"),
}


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    split, clip = match["split"].lower(), match["clip"].upper()
    camera = next(camera for camera, clips in _CLIPS.items() if clip in clips)
    return {
        # Test directory numbers restart at 1 but denote other subjects.
        "subject": str(int(match["directory"]) + (20 if split == "test" else 0)),
        "species": _SPECIES[_CLIPS[camera].index(clip)],
        "split": split,
        "camera": camera,
    }


BENCHMARK = Benchmark(
    name="casia-fasd",
    title="CASIA-FASD",
    terms="CASIA-FASD, Chinese Academy of Sciences. Used under its owner's licence.",
    pattern=r"(?P<split>train|test)_release/(?P<directory>\d+)/(?P<clip>[1-8]|HR_[1-4])",
    parse_path=_parse_path,
    counts={DEFAULT: {"train": (60, 180), "test": (90, 270)}},
)
