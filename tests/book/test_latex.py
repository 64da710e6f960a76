import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from fasbook.book import format_latex_table

NAMES = [r"\input{x} 100% #1 $a_b^c$ & ~", "[first]", "*star", "a>b|c<d", "α ε ± – café 王\n\nß"]


def make_table():
    index = pd.MultiIndex.from_arrays([NAMES, NAMES[::-1]], names=["data_set", "50%"])
    table = pd.DataFrame({"a_b": NAMES, "c&d": [1.23456789, np.nan, 3, 4, 5]}, index)
    return table.rename_axis(columns="#")


def test_text_is_escaped_in_cells_labels_and_names():
    text = format_latex_table(make_table())
    assert text.count(r"\textbackslash{}input\{x\} 100\% \#1 \$a\_b") == 3
    assert r"data\_set & 50\%" in text
    assert r"$\alpha$ $\varepsilon$ $\pm$ -- café (U+738B)" in text
    assert " 1.2346 " in text and "nan" not in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_tables_compile(tmp_path):
    tables = [make_table(), make_table().T, make_table()[:0]]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    body = "\n".join(map(format_latex_table, tables))
    (tmp_path / "paper.tex").write_text(rf"{preamble}{body}\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert process.returncode == 0, process.stdout
