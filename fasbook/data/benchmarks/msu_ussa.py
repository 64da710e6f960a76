"""MSU USSA: one photograph of each of 1,000 people and eight recaptures of it, in five folds."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from fasbook._utils.validation import FasbookError
from fasbook.data.benchmarks.base import Benchmark, ProtocolSelection, read_numbers, strip_zeros
from fasbook.data.decode import IMAGE_SUFFIXES
from fasbook.data.diagnostics import DatasetWarning, WarningKind
from fasbook.data.label_parsing import LIVE

_FOLDS = range(1, 6)


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    return {
        "subject": strip_zeros(match["subject"]),
        "species": match["species"] or LIVE,
        "camera": match["camera"] or "",
    }


def _apply_protocol(rows: pd.DataFrame, protocol: str, root: Path) -> ProtocolSelection:
    subjects = sorted(set(rows["subject"]), key=int)
    file = min(root.glob("FiveFoldSubjectID*"), default=root / "FiveFoldSubjectID")
    try:
        folds = [int(fold) for (fold,) in read_numbers(file, 1)]
    except FasbookError:  # its format is unconfirmed
        folds = []
    warnings = []
    if len(folds) != len(subjects) or not set(folds) <= set(_FOLDS):
        order = np.random.default_rng(0).permutation(len(subjects))
        folds = [_FOLDS[index % len(_FOLDS)] for index in order]
        summary = (
            f"No FiveFoldSubjectID file gives a fold for each of the {len(subjects):,} subjects, "
            "so these are seeded subject folds, not the official ones."
        )
        warnings.append(DatasetWarning(WarningKind.UNOFFICIAL_PROTOCOL, summary))
    test_subjects = [s for s, fold in zip(subjects, folds, strict=True) if f"1.{fold}" == protocol]
    return rows.assign(
        split=np.where(rows["subject"].isin(test_subjects), "test", "train")
    ), warnings


BENCHMARK = Benchmark(
    name="msu-ussa",
    title="MSU USSA",
    terms="MSU USSA, Michigan State University. Used under its owner's licence.",
    pattern=(
        r"(?:LiveSubjects?Images|SpoofSubjects?Images/"
        r"(?P<species>(?:MacBook|Nexus|PrintedPhoto|Tablet)_(?P<camera>FrontCamera|RearCamera)))"
        r"/(?P<subject>\d+)"
    ),
    parse_path=_parse_path,
    apply_protocol=_apply_protocol,
    counts={f"1.{fold}": {"train": (800, 6400), "test": (200, 1600)} for fold in _FOLDS},
    aliases={str(fold): f"1.{fold}" for fold in _FOLDS},
    suffixes=IMAGE_SUFFIXES,
    whole_frame=True,
)
