"""``fasbook score``: one CSV row for each image or video."""

import csv
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from fasbook._utils.files import atomic_write
from fasbook._utils.validation import FasbookError
from fasbook.cli import options
from fasbook.cli.output import print_to_stderr, require_replaceable

_COLUMNS = [
    "path",
    "score",
    "threshold",
    "decision",
    "face_count",
    "left",
    "top",
    "right",
    "bottom",
]


def score_files(
    model: options.Model,
    paths: Annotated[list[Path], typer.Argument(help="Images, videos or directories.")],
    threshold: Annotated[float | None, typer.Option(help="Default: the model's own.")] = None,
    out: Annotated[Path | None, typer.Option(help="A CSV file. Default: standard output.")] = None,
    trust: options.Trust = None,
) -> None:
    """Score images and videos with a saved detector."""
    from fasbook.data.decode import MEDIA_SUFFIXES, list_files
    from fasbook.data.escaping import escape_formula
    from fasbook.models.model_file import load_model

    if out:
        require_replaceable(out, "a score file", ",".join(_COLUMNS[:4]))
    if threshold is not None and not 0 <= threshold <= 1:
        raise FasbookError(f"--threshold must be from 0 to 1, not {threshold}.")
    files, skipped_count = [], 0
    for path in paths:
        found = list_files(path) if path.is_dir() else [path]
        media = [file for file in found if file == path or file.suffix.lower() in MEDIA_SUFFIXES]
        files += media
        skipped_count += len(found) - len(media)
    if not any(file.exists() for file in files):
        raise FasbookError(f"There are no images or videos at {', '.join(map(str, paths))}.")
    detector = load_model(model, trust=trust or ())
    if threshold is not None:
        detector.threshold = threshold

    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        stream = sys.stdout
        if out:
            temporary_path = stack.enter_context(atomic_write(out))
            stream = stack.enter_context(temporary_path.open("w", -1, "utf-8", "backslashreplace"))
        writer = csv.writer(stream, lineterminator="\n")  # pandas is slow to import
        writer.writerow(_COLUMNS)
        for row in detector.score_files(files):
            score, box = (row.score, map(round, row.box)) if row.box else ("", [""] * 4)
            name = escape_formula(row.path)
            writer.writerow([name, score, row.threshold, row.decision, row.face_count, *box])
            counts[row.decision] += 1
            if row.error_message:
                print_to_stderr(row.error_message)
            if row.face_count > 1:
                print_to_stderr(f"{row.path}: {row.face_count} faces; the lowest score decides.")
    counts["skipped (not an image or video)"] = skipped_count
    print_to_stderr(", ".join(f"{n:,} {name}" for name, n in counts.most_common() if n))
