"""Summaries of runs: for the terminal, over seeds, and side by side."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fasbook._utils.validation import FasbookError
from fasbook.book.formatting import (
    METRIC_NAMES,
    format_metrics_table,
    format_with_interval,
    label_metric_columns,
)
from fasbook.book.unscored import list_unscored
from fasbook.experiments.conditions import parse_condition
from fasbook.experiments.run_directory import KEY_COLUMNS, RunDirectory

_TEST_COLUMNS = ["dataset", "protocol", "method", "condition"]


def compare_runs(*directories: str | Path, metric: str = "eer") -> pd.DataFrame:
    """Tabulate one metric of several runs side by side.

    Parameters
    ----------
    *directories : str or Path
        Output directories of ``fasbook run``.
    metric : str, default="eer"
        A metric of ``results.csv``.

    Returns
    -------
    DataFrame of str
        A column for each run and a row for each test. A cell holds the value with its 95%
        interval, or the mean ± standard deviation if the run had several seeds. It is empty if
        the run lacks that test.
    """
    columns = {}
    for directory in directories:
        run = RunDirectory(Path(directory).expanduser())
        has_seeds = bool(run.read_metadata().get("seeds"))
        rows = run.read_results("seeds.csv" if has_seeds else "results.csv")
        rows = rows[rows["metric"] == metric].set_index(KEY_COLUMNS[:-1])
        if rows.empty:
            raise FasbookError(f"{directory} holds no results with metric={metric!r}.")
        formatter = _format_mean_and_deviation if has_seeds else format_with_interval
        columns[str(directory)] = rows.apply(formatter, axis=1)
    return pd.concat(columns, axis=1, sort=False).fillna("")


def aggregate_seeds(results_by_seed: Mapping[Any, pd.DataFrame]) -> pd.DataFrame:
    """Return each result's mean, sample standard deviation and value under each seed."""
    values = pd.concat(
        {f"seed_{s}": rows.set_index(KEY_COLUMNS)["value"] for s, rows in results_by_seed.items()},
        axis=1,
        sort=False,
    )
    statistics = values.agg(["mean", "std", "count"], axis=1)
    return pd.concat([statistics.astype({"count": int}), values], axis=1).reset_index()


def format_seeds_table(rows: pd.DataFrame, metrics: Sequence[str] = ()) -> pd.DataFrame:
    """Tabulate rows of ``seeds.csv`` as mean ± standard deviation, with a column per metric."""
    available = list(rows["metric"].unique())
    metrics = [m for m in metrics or ("eer", "apcer", "bpcer", "hter") if m in available]
    rows = rows[rows["metric"].isin(metrics or available)]
    keys = [key for key in _TEST_COLUMNS if key == "method" or rows[key].nunique() > 1]
    cells = rows.assign(cell=rows.apply(_format_mean_and_deviation, axis=1))
    table = cells.pivot_table("cell", keys, "metric", aggfunc="first", sort=False)
    return label_metric_columns(table[metrics or available].fillna(""))


def select_main_results(results: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of tests with no attack or sweep, once for each method and dataset."""
    is_plain = [parse_condition(text).keys() <= {"color"} for text in results["condition"]]
    return results.loc[is_plain].drop_duplicates([*_TEST_COLUMNS, "metric"])


def format_run_summary(run: RunDirectory) -> str:
    """Format a run's main results, its dataset warnings and its paths for a terminal."""
    metadata, blocks = run.read_metadata(), []
    names = [dataset["name"] for dataset in metadata["data"]]
    results = select_main_results(run.read_results())
    results = results[results["dataset"].isin(names)]
    if results["metric"].isin(METRIC_NAMES).any():
        if seeds := metadata.get("seeds"):
            title = f"Test errors, as mean ± standard deviation over {len(seeds)} seeds:"
            rows = select_main_results(run.read_results("seeds.csv"))
            table = format_seeds_table(rows[rows["dataset"].isin(names)], ["eer", "hter"])
        else:
            title = "Test errors, with 95% intervals over subjects:"
            table = format_metrics_table(results, ["eer", "hter"])
        blocks += [title, table.reset_index().to_string(index=False)]
        blocks.append("\n".join(list_unscored(results)))
    for dataset in metadata["data"]:
        blocks += [f"{dataset['name']}: {item['summary']}" for item in dataset.get("warnings", [])]
    paths = {"Chapters": "notebooks", "Results": "results.csv", "Seeds": "seeds.csv"}
    paths |= {"Scores": "scores", "Figures": "figures", "Tables": "tables"}
    lines = [f"{k + ':':10}{run.path / v}" for k, v in paths.items() if (run.path / v).exists()]
    blocks.append("\n".join([*lines, f"{'Site:':10}fasbook site {shlex.quote(str(run.path))}"]))
    return "\n" + "\n\n".join(filter(None, blocks))


def _format_mean_and_deviation(row: pd.Series) -> str:
    return f"{row['mean']:.1f}" + ("" if pd.isna(row["std"]) else f" ± {row['std']:.1f}")
