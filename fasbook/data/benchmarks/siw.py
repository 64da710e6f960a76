"""SiW (Spoof in the Wild): 165 people, two kinds of print and four replay screens."""

import re
from pathlib import Path

import pandas as pd

from fasbook.data.benchmarks.base import Benchmark, ProtocolSelection, read_numbers, strip_zeros
from fasbook.data.face_detection import Box
from fasbook.data.label_parsing import LIVE

_TYPES = {"1": LIVE, "2": "print", "3": "replay"}
_SENSORS = {"1": "canon", "2": "logitech"}
_OPENING_FRAMES = 60
# Training and test attacks. Every protocol uses all the live videos.
_ATTACK_COUNTS = {
    "1": (1703, 1462),
    "2.1": (1004, 300),
    "2.2": (1004, 300),
    "2.3": (1005, 298),
    "2.4": (1079, 250),
    "3.1": (339, 1148),
    "3.2": (1364, 314),
}


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    attack_type = _TYPES[match["type"]]
    return {
        "subject": strip_zeros(match["subject"]),
        "species": LIVE if attack_type == LIVE else attack_type + match["medium"],
        "attack_type": attack_type,
        "split": match["split"].lower(),
        "recording": match["session"],
        "camera": _SENSORS[match["sensor"]],
    }


def _apply_protocol(rows: pd.DataFrame, protocol: str, root: Path) -> ProtocolSelection:
    name, _, fold = protocol.partition(".")
    test = rows["split"] == "test"
    if name == "1":
        return rows.assign(frame_limit=(~test) * _OPENING_FRAMES), []
    replay = rows["attack_type"] == "replay"
    if name == "2":
        attacks = replay & ((rows["species"] == f"replay{fold}") == test)
    else:
        attacks = (replay if fold == "1" else ~replay) == test
    return rows[attacks | (rows["species"] == LIVE)], []


def _read_boxes(video: Path) -> dict[int, Box]:
    """Read ``left top right bottom``, a line for each frame."""
    name = video.name.partition(".")[0]  # a few videos end in ".m.mov"
    rows = read_numbers(video.with_suffix(".face"), 4) or read_numbers(
        video.with_name(f"{name}.face"), 4
    )
    return {
        frame: (left, top, right, bottom) for frame, (left, top, right, bottom) in enumerate(rows)
    }


BENCHMARK = Benchmark(
    name="siw",
    title="SiW",
    terms="SiW, Michigan State University. Used under its owner's licence.",
    pattern=(
        r"(?P<split>Train|Test)/(?:live|spoof)/\d+/(?P<subject>\d{3})[-_](?P<sensor>[12])[-_]"
        r"(?P<type>[123])[-_](?P<medium>[1-4])[-_](?P<session>\d)(?:\.m)?"
    ),
    parse_path=_parse_path,
    apply_protocol=_apply_protocol,
    counts={
        protocol: {"train": (714, train), "test": (599, test)}
        for protocol, (train, test) in _ATTACK_COUNTS.items()
    },
    read_boxes=_read_boxes,
)
