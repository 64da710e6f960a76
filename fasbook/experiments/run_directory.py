"""The output directory of a run: its files, its lock and their atomic replacement."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from fasbook._utils.files import atomic_write
from fasbook._utils.validation import FasbookError
from fasbook.data.tables import escape_formulas, unescape_formula, write_csv

KEY_COLUMNS = ["chapter", "dataset", "protocol", "method", "condition", "metric"]
RESULT_COLUMNS = [*KEY_COLUMNS, "value", "low", "high"]
_TABLES = ("results.csv", "seeds.csv")  # shared by all chapters
_RESERVED_NAMES = ("notebooks", "scores", "figures", "tables", "seeds", *_TABLES, "run.json")


@dataclass(frozen=True)
class RunDirectory:
    """The output of a run.

    ``run.json`` holds the run's identity and lists each chapter's files. Other files in the
    directory are never deleted.

    Parameters
    ----------
    path : Path
        The directory, which need not exist.
    """

    path: Path

    def read_metadata(self) -> dict[str, Any]:
        """Return the content of ``run.json``, or an empty dictionary if no run wrote it."""
        try:
            metadata = json.loads((self.path / "run.json").read_bytes())
        except OSError, ValueError:
            return {}
        is_run = isinstance(metadata, dict) and metadata.get("format") == "fasbook"
        return metadata if is_run else {}

    def update_metadata(self, **entries: Any) -> None:
        """Add or replace entries of ``run.json``."""
        metadata = {"format": "fasbook", "format_version": 1} | self.read_metadata() | entries
        with atomic_write(self.path / "run.json") as temporary_path:
            temporary_path.write_text(json.dumps(metadata, indent=2) + "\n", encoding="utf-8")

    def read_results(self, name: str = "results.csv") -> pd.DataFrame:
        """Return the rows of ``results.csv``, or of ``seeds.csv`` if that is ``name``."""
        if not (self.path / name).exists():
            return pd.DataFrame(columns=RESULT_COLUMNS if name == "results.csv" else KEY_COLUMNS)
        rows = pd.read_csv(self.path / name, dtype=str, keep_default_na=False)
        rows["dataset"] = rows["dataset"].map(unescape_formula).astype(str)
        numeric_columns = rows.columns.drop(KEY_COLUMNS)
        return rows.assign(**{column: pd.to_numeric(rows[column]) for column in numeric_columns})

    def list_chapter_files(self) -> dict[str, list[str]]:
        """Return the relative paths of each chapter's files, by chapter name."""
        metadata = self.read_metadata()
        files = {
            chapter: list(state.get("files", [f"notebooks/{chapter}.ipynb"]))
            for chapter, state in metadata.get("chapters", {}).items()
        }
        for chapter, names in metadata.get("score_files", {}).items():
            files.setdefault(chapter, []).extend(f"scores/{chapter}/{name}" for name in names)
        return files

    def start_chapter(self, chapter: str, identity: str) -> None:
        """Prepare for a chapter that writes here directly, and delete its earlier results.

        ``identity`` is a digest of the data and settings. It must match that of any other chapter.
        """
        self._require_no_foreign_files()
        metadata = self.read_metadata()
        if "chapters" in metadata:
            raise FasbookError(
                f"out={str(self.path)!r} was written by `fasbook run`, and only that command can "
                "check that new results belong to it. Use it, or set out to another directory."
            )
        files = self.list_chapter_files()
        if metadata.get("identity") != identity and (others := sorted(files.keys() - {chapter})):
            raise FasbookError(
                f"out={str(self.path)!r} holds {', '.join(others)} from other data or settings. "
                "Use the same data and settings, or set out to another directory."
            )
        self._delete_files(files.get(chapter, []))
        score_files = metadata.get("score_files", {}) | {chapter: []}
        self.update_metadata(identity=identity, score_files=score_files)
        self.write_results(chapter, pd.DataFrame())

    def write_results(self, chapter: str, rows: pd.DataFrame) -> None:
        """Replace one chapter's rows of ``results.csv``."""
        other_rows = self.read_results().query("chapter != @chapter")
        _write_table([other_rows, rows.reindex(columns=RESULT_COLUMNS)], self.path / "results.csv")

    def append_results(self, rows: pd.DataFrame) -> None:
        """Append rows to ``results.csv`` in one write, so that no partial row is left."""
        lines = escape_formulas(rows[RESULT_COLUMNS].round(4)).to_csv(
            None, header=False, index=False, lineterminator="\n"
        )
        with (self.path / "results.csv").open("ab", buffering=0) as file:
            file.write(lines.encode(errors="backslashreplace"))

    def write_scores(self, chapter: str, name: str, scores: pd.DataFrame) -> None:
        """Write a score table under a portable file name that is derived from ``name``."""
        stem = re.sub(r"[^\w.=+]+", "-", name.replace("/255", "")).strip("-")
        suffix = sha256(name.encode(errors="backslashreplace")).hexdigest()[:4]
        file_name = f"{stem.encode()[-200:].decode(errors='ignore')}.{suffix}.csv"
        write_csv(scores, self.path / "scores" / chapter / file_name)
        files = self.read_metadata().get("score_files", {})
        self.update_metadata(score_files=files | {chapter: [*files.get(chapter, []), file_name]})

    @contextmanager
    def lock(self) -> Iterator[Path]:
        """Hold the directory's lock, and yield an empty staging directory for `commit`.

        A commit that an earlier process did not complete is completed first.
        """
        self._require_no_foreign_files()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held_lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise FasbookError(
                f"Another run is using {self.path}. Wait for it, or give another --out."
            ) from None
        staging = self.path / ".staging"
        with held_lock:
            self._apply_pending_commit()
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                yield staging
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def commit(
        self, metadata: Mapping[str, Any], outputs: Mapping[str, tuple[Path, dict[str, Any]]]
    ) -> None:
        """Replace chapters with their staged output, entirely or not at all. Needs `lock`.

        Parameters
        ----------
        metadata : mapping
            Entries of ``run.json``. If ``identity`` differs from the stored one, all earlier
            chapters are deleted.
        outputs : mapping
            By chapter name, the directory that holds its output, and its entry in ``run.json``.
        """
        stored = self.read_metadata()
        is_same_run = stored.get("identity") == metadata["identity"]
        states = stored.get("chapters", {}) if is_same_run else {}
        pending = RunDirectory(self.path / ".staging" / "commit")
        for name in _TABLES:
            tables = [self.read_results(name).query("chapter in @states & chapter not in @outputs")]
            tables += [RunDirectory(path).read_results(name) for path, _ in outputs.values()]
            if name == "results.csv" or any(map(len, tables)):
                _write_table(tables, pending.path / name)
        for chapter, (directory, state) in outputs.items():
            paths = (path for path in directory.rglob("*") if path.is_file())
            files = {path.relative_to(directory).as_posix() for path in paths}
            states[chapter] = state | {"files": sorted(files - {*_TABLES, "run.json"})}
            for file in states[chapter]["files"]:
                (pending.path / file).parent.mkdir(parents=True, exist_ok=True)
                (directory / file).replace(pending.path / file)
        pending.update_metadata(**metadata, chapters=dict(sorted(states.items())))
        pending.path.rename(self.path / ".commit")  # the commit point
        self._apply_pending_commit()

    def _apply_pending_commit(self) -> None:
        """Move the committed files into position. It is idempotent, so it can be resumed."""
        pending = RunDirectory(self.path / ".commit")
        if pending.read_metadata():
            old_files, new_files = (
                {file for files in run.list_chapter_files().values() for file in files}
                | ({"seeds.csv"} if run.read_metadata().get("seeds") else set())
                for run in (self, pending)
            )
            self._delete_files(sorted(old_files - new_files))
            paths = [path for path in pending.path.rglob("*") if path.is_file()]
            for path in sorted(paths, key=lambda path: path == pending.path / "run.json"):
                target = self.path / path.relative_to(pending.path)
                target.parent.mkdir(parents=True, exist_ok=True)
                path.replace(target)
        shutil.rmtree(pending.path, ignore_errors=True)

    def _delete_files(self, names: list[str]) -> None:
        for name in names:
            if (self.path / name).resolve().is_relative_to(self.path.resolve()):
                (self.path / name).unlink(missing_ok=True)

    def _require_no_foreign_files(self) -> None:
        if self.path.is_file():
            raise FasbookError(f"{self.path} is a file. Give a directory with --out.")
        names = [name for name in _RESERVED_NAMES if (self.path / name).exists()]
        if names and not self.read_metadata():
            raise FasbookError(
                f"{self.path} holds {', '.join(names)}, which no run wrote. Give another --out."
            )


def _write_table(parts: list[pd.DataFrame], path: Path) -> None:
    table = pd.concat([part for part in parts if len(part)] or parts[:1])
    write_csv(table.sort_values("chapter", kind="stable").round(4), path)
