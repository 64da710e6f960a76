"""The MyST project of a run. It receives the run's pages and rates, and no score file."""

import shutil
from pathlib import Path
from typing import Any

import nbformat
import yaml
from PIL import Image, ImageDraw

from fasbook.book.site.front_page import format_findings
from fasbook.book.site.pages import build_chapter_pages
from fasbook.book.site.reference import SUBPACKAGES, format_reference_page
from fasbook.book.sliders import WIDGET_SCRIPT
from fasbook.book.source import copy_files, find_book_directory, list_book_files
from fasbook.experiments.run_directory import RunDirectory

_FINDINGS_PLACEHOLDER = "% The findings of a run go here."


def write_project(run: RunDirectory, directory: Path, theme: Path) -> None:
    """Write the chapters, the front page, the manual, the API reference and ``myst.yml``."""
    source = find_book_directory()
    files = [file for file in list_book_files(source) if file.suffix not in (".py", ".ipynb")]
    copy_files(files, source, directory)
    pages = build_chapter_pages(run, source)
    for page in pages:
        nbformat.write(page.notebook, directory / "notebooks" / f"{page.name}.ipynb")
    shutil.copyfile(WIDGET_SCRIPT, directory / "notebooks" / WIDGET_SCRIPT.name)

    index = directory / "docs" / "index.md"
    text = index.read_text(encoding="utf-8")
    index.write_text(text.replace(_FINDINGS_PLACEHOLDER, format_findings(run, pages)), "utf-8")

    (directory / "api").mkdir()
    reference = [{"file": f"api/api-{subpackage}.md"} for subpackage in SUBPACKAGES]
    for subpackage, entry in zip(SUBPACKAGES, reference, strict=True):
        (directory / entry["file"]).write_text(format_reference_page(subpackage), "utf-8")

    config = yaml.safe_load((directory / "myst.yml").read_bytes())
    toc = _drop_missing_pages(config["project"]["toc"], directory)
    config["project"]["toc"] = [*toc, {"title": "API reference", "children": reference}]
    # MyST discovers .bib files itself, and publishes the absolute paths of configured ones.
    config["project"].pop("bibliography", None)
    config["site"]["template"] = str(theme)
    config["site"]["options"].setdefault("favicon", _write_favicon(directory))
    (directory / "myst.yml").write_text(yaml.safe_dump(config), encoding="utf-8")


def _drop_missing_pages(toc: list[dict[str, Any]], directory: Path) -> list[dict[str, Any]]:
    return [
        entry | {"children": _drop_missing_pages(entry["children"], directory)}
        if "children" in entry
        else entry
        for entry in toc
        if "file" not in entry or (directory / entry["file"]).exists()
    ]


def _write_favicon(directory: Path) -> str:
    """Write an icon and return its name. Without one, the theme downloads its own."""
    icon = Image.new("RGB", (256, 256), "#0072B2")
    for box in (80, 36, 176, 148), (36, 164, 220, 340):
        ImageDraw.Draw(icon).ellipse(box, "white")
    icon.save(directory / "favicon.ico", sizes=[(32, 32)])
    return "favicon.ico"
