import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib import import_module
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from fasbook._utils.validation import FasbookError
from fasbook.book.formatting import format_paragraph
from fasbook.book.site.build import build_site, find_diagnostics, run_myst
from fasbook.book.site.front_page import format_findings
from fasbook.book.site.pages import build_chapter_pages
from fasbook.book.site.project import write_project
from fasbook.book.site.reference import SUBPACKAGES, format_reference_page
from fasbook.book.source import (
    copy_files,
    find_chapters,
    get_installed_book_directory,
    list_book_files,
)
from fasbook.experiments.run_directory import RESULT_COLUMNS, RunDirectory

needs_node = pytest.mark.skipif(
    not (shutil.which("node") or shutil.which("node", path=Path(sys.executable).parent)),
    reason="MyST needs Node.js",
)
MARKUP_NAME = "<b>a</b> *b* $c$ @d [e](f) `g` | example.org"
THEME = {
    "template.yml": "jtex: v1\nbuild:\n  install: node -v\n  start: node server.js\noptions:\n"
    "  - {id: logo_text, type: string}\n  - {id: style, type: file}\n"
    "  - {id: favicon, type: file}\n",
    "public/theme.txt": "",
    "server.js": "const {HOST, PORT} = process.env;\n"
    "require('http').createServer((request, response) => response.end(request.url))\n"
    "  .listen(PORT, HOST, () => console.log(`http://${HOST}:${PORT}`));\n",
}


@pytest.fixture(autouse=True)
def mock_server(tmp_path, monkeypatch):
    """Redirect MyST's network requests to a local server, which starts with no files."""
    directory = tmp_path / "server"
    directory.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory))
    url = f"http://127.0.0.1:{server.server_port}"
    for name in ("API_URL", "HTTPS_PROXY", "npm_config_registry"):
        monkeypatch.setenv(name, url)
    monkeypatch.delenv("BASE_URL", raising=False)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield directory, url
    server.shutdown()
    server.server_close()


@pytest.fixture
def theme(tmp_path):
    """A stub theme whose server responds with the request URL."""
    (tmp_path / "theme" / "public").mkdir(parents=True)
    for name, text in THEME.items():
        (tmp_path / "theme" / name).write_text(text)
    return tmp_path / "theme"


def make_run(directory, dataset):
    """Return a run that finished chapter 4 and failed in chapter 5."""
    run = RunDirectory(directory)
    run.update_metadata(
        preset="quick",
        seed=3,
        parameters={},
        data=[{"name": dataset, "protocol": "default", "digest": "0123456789abcdef"}],
        versions={"fasbook": "0.1.0"},
        hardware={"system": "Linux", "processor": "Abacus", "cores": 2, "gpu": None},
        chapters={"04_fusion": {"status": "done"}, "05_deep_forest": {"status": "failed"}},
    )
    tests = [("resnet50", "", 30.0), ("deep-forest", "color=hsv", 12.5), ("fass-rf", "", 14.0)]
    rows = [
        ("04_fusion", dataset, "default", method, condition, metric, value, value - 2, value + 2)
        for method, condition, value in [*tests, ("fass-rf", "alpha=0.75", 3.0)]
        for metric in ("eer", "apcer", "bpcer", "hter")
    ]
    run.write_results("04_fusion", pd.DataFrame(rows, columns=RESULT_COLUMNS))
    run.write_scores("04_fusion", "scores", pd.DataFrame({"path": ["alice.jpg"]}))

    def make_output_cell(value):
        output = new_output("display_data", {"text/html": value._repr_html_()})
        return new_code_cell("show()", outputs=[output])

    cells = [
        new_markdown_cell("# Fusion\n\n**Why?**"),
        make_output_cell(pd.DataFrame({"a": [dataset]})),
    ]
    cells += [
        new_markdown_cell("## The answer"),
        make_output_cell(format_paragraph(f"Because of {dataset}.")),
    ]
    (directory / "notebooks").mkdir()
    nbformat.write(new_notebook(cells=cells), directory / "notebooks" / "04_fusion.ipynb")
    failed = new_notebook(cells=[make_output_cell(format_paragraph("Cannot read alice.jpg"))])
    nbformat.write(failed, directory / "notebooks" / "05_deep_forest.ipynb")
    return run


