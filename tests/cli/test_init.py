import subprocess
import sys

import nbformat
import pytest
from typer.testing import CliRunner

from fasbook._utils.validation import FasbookError
from fasbook.book.source import find_book_directory, find_chapters, get_installed_book_directory
from fasbook.cli.app import app
from fasbook.cli.init import copy_book


@pytest.fixture
def copy(tmp_path):
    directory = tmp_path.resolve() / "my book"
    result = CliRunner().invoke(app, ["init", str(directory)])
    assert result.exit_code == 0, result.output
    return directory


def test_copy_has_every_file_that_run_and_site_read(copy):
    chapters = [
        f"notebooks/{s.stem}{suffix}" for s in find_chapters([]) for suffix in (".py", ".ipynb")
    ]
    others = ["myst.yml", "notebooks/references.bib", "docs/index.md", "docs/site.css"]
    for name in chapters + others:
        assert (copy / name).read_bytes() == (get_installed_book_directory() / name).read_bytes()


@pytest.mark.parametrize("subdirectory", [".", "notebooks"])
def test_chapters_are_found_in_the_enclosing_copy(copy, subdirectory, monkeypatch):
    monkeypatch.chdir(copy / subdirectory)
    assert find_chapters(["1"]) == [copy / "notebooks" / "01_data.py"]


def test_other_myst_project_is_ignored(copy, monkeypatch):
    monkeypatch.chdir(copy)
    (copy / "myst.yml").write_text("project:\n  id: fasbook-notes\n")
    assert find_book_directory() == get_installed_book_directory()


def test_script_edit_syncs_to_the_paired_notebook(copy):
    script = copy / "notebooks" / "01_data.py"
    assert script.stat().st_mtime >= script.with_suffix(".ipynb").stat().st_mtime
    script.write_bytes(script.read_bytes() + b"\n# %%\nmine = 1\n")
    subprocess.run([sys.executable, "-m", "jupytext", "--sync", script], check=True)
    assert nbformat.read(script.with_suffix(".ipynb"), 4).cells[-1].source == "mine = 1"


def test_existing_file_aborts_before_any_write(tmp_path):
    user_file = tmp_path / "notebooks" / "02_features.py"
    user_file.parent.mkdir()
    user_file.write_text("mine")
    with pytest.raises(FasbookError, match="02_features.py exists"):
        copy_book(tmp_path)
    with pytest.raises(FasbookError, match="is a file"):
        copy_book(user_file)
    assert sorted(tmp_path.rglob("*")) == [user_file.parent, user_file]
    assert user_file.read_text() == "mine"
