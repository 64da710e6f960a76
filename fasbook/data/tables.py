"""Manifests and score files as text tables or Excel workbooks, and CSV output."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePath
from typing import NoReturn

import charset_normalizer
import pandas as pd

from fasbook._utils.files import atomic_write
from fasbook._utils.validation import FasbookError
from fasbook.data.diagnostics import format_truncated_list
from fasbook.data.escaping import escape_formula
from fasbook.data.escaping import unescape_formula as unescape_formula
from fasbook.data.label_parsing import (
    ATTACK,
    BONA_FIDE,
    LIVE,
    canonicalize_names,
    parse_label,
    parse_label_cell,
    parse_species,
    tokenize_name,
)

type Rows = list[tuple[int, list[str]]]  # each row's line number and cells
type Headers = Mapping[str, Sequence[str]]

# Each column's accepted headers, best first, in lower case without spaces or punctuation.
CLASS_HEADERS = {
    "label": ("label", "labels", "class", "groundtruth", "truelabel", "truth"),
    BONA_FIDE: ("isbonafide", "islive", "isreal", "isgenuine", "bonafide", "live", "real"),
    ATTACK: ("isattack", "isspoof", "isfake", "spoof", "fake"),
    "subject": (
        *("subject", "subjectid", "person", "personid", "identity", "clientid", "userid"),
        "claimedid",
    ),
    "species": ("species", "attackspecies", "pai", "spooftype"),
    "attack_type": ("attacktype",),
}
_SCORE_HEADERS = {
    **CLASS_HEADERS,
    "score": ("score", "scores"),
    "status": ("status",),
    "decision": ("decision",),
    "real_id": ("realid",),
}
# These columns give the class of a table that has no label column.
_LABEL_SUBSTITUTES = (BONA_FIDE, ATTACK, "real_id")
# In order of preference. A few names do not identify a code page, so there is only one.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "utf_16_le"]
_BOOLEANS = dict.fromkeys(["true", "yes", "y", "1", "1.0"], True)
_BOOLEANS |= dict.fromkeys(["false", "no", "n", "0", "0.0"], False)
_MAX_FILE_BYTES = 2**29
_MAX_HEADER_LINE = 50
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    """The text of a file's known columns, indexed by line number."""

    path: Path
    cells: pd.DataFrame

    def fail(self, line: int, message: str) -> NoReturn:
        """Raise an error that names the file and the line."""
        raise FasbookError(f"{self.path}, line {line}: {message}")

    def reject(self, is_invalid: pd.Series, message: str) -> None:
        """Fail at the first line where ``is_invalid`` is true, if there is one."""
        if is_invalid.any():
            self.fail(is_invalid.idxmax(), message)

    def get_text(self, column: str) -> pd.Series:
        """Return a column's cells, which are all empty if the file lacks it."""
        return self.cells.get(column, pd.Series("", index=self.cells.index, dtype=str))

    def get_names(self, column: str) -> pd.Series:
        """Return a column of names, each in one spelling."""
        return self.get_text(column).map(canonicalize_names(self.get_text(column)))

    def parse_booleans(self, column: str, default: bool | None = None) -> pd.Series:
        """Return a column as booleans. An empty cell is ``default``, or an error without one."""
        values = self.get_text(column).str.casefold().map(_BOOLEANS | {"": default})
        self.reject(values.isna(), f"the {column} cell is not true, false, 1 or 0.")
        return values.astype(bool)

    def parse_numbers(self, column: str) -> pd.Series:
        """Return a column as floats, with a decimal point or comma. Missing ones are NaN."""
        cells = self.get_text(column)
        cells = cells[~cells.str.lower().isin(["", "na", "nan", "n/a"])]
        # Beside a decimal point, the comma of 1,234 could be a thousands separator.
        mark = "." if cells.str.contains(".", regex=False).any() else ","
        values = []
        for line, cell in cells.items():
            text = cell.replace(mark, ".").replace("\N{MINUS SIGN}", "-")
            if not (_NUMBER.fullmatch(text) and math.isfinite(float(text))):
                self.fail(
                    line,
                    f"the {column} {cell!r} is not a plain number. Write it like 0.25, with no "
                    "unit or thousands separator and one decimal mark throughout.",
                )
            values.append(float(text))
        return pd.Series(values, index=cells.index, dtype=float).reindex(self.cells.index)

    def parse_classes(self, bona_fide: str | None) -> pd.DataFrame:
        """Return the manifest columns ``label``, ``species`` and ``attack_type``."""
        cells = self.get_text("label")
        if "label" in self.cells:
            label = cells.map(self._parse_labels(bona_fide))
        elif column := next((name for name in (BONA_FIDE, ATTACK) if name in self.cells), None):
            is_bona_fide = self.parse_booleans(column) == (column == BONA_FIDE)
            label = is_bona_fide.map({True: BONA_FIDE, False: ATTACK})
        else:  # bob: the real identity of an attack is "attack" or "attack/<species>"
            cells = self.get_text("real_id")
            label = (cells == self.get_text("subject")).map({True: BONA_FIDE, False: ATTACK})
        species = cells.map({cell: parse_species(cell) for cell in cells.unique()})
        species = _coalesce(self.get_names("species"), self.get_names("attack_type"), species)
        attack_type = _coalesce(self.get_names("attack_type"), species)
        return pd.DataFrame(
            {
                "label": label,
                "species": species.where(label == ATTACK, LIVE),
                "attack_type": attack_type.where(label == ATTACK, LIVE),
            }
        )

    def _parse_labels(self, bona_fide: str | None) -> dict[str, str]:
        """Return the class of each distinct cell of the label column."""
        cells = self.get_text("label").drop_duplicates()
        self.reject(
            cells == "", "the label is empty. Write bona_fide or attack, or delete the row."
        )
        parsed = {cell: parse_label_cell(cell) for cell in cells}
        unknown = cells[[parsed[cell] is None for cell in cells]]
        matches = [x for x in cells if bona_fide is not None and _is_same_label(x, str(bona_fide))]
        # An unknown word among known labels or numbers is a typing error, not a class.
        words = unknown[[not _NUMBER.fullmatch(cell.replace(",", ".")) for cell in unknown]]
        is_numeric = bona_fide is not None and _NUMBER.fullmatch(str(bona_fide))
        if not (is_numeric or (bona_fide is None and BONA_FIDE in parsed.values())):
            # Other words default to attack, which "live_indoor" must not.
            is_live = words.map(lambda x: parse_label(x, strict=False)) == BONA_FIDE
            words = words[is_live & ~words.isin(matches) & (bona_fide is not None)]
        if len(words):
            self.fail(
                words.index[0],
                f"the label {words.iloc[0]!r} names no class. Write bona_fide or attack, or delete "
                "the row.",
            )
        if bona_fide is None and len(unknown):
            self.fail(
                unknown.index[0],
                f"the labels {format_truncated_list(map(repr, sorted(unknown)))} are ambiguous: "
                "which is bona fide? Specify --bona-fide VALUE (bona_fide= in Python), or "
                "write the labels as bona_fide and attack.",
            )
        if not matches and len(unknown) > 1:
            raise FasbookError(
                f"{self.path}: no row has the label {bona_fide!r} that was given as bona fide. "
                f"Give one of {format_truncated_list(map(repr, cells), 6)}."
            )
        return {cell: BONA_FIDE if cell in matches else parsed[cell] or ATTACK for cell in cells}