def build_site_strict(project):
    """Return each page's syntax tree, by name."""
    assert find_diagnostics(run_myst(project, "build", "--site", "--strict")) == []
    files = (project / "_build" / "site" / "content").glob("*.json")
    return {Path((page := json.loads(f.read_bytes()))["location"]).stem: page for f in files}


def find_nodes(tree, kind):
    if tree["type"] == kind:
        yield tree
    for child in tree.get("children", []):
        yield from find_nodes(child, kind)


def list_texts(page):
    return [node["value"] for node in find_nodes(page["mdast"], "text")]


def find_files_containing(directory, text):
    return [f for f in directory.rglob("*") if f.is_file() and str(text).encode() in f.read_bytes()]


@pytest.mark.slow
@needs_node
def test_whole_run_builds_strictly_and_shows_no_path(smoke_run, sample, theme, tmp_path):
    project = tmp_path / "project"
    write_project(smoke_run, project, theme)
    pages = build_site_strict(project)

    assert {file.stem for file in get_installed_book_directory().glob("docs/*.md")} <= set(pages)
    assert list(find_nodes(pages["04_fusion"]["mdast"], "math"))
    assert "fass2023" in pages["04_fusion"]["references"]["cite"]["data"]
    for chapter in build_chapter_pages(smoke_run, get_installed_book_directory()):
        assert chapter.question and chapter.answer, chapter.name
    for script in find_chapters([]):
        containers = find_nodes(pages[script.stem]["mdast"], "container")
        figures = [node for node in containers if node["kind"] == "figure"]
        assert figures, script.stem
        assert all(
            list(find_nodes(figure, "caption")) and figure["enumerator"] for figure in figures
        )
    for name in ("04_fusion", "06_robustness"):
        assert list(find_nodes(pages[name]["mdast"], "anywidget"))
    file_name = Path(sample.manifest.query("split == 'test'")["path"].iloc[0]).name
    for private_text in (
        file_name,
        sample.root,
        smoke_run.path,
        tmp_path,
        sys.prefix,
        get_installed_book_directory(),
    ):
        assert find_files_containing(project / "_build" / "site", private_text) == []


@needs_node
def test_checkout_builds_strictly(theme, tmp_path):
    book = tmp_path / "book"
    copy_files(
        list_book_files(get_installed_book_directory()), get_installed_book_directory(), book
    )
    config = yaml.safe_load((book / "myst.yml").read_bytes())
    assert config["site"]["template"] == "book-theme"
    config["site"]["template"] = str(theme)
    (book / "myst.yml").write_text(yaml.safe_dump(config))
    assert {script.stem for script in find_chapters([])} <= set(build_site_strict(book))


@needs_node
def test_partial_run_builds_and_escapes_markup_in_dataset_name(theme, tmp_path):
    project = tmp_path / "project"
    write_project(make_run(tmp_path / "run", MARKUP_NAME), project, theme)
    pages = build_site_strict(project)

    assert {MARKUP_NAME, f"Because of {MARKUP_NAME}."} <= set(list_texts(pages["04_fusion"]))
    assert f"Because of {MARKUP_NAME}." in list_texts(pages["index"])
    assert any(
        text.startswith(f"It ran on {MARKUP_NAME} with") for text in list_texts(pages["index"])
    )
    assert pages["04_fusion"]["frontmatter"]["title"] == "4. Fusion"
    assert "not in this run" in " ".join(list_texts(pages["05_deep_forest"]))
    assert find_files_containing(project, "alice.jpg") == []


