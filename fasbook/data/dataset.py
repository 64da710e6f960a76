"""Reading a dataset: a benchmark, a manifest file, annotated images or class directories."""

from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd

from fasbook.data.annotated_images import read_annotated_images
from fasbook.data.benchmarks import identify_benchmark
from fasbook.data.benchmarks.base import DEFAULT, resolve_protocol
from fasbook.data.decode import MEDIA_SUFFIXES, list_files
from fasbook.data.diagnostics import DatasetError, DatasetWarning, WarningKind, make_file_warnings
from fasbook.data.directory_reader import read_directory
from fasbook.data.duplicates import cluster_near_duplicates, find_duplicate_files
from fasbook.data.folds import label_components
from fasbook.data.label_parsing import canonicalize_names
from fasbook.data.manifest import (
    count_files,
    fill_default_columns,
    get_relative_path,
    is_path_like,
    read_manifest,
)
from fasbook.data.splits import select_groups
from fasbook.data.validation import check_files, check_splits, check_subjects

_ARCHIVE_SUFFIXES = {".zip", ".gz", ".tar", ".rar"}
_ANNOTATION_SUFFIXES = {"", ".txt", ".face", ".json"}
_MIN_GROUPS_PER_CLASS = 3  # one each for training, development and test


@dataclass(frozen=True, eq=False)
class Dataset:
    """A dataset under one protocol.

    Attributes
    ----------
    name : str
        A benchmark's name, such as "oulu-npu", or the base name of a user's directory or file.
    benchmark : bool
    root : Path
    protocol : str
        "default" where there is only one.
    protocols : tuple of str
        Every protocol and fold, the default first. "3.2" is fold 2 of protocol 3.
    manifest : DataFrame
        One row per file, as :func:`load` describes.
    warnings : tuple of DatasetWarning
    terms : str
        Credit and terms of use in one line; empty if unknown.
    layout : str
        The role of each directory level; empty unless directory names gave the labels.
    """

    name: str
    benchmark: bool
    root: Path = field(repr=False)
    protocol: str
    protocols: tuple[str, ...]
    manifest: pd.DataFrame = field(repr=False)
    warnings: tuple[DatasetWarning, ...] = ()
    terms: str = ""
    layout: str = ""

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings as text for a terminal, with subject names and relative paths."""
        return tuple(map(str, self.warnings))

    @property
    def whole_frame(self) -> bool:
        """Whether the deep forest paper takes whole frames of this benchmark instead of faces."""
        return bool(self.manifest["whole_frame"].all())

    def counts(self) -> pd.DataFrame:
        """Count the bona fide files, attack files and subjects in each split that has any."""
        subjects = self.manifest.groupby("split")["subject"].nunique()
        counts = count_files(self.manifest).join(subjects.rename("subjects"), how="inner")
        return counts.rename_axis(index=None, columns=None)

    def _repr_html_(self) -> str:
        title = self.name if self.protocol == DEFAULT else f"{self.name}, protocol {self.protocol}"
        texts = (*(warning.summary for warning in self.warnings), self.terms)
        items = "".join(f"<li>{escape(text)}</li>" for text in texts if text)
        return f"<p><strong>{escape(title)}</strong></p>{self.counts().to_html()}<ul>{items}</ul>"


def read_dataset(
    path: str | Path,
    protocol: str | None = None,
    *,
    bona_fide: str | None = None,
    layout: str | None = None,
) -> Dataset:
    """Identify the dataset at ``path``, list its files and check them. Nothing is written there.

    Parameters
    ----------
    path : str or Path
        A manifest file, or a directory with a benchmark, a ``manifest.csv``, a YOLO or Roboflow
        export, or class directories.
    protocol : str, optional
        A benchmark's protocol, such as "1", or "3.2" for fold 2 of protocol 3.
    bona_fide : str, optional
        The label or directory of bona fide files, where names such as 0 and 1 are ambiguous.
    layout : str, optional
        The role of each directory level, such as ``"{split}/{label}/{subject}"``. It overrides
        every other way of reading a directory. By default it is inferred.

    Returns
    -------
    Dataset
    """
    path = Path(path).expanduser().absolute()
    bona_fide = None if bona_fide is None else str(bona_fide)
    if not path.exists():
        raise DatasetError("The dataset does not exist. Give a directory or a manifest.", [path])
    if path.is_file():
        if path.suffix.lower() in MEDIA_SUFFIXES | _ARCHIVE_SUFFIXES:
            summary = (
                "The file is not a dataset. Give a manifest or a directory; unpack an archive."
            )
            raise DatasetError(summary, [path])
        if layout:
            raise DatasetError("A layout applies to a directory, not to a manifest file.", [path])
        path = path.parent.resolve() / path.name
        return _build_dataset(path.stem, path.parent, protocol, *read_manifest(path, bona_fide))

    directory = path.resolve()
    media: list[Path] = []
    others: list[Path] = []
    for file in list_files(directory):
        (media if file.suffix.lower() in MEDIA_SUFFIXES else others).append(file)
    manifest_file = None if layout else _find_manifest(directory)
    skipped = "Files that are not images or videos in a supported format were skipped"
    if benchmark := None if layout else identify_benchmark(directory, media):
        protocol = resolve_protocol(
            benchmark.title, protocol, benchmark.protocols, benchmark.aliases
        )
        root, rows, warnings = benchmark.read(media, protocol)
        others = [file for file in others if file.suffix not in _ANNOTATION_SUFFIXES]
        if manifest_file:
            summary = "The directory's manifest.csv was not read. To use it, pass the file itself."
            warnings.append(DatasetWarning(WarningKind.SKIPPED_FILES, summary))
        warnings += make_file_warnings(WarningKind.SKIPPED_FILES, skipped, others, directory)
        dataset = _build_dataset(benchmark.name, root, None, rows, warnings, is_benchmark=True)
        return replace(
            dataset, protocol=protocol, protocols=benchmark.protocols, terms=benchmark.terms
        )
    if manifest_file:
        rows, warnings = read_manifest(manifest_file, bona_fide)
        return _build_dataset(directory.name, manifest_file.parent, protocol, rows, warnings)
    if not media:
        summary = "The directory holds no images or videos. If it has an archive, unpack it."
        raise DatasetError(summary, [directory])
    if annotated := None if layout else read_annotated_images(directory, media, others, bona_fide):
        rows, warnings = annotated
        others = [file for file in others if file.suffix not in _ANNOTATION_SUFFIXES]
    else:
        rows, warnings, layout = read_directory(directory, media, bona_fide, layout)
    warnings += make_file_warnings(WarningKind.SKIPPED_FILES, skipped, others, directory)
    dataset = _build_dataset(directory.name, directory, protocol, rows, warnings)
    return replace(dataset, layout=layout or "")


def load(
    path: str | Path,
    protocol: str | None = None,
    *,
    bona_fide: str | None = None,
    layout: str | None = None,
) -> pd.DataFrame:
    """Return the manifest of a dataset.

    Parameters
    ----------
    path, protocol, bona_fide, layout
        As in :func:`read_dataset`.

    Returns
    -------
    DataFrame
        One row per image or video, sorted by ``path``, which is absolute. ``label`` is
        "bona_fide" or "attack"; ``split`` is "train", "dev" or "test". ``species`` is "live" or
        the kind of attack, and ``attack_type`` the coarser kind over which the worst APCER is
        taken. ``subject``, ``recording`` and ``camera`` are text, the last two empty if unknown.
        ``frame_limit`` is the number of opening frames to use, or 0 for all. ``left``, ``top``,
        ``right`` and ``bottom`` are a face box in pixels, or NaN. ``whole_frame`` is true where
        the deep forest paper takes whole frames. ``subject_known`` is false where ``subject``
        only names the source video or photograph.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as root:
    ...     for name in ("real/ann", "real/bob", "fake/print/ann"):
    ...         Path(root, name).mkdir(parents=True)
    ...         Path(root, name, "1.jpg").touch()
    ...     load(root)[["label", "subject", "species"]].values.tolist()
    [['attack', 'ann', 'print'], ['bona_fide', 'ann', 'live'], ['bona_fide', 'bob', 'live']]
    """
    return read_dataset(path, protocol, bona_fide=bona_fide, layout=layout).manifest


def _find_manifest(directory: Path) -> Path | None:
    """Return manifest.csv of ``directory``, or of its only subdirectory, recursively."""
    while True:
        entries = sorted(x for x in directory.iterdir() if not x.name.startswith((".", "__")))
        manifest = next((x for x in entries if x.name.casefold() == "manifest.csv"), None)
        subdirectories = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
        if manifest or len(subdirectories) != 1:
            return manifest
        [directory] = subdirectories


def _build_dataset(
    name: str,
    root: Path,
    protocol: str | None,
    rows: pd.DataFrame,
    warnings: list[DatasetWarning],
    *,
    is_benchmark: bool = False,
) -> Dataset:
    """Supply the subjects and splits that ``rows`` lack, and check the result."""
    protocol = resolve_protocol(name, protocol, (DEFAULT,), {})
    is_known = rows["subject"] != ""
    if not is_known.all():
        sources = (
            rows["video"]
            if "video" in rows
            else rows["path"].map(lambda x: get_relative_path(x, root))
        )
        # Generated subjects are path-like, so that `read_manifest` can detect edited ones.
        sources = sources.where(sources.map(is_path_like), "video/" + sources)
        rows = rows.assign(subject=rows["subject"].where(is_known, sources))
    manifest = fill_default_columns(
        rows.assign(subject_known=is_known & rows.get("subject_known", True))
    )
    for column in ("subject", "species"):
        manifest[column] = manifest[column].map(canonicalize_names(manifest[column]))
    # A benchmark's split is fixed, and hashing up to 200 GB would change nothing.
    clusters = None if is_benchmark else cluster_near_duplicates(manifest["path"].tolist())

    needs_split = (manifest["split"] == "").all()
    if needs_split or not is_known.all():
        groups = _group_duplicates(manifest, clusters, needs_split)
        # A group's unknown subjects become one, so that later folds keep them together too.
        unknown = manifest[~manifest["subject_known"]].assign(group=groups)
        manifest.update(unknown.groupby(["group", "split"])["subject"].transform("first"))
    if needs_split:
        # The seed is fixed, so that every run and every method is tested on the same people.
        is_test = select_groups(manifest["label"].to_numpy(), groups.to_numpy(), 1 / 3, seed=0)
        manifest["split"] = np.where(is_test, "test", "train")
        train_count, test_count = (manifest["subject"][x].nunique() for x in (~is_test, is_test))
        summary = (
            f"No split was given, so the data were split by subject: {train_count:,} for training "
            f"and {test_count:,} for testing."
            if test_count
            else "No split was given, and there are too few subjects to make a test set."
        )
        warnings = [*warnings, DatasetWarning(WarningKind.GENERATED_SPLIT, summary)]
    warnings = [
        *warnings,
        *check_subjects(manifest, is_benchmark),
        *check_splits(manifest),
        *check_files(manifest, root, clusters),
    ]
    return Dataset(name, is_benchmark, root, protocol, (DEFAULT,), manifest, tuple(warnings))


def _group_duplicates(
    manifest: pd.DataFrame, clusters: np.ndarray | None, needs_split: bool
) -> pd.Series:
    """Label the groups of subjects that share identical files or, if enough remain, near copies."""
    index_of = {path: index for index, path in enumerate(manifest["path"])}
    originals = np.arange(len(manifest))
    for group in find_duplicate_files(index_of) if needs_split else ():
        originals[[index_of[path] for path in group]] = index_of[group[0]]
    groups = pd.Series(label_components(manifest["subject"].to_numpy(), originals))
    if clusters is not None:
        merged = pd.Series(label_components(groups, clusters))
        keys = [manifest["split"], manifest["label"]]
        required = groups.groupby(keys).nunique().clip(upper=_MIN_GROUPS_PER_CLASS)
        if (merged.groupby(keys).nunique() >= required).all():
            return merged
    return groups
