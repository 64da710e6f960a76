"""Terminal output, and validation of output paths."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from fasbook._utils.validation import FasbookError

if TYPE_CHECKING:
    import pandas as pd

    from fasbook.data.dataset import Dataset
    from fasbook.models.detector import Detector

_MAX_MODEL_HEADER_BYTES = 2**22


def print_to_stderr(*lines: str) -> None:
    """Print diagnostics to standard error, so that they stay out of a redirected table."""
    for line in lines:
        print(line, file=sys.stderr)


def format_unsplit_warnings(dataset: Dataset) -> list[str]:
    """Return the dataset's warnings, except those about a generated or incomplete split."""
    from fasbook.data import WarningKind

    split_kinds = (WarningKind.GENERATED_SPLIT, WarningKind.INCOMPLETE_SPLIT)
    return [str(warning) for warning in dataset.warnings if warning.kind not in split_kinds]


def print_error_rates(title: str, detector: Detector, manifest: pd.DataFrame) -> pd.DataFrame:
    """Score the files of ``manifest``, print their error rates, and return the score table."""
    from fasbook.book.formatting import format_with_interval
    from fasbook.data.faces import crop_faces
    from fasbook.evaluation.metrics import drop_unreadable, evaluate

    files = detector.score_faces(crop_faces(manifest, detector.crop, detector.frames))
    scores = drop_unreadable(files)
    if scores["label"].nunique() == 2:
        rows = evaluate(scores, detector.threshold).loc[["eer", "apcer", "bpcer", "hter"]]
        rates = [
            f"{name.upper()} {format_with_interval(row, '%')}" for name, row in rows.iterrows()
        ]
        print(f"{title}: {', '.join(rates)}.")
    elif (scores["label"] == "bona_fide").any():
        bpcer = 100 * (~(scores["score"] >= detector.threshold)).mean()
        print(f"{title}: BPCER {bpcer:.1f}%. APCER is unknown, because there are no attack files.")
    return files


def print_unscored_files(files: pd.DataFrame) -> None:
    """List each file whose ``status`` is not "ok" on standard error."""
    rows = files[files["status"] != "ok"].itertuples()
    print_to_stderr(*(f"{row.status}: {row.path}" for row in rows))


def write_model(detector: Detector, path: Path, *, allow_external: bool) -> None:
    """Save ``detector`` and print a summary of it."""
    from fasbook.models.model_file import save_model

    save_model(detector, path, allow_external=allow_external)
    print(
        f"Saved {detector.method} to {path}: {detector.crop}, threshold {detector.threshold:.3f}."
    )


def require_writable(path: Path) -> None:
    """Create the parent directory of ``path``, and raise `FasbookError` if it is read-only."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise FasbookError(f"The directory of {path} is read-only. Pass another path.")


def require_replaceable(path: Path, kind: str, signature: str, *, within: int = 0) -> None:
    """Raise `FasbookError` unless ``path`` is absent, empty, or an output of the same ``kind``.

    Such a file starts with ``signature``, or has it in its first ``within`` bytes.
    """
    require_writable(path)
    if path.is_file():
        with path.open("rb") as file:
            prefix = file.read(within or len(signature))
        if not prefix or signature.encode() in prefix:
            return
    if path.exists():
        raise FasbookError(
            f"{path} exists and is not {kind} that fasbook wrote. Delete it or pass another path."
        )


def require_replaceable_model(path: Path) -> None:
    """Apply `require_replaceable` to the path of a model file."""
    require_replaceable(path, "a model", '"format":"fasbook"', within=_MAX_MODEL_HEADER_BYTES)
