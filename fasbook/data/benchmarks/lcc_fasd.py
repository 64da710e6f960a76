"""LCC-FASD: face crops from many devices, in three official splits."""

import re

from fasbook.data.benchmarks.base import DEFAULT, Benchmark
from fasbook.data.decode import IMAGE_SUFFIXES
from fasbook.data.label_parsing import ATTACK, LIVE, parse_split


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    return {
        "subject": match["subject"] or "",
        "species": LIVE if match["label"].lower() == "real" else ATTACK,
        "split": parse_split(match["split"]),
    }


BENCHMARK = Benchmark(
    name="lcc-fasd",
    title="LCC-FASD",
    terms="Large Crowdcollected Facial Anti-Spoofing Dataset. Used under its owner's terms.",
    pattern=(
        r"LCC_FASD_(?P<split>training|development|evaluation)/(?P<label>real|spoof)/"
        r"(?:[^/]*_(?P<subject>id\d+)_s\d+_\d+|[^/]+)"
    ),
    parse_path=_parse_path,
    counts={DEFAULT: {"train": (1223, 7076), "dev": (405, 2543), "test": (314, 7266)}},
    suffixes=IMAGE_SUFFIXES,
)
