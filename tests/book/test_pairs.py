import jupytext
import nbformat
import pytest

from fasbook.book.source import get_installed_book_directory

NOTEBOOKS = get_installed_book_directory() / "notebooks"
NAMES = sorted({file.stem for file in NOTEBOOKS.iterdir() if file.suffix in (".py", ".ipynb")})
parametrize_pairs = pytest.mark.parametrize("name", NAMES)


def list_cells(notebook):
    return [(cell.cell_type, cell.source, cell.metadata.get("tags", [])) for cell in notebook.cells]


@parametrize_pairs
def test_notebook_matches_its_script(name):
    script = jupytext.read(NOTEBOOKS / f"{name}.py")
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    assert list_cells(notebook) == list_cells(script), (
        f"run: jupytext --to ipynb notebooks/{name}.py"
    )
    for document in (script, notebook):
        assert document.metadata.jupytext.formats == "ipynb,py:percent"
        assert document.metadata.kernelspec.name == "python3"


@parametrize_pairs
def test_notebook_has_no_outputs(name):
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    executed = [
        cell for cell in notebook.cells if cell.get("outputs") or cell.get("execution_count")
    ]
    assert not executed, f"run: jupytext --to ipynb notebooks/{name}.py"
    assert "widgets" not in notebook.metadata
