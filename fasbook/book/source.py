"""The book's source files: which copy is used, and what each chapter declares."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from fasbook._utils.validation import validate_choice

if TYPE_CHECKING:
    from nbformat import NotebookNode

CHAPTER_PATTERN = "notebooks/[0-9][0-9]_*.py"
_HEADER_KEYS = ("methods", "min_training_subjects", "seconds", "exclusive")
# Scripts come last, because jupytext refuses a notebook that is newer than its script.
_FILE_PATTERNS = (
    *("myst.yml", "CHANGELOG.md", "data/README.md", "data/*.csv"),
    *("docs/*.md", "docs/*.css", "notebooks/*.bib", "notebooks/*.ipynb", "notebooks/*.py"),
)


@dataclass(frozen=True)
class Chapter:
    """A chapter's script, its parameter names, and the ``fasbook`` entry of its header."""

    script: Path
    notebook: NotebookNode
    parameter_names: list[str]
    methods: Sequence[str] = ()  # their weights are downloaded before the run starts
    min_training_subjects: int = 0  # of each class
    seconds: float = 30  # the typical duration, for the order of execution and the time estimate
    exclusive: bool = False  # it measures time, so no other chapter may run beside it

    @classmethod
    def read(cls, script: Path) -> Self:
        """Parse a script, which needs neither a header nor a parameters cell."""
        import jupytext  # both are slow to import, and a chapter's kernel needs neither
        from papermill.translators import PythonTranslator

        notebook = jupytext.read(script)
        header = notebook.metadata.get("fasbook", {})
        for key in header:
            validate_choice("header entry", key, _HEADER_KEYS)
        cells = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
        names = [parameter.name for cell in cells for parameter in PythonTranslator.inspect(cell)]
        return cls(script, notebook, names, **header)

    @property
    def name(self) -> str:
        """The script's stem, such as ``04_fusion``."""
        return self.script.stem


def get_installed_book_directory() -> Path:
    """Return the book of this installation: inside a wheel, or the root of a checkout."""
    packaged = Path(__file__).with_name("files")
    return packaged if packaged.is_dir() else Path(__file__).parents[2]


def find_book_directory() -> Path:
    """Return the user's copy of the book around the working directory, or the installed book.

    Chapters are code, so a copy that another user owns is skipped.
    """
    for directory in (Path.cwd(), *Path.cwd().parents):
        config, notebooks = directory / "myst.yml", directory / "notebooks"
        if directory == get_installed_book_directory():
            break
        if not (config.is_file() and notebooks.is_dir()):
            continue
        if not all(map(_is_owned_by_user, [config, notebooks, *directory.glob(CHAPTER_PATTERN)])):
            print(f"Skipping {directory}, which another user owns.", file=sys.stderr)
        elif re.search(rb"(?m)^ +id: fasbook\s*(#|$)", config.read_bytes()):
            return directory
    return get_installed_book_directory()


def _is_owned_by_user(path: Path) -> bool:
    return sys.platform == "win32" or path.stat().st_uid == os.getuid()


def list_book_files(book_directory: Path) -> list[Path]:
    """Return the relative paths of the book's files."""
    paths = (path for pattern in _FILE_PATTERNS for path in sorted(book_directory.glob(pattern)))
    return [path.relative_to(book_directory) for path in paths]


def copy_files(files: list[Path], source: Path, target: Path) -> None:
    """Copy relative paths between directories. The copies are writable."""
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / file, target / file)


def find_chapters(names: Sequence[str], book_directory: Path | None = None) -> list[Path]:
    """Return the scripts that match ``4``, ``fusion`` or ``04_fusion``; all for no ``names``."""
    scripts = sorted((book_directory or find_book_directory()).glob(CHAPTER_PATTERN))
    selected = []
    for name in (Path(name).stem.lower() for name in names):
        matches = [s for s in scripts if name.zfill(2) in (s.stem, s.stem[:2], s.stem[3:])]
        if not matches:
            validate_choice("chapter", name, (script.stem for script in scripts))
        selected += matches
    return [script for script in scripts if script in selected or not names]
