"""``fasbook check``: a dataset's contents and problems."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fasbook._utils.files import atomic_write
from fasbook._utils.validation import FasbookError
from fasbook.cli import options
from fasbook.cli.output import require_writable


def check_dataset(
    path: Annotated[Path, typer.Argument(help="A dataset directory or a manifest file.")],
    protocol: options.Protocol = None,
    bona_fide: options.BonaFide = None,
    layout: options.Layout = None,
    out: Annotated[Path | None, typer.Option(help="Write the manifest to this CSV file.")] = None,
) -> None:
    """Show a dataset's contents and problems."""
    from fasbook._utils.parallel import parallel_imap
    from fasbook.data.crops import CropConfig
    from fasbook.data.dataset import read_dataset
    from fasbook.data.diagnostics import format_truncated_list, get_relative_path
    from fasbook.data.file_crops import crop_file

    dataset = read_dataset(path, protocol, bona_fide=bona_fide, layout=layout)
    manifest = dataset.manifest
    if out:
        _write_manifest(manifest, out)

    lines = [f"Dataset: {dataset.name}, {len(manifest):,} files"]
    if len(dataset.protocols) > 1:
        lines.append(f"Protocol: {dataset.protocol} (of {', '.join(dataset.protocols)})")
    if dataset.layout:
        lines.append(f"Layout: {dataset.layout}")
    species = manifest["species"].value_counts().sort_index()
    lines.append("Species: " + ", ".join(f"{name} {count:,}" for name, count in species.items()))
    lines.append(f"\n{dataset.counts().to_string()}\n")
    _print_lines(lines + [f"- {note}" for note in (*dataset.notes, dataset.terms) if note])

    crop = CropConfig("mtcnn", 16)  # only the detections are used
    paths = manifest["path"].tolist()
    results = parallel_imap(lambda file: crop_file(file, crop, 1), paths, label="Opening files")
    errors, no_face, several_faces = [], [], []
    for file, result in zip(paths, results, strict=True):
        if result.status == "unreadable":
            errors.append(f"  {result.error_message}")
        elif result.status == "no_face":
            no_face.append(get_relative_path(file, dataset.root))
        elif result.face_count > 1:
            several_faces.append(f"{get_relative_path(file, dataset.root)} ({result.face_count})")
    lines = [f"\nUnreadable files: {len(errors):,}", *errors]
    for title, names in ("No face found", no_face), ("Several faces, largest taken", several_faces):
        examples = f" ({format_truncated_list(names)})" if names else ""
        lines.append(f"{title}: {len(names):,}{examples}")
    _print_lines([*lines, f"Manifest: {out}"] if out else lines)


def _print_lines(lines: list[str]) -> None:
    """Print lines, escaping the bytes of file names that are not UTF-8."""
    print("\n".join(lines).encode(errors="backslashreplace").decode(), flush=True)


def _write_manifest(manifest: Any, out: Path) -> None:
    """Write the manifest, unless that would overwrite a different one, which may be edited."""
    from fasbook.data.tables import write_csv

    require_writable(out)
    with atomic_write(out) as temporary_path:
        write_csv(manifest, temporary_path)
        if out.exists() and out.read_bytes() not in (b"", temporary_path.read_bytes()):
            raise FasbookError(
                f"--out={out} already exists and differs from the generated manifest. Delete it or "
                "pass another path."
            )
