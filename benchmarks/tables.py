"""Fill the manual's tables from the CSV files in ``data/``: ``python -m benchmarks.tables``."""

import re
from pathlib import Path

import pandas as pd

from fasbook.book import format_metrics_table
from fasbook.experiments.conditions import parse_condition

ROOT = Path(__file__).parents[1]
_TABLE_PATTERN = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _read_results() -> pd.DataFrame:
    """Return the result rows, with a column for each condition key."""
    rows = pd.read_csv(ROOT / "data/results.csv").fillna({"condition": ""})
    return rows.join(pd.DataFrame(map(parse_condition, rows["condition"])))


def _read_attack_results() -> pd.DataFrame:
    rows = _read_results().dropna(subset="attack")
    return rows.assign(method=rows["method"] + (" " + rows["color"]).fillna(""))


def _build_method_table() -> pd.DataFrame:
    rows = _read_results().query("chapter < '06' and metric in ('eer', 'hter')")
    table = format_metrics_table(rows, ["eer", "hter"])
    cells = (table.iloc[:, 0] + " / " + table.iloc[:, 1].str.split().str[0]).rename("cell")
    keys = ["method", "condition"]
    return cells.reset_index().pivot_table("cell", keys, "dataset", aggfunc="first", sort=False)


def _build_selection_table() -> pd.DataFrame:
    rows = _read_results().query("metric == 'held_out_acer'")
    rows = rows.assign(
        rank=rows["features"].astype(str), cell=rows["last"] + rows["value"].map(" ({:.1f})".format)
    )
    return rows.pivot_table("cell", "rank", "dataset", aggfunc="first", sort=False)


def _build_cross_dataset_table() -> pd.DataFrame:
    rows = _read_results().query("chapter == '07_benchmarks'")
    rates = rows.pivot_table("value", ["method", "dataset"], "metric", sort=False).reset_index()
    rates[["source", "target"]] = rates["dataset"].str.split(">", expand=True)
    rates["cell"] = rates.apply("{0.eer:.1f} / {0.hter:.1f}".format, axis=1)
    return rates.pivot_table("cell", ["method", "source"], "target", aggfunc="first", sort=False)


def _pivot_epsilon(rows: pd.DataFrame) -> pd.DataFrame:
    table = rows.pivot_table("value", ["dataset", "method", "attack"], "epsilon", sort=False)
    table = table.sort_index(axis=1).rename(columns="ε = {:g}".format)
    return table.map("{:.0f}".format, na_action="ignore")


def _build_fgsm_table() -> pd.DataFrame:
    return _pivot_epsilon(_read_attack_results().query("metric == 'eer'"))


def _build_suite_table() -> pd.DataFrame:
    return _pivot_epsilon(_read_attack_results().query("metric == 'accepted_attacks'"))


def _build_detector_table() -> pd.DataFrame:
    rows = pd.read_csv(ROOT / "data/detectors.csv")
    rows["cell"] = rows["eer"].astype(str) + " / " + rows["hter"].astype(str)
    keys = ["trained_on", "tested_on"]
    table = rows.pivot_table("cell", keys, "method", aggfunc="first", sort=False)
    return table.rename_axis(["Trained on", "Tested on"])


def _build_speed_table() -> pd.DataFrame:
    rows = pd.read_csv(ROOT / "data/speed.csv").set_index(["case", "size"])
    times = rows[["ms", "baseline_ms", "speedup"]].map(
        lambda value: f"{float(f'{value:.3g}'):,g}", na_action="ignore"
    )
    times.insert(1, "baseline", rows["baseline"])
    headings = ["fasbook (ms)", "Baseline", "Baseline (ms)", "Speedup"]
    return times.set_axis(headings, axis=1).rename_axis(["Case", "Size"])


_TABLES = {
    "methods": _build_method_table,
    "selection": _build_selection_table,
    "cross_dataset": _build_cross_dataset_table,
    "fgsm": _build_fgsm_table,
    "suite": _build_suite_table,
    "detectors": _build_detector_table,
    "speed": _build_speed_table,
}


def fill_tables(markdown: str) -> str:
    """Regenerate each table between ``<!-- table: NAME -->`` and ``<!-- end -->``."""

    def format_table(match: re.Match[str]) -> str:
        table = _TABLES[match[2]]().reset_index().fillna("")
        rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
        lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        return f"{match[1]}\n{lines}\n{match[3]}"

    return _TABLE_PATTERN.sub(format_table, markdown)


if __name__ == "__main__":
    for page in ROOT.glob("docs/*.md"):
        page.write_text(fill_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
