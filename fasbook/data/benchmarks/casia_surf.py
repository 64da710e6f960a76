"""CASIA-SURF: six kinds of cut print in color, depth and infrared. Only color is read."""

import re
from pathlib import Path

import pandas as pd

from fasbook._utils.validation import FasbookError
from fasbook.data.benchmarks.base import DEFAULT, Benchmark, ProtocolSelection, read_lines
from fasbook.data.decode import IMAGE_SUFFIXES
from fasbook.data.diagnostics import WarningKind, make_file_warnings
from fasbook.data.label_parsing import ATTACK, LIVE, parse_split

_SPECIES_BY_CODE = {"1": LIVE, "0": ATTACK}


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    return {
        "subject": match["subject"] or "",
        "species": LIVE if (match["part"] or "").lower() == "real" else match["species"],
        "split": parse_split(match["split"]),
        "modality": (match["modality"] or match["suffix"]).lower(),
        "key": "/".join(match[0].split("/")[-3:]),
    }


def _apply_protocol(rows: pd.DataFrame, protocol: str, root: Path) -> ProtocolSelection:
    """Label the anonymous development and test frames from lines of ``color depth ir label``."""
    listed = {}
    for file in sorted(root.glob("*_private_list.txt")) + sorted(root.glob("*/*_private_list.txt")):
        for line in read_lines(file):
            path, *others = line.replace("\\", "/").split()
            if not others or others[-1] not in _SPECIES_BY_CODE:
                raise FasbookError(f"{file} has a line that does not end in 0 or 1: {line[:60]!r}.")
            listed[path] = _SPECIES_BY_CODE[others[-1]]
    summary = "Depth and infrared files were left out"
    is_color = rows["modality"] == "color"
    warnings = make_file_warnings(WarningKind.SKIPPED_FILES, summary, rows["path"][~is_color], root)
    species = rows["species"].astype(object).fillna(rows["key"].map(listed).astype(object))
    unlabeled = rows["path"][is_color & species.isna()]
    summary = (
        "Frames that val_private_list.txt and test_private_list.txt do not label were left out"
    )
    warnings += make_file_warnings(WarningKind.UNOFFICIAL_PROTOCOL, summary, unlabeled, root)
    return rows.assign(species=species)[is_color & species.notna()], warnings


BENCHMARK = Benchmark(
    name="casia-surf",
    title="CASIA-SURF",
    terms="CASIA-SURF, Chinese Academy of Sciences. Used under its owner's licence.",
    pattern=(
        r"(?P<split>Training|Val|Testing)/(?:(?P<part>real|fake)_part/(?P<subject>[^/]+)/"
        r"(?P<species>[^/]+)\.rssdk/(?P<modality>color|depth|ir)/\d+"
        r"|\d{4}/\d{6}-(?P<suffix>color|depth|ir))"
    ),
    parse_path=_parse_path,
    apply_protocol=_apply_protocol,
    counts={DEFAULT: {}},
    suffixes=IMAGE_SUFFIXES,
)
