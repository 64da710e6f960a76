"""Paragraphs and tables for a page. Text is escaped, never interpreted as markup."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd

METRIC_NAMES = {
    "eer": "EER",
    "auc": "AUC",
    "apcer": "APCER, worst species",
    "apcer_pooled": "APCER, pooled",
    "bpcer": "BPCER",
    "acer": "ACER",
    "hter": "HTER",
    "bpcer_at_apcer_1": "BPCER at APCER 1%",
    "bpcer_at_apcer_5": "BPCER at APCER 5%",
}


@dataclass(frozen=True, repr=False)
class Paragraph:
    """Computed text that a notebook displays as a paragraph.

    Parameters
    ----------
    text : str
        Plain text.
    """

    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return f'<p class="mathjax_ignore">{escape(self.text)}</p>'


def format_paragraph(*sentences: str) -> Paragraph:
    """Join sentences into a paragraph, to end a cell with.

    Parameters
    ----------
    *sentences : str
        Plain text. Empty strings are skipped.

    Returns
    -------
    Paragraph
    """
    return Paragraph(" ".join(filter(None, sentences)))


def format_list(items: Iterable[object]) -> str:
    """Join items with commas and a final "and".

    Parameters
    ----------
    items : iterable
        Each is converted with `str`.

    Returns
    -------
    str
        ``"none"`` if there are no items.

    Examples
    --------
    >>> format_list(["print", "replay", "mask"])
    'print, replay and mask'
    """
    *first, last = [str(item) for item in items] or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def get_metric_value(results: pd.DataFrame, metric: str = "eer") -> float:
    """Return one metric from the result rows of one test.

    Parameters
    ----------
    results : DataFrame
        Rows with ``metric`` and ``value``.
    metric : str, default="eer"
        It must occur in exactly one row.

    Returns
    -------
    float
        Error rates are in percent.
    """
    return float(_get_metric_row(results, metric)["value"])


def format_metric(results: pd.DataFrame, metric: str = "eer") -> str:
    """Format one metric of one test with its interval.

    Parameters
    ----------
    results : DataFrame
        Rows with ``metric``, and with ``value``, ``low`` and ``high`` in percent.
    metric : str, default="eer"
        It must occur in exactly one row.

    Returns
    -------
    str

    Examples
    --------
    >>> format_metric(pd.DataFrame([{"metric": "eer", "value": 2.08, "low": 0, "high": 5.3}]))
    '2.1% (0.0–5.3)'
    """
    return format_with_interval(_get_metric_row(results, metric), "%")


def format_metrics_table(
    results: pd.DataFrame | Iterable[pd.DataFrame],
    metrics: Sequence[str] = ("eer", "apcer", "bpcer", "hter"),
) -> pd.DataFrame:
    """Tabulate tests by metric, in percent with 95% intervals.

    Parameters
    ----------
    results : DataFrame or iterable of DataFrame
        Rows in the layout of ``results.csv``.
    metrics : sequence of str
        The columns, named as in ``results``.

    Returns
    -------
    DataFrame of str
        A row for each test, indexed by the method and by the other key columns that vary.
    """
    rows = results if isinstance(results, pd.DataFrame) else pd.concat(results, ignore_index=True)
    rows = rows[rows["metric"].isin(metrics)]
    keys = [
        key
        for key in ("dataset", "protocol", "method", "condition")
        if key == "method" or rows[key].nunique() > 1
    ]
    cells = rows.assign(cell=rows.apply(format_with_interval, axis=1))
    table = cells.pivot_table("cell", keys, "metric", aggfunc="first", sort=False)
    return label_metric_columns(table.fillna("").reindex(columns=list(metrics), fill_value=""))


def label_metric_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Rename columns from metric names such as ``eer`` to headings such as ``EER (%)``."""
    headings = {metric: f"{name} (%)" for metric, name in METRIC_NAMES.items()}
    return table.rename(columns=headings).rename_axis(columns=None)


def _get_metric_row(results: pd.DataFrame, metric: str) -> pd.Series:
    rows = results[results["metric"] == metric]
    if len(rows) != 1:
        raise ValueError(f"results has {len(rows)} rows with metric={metric!r}; expected one.")
    return rows.iloc[0]


def format_with_interval(row: pd.Series, unit: str = "") -> str:
    """Format a result row as its value, followed by its interval if it has one."""
    interval = "" if pd.isna(row["low"]) else f" ({row['low']:.1f}–{row['high']:.1f})"
    return f"{row['value']:.1f}{unit}{interval}"
