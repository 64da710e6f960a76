"""The description of a benchmark, and the steps that all benchmark readers share."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import isfinite
from pathlib import Path

import pandas as pd

from fasbook._utils.validation import FasbookError
from fasbook.data.decode import VIDEO_SUFFIXES
from fasbook.data.diagnostics import DatasetError, DatasetWarning, WarningKind, make_file_warnings
from fasbook.data.face_detection import Box
from fasbook.data.manifest import count_files, fill_default_columns

DEFAULT = "default"

type ProtocolSelection = tuple[pd.DataFrame, list[DatasetWarning]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Benchmark:
    """How to read one benchmark as it is distributed.

    Attributes
    ----------
    name, title, terms : str
        Its name in results, its name in prose, and its credit and terms of use.
    pattern : str
        A regular expression for a file's path from the benchmark's root, without the extension.
        Letter case is ignored.
    parse_path : callable
        From a match to the file's ``subject``, ``species`` and ``split``, any other manifest
        columns, and any columns that ``apply_protocol`` needs.
    counts : mapping
        For each protocol, the default first, each split's official (bona fide, attack) counts,
        where they are known.
    apply_protocol : callable
        From all rows, the protocol and the root to the rows that the protocol uses.
    aliases : mapping
        Other names for protocols.
    read_boxes : callable
        From a file's path to the face boxes that come with it, by frame index.
    signature : Pattern
        Where ``pattern`` could match a user's own names, an expression that one path must contain.
    suffixes : collection of str
        The extensions of its files.
    whole_frame : bool
        Whether the deep forest paper takes whole frames instead of faces.
    """

    name: str
    title: str
    terms: str
    pattern: str
    parse_path: Callable[[re.Match[str]], Mapping[str, object]]
    counts: Mapping[str, Mapping[str, tuple[int, int]]]
    apply_protocol: Callable[[pd.DataFrame, str, Path], ProtocolSelection] = (
        lambda rows, protocol, root: (rows, [])
    )
    aliases: Mapping[str, str] = field(default_factory=dict)
    read_boxes: Callable[[Path], dict[int, Box]] = lambda file: {}
    signature: re.Pattern[str] = re.compile("")
    suffixes: Collection[str] = frozenset(VIDEO_SUFFIXES)
    whole_frame: bool = False

    @property
    def protocols(self) -> tuple[str, ...]:
        """Every protocol and fold, the default first."""
        return tuple(self.counts)

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        suffix = "|".join(map(re.escape, sorted(self.suffixes)))
        return re.compile(f"/(?:{self.pattern})(?:{suffix})$", re.IGNORECASE | re.ASCII)

    def match(self, file: Path) -> re.Match[str] | None:
        """Match the end of a path against the naming rule, whatever directories wrap it."""
        return self._expression.search(file.as_posix())

    def filter_files(self, files: Sequence[Path]) -> list[Path]:
        """Return the files with this benchmark's extensions: frames saved beside videos are not."""
        return [file for file in files if file.suffix.lower() in self.suffixes]

    def read(
        self, files: Sequence[Path], protocol: str
    ) -> tuple[Path, pd.DataFrame, list[DatasetWarning]]:
        """Return the root directory, the protocol's rows and warnings for a copy with ``files``."""
        matches = {file: match for file in files if (match := self.match(file))}
        root = Path(os.path.commonpath({m.string[: m.start() + 1] for m in matches.values()}))
        name, copy_count = Counter(match[0] for match in matches.values()).most_common(1)[0]
        if copy_count > 1:
            raise DatasetError(
                f"The directory holds {copy_count} copies of {self.title}. Give the directory of "
                "one copy, or remove the others.",
                [root, name[1:]],
            )
        rows = pd.DataFrame(
            {"path": str(file), **self.parse_path(m)} for file, m in matches.items()
        )
        rows, warnings = self.apply_protocol(rows, protocol, root)
        if rows.empty:
            raise DatasetError(
                f"No file belongs to {self.title}'s protocol {protocol}. Unpack the whole dataset, "
                "or choose another protocol.",
                [root],
            )
        manifest = fill_default_columns(rows.assign(whole_frame=self.whole_frame))
        counts = count_files(manifest)
        differences = [
            "{} has {:,} and {:,} instead of {:,} and {:,}".format(split, *actual, *official)
            for split, official in self.counts[protocol].items()
            if (actual := tuple(counts.loc[split])) != official
        ]
        if differences:
            summary = (
                f"The counts of bona fide and attack files differ from {self.title}'s official "
                f"ones: {'; '.join(differences)}. Results cannot be compared with published ones."
            )
            warnings.append(DatasetWarning(WarningKind.UNOFFICIAL_PROTOCOL, summary))
        unmatched = [file for file in self.filter_files(files) if file not in matches]
        summary = f"Files that do not follow {self.title}'s naming were left out"
        warnings += make_file_warnings(WarningKind.SKIPPED_FILES, summary, unmatched, root)
        other_media = [file for file in files if file.suffix.lower() not in self.suffixes]
        summary = f"Files of a media type that {self.title} does not have were left out"
        warnings += make_file_warnings(WarningKind.SKIPPED_FILES, summary, other_media, root)
        return root, manifest, warnings


def resolve_protocol(
    title: str, protocol: str | None, protocols: Sequence[str], aliases: Mapping[str, str]
) -> str:
    """Return the canonical name of ``protocol``, or the first protocol if it is ``None``."""
    # Notebook parameters arrive as numbers when they look like one.
    name = "" if protocol is None else str(protocol).strip().casefold()
    name = protocols[0] if name in ("", DEFAULT) else aliases.get(name, name)
    if name in protocols:
        return name
    if folds := [fold for fold in protocols if fold.startswith(f"{name}.")]:
        raise DatasetError(
            f"Protocol {name} of {title} has folds. Choose one of {', '.join(folds)}."
        )
    remedy = f"Choose one of {', '.join(protocols)}" if len(protocols) > 1 else "Leave it out"
    raise DatasetError(f"{title} has no protocol {protocol!r}. {remedy}.")


def strip_zeros(digits: str) -> str:
    """Return a subject's or session's number without its leading zeros."""
    return str(int(digits))


def read_lines(file: Path) -> list[str]:
    """Return the lines of a list or annotation file that are not empty."""
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise FasbookError(f"Cannot read {file}: {error.strerror}. Unpack it again.") from None
    return [line.strip() for line in text.splitlines() if line.strip()]


def read_numbers(file: Path, columns: int) -> list[list[float]]:
    """Return each line's first numbers, between commas or spaces; none if the file is absent."""
    rows = []
    for line in read_lines(file) if file.is_file() else []:
        try:
            row = [float(cell) for cell in line.replace(",", " ").split()[:columns]]
        except ValueError:
            row = []
        if len(row) < columns or not all(map(isfinite, row)):
            raise FasbookError(
                f"{file} should have {columns} or more numbers on each line, but has "
                f"{line[:60]!r}. Restore the file from the dataset's archive."
            )
        rows.append(row)
    return rows