def read_text(path: Path, max_lines: float = math.inf) -> str:
    """Return the text of a file, with newline line ends. An xlsx workbook's first sheet is CSV."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise FasbookError(f"{path} is over the limit of {_MAX_FILE_BYTES >> 20} MiB.")
        data = path.read_bytes()
    except OSError as error:
        raise FasbookError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        try:
            sheet = pd.read_excel(path, header=None, dtype=str, na_filter=False, engine="openpyxl")
        except Exception as error:  # damage surfaces as anything from BadZipFile to KeyError
            raise FasbookError(f"{path} is not a valid xlsx workbook: {error}.") from None
        data = sheet.to_csv(header=False, index=False).encode()
    if max(data.count(b"\n"), data.count(b"\r")) > max_lines + 1:
        raise FasbookError(f"{path} is over the limit of {max_lines:,} rows. Divide or sample it.")
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=0.7)
    text = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if text is None:
        raise FasbookError(f'{path} is not Unicode or Windows-1252 text. Save it as "CSV UTF-8".')
    return io.StringIO(str(text), newline=None).read()


def read_table(
    path: str | Path,
    headers: Headers,
    required: Sequence[str],
    infer_header: Callable[[list[list[str]]], list[str]] = lambda columns: [],
    max_rows: float = math.inf,
) -> Table:
    """Read the known columns of a table separated by commas, semicolons, tabs or spaces.

    The header is the row that names the most columns. The rows above it, empty rows and the
    padding of cells are dropped. Cells stay text, so "007" and "NA" are preserved.

    Parameters
    ----------
    path : str or Path
    headers : mapping
        For each column, the headers that it may have, best first, as in ``CLASS_HEADERS``.
    required : sequence of str
        The columns that must be present.
    infer_header : callable
        From the columns of a table without a header to their names; empty if that is ambiguous.
    max_rows : int
    """
    path = Path(path)
    text = read_text(path, max_rows)
    try:
        delimiter, header_line, header = _find_header(path, text, headers, required, infer_header)
        # An unclosed quote consumes every later row, and so this sentinel too.
        *body, (last_line, last_row) = _split_rows(f"{text}\nend", delimiter, len(header))
    except csv.Error as error:
        raise FasbookError(f"{path} is not valid CSV ({error}). Check its quotes.") from None
    if last_row != ["end"]:
        raise FasbookError(
            f"{path}, line {last_line}: a quote is never closed. Close or remove it."
        )

    keys = [_normalize_header(cell) for cell in header]
    indices = _locate_columns(header, headers)
    first = next(iter(indices.values()))  # concatenated files repeat their header
    rows = {
        line: row
        for line, row in body
        if line > header_line and row[first : first + 1] != [header[first]]
    }
    cells = {
        column: [unescape_formula(row[index]) if index < len(row) else "" for row in rows.values()]
        for column, index in indices.items()
    }
    table = Table(path, pd.DataFrame(cells, index=list(rows), dtype=str))
    for index in indices.values():
        if keys.count(keys[index]) > 1:
            table.fail(header_line, f"two columns are called {header[index]!r}. Rename one.")
    if not rows:
        table.fail(header_line, "no rows follow the header. Add a row for each file.")
    width = max(index for index, cell in enumerate(header) if cell or not header_line) + 1
    for line, row in rows.items():
        # Under a blank header, digits may be the rest of a number with a decimal comma.
        if any(row[len(header) :]) or (delimiter == "," and "".join(row[width:]).isdigit()):
            table.fail(
                line,
                f"the row has more cells than the header. Put quotes around any cell that "
                f"holds {delimiter!r}.",
            )
    return table


def read_scores(
    path: str | Path, bona_fide: str | None = None, *, reverse: bool = False
) -> pd.DataFrame:
    """Read the labeled scores of any system.

    Parameters
    ----------
    path : str or Path
        A table with the columns ``label`` and ``score``, with or without a header, or one of bob's
        score files.
    bona_fide : str, optional
        The label of bona fide rows, where labels such as 0 and 1 are ambiguous.
    reverse : bool
        Negate the scores, for a system in which a higher score means attack.

    Returns
    -------
    DataFrame
        ``label`` ("bona_fide" or "attack") and ``score``, then ``subject``, ``species``,
        ``attack_type`` and ``status`` where the file has them. The score is NaN only in rows whose
        ``status`` or ``decision`` is ``no_face`` or ``unreadable``.
    """
    table = read_table(path, _SCORE_HEADERS, ("label", "score"), _infer_score_header)
    classes = table.parse_classes(bona_fide)
    statuses = {"noface": "no_face", "unreadable": "unreadable"}
    status, decision = (
        table.get_text(name).map(_normalize_header).map(statuses) for name in ("status", "decision")
    )
    status = status.where(status.notna(), decision)
    score = Table(table.path, table.cells[status.isna()]).parse_numbers("score")
    table.reject(score.isna(), "the score is missing. Fill it in or delete the row.")
    scores = classes[["label"]].assign(score=-score if reverse else score)
    subject = table.get_names("subject")
    if (subject != "").any():
        # A row of unknown subject is resampled on its own.
        scores["subject"] = subject.where(subject != "", "line " + subject.index.astype(str))
    if "species" in table.cells or not classes["species"].isin([LIVE, ATTACK]).all():
        scores["species"] = classes["species"]
    if "attack_type" in table.cells:
        scores["attack_type"] = classes["attack_type"]
    if "status" in table.cells or "decision" in table.cells:
        scores["status"] = status.fillna("ok")
    return scores.reset_index(drop=True)


def is_label_column(cells: Sequence[str]) -> bool:
    """Return whether a column without a header has class words, booleans or small integers."""
    values = set(cells)
    has_words = all(parse_label(x, strict=False) or x.casefold() in _BOOLEANS for x in values)
    has_words &= not any("/" in value or "." in value for value in values)
    return has_words or all(re.fullmatch(r"[+-]?\d", value) for value in values)


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a table atomically as UTF-8, without its index."""
    with atomic_write(Path(path)) as temporary_path:
        escape_formulas(frame).to_csv(
            temporary_path, index=False, errors="backslashreplace", lineterminator="\n"
        )


