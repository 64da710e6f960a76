"""The commands import only the libraries that they need."""

import os
import subprocess
import sys

from fasbook.models import make_settings, save_model, train

SCRIPT = """
import sys
from fasbook.cli.app import app
app(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""


def run_command(*arguments, **variables):
    command = [sys.executable, "-c", SCRIPT, *map(str, arguments)]
    process = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_help_imports_no_numerical_library():
    assert "numpy" not in run_command("--help").split()


def test_scoring_with_fast_imports_neither_torch_nor_numba(sample, tmp_path):
    detector = train("fast", sample.manifest, make_settings("smoke"))
    save_model(detector, tmp_path / "model")
    arguments = ("score", tmp_path / "model", *sample.manifest["path"][:2])
    modules = run_command(*arguments, FASBOOK_CACHE=str(tmp_path / "empty")).split()
    assert "onnxruntime" in modules
    assert not {"torch", "numba", "matplotlib", "distributed", "sklearn"} & set(modules)


def test_exit_prints_nothing_after_importing_torch():
    command = [
        sys.executable,
        "-c",
        "import timm; from fasbook.cli.app import main; main()",
        "--help",
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
