"""OULU-NPU: 55 people, six phones, three sessions, two printers and two displays."""

import math
import re
from pathlib import Path

import pandas as pd

from fasbook.data.benchmarks.base import Benchmark, ProtocolSelection, read_numbers, strip_zeros
from fasbook.data.face_detection import Box
from fasbook.data.label_parsing import LIVE

_ACCESS = {
    "1": (LIVE, LIVE),
    "2": ("print1", "print"),
    "3": ("print2", "print"),
    "4": ("display1", "replay"),
    "5": ("display2", "replay"),
}
# A square like a Viola-Jones detection: its side in eye distances, and the fraction above the eyes.
_BOX_SIDE, _FRACTION_ABOVE_EYES = 2.5, 0.4


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    user = int(match["user"])
    species, attack_type = _ACCESS[match["access"]]
    return {
        "subject": strip_zeros(match["user"]),
        "species": species,
        "attack_type": attack_type,
        "split": "train" if user <= 20 else "dev" if user <= 35 else "test",
        "recording": match["session"],
        "camera": match["phone"],
    }


def _apply_protocol(rows: pd.DataFrame, protocol: str, root: Path) -> ProtocolSelection:
    """Keep some conditions for the test set alone. These rules give the official lists."""
    name, _, fold = protocol.partition(".")
    test = rows["split"] == "test"
    keep = pd.Series(True, index=rows.index)
    if name in ("1", "4"):
        keep &= (rows["recording"] == "3") == test
    if name in ("2", "4"):
        keep &= (rows["species"] == LIVE) | (rows["species"].isin(["print2", "display2"]) == test)
    if name in ("3", "4"):
        keep &= (rows["camera"] == fold) == test
    return rows[keep], []


def _read_boxes(video: Path) -> dict[int, Box]:
    """Return boxes around the eye centers, which are zero where no face was found."""
    boxes = {}
    for frame, x1, y1, x2, y2 in read_numbers(video.with_suffix(".txt"), 5):
        if (x1 or y1) and (x2 or y2):
            side = _BOX_SIDE * math.hypot(x2 - x1, y2 - y1)
            left, top = (x1 + x2 - side) / 2, (y1 + y2) / 2 - _FRACTION_ABOVE_EYES * side
            boxes[int(frame)] = (left, top, left + side, top + side)
    return boxes


BENCHMARK = Benchmark(
    name="oulu-npu",
    title="OULU-NPU",
    terms="OULU-NPU, University of Oulu. Used under its owner's licence.",
    pattern=(
        r"(?:(?:Train|Dev|Test)_files/)*"
        r"(?P<phone>[1-6])_(?P<session>[1-3])_(?P<user>[0-5]\d)_(?P<access>[1-5])"
    ),
    parse_path=_parse_path,
    apply_protocol=_apply_protocol,
    counts={
        "all": {"train": (360, 1440), "dev": (270, 1080), "test": (360, 1440)},
        "1": {"train": (240, 960), "dev": (180, 720), "test": (120, 480)},
        "2": {"train": (360, 720), "dev": (270, 540), "test": (360, 720)},
        **{
            f"3.{phone}": {"train": (300, 1200), "dev": (225, 900), "test": (60, 240)}
            for phone in range(1, 7)
        },
        **{
            f"4.{phone}": {"train": (200, 400), "dev": (150, 300), "test": (20, 40)}
            for phone in range(1, 7)
        },
    },
    read_boxes=_read_boxes,
)