def escape_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run. :func:`read_table` removes it."""
    escaped = frame.copy()
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        escaped[column] = frame[column].map(_escape_cell)
    return escaped.rename(columns=_escape_cell)


def _escape_cell(cell: object) -> object:
    return escape_formula(str(cell)) if isinstance(cell, str | PurePath) else cell


def _normalize_header(header: str) -> str:
    return "".join(tokenize_name(header))


def _is_same_label(cell: str, value: str) -> bool:
    """Compare labels in any letter case; 1, +1 and 1.0 are one label."""
    cell, value = (text.strip().casefold().replace(",", ".") for text in (cell, value))
    if _NUMBER.fullmatch(cell) and _NUMBER.fullmatch(value):
        return float(cell) == float(value)
    return cell == value


def _coalesce(*columns: pd.Series) -> pd.Series:
    """Return each row's first cell that names a kind of attack, or else "attack"."""
    result = pd.Series(ATTACK, index=columns[0].index, dtype=str)
    for column in reversed(columns):
        result = result.where(column.isin(["", LIVE]), column)
    return result


def _infer_score_header(columns: list[list[str]]) -> list[str]:
    """Name the columns of bob's formats, or the only label column and the only numeric one."""
    is_label = [is_label_column(column) for column in columns]
    is_number = [all(_NUMBER.fullmatch(x.replace(",", ".")) for x in column) for column in columns]
    # bob writes: claimed_id [model_label] real_id test_label score.
    if len(columns) in (4, 5) and is_number[-1]:
        pairs = list(zip(columns[0], columns[-3], strict=True))
        if all(claimed == real or "attack" in real.casefold() for claimed, real in pairs) or (
            not any(is_label) and any(claimed == real for claimed, real in pairs)
        ):
            return ["subject", *[""] * (len(columns) - 4), "real_id", "", "score"]
    header = [
        "label" if label else "score" if number else ""
        for label, number in zip(is_label, is_number, strict=True)
    ]
    return header if header.count("label") == header.count("score") == 1 else []


