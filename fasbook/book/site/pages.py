"""Executed notebooks as pages of the site."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jupytext
import yaml
from nbformat.v4 import new_markdown_cell, new_notebook

from fasbook.book.sliders import MODEL_MIME_TYPE, WIDGET_SCRIPT
from fasbook.book.source import CHAPTER_PATTERN
from fasbook.experiments.run_directory import RunDirectory

_CELL_OPTION = re.compile(r"(?m)^#\| (label|caption): (.*(?:\n#\|  +.*)*)\n")


@dataclass(frozen=True)
class ChapterPage:
    """A chapter's page, and its entry on the front page."""

    name: str  # such as 04_fusion
    title: str
    question: str
    answer: str  # HTML; empty unless the chapter is finished
    is_finished: bool
    notebook: Any


def list_finished_chapters(run: RunDirectory) -> list[str]:
    """Return the names of the chapters that ran without an error."""
    states = run.read_metadata().get("chapters", {})
    return [name for name, state in states.items() if state["status"] == "done"]


def build_chapter_pages(run: RunDirectory, book_directory: Path) -> list[ChapterPage]:
    """Return a page for every chapter of the book and of the run, in order.

    An unfinished chapter gets a placeholder, so that links to it resolve.
    """
    finished = list_finished_chapters(run)
    sources = {script.stem: script for script in book_directory.glob(CHAPTER_PATTERN)}
    sources |= {name: run.path / "notebooks" / f"{name}.ipynb" for name in finished}
    return [_build_page(jupytext.read(sources[n]), n, n in finished) for n in sorted(sources)]


def collapse_html(html: str) -> str:
    """Put HTML on one line, because MyST resumes parsing Markdown after a blank line."""
    return " ".join(re.sub(r"(?s)<style.*?</style>", "", html).split())


def _build_page(notebook: Any, name: str, is_finished: bool) -> ChapterPage:
    markdown_cells = (cell for cell in notebook.cells[:2] if cell.cell_type == "markdown")
    first_cell = next(markdown_cells, new_markdown_cell())
    heading = re.match(r"# (.*)", first_cell.source)
    title = f"{int(name[:2])}. {heading[1] if heading else name[3:]}"
    question = "".join(re.findall(r"(?m)^\*\*(.*\?)\*\*$", first_cell.source)[:1])
    if heading:
        first_cell.source = first_cell.source[heading.end() :]
    if is_finished:
        cells = _collapse_setup([part for cell in notebook.cells for part in _split_cell(cell)])
    else:
        notice = f"This chapter is not in this run. To add it, repeat the run with `{name}`."
        cells = [new_markdown_cell(f"**{question}**\n\n{notice}" if question else notice)]
    # No download: with its parameters collapsed, the page is not an executable notebook.
    frontmatter = yaml.safe_dump({"title": title, "downloads": []})
    page = new_notebook(
        cells=[new_markdown_cell(f"---\n{frontmatter}---"), *cells],
        metadata={"language_info": {"name": "python"}},
    )
    return ChapterPage(name, title, question, _find_answer(cells), is_finished, page)


def _split_cell(cell: Any) -> list[Any]:
    """Return a cell, followed by its figures, sliders, paragraphs and tables as Markdown cells.

    As outputs they would be rendered by a script and missing from the search index, and a
    reference to a figure would show its code.
    """
    outputs, options = cell.get("outputs", []), dict(_CELL_OPTION.findall(cell.source))
    blocks: list[tuple[str, str]] = []
    while outputs and (block := _convert_output(outputs[-1].get("data", {}))):
        outputs.pop()
        blocks.insert(0, block)
    if blocks or not outputs:  # MyST would caption a cell that drew nothing
        cell.source = _CELL_OPTION.sub("", cell.source)
    cells = [cell]
    has_figure = any(kind == "figure" for kind, _ in blocks)
    for kind, text in blocks:
        if options and kind == ("figure" if has_figure else "table"):
            label = f":label: {options['label']}\n" if "label" in options else ""
            caption = re.sub(r"\n#\| +", " ", options.get("caption", ""))
            directive = "{figure}" if kind == "figure" else f"{{table}} {caption}"
            text = f"::::{directive}\n{label}\n{text}\n\n{caption if has_figure else ''}\n::::"
            options = {}
        cells.append(new_markdown_cell(text, metadata={"tags": ["computed"]}))
    return cells


def _convert_output(data: dict[str, Any]) -> tuple[str, str] | None:
    """Return the kind and the MyST source of an output, or None if it must stay an output."""
    if MODEL_MIME_TYPE in data:
        model = json.dumps({"scores": data[MODEL_MIME_TYPE]}, separators=(",", ":"))
        return "figure", f":::{{anywidget}} {WIDGET_SCRIPT.name}\n{model}\n:::"
    html = collapse_html(data.get("text/html", ""))
    if re.match(r'(<div> )?<table[^>]* class="dataframe"', html):
        return "table", re.sub(r"^<div> | </div>$", "", html)
    if re.match(r"<p[ >]", html):
        return "paragraph", html
    if "image/png" in data and not html:
        return "figure", f"![](data:image/png;base64,{''.join(data['image/png'].split())})"
    return None


def _collapse_setup(cells: list[Any]) -> list[Any]:
    """Put the parameters, and the imports after them, into one closed dropdown."""
    indices = [i for i, cell in enumerate(cells) if "parameters" in cell.metadata.get("tags", [])]
    if not indices:
        return cells
    start = end = indices[0]
    while end < len(cells) and cells[end].cell_type == "code" and not cells[end].outputs:
        end += 1
    code = "\n\n".join(cell.source for cell in cells[start:end])
    dropdown = f"`````{{dropdown}} Parameters and imports\n````python\n{code}\n````\n`````"
    return [*cells[:start], new_markdown_cell(dropdown), *cells[end:]]


def _find_answer(cells: list[Any]) -> str:
    """Return the first computed paragraph under the heading "The answer"."""
    is_after_heading = False
    for cell in cells:
        if "computed" not in cell.metadata.get("tags", []):
            is_after_heading = is_after_heading or "## The answer" in cell.source
        elif is_after_heading and cell.source.startswith("<p"):
            return cell.source
    return ""
