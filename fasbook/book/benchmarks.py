"""Tables, sentences and plots for protocols and cross-dataset tests."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

from fasbook.book.formatting import (
    METRIC_NAMES,
    format_list,
    format_with_interval,
    label_metric_columns,
)
from fasbook.book.published import format_mean
from fasbook.data.dataset import Dataset
from fasbook.experiments.datasets import has_videos
from fasbook.experiments.trials import SkippedTest


def format_fold_counts(folds: Sequence[Dataset]) -> pd.DataFrame:
    """Tabulate each fold's ``bona fide / attack`` file counts by split, file type and warnings.

    Parameters
    ----------
    folds : sequence of Dataset
        As `list_folds` returns them.

    Returns
    -------
    DataFrame of str, indexed by ``dataset, protocol``
    """
    rows = {}
    for fold in folds:
        counts = fold.counts()
        cells = counts["bona_fide"].astype(str) + " / " + counts["attack"].astype(str)
        cells = cells.reindex(["train", "dev", "test"], fill_value="–")
        rows[fold.name, fold.protocol] = {
            **cells,
            "files": "videos" if has_videos(fold) else "images",
        }
        if len(fold.protocols) > 1:  # otherwise the run summary has its warnings
            summaries = (warning.summary for warning in fold.warnings if warning.affects_results)
            rows[fold.name, fold.protocol]["warnings"] = " ".join(summaries)
    return pd.DataFrame(rows).fillna("").T.rename_axis(["dataset", "protocol"])


def format_fold_means(means: pd.DataFrame) -> pd.DataFrame:
    """Tabulate `average_folds`: mean ± standard deviation, or one fold's value and interval.

    Parameters
    ----------
    means : DataFrame
        The result of `average_folds`.

    Returns
    -------
    DataFrame of str
        One row per dataset, protocol and method, and one column per metric, in percent.
    """
    metrics = ["eer", "apcer", "bpcer", "acer", "hter"]
    rows = means.assign(
        method=(means["method"] + " " + means["condition"]).str.strip(),
        folds=means["fold_count"].astype(str)
        + means["is_complete"].map({True: "", False: " only"}),
        cell=[
            format_mean(row["value"], row["std"])
            if row["fold_count"] > 1
            else format_with_interval(row)
            for _, row in means.iterrows()
        ],
    )
    keys = ["dataset", "protocol", "folds", "method"]
    table = rows.pivot_table("cell", keys, "metric", aggfunc="first", sort=False)
    return label_metric_columns(table[metrics])


def format_skipped(skipped: Sequence[SkippedTest]) -> str:
    """Return one sentence per distinct reason in ``skipped``; empty if there is none.

    Parameters
    ----------
    skipped : sequence of SkippedTest

    Returns
    -------
    str
    """
    names_by_reason: dict[str, dict[str, None]] = {}
    for test in skipped:
        name = f"{test.method and f'{test.method} on '}{test.dataset} (protocol {test.protocol})"
        names_by_reason.setdefault(test.reason, {})[name] = None
    return " ".join(f"Skipped {format_list(v)}: {reason}" for reason, v in names_by_reason.items())


def plot_cross_dataset(results: pd.DataFrame) -> None:
    """Draw heatmaps of each method's HTER and EER by source and target.

    Parameters
    ----------
    results : DataFrame
        The rows of `evaluate_cross_dataset`. Nothing is drawn if it is empty.
    """
    if results.empty:
        return
    methods, sources, targets = (results[key].unique() for key in ("method", "source", "target"))
    size = (7.5, 0.4 + len(methods) * (0.8 + 0.36 * len(sources)))
    figure, grid = plt.subplots(len(methods), 2, figsize=size, sharey=True, squeeze=False)
    style = {"vmin": 0, "vmax": 50, "cmap": "rocket_r", "linewidths": 2, "cbar": False}
    style |= {"annot": True, "fmt": ".1f", "xticklabels": True, "yticklabels": True}
    for axes, method in zip(grid, methods, strict=True):
        for ax, metric in zip(axes, ("hter", "eer"), strict=True):
            rows = results[(results["method"] == method) & (results["metric"] == metric)]
            cells = rows.pivot(index="source", columns="target", values="value")
            sns.heatmap(cells.reindex(index=sources, columns=targets), ax=ax, **style)
            ax.set(title=f"{method}: {METRIC_NAMES[metric]} (%)", xlabel="", ylabel="")
            ax.tick_params(axis="y", rotation=0)
            ax.grid(False)
    figure.supxlabel("Target: tested on", fontsize="medium")
    figure.supylabel("Source: trained on", fontsize="medium")