def _split_rows(text: str, delimiter: str, width: int = 0) -> Rows:
    """Return the rows that are not empty, each with the number of its first line."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    for row in reader:
        cells = [cell.strip() for cell in row]
        if delimiter == " ":
            cells = list(filter(None, cells))
            if len(cells) > width == 2:  # "path label", with spaces in the path
                cells = [" ".join(cells[:-1]), cells[-1]]
        if any(cells):
            rows.append((line, cells))
        line = reader.line_num + 1
    return rows


def _locate_columns(header: list[str], headers: Headers) -> dict[str, int]:
    """Return the index of each known column. A header serves the first column that accepts it."""
    keys = [_normalize_header(cell) for cell in header]
    indices: dict[str, int] = {}
    for column, accepted in headers.items():
        candidates = (keys.index(key) for key in accepted if key in keys)
        index = next((index for index in candidates if index not in indices.values()), None)
        if index is not None:
            indices[column] = index
    return indices


def _find_header(
    path: Path,
    text: str,
    headers: Headers,
    required: Sequence[str],
    infer_header: Callable[[list[list[str]]], list[str]],
) -> tuple[str, int, list[str]]:
    """Return the delimiter, and the line and cells of the header. An inferred one has line 0."""
    head = "".join(islice(io.StringIO(text), _MAX_HEADER_LINE))
    candidates = []
    for delimiter in ",;\t ":
        for line, row in _split_rows(head, delimiter):
            found = {
                "label" if x in _LABEL_SUBSTITUTES else x for x in _locate_columns(row, headers)
            }
            missing = [column for column in required if column not in found]
            # A title may have the required words between spaces.
            rank = (not missing, delimiter != " ", len(found), delimiter == " " and line)
            candidates.append((rank, missing, delimiter, line, row))
    expected = " and ".join(required)
    if not candidates:
        raise FasbookError(f"{path} is empty. It needs the columns {expected}.")
    _, missing, delimiter, line, row = max(candidates, key=lambda candidate: candidate[0])
    if not missing:
        return delimiter, line, row
    for delimiter, width in (("\t", 0), (";", 0), (",", 0), (" ", 0), (" ", 2)):
        rows = [cells for _, cells in _split_rows(text, delimiter, width)]
        if len(set(map(len, rows))) == 1 and len(rows[0]) > 1:
            header = infer_header([list(column) for column in zip(*rows, strict=True)])
            # If a path with spaces was divided, some columns are not explained.
            if header and (delimiter != " " or header[0] or "score" in header):
                return delimiter, 0, header
    raise FasbookError(
        f"{path} has no {' or '.join(missing)} column: line {line} holds "
        f"{format_truncated_list((repr(cell[:40]) for cell in row), 8)}. Start it with a header "
        f"that names {expected}, separated by commas, semicolons or tabs."
    )
