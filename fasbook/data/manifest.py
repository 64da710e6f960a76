"""The manifest, a table with one row for each image or video, and its file form."""

import os
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from fasbook.data.decode import IMAGE_SUFFIXES, MEDIA_SUFFIXES
from fasbook.data.diagnostics import DatasetError, DatasetWarning, WarningKind, make_file_warnings
from fasbook.data.diagnostics import get_relative_path as get_relative_path
from fasbook.data.directory_reader import remove_frame_suffix
from fasbook.data.label_parsing import (
    ATTACK,
    BONA_FIDE,
    LIVE,
    SPLITS,
    extract_significant_tokens,
    parse_label,
    parse_split,
)
from fasbook.data.tables import CLASS_HEADERS, Table, is_label_column, read_table

MAX_MANIFEST_ROWS = 1_000_000  # CelebA-Spoof has 625,537
BOX_COLUMNS = ["left", "top", "right", "bottom"]
_COLUMN_TYPES = {
    **dict.fromkeys(["path", "label", "subject", "species", "split", "attack_type"], "str"),
    **{"recording": "str", "camera": "str", "frame_limit": "int64"},
    **dict.fromkeys(BOX_COLUMNS, "float64"),
    **dict.fromkeys(["whole_frame", "subject_known"], "bool"),
}
_HEADERS = {
    "path": (
        *("path", "filepath", "imagepath", "imgpath", "file", "filename", "fname", "image"),
        *("imagename", "img", "videopath", "video", "name"),
    ),
    **CLASS_HEADERS,
    "video": ("video", "videoid", "clip", "clipid"),
    "split": ("split", "set", "subset", "partition"),
    "recording": ("recording", "session"),
    **{
        name: (name.replace("_", ""),)
        for name in ("camera", "frame_limit", *BOX_COLUMNS, "whole_frame", "subject_known")
    },
}
_MAX_MISSING_FRACTION = 0.9
_FRAME_NUMBER = re.compile(r"(frame|img|image)?[ _-]*\d+", re.IGNORECASE)


