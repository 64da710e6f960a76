"""Replay-Attack: 50 people, with prints and with photos and videos shown on two screens."""

import re
from pathlib import Path

import pandas as pd

from fasbook.data.benchmarks.base import Benchmark, ProtocolSelection, read_numbers, strip_zeros
from fasbook.data.face_detection import Box
from fasbook.data.label_parsing import LIVE

_ATTACKS = {
    "grandtest": ("print", "mobile_photo", "mobile_video", "highdef_photo", "highdef_video"),
    "print": ("print",),
    "mobile": ("mobile_photo", "mobile_video"),
    "highdef": ("highdef_photo", "highdef_video"),
    "photo": ("print", "mobile_photo", "highdef_photo"),
    "digitalphoto": ("mobile_photo", "highdef_photo"),
    "video": ("mobile_video", "highdef_video"),
}
# Each species has as many videos in a split as there are bona fide ones.
_BONA_FIDE = {"train": 60, "dev": 60, "test": 80}

_PATTERN = (
    r"(?:enroll/)?(?:replayattack-)?(?P<split>train|devel|test)/"
    r"(?P<file>(?:real/|attack/(?:fixed|hand)/attack_(?P<device>print|mobile|highdef)_)?"
    r"client(?P<subject>\d+)_session(?P<session>\d+)_"
    r"(?(device)(?:mobile|highdef)_(?P<medium>photo|video)|webcam_(?P<purpose>authenticate|enroll))"
    r"_(?:adverse|controlled)(?:_\d)?)"
)


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    if match["device"]:
        device = match["device"].lower()
        species = device if device == "print" else f"{device}_{match['medium'].lower()}"
    else:
        # Enrollment videos serve face recognition, and are in no anti-spoofing protocol.
        species = LIVE if match["purpose"].lower() == "authenticate" else "enroll"
    return {
        "subject": strip_zeros(match["subject"]),
        "species": species,
        "split": match["split"].lower().replace("devel", "dev"),
        "recording": strip_zeros(match["session"]),
        "camera": "webcam",
    }


def _apply_protocol(rows: pd.DataFrame, protocol: str, root: Path) -> ProtocolSelection:
    return rows[rows["species"].isin([LIVE, *_ATTACKS[protocol]])], []


def _read_boxes(video: Path) -> dict[int, Box]:
    """Read ``frame x y width height`` from the tree that mirrors the videos."""
    match = BENCHMARK.match(video)
    assert match is not None
    candidates = (
        directory / "face-locations" / match["split"] / f"{match['file']}{suffix}"
        for directory in video.parents
        for suffix in (".face", f"{video.suffix}.face")
    )
    file = next(filter(Path.is_file, candidates), None)
    return {
        int(frame): (x, y, x + width, y + height)
        for frame, x, y, width, height in (read_numbers(file, 5) if file else [])
    }


BENCHMARK: Benchmark = Benchmark(
    name="replay-attack",
    title="Replay-Attack",
    terms="Replay-Attack, Idiap Research Institute. Used under its owner's licence.",
    pattern=_PATTERN,
    parse_path=_parse_path,
    apply_protocol=_apply_protocol,
    counts={
        protocol: {split: (count, count * len(species)) for split, count in _BONA_FIDE.items()}
        for protocol, species in _ATTACKS.items()
    },
    read_boxes=_read_boxes,
    whole_frame=True,
)
