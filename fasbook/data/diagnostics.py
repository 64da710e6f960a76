"""Dataset warnings and errors, each with a summary that names no person, file or directory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path

from fasbook._utils.validation import FasbookError


class WarningKind(StrEnum):
    """The condition that a `DatasetWarning` reports."""

    SYNTHETIC = auto()
    NO_SUBJECTS = auto()
    SINGLE_CLASS_SUBJECTS = auto()
    SHARED_SUBJECTS = auto()
    DUPLICATES = auto()
    CONFLICTING_LABELS = auto()
    MISSING_FILES = auto()
    INCOMPLETE_SPLIT = auto()
    UNOFFICIAL_PROTOCOL = auto()
    GENERATED_SPLIT = auto()
    SKIPPED_FILES = auto()
    UNLABELED_FILES = auto()


@dataclass(frozen=True)
class DatasetWarning:
    """A property of a dataset that a reader of its results should know.

    Parameters
    ----------
    kind : WarningKind
    summary : str
        Sentences with counts only, which a page may show.
    details : tuple of str
        Subject names and relative paths, for the terminal only. ``str(warning)`` has the first few.
    """

    kind: WarningKind
    summary: str
    details: tuple[str, ...] = ()

    @property
    def affects_results(self) -> bool:
        """Whether every page with an error rate must show the summary."""
        return self.kind not in (WarningKind.GENERATED_SPLIT, WarningKind.SKIPPED_FILES)

    def __str__(self) -> str:
        return _append_details(self.summary, self.details)

    def __repr__(self) -> str:  # a notebook cell displays this
        return f"DatasetWarning({self.kind.name}, {self.summary!r})"


class DatasetError(FasbookError):
    """An invalid dataset. ``summary`` is safe for a page; the message adds the ``details``."""

    def __init__(self, summary: str, details: Iterable[object] = ()) -> None:
        super().__init__(_append_details(summary, details))
        self.summary = summary


@contextmanager
def redact_errors() -> Iterator[None]:
    """Remove names and paths from a `FasbookError`, since a notebook stores its message."""
    try:
        yield
    except FasbookError as error:
        summary = error.summary if isinstance(error, DatasetError) else "Cannot read the dataset."
        raise FasbookError(f"{summary} `fasbook check` on the dataset gives details.") from None


def make_file_warnings(
    kind: WarningKind, summary: str, paths: Iterable[str | Path], root: Path
) -> list[DatasetWarning]:
    """Return a warning that counts ``paths`` and has them as details, or none if there are none."""
    details = tuple(get_relative_path(path, root) for path in paths)
    return [DatasetWarning(kind, f"{summary}: {len(details):,}.", details)] if details else []


def get_relative_path(path: str | Path, root: Path) -> str:
    """Return ``path`` relative to ``root``, or only its base name if it is outside."""
    parts, depth = Path(path).parts, len(root.parts)
    return "/".join(parts[depth:] if parts[:depth] == root.parts else parts[-1:])


def format_truncated_list(names: Iterable[object], limit: int = 3) -> str:
    """Join the first ``limit`` distinct names, and count the others."""
    distinct = list(dict.fromkeys(map(str, names)))
    remainder = f" and {len(distinct) - limit:,} more" if len(distinct) > limit else ""
    # The surrogates of a non-UTF-8 file name cannot be printed.
    return (", ".join(distinct[:limit]) + remainder).encode(errors="backslashreplace").decode()


def _append_details(summary: str, details: Iterable[object]) -> str:
    names = format_truncated_list(details)
    return f"{summary} ({names})" if names else summary