def fill_default_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Give rows with a ``path`` and a ``species`` every column of a manifest, and sort them."""
    defaults = {
        "label": np.where(rows["species"] == LIVE, BONA_FIDE, ATTACK),
        "attack_type": rows["species"],
        **dict.fromkeys(["subject", "split", "recording", "camera"], ""),
        **dict.fromkeys(BOX_COLUMNS, np.nan),
        **{"frame_limit": 0, "whole_frame": False, "subject_known": True},
    }
    rows = rows.assign(**{name: value for name, value in defaults.items() if name not in rows})
    rows = rows[list(_COLUMN_TYPES)].astype(_COLUMN_TYPES)
    return rows.sort_values("path", kind="stable", ignore_index=True)


def count_files(manifest: pd.DataFrame) -> pd.DataFrame:
    """Count the files in each split (rows) and class (columns)."""
    counts = manifest.groupby(["split", "label"]).size().unstack(fill_value=0)
    return counts.reindex(index=list(SPLITS), columns=[BONA_FIDE, ATTACK], fill_value=0)


def is_path_like(subject: str) -> bool:
    """Return whether ``subject`` has a slash or a media suffix, as every generated subject does."""
    return "/" in subject or Path(subject).suffix.lower() in MEDIA_SUFFIXES


def read_manifest(path: Path, bona_fide: str | None) -> tuple[pd.DataFrame, list[DatasetWarning]]:
    """Return the rows of a manifest file, and warnings. Unknown subjects and splits are empty.

    The extra column ``video`` has a name that the frames of one video share.
    """
    table = read_table(path, _HEADERS, ("path", "label"), _infer_header, MAX_MANIFEST_ROWS)
    cells = table.get_text("path")
    table.reject(cells == "", "the path is empty. Name a file or delete the row.")
    rows = table.parse_classes(bona_fide).assign(
        path=[_resolve_path(cell, path.parent) for cell in cells],
        split=_parse_splits(table),
        frame_limit=_parse_frame_limits(table),
        whole_frame=table.parse_booleans("whole_frame", default=False),
        subject_known=table.parse_booleans("subject_known", default=True),
        **{name: table.get_names(name) for name in ("subject", "video", "recording", "camera")},
        **_parse_boxes(table),
    )
    missing = rows["path"][~rows["path"].map(os.path.isfile)]
    if len(missing) > _MAX_MISSING_FRACTION * len(rows):
        raise DatasetError(
            f"{len(missing):,} of the {len(rows):,} listed files do not exist. Write each path in "
            "full or relative to the manifest's directory, with its extension.",
            [f"{path}, line {missing.index[0]}: {missing.iloc[0]}"],
        )
    conflicts = rows.duplicated("path") & ~rows.duplicated(["path", "label"])
    table.reject(conflicts, "the file is listed as both bona fide and attack. Keep one row.")

    rows["subject_known"] |= ~rows["subject"].map(is_path_like)  # the user has replaced it
    # Manifests without the column subject_known have a file's own path as its unknown subject.
    pairs = zip(rows["path"], rows["subject"], strict=True)
    rows["subject_known"] &= ~np.array([file.endswith(f"/{name}") for file, name in pairs])
    if (rows["subject"] == "").any():
        rows["video"] = _get_source_videos(rows)
    repeated = rows.duplicated(["path", "split"])
    summary = "Files listed more than once are used once"
    warnings = make_file_warnings(
        WarningKind.SKIPPED_FILES, summary, rows["path"][repeated], path.parent
    )
    return rows[~repeated], warnings


def _infer_header(columns: list[list[str]]) -> list[str]:
    """Name the columns of a list: the first column of media files, and the only one of labels."""
    is_path = [Path(column[0]).suffix.lower() in MEDIA_SUFFIXES for column in columns]
    header = [
        "label" if not is_path[index] and is_label_column(column) else ""
        for index, column in enumerate(columns)
    ]
    if not any(is_path) or header.count("label") != 1:
        return []
    header[is_path.index(True)] = "path"
    for index, column in enumerate(columns):
        if not header[index] and all(map(parse_split, set(column))):
            header[index] = "split"
    return header


def _get_source_videos(rows: pd.DataFrame) -> list[str]:
    """Return each row's video, given by its cell, its name, or a directory of numbered images."""
    files = [Path(path) for path in rows["path"]]
    root = Path(os.path.commonpath({file.parent for file in files}))
    class_counts = rows["label"].groupby([str(file.parent) for file in files]).nunique()
    frame_directories = {
        directory
        for directory in map(Path, class_counts.index[class_counts == 1])
        if directory != root and extract_significant_tokens(name := directory.name)
        if not (parse_label(name, strict=False) or parse_split(name))
    }

    def get_source(file: Path, video: str) -> str:
        if video:  # it may be an absolute path, which a subject's name must not show
            return get_relative_path(video, root) if video.startswith("/") else video
        is_frame = file.suffix.lower() in IMAGE_SUFFIXES and _FRAME_NUMBER.fullmatch(file.stem)
        source = file.parent if is_frame and file.parent in frame_directories else file
        return remove_frame_suffix(get_relative_path(source, root)).strip()

    return list(map(get_source, files, rows["video"], strict=True))


def _resolve_path(cell: str, directory: Path) -> str:
    """Return the absolute path of a listed file."""
    # write_csv escapes the bytes of a name that is not UTF-8.
    unescaped = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), cell)
    posix = unescaped.replace("\\", "/")
    # macOS stores names decomposed, and keyboards type them composed.
    spellings = [posix, *(unicodedata.normalize(form, posix) for form in ("NFC", "NFD")), cell]
    paths = [os.path.normpath(directory / spelling) for spelling in dict.fromkeys(spellings)]
    return next(filter(os.path.isfile, paths), paths[0])


def _parse_splits(table: Table) -> pd.Series:
    cells = table.get_text("split")
    if (cells == "").all():
        return cells
    splits = cells.map({cell: parse_split(cell) for cell in cells.unique()})
    table.reject(
        splits.isna(),
        "the split is not train, dev or test. Write one of these in every row, or remove the "
        "column to split by subject.",
    )
    return splits


def _parse_frame_limits(table: Table) -> pd.Series:
    limits = table.parse_numbers("frame_limit").fillna(0)
    is_invalid = ~limits.between(0, 2**31) | (limits % 1 != 0)
    table.reject(is_invalid, "frame_limit must be a whole number of frames, or 0 for no limit.")
    return limits


def _parse_boxes(table: Table) -> dict[str, pd.Series]:
    box = pd.DataFrame({side: table.parse_numbers(side) for side in BOX_COLUMNS})
    is_valid = (box["left"] < box["right"]) & (box["top"] < box["bottom"])
    table.reject(
        box.notna().any(axis=1) & ~is_valid,
        "a face box needs left < right and top < bottom. Give all four as corners in pixels, "
        "not as width and height, or leave all four empty.",
    )
    return dict(box.items())
