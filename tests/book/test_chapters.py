"""Properties that every chapter's script and executed notebook must have."""

import sys
from dataclasses import asdict

import nbformat
import pandas as pd
import pytest
from papermill.translators import PythonTranslator

from fasbook.book.source import Chapter, find_chapters, get_installed_book_directory
from fasbook.book.summary import format_run_summary
from fasbook.evaluation import eer
from fasbook.models.settings import PRESETS

SCRIPTS = find_chapters([])
parametrize_chapters = pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)


@parametrize_chapters
def test_chapter_declares_documented_parameters_and_accepts_overrides(script):
    chapter = Chapter.read(script)
    (cell,) = [c for c in chapter.notebook.cells if "parameters" in c.metadata.get("tags", [])]
    assert all(parameter.help for parameter in PythonTranslator.inspect(cell))
    assert {"data", "preset", "seed", "out", "overrides"} <= set(chapter.parameter_names)


@parametrize_chapters
def test_setup_and_sentence_cells_are_collapsed_in_jupyterlab(script):
    cells = [cell for cell in Chapter.read(script).notebook.cells if cell.cell_type == "code"]
    hidden = [cell for cell in cells if "remove-input" in cell.metadata.get("tags", [])]
    assert all(cell.metadata.jupyter.source_hidden for cell in [*cells[:2], *hidden])


@pytest.mark.slow
@parametrize_chapters
def test_executed_chapter_has_figures_and_no_path(smoke_run, sample, script):
    path = smoke_run.path / "notebooks" / f"{script.stem}.ipynb"
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert all(cell.execution_count for cell in cells)
    assert {output.output_type for output in outputs} <= {"display_data", "execute_result"}
    figure_count = sum("image/png" in output.data for output in outputs)
    assert len(list(smoke_run.path.glob(f"figures/{script.stem}/*.pdf"))) == figure_count > 0
    for text in (sample.root, smoke_run.path, sys.prefix, "<Axes", "<matplotlib", "Text(0"):
        assert str(text) not in path.read_text()


@pytest.mark.slow
def test_run_writes_metadata_results_and_scores(smoke_run):
    metadata = smoke_run.read_metadata()
    assert {"settings", "seed", "versions", "hardware", "data"} <= set(metadata)
    assert [state["status"] for state in metadata["chapters"].values()] == ["done"] * len(SCRIPTS)
    results = pd.read_csv(smoke_run.path / "results.csv")
    assert ",".join(results) == "chapter,dataset,protocol,method,condition,metric,value,low,high"
    rows = results.query("chapter == '04_fusion' and method == 'resnet50' and metric == 'eer'")
    (path,) = smoke_run.path.glob("scores/04_fusion/*-resnet50.*.csv")
    scores = pd.read_csv(path)
    assert rows["value"].item() == pytest.approx(eer(scores["label"], scores["score"]), abs=1e-3)
    assert "fass-rf" in format_run_summary(smoke_run)


def test_manual_lists_every_setting_with_its_preset_values():
    manual = (get_installed_book_directory() / "docs" / "usage.md").read_text(encoding="utf-8")
    for name, value in asdict(PRESETS["quick"]).items():
        is_count = type(value) is int
        values = f" {value:,} | {getattr(PRESETS['paper'], name):,} |" if is_count else ""
        assert f"| `{name}` |{values}" in manual
