"""``fasbook metrics`` on score files."""

import pytest

from fasbook.cli.metrics import report_metrics


@pytest.fixture
def run_metrics(tmp_path, capsys):
    def run(test_rows, dev_rows, **options):
        for name, rows in {"test.csv": test_rows, "dev.csv": dev_rows}.items():
            (tmp_path / name).write_text("\n".join(["label,score,decision", *rows]))
        report_metrics(tmp_path / "test.csv", tmp_path / "dev.csv", **options)
        output = capsys.readouterr().out
        return output, {line.split()[0]: line.split()[1] for line in output.splitlines() if line}

    return run


def test_unreadable_rows_are_excluded_and_no_face_rows_rejected(run_metrics):
    rows = ["attack,9,", "attack,,unreadable", "live,,no_face", *["live,9,"] * 3]
    output, values = run_metrics(rows, ["attack,1,", "live,3,", "live,,unreadable"])
    assert [values[name] for name in ("apcer", "bpcer")] == ["100.00", "25.00"]
    assert values["unreadable_attacks"] == "1"
    assert "25.0 points of the BPCER" in output


def test_reverse_scores_applies_to_both_files(run_metrics):
    test_rows = ["attack,9,", "attack,4,", "live,1,"]
    output, values = run_metrics(test_rows, ["attack,8,", "live,2,"], reverse_scores=True)
    assert [values[name] for name in ("eer", "apcer", "bpcer")] == ["0.00", "50.00", "0.00"]
    assert "Threshold 5," in output
