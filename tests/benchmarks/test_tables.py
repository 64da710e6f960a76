import pytest

from benchmarks.tables import ROOT, fill_tables


@pytest.mark.parametrize("name", ["results", "detectors", "performance"])
def test_tables_match_csv_files(name):
    markdown = (ROOT / f"docs/{name}.md").read_text(encoding="utf-8")
    assert "<!-- table: " in markdown
    assert fill_tables(markdown) == markdown, "run: python -m benchmarks.tables"
