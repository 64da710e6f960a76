"""The datasets of a run: the user's, or the built-in sample."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from fasbook._utils.cache import compute_file_digest, get_cache_directory
from fasbook._utils.hashing import compute_digest
from fasbook._utils.parallel import parallel_map
from fasbook._utils.validation import FasbookError
from fasbook.data.dataset import Dataset, read_dataset
from fasbook.data.decode import VIDEO_SUFFIXES
from fasbook.data.diagnostics import DatasetWarning, WarningKind, redact_errors
from fasbook.data.manifest import get_relative_path
from fasbook.data.sample import write_sample
from fasbook.data.splits import require_both_classes

SAMPLE = "synthetic-sample"


def load_sample_dataset(*, tiny: bool = False) -> Dataset:
    """Return the built-in synthetic sample, generating it in the cache on first use.

    Parameters
    ----------
    tiny : bool, default=False
        Nine subjects with one frame per recording, as the ``smoke`` preset uses.

    Returns
    -------
    Dataset
    """
    size = {"subjects": 9, "frames": 1} if tiny else {}
    directory = get_cache_directory() / f"sample-{compute_digest(write_sample, size)[:12]}"
    if not (directory / "manifest.csv").exists():
        write_sample(directory, **size)
    summary = (
        "This sample is synthetic: the faces are drawn and the attacks simulated. "
        "Its results are no evidence about real attacks."
    )
    warning = DatasetWarning(WarningKind.SYNTHETIC, summary)
    return replace(read_dataset(directory), name=SAMPLE, warnings=(warning,))


def open_datasets(
    data: str | Path | Sequence[str | Path] | None,
    protocol: object = None,
    bona_fide: object = None,
    layout: str | None = None,
    *,
    tiny: bool = False,
    redact: bool = False,
) -> list[Dataset]:
    """Read one path or several, or the sample for ``None``. ``protocol`` applies to the first.

    With ``redact``, a reading error names no file or subject.
    """
    # papermill converts `-p protocol 1` to a number.
    protocol, bona_fide = (None if value is None else str(value) for value in (protocol, bona_fide))
    if data is None:
        if protocol is not None:
            raise FasbookError("The sample has no protocols. Name a benchmark with --data.")
        return [load_sample_dataset(tiny=tiny)]
    paths = data if isinstance(data, list | tuple) else [data]
    if not paths:
        raise FasbookError("data is an empty list. Give a dataset's path, or None for the sample.")
    options = {"bona_fide": bona_fide} | ({"layout": layout} if layout else {})
    with redact_errors() if redact else nullcontext():
        datasets = [
            read_dataset(str(path), None if index else protocol, **options)
            for index, path in enumerate(paths)
        ]
    for dataset in datasets:
        require_both_classes(dataset.manifest, "train")
        require_both_classes(dataset.manifest, "test")
    names = [dataset.name for dataset in datasets]
    if duplicates := {name for name in names if names.count(name) > 1}:
        raise FasbookError(
            f"Two datasets are both called {duplicates.pop()!r}, so their result rows would have "
            "the same key. Give each once, or rename one directory."
        )
    return datasets


def has_videos(dataset: Dataset) -> bool:
    """Return whether any file of ``dataset`` is a video."""
    return any(Path(path).suffix.lower() in VIDEO_SUFFIXES for path in dataset.manifest["path"])


def compute_dataset_digest(dataset: Dataset) -> str:
    """Return a hash of a dataset's manifest and file contents, independent of its directory."""
    paths = dataset.manifest["path"]
    portable = dataset.manifest.assign(
        path=[get_relative_path(path, dataset.root) for path in paths]
    )
    return compute_digest(portable.to_csv(), "".join(parallel_map(compute_file_digest, paths)))
