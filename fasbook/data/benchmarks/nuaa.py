"""NUAA: webcam photographs of people and of prints, split by recording session."""

import os
import re
from pathlib import Path

import pandas as pd

from fasbook._utils.validation import FasbookError
from fasbook.data.benchmarks.base import (
    DEFAULT,
    Benchmark,
    ProtocolSelection,
    read_lines,
    strip_zeros,
)
from fasbook.data.decode import IMAGE_SUFFIXES
from fasbook.data.diagnostics import WarningKind, make_file_warnings
from fasbook.data.label_parsing import LIVE

_FORMATS = ("raw", "face", "normalized")  # of the same photographs, in order of preference


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    session = strip_zeros(match["session"])
    return {
        "subject": strip_zeros(match["subject"]),
        "species": LIVE if match["kind"].lower() == "client" else "print",
        "split": "test" if session == "3" else "train",
        "recording": session,
        "format": match["format"].lower(),
    }


def _apply_protocol(rows: pd.DataFrame, protocol: str, root: Path) -> ProtocolSelection:
    """Select one format and read the splits from its list files, or else split by session."""
    file_format = min(set(rows["format"]), key=_FORMATS.index)
    summary = "Cropped copies of the same photographs were excluded"
    copies = rows["path"][rows["format"] != file_format]
    warnings = make_file_warnings(WarningKind.SKIPPED_FILES, summary, copies, root)
    rows = rows[rows["format"] == file_format]
    example = Path(rows["path"].iloc[0])
    entries = {entry.name.casefold(): entry for entry in example.parents[2].iterdir()}
    lists = {
        (kind, split): entries.get(f"{kind}_{split}_{file_format}.txt")
        for kind in ("client", "imposter")
        for split in ("train", "test")
    }
    # A list may give another extension, and coordinates after the name.
    on_disk = {path.rpartition(".")[0].casefold(): path for path in rows["path"]}
    listed = []
    for (kind, split), file in lists.items():
        if file is None:
            return rows, warnings
        for line in dict.fromkeys(read_lines(file)):
            parts = re.split(r"[\\/]", re.sub(r"(\.[A-Za-z]{3})\s[-\d\s.]*$", r"\1", line))[-2:]
            path = file.parent.joinpath(f"{kind.title()}{file_format.title()}", *parts)
            if not (match := BENCHMARK.match(path)):
                raise FasbookError(
                    f"{file} lists {line[:60]!r}, which is not named like "
                    "0001/0001_00_00_01_0.jpg. Correct or remove that line."
                )
            actual = on_disk.get(str(path.with_suffix("")).casefold(), str(path))
            listed.append({**_parse_path(match), "path": actual, "split": split})
    manifest = pd.DataFrame(listed, columns=rows.columns)
    is_present = manifest["path"].isin(rows["path"])
    unlisted = rows["path"][~rows["path"].isin(manifest["path"])]
    warnings += make_file_warnings(
        WarningKind.SKIPPED_FILES, "Files absent from the split lists were excluded", unlisted, root
    )
    # If most listed files are absent, this is a partial copy and not a damaged one.
    if 2 * is_present.sum() <= len(is_present):
        return manifest[is_present], warnings
    # Drop listed files that exist but are not in rows: they are outside the directory.
    return manifest[is_present | ~manifest["path"].map(os.path.isfile)], warnings


BENCHMARK: Benchmark = Benchmark(
    name="nuaa",
    title="NUAA",
    terms="NUAA Photograph Imposter Database (Tan, Li, Liu and Jiang, 2010). Research use only.",
    pattern=(
        rf"(?P<kind>Client|Imposter)(?P<format>{'|'.join(_FORMATS)})/(?P<subject>\d+)/"
        r"\d+_\d+_\d+_(?P<session>\d+)_\d+"
    ),
    parse_path=_parse_path,
    apply_protocol=_apply_protocol,
    counts={DEFAULT: {"train": (1743, 1748), "test": (3362, 5761)}},
    suffixes=IMAGE_SUFFIXES,
)