@pytest.mark.parametrize("dataset", ["synthetic-sample", "nuaa"])
def test_front_page_ranks_main_results_and_marks_synthetic_data(dataset, tmp_path):
    run = make_run(tmp_path / "run", dataset)
    text = format_findings(run, build_chapter_pages(run, get_installed_book_directory()))
    assert "lowest test EER is 12.5% (10.5–14.5), by deep-forest in hsv." in text
    assert "overlaps those of 1 of the other 2." in text
    assert text.index("<th>deep-forest") < text.index("<th>fass-rf") < text.index("<th>resnet50")
    assert ("results are synthetic" in text) == (dataset == "synthetic-sample")


def test_reference_lists_signatures_and_parameters():
    page = format_reference_page("models")
    assert "RandomForest(n_estimators=100," in page
    assert "- `n_estimators : int, default=100` The number of trees." in page
    assert "Detector.decision_function(frames)" in page
    assert "set_fit_request" not in page


@pytest.mark.parametrize("subpackage", SUBPACKAGES)
def test_reference_covers_every_export(subpackage):
    headings = re.findall(r"(?m)^## `(\w+)`$", format_reference_page(subpackage))
    assert headings == import_module(f"fasbook.{subpackage}").__all__


@needs_node
def test_format_1_run_builds_strictly(theme, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "compatibility" / "format_1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", [m for m in archive if "run" in Path(m.name).parts])
    run = RunDirectory(next(tmp_path.glob("old/**/run.json")).parent)
    write_project(run, tmp_path / "project", theme)
    pages = build_site_strict(tmp_path / "project")
    assert "36.1 (36.1–50.0)" in list_texts(pages["index"])
    assert list(find_nodes(pages["07_benchmarks"]["mdast"], "image"))


@needs_node
def test_default_theme_is_downloaded_and_rebuild_keeps_user_files(
    mock_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("FASBOOK_CACHE", str(tmp_path / "cache"))
    run = make_run(tmp_path / "run", "mine")
    with pytest.raises(FasbookError, match="not downloaded.*--theme DIR"):
        build_site(run)

    server_root, url = mock_server
    entry = server_root / "templates" / "site" / "myst" / "book-theme"
    entry.parent.mkdir(parents=True)
    entry.write_text(json.dumps({"links": {"download": f"{url}/theme.zip"}}))
    with zipfile.ZipFile(server_root / "theme.zip", "w") as archive:
        for name, text in THEME.items():
            archive.writestr(name, text)
    site = run.path / "site"
    site.mkdir()
    for name, text in {".fasbook-site": "stale", "stale": "", "CNAME": "mine"}.items():
        (site / name).write_text(text)

    assert build_site(run) == site
    assert (site / "glossary" / "index.html").read_text() == "/glossary"
    assert (site / "CNAME").read_text() == "mine"
    assert not (site / "stale").exists()
    assert "glossary" in (site / ".fasbook-site").read_text().splitlines()
    assert find_files_containing(site, tempfile.gettempdir() + os.sep) == []


def test_invalid_arguments_are_refused_before_the_build(theme, tmp_path):
    with pytest.raises(FasbookError, match="no finished chapter"):
        build_site(RunDirectory(tmp_path), theme)
    run = make_run(tmp_path / "run", "mine")
    with pytest.raises(FasbookError, match="not a built MyST theme"):
        build_site(run, tmp_path)
    (run.path / "site").mkdir()
    (run.path / "site" / "index.html").write_text("mine")
    with pytest.raises(FasbookError, match="not a site that fasbook built"):
        build_site(run, theme)
    assert (run.path / "site" / "index.html").read_text() == "mine"


def test_caption_keeps_continuation_lines_and_needs_an_output(tmp_path):
    run = make_run(tmp_path / "run", "faces")
    source = "#| label: fig-a\n#| caption: First line,\n#|   second line.\nplot()"
    cell = new_code_cell(source, outputs=[new_output("display_data", {"image/png": "AAAA"})])
    cells = [cell, new_code_cell(source)]
    nbformat.write(new_notebook(cells=cells), run.path / "notebooks" / "04_fusion.ipynb")
    (page,) = (p for p in build_chapter_pages(run, tmp_path) if p.is_finished)
    _, code, figure, code_without_output = page.notebook.cells
    assert code.source == code_without_output.source == "plot()"
    assert "First line, second line." in figure.source
