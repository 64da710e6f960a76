"""Checks of a complete manifest for missing files and for leaks between splits."""

import os
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from fasbook.data.diagnostics import DatasetError, DatasetWarning, WarningKind, make_file_warnings
from fasbook.data.duplicates import find_duplicate_files
from fasbook.data.manifest import count_files, get_relative_path
from fasbook.data.splits import SPLIT_TITLES


def check_subjects(manifest: pd.DataFrame, is_benchmark: bool) -> list[DatasetWarning]:
    """Report unknown subjects, doubtful ones, and subjects that two splits share."""
    warnings = []
    known = manifest[manifest["subject_known"]]
    if unknown_count := len(manifest) - len(known):
        cause = (
            f"{unknown_count:,} files have no subject" if len(known) else "No subjects were given"
        )
        summary = (
            f"{cause}, so each video or photograph counts as its own. One person may then be in "
            "both training and test data, and errors may be optimistic."
        )
        warnings.append(DatasetWarning(WarningKind.NO_SUBJECTS, summary))
    class_counts = known.groupby("subject")["label"].nunique()
    if not is_benchmark and class_counts.max() == 1 and manifest["label"].nunique() == 2:
        pairs = zip(known["subject"].str.casefold(), known["path"].str.casefold(), strict=True)
        if all(f"/{subject}/" in path for subject, path in pairs):
            summary = (
                "The subjects are directory names, and none has files of both classes. If the "
                "directories are videos or kinds of attack, errors may be optimistic: give "
                "--layout, or correct the manifest."
            )
            kind = WarningKind.SINGLE_CLASS_SUBJECTS
            warnings.append(DatasetWarning(kind, summary, tuple(class_counts.index)))
    subjects = {name: set(manifest["subject"][manifest["split"] == name]) for name in SPLIT_TITLES}
    for first, second in combinations(SPLIT_TITLES, 2):
        if shared := tuple(sorted(subjects[first] & subjects[second])):
            summary = (
                f"The {SPLIT_TITLES[first]} and {SPLIT_TITLES[second]} sets share subjects "
                f"({len(shared):,}), so errors on new people may be higher."
            )
            warnings.append(DatasetWarning(WarningKind.SHARED_SUBJECTS, summary, shared))
    return warnings


def check_splits(manifest: pd.DataFrame) -> list[DatasetWarning]:
    """Report an empty test split, and splits with one class."""
    counts = count_files(manifest)
    summaries = [
        f"The {split} split has no {row.idxmin().replace('_', ' ')} files."
        for split, row in counts.iterrows()
        if row.any() and not row.all()
    ]
    if not counts.loc["test"].any():
        summaries.append("No file is in a test split, so there is nothing to report errors on.")
    return [DatasetWarning(WarningKind.INCOMPLETE_SPLIT, summary) for summary in summaries]


def check_files(
    manifest: pd.DataFrame, root: Path, clusters: np.ndarray | None
) -> list[DatasetWarning]:
    """Report missing files and duplicates.

    ``clusters`` labels each row's near duplicates. It is ``None`` for a benchmark, whose protocol
    the user cannot correct: only there is one file in two splits a warning instead of an error.
    """
    paths = manifest["path"]
    summary = "Listed files that are missing count as unreadable"
    warnings = make_file_warnings(
        WarningKind.MISSING_FILES, summary, paths[~paths.map(os.path.isfile)], root
    )
    if len(repeated := paths[paths.duplicated()]):
        raise DatasetError("The same file is in two splits. Keep it in one of them.", repeated)

    split_of, label_of = (dict(zip(paths, manifest[x], strict=True)) for x in ("split", "label"))

    def has_distinct_values(group: list[str], *mappings: dict[str, str]) -> bool:
        return any(len({mapping[path] for path in group}) > 1 for mapping in mappings)

    groups = list(
        find_duplicate_files(paths, lambda group: has_distinct_values(group, split_of, label_of))
    )
    leaks = [path for group in groups if has_distinct_values(group, split_of) for path in group]
    if leaks and clusters is not None:
        raise DatasetError(
            "Files in different splits have identical content, which makes errors look lower than "
            "they are. Remove the copies.",
            (get_relative_path(path, root) for path in leaks),
        )
    summary = "Files in different splits have identical content"
    if clusters is not None:
        rows = manifest.assign(cluster=clusters).sort_values("cluster", kind="stable")
        rows = rows[rows.groupby("cluster")["split"].transform("nunique") > 1]
        # The first names show one file of each split.
        order = rows.groupby(["cluster", "split"]).cumcount().sort_values(kind="stable").index
        leaks = list(paths[order])
        summary = "Errors may be optimistic, because files have near copies in another split"
    warnings += make_file_warnings(WarningKind.DUPLICATES, summary, leaks, root)
    conflicts = [path for group in groups if has_distinct_values(group, label_of) for path in group]
    summary = "Files with identical content are labeled both bona fide and attack"
    return warnings + make_file_warnings(WarningKind.CONFLICTING_LABELS, summary, conflicts, root)
