import pandas as pd
import pytest

from benchmarks import timing
from benchmarks.__main__ import run_benchmarks


def test_row_separates_the_first_call_and_divides_by_the_item_count(monkeypatch):
    monkeypatch.setattr(timing, "_time_call", lambda function: function())
    seconds, baseline_seconds = iter([9, 1, 3, 2]), iter([50, 10, 8, 30])
    case = timing.Case("case", "", seconds.__next__, "other", baseline_seconds.__next__, 4, 10)
    row = timing.measure_case(case, min_seconds=5)
    assert [row[key] for key in ("first_ms", "ms", "baseline_ms", "speedup")] == [900, 200, 1000, 5]


@pytest.mark.slow
def test_command_writes_the_selected_groups(sample, tmp_path):
    groups = ["forests", "frame", "faceless", "video"]
    run_benchmarks(groups, methods="lbp-rf", tiny=True, out=tmp_path / "speed.csv")
    rows = pd.read_csv(tmp_path / "speed.csv")
    assert rows["group"].unique().tolist() == groups
    assert rows[["ms", "baseline_ms", "speedup"]].notna().all(axis=None)
