import os
import subprocess
import sys
from pathlib import Path

import pytest

from fasbook.experiments import RunDirectory

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


@pytest.fixture(scope="session")
def run_edited_chapter():
    """Return a function that edits a chapter's script, runs it, and returns its result rows."""

    def run_edited_chapter(chapter, directory, data, replacements):
        source = (NOTEBOOKS / f"{chapter}.py").read_text(encoding="utf-8")
        data = list(map(str, data)) if isinstance(data, list) else str(data)
        for old, new in {
            "data = None": f"data = {data!r}",
            'preset = "quick"': 'preset = "smoke"',
            "\nout = None": f"\nout = {str(directory / 'run')!r}",
            **replacements,
        }.items():
            assert source.count(old) == 1
            source = source.replace(old, new)
        (script := directory / "edited.py").write_text(source, encoding="utf-8")
        environment = os.environ | {"MPLBACKEND": "Agg"}
        subprocess.run([sys.executable, script], cwd=directory, env=environment, check=True)
        return RunDirectory(directory / "run").read_results()

    return run_edited_chapter
