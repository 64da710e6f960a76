"""A user's model through the command line, and through the example in the manual."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fasbook.cli.init import copy_book

pytestmark = pytest.mark.slow

MANUAL = (Path(__file__).parents[2] / "docs" / "own-model.md").read_text(encoding="utf-8")
NETWORK_EXAMPLE, USER_MODULE, _ = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)


def test_chapter_7_runs_user_module_and_builtin_method(sample, tmp_path):
    copy_book(tmp_path)
    (tmp_path / "my_models.py").write_text(USER_MODULE)
    methods = ["my_models:build_pipeline", "lbp-rf"]
    command = [Path(sys.executable).with_name("fasbook"), "run", "7", "--preset", "smoke"]
    command += ["-p", "methods", ",".join(methods), "--out", "run"]
    subprocess.run(command, cwd=tmp_path, check=True)
    rows = pd.read_csv(tmp_path / "run/results.csv").query("metric == 'hter'")
    assert rows["method"].value_counts().to_dict() == dict.fromkeys(methods, 1 + 9 + 3)


def test_timm_network_is_fully_evaluated_in_fifteen_lines(sample):
    assert len(NETWORK_EXAMPLE.splitlines()) <= 15
    namespace = {}
    exec(NETWORK_EXAMPLE, namespace)
    rows = namespace["experiment"].results.query("metric == 'apcer_pooled'")
    assert rows["dataset"].nunique() == 1 + 9 + 3
    assert rows.query("attack == 'apgd' and epsilon == 8")["value"].item() > 90
