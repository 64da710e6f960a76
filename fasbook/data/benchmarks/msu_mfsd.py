"""MSU-MFSD: 35 people, each filmed live and in three attacks by a laptop and a phone."""

import re
from pathlib import Path

import pandas as pd

from fasbook.data.benchmarks.base import (
    DEFAULT,
    Benchmark,
    ProtocolSelection,
    read_numbers,
    strip_zeros,
)
from fasbook.data.diagnostics import WarningKind, make_file_warnings
from fasbook.data.face_detection import Box
from fasbook.data.label_parsing import LIVE

# The official lists, for copies without them.
_SUBJECTS = {
    "train": (2, 3, 5, 6, 7, 8, 9, 11, 12, 21, 22, 34, 53, 54, 55),
    "test": (1, 13, 14, 23, 24, 26, 28, 29, 30, 32, 33, 35, 36, 37, 39, 42, 48, 49, 50, 51),
}


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    return {
        "subject": strip_zeros(match["subject"]),
        "species": (match["species"] or LIVE).lower(),
        "camera": match["camera"].lower(),
    }


def _apply_protocol(rows: pd.DataFrame, protocol: str, root: Path) -> ProtocolSelection:
    split_of: dict[str, str] = {}
    for split, official in _SUBJECTS.items():
        listed = [int(subject) for (subject,) in read_numbers(root / f"{split}_sub_list.txt", 1)]
        split_of |= {str(subject): split for subject in listed or official}
    rows = rows.assign(split=rows["subject"].map(split_of))
    unlisted = rows["path"][rows["split"].isna()]
    summary = "Files of subjects in neither subject list were left out"
    warnings = make_file_warnings(WarningKind.SKIPPED_FILES, summary, unlisted, root)
    return rows.dropna(subset="split"), warnings


def _read_boxes(video: Path) -> dict[int, Box]:
    """Read ``frame, left, top, right, bottom``; the eyes that follow are not needed."""
    rows = read_numbers(video.with_suffix(".face"), 5)
    return {int(frame): (left, top, right, bottom) for frame, left, top, right, bottom in rows}


BENCHMARK = Benchmark(
    name="msu-mfsd",
    title="MSU-MFSD",
    terms="MSU-MFSD, Michigan State University. Used under its owner's licence.",
    pattern=(
        r"(?:scene01/)?(?:real/real|attack/(?P<attack>attack))_client(?P<subject>\d+)_"
        r"(?P<camera>android|laptop)_SD_"
        r"(?(attack)(?P<species>ipad_video|iphone_video|printed_photo)_)scene01"
    ),
    parse_path=_parse_path,
    apply_protocol=_apply_protocol,
    counts={DEFAULT: {"train": (30, 90), "test": (40, 120)}},
    read_boxes=_read_boxes,
)
