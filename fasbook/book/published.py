"""The papers' published figures, and their comparison with measured results."""

import pandas as pd

from fasbook.book.formatting import METRIC_NAMES, Paragraph, format_list, format_paragraph
from fasbook.book.source import find_book_directory, get_installed_book_directory
from fasbook.experiments.conditions import format_condition, parse_condition
from fasbook.experiments.protocols import get_base_protocol

_PAPER_TITLES = {"fass": "FASS", "deep-forest": "forest paper"}
# FASS pools the attack species, so its APCER and ACER map to the pooled metrics. The baselines
# that it quotes keep theirs, since the benchmarks prescribe the worst species.
_FASS_METRICS = {"apcer": "apcer_pooled", "acer": "hter"}
_DEFAULT_PROTOCOLS = {"replay-attack": "grandtest", "msu-ussa": "1"}
_KEYS = ["dataset", "protocol", "method", "condition", "metric"]


def load_published(paper: str | None = None, *tables: int) -> pd.DataFrame:
    """Read ``data/published.csv`` of the book copy in use, with names as in result rows.

    Parameters
    ----------
    paper : {"fass", "deep-forest"}, optional
        Both by default.
    *tables : int
        Table numbers in that paper; all by default.

    Returns
    -------
    DataFrame
        The file's columns, then one for each condition key. ``epsilon`` is in gray levels.
    """
    directories = (find_book_directory(), get_installed_book_directory())
    path = next(p for p in (d / "data" / "published.csv" for d in directories) if p.is_file())
    rows = pd.read_csv(path, dtype={"protocol": str})
    rows = rows.fillna(dict.fromkeys(["dataset", "method", "condition", "note"], ""))
    # Scanning reads RGB only, so its results have no color key.
    texts = rows["condition"].mask(rows["method"] == "gsm-forest", "")
    conditions = [
        condition | {key: round(255 * condition[key]) for key in condition.keys() & {"epsilon"}}
        for condition in map(parse_condition, texts)
    ]
    is_pooled = rows["method"].str.startswith("fass-")
    is_default = rows["protocol"] == "default"
    rows = rows.assign(
        protocol=rows["dataset"].map(_DEFAULT_PROTOCOLS).where(is_default).fillna(rows["protocol"]),
        metric=rows["metric"].mask(is_pooled, rows["metric"].replace(_FASS_METRICS)),
        condition=list(map(format_condition, conditions)),
    ).join(pd.DataFrame(conditions))
    rows = rows[rows["paper"] == paper] if paper else rows
    return rows[rows["table"].isin(tables)] if tables else rows


def list_published_methods(dataset_name: str) -> list[tuple[str, dict[str, str]]]:
    """List the methods that have a published figure in a dataset's intra-dataset tables.

    Parameters
    ----------
    dataset_name : str
        A `Dataset.name`, such as ``"casia-fasd"``.

    Returns
    -------
    list of (str, dict)
        A method's name and the settings of its figure, such as ``{"color": "hsv"}``.
    """
    rows = load_published().query(
        "table in (2, 3, 4) and method != '' and dataset == @dataset_name"
    )
    pairs = rows[["method", "condition"]].drop_duplicates().to_numpy()
    return [(method, parse_condition(condition)) for method, condition in pairs]


def compare_with_published(
    results: pd.DataFrame, paper: str | None = None, *tables: int, baselines: bool = False
) -> pd.DataFrame | Paragraph:
    """Tabulate measured figures beside the published ones for the same test.

    Parameters
    ----------
    results : DataFrame
        Rows of `Experiment.results`, or of `average_folds`. They are matched by dataset, protocol,
        method, condition and metric. A single fold is labeled as such beside the published mean.
    paper, *tables
        As in `load_published`.
    baselines : bool, default=False
        Also list the papers' other rows for the tested datasets and protocols.

    Returns
    -------
    DataFrame or Paragraph
        The columns ``measured (%)``, ``published (%)`` and, if any figure is doubtful, ``note``.
        If nothing matches, a sentence that says so.
    """
    published = load_published(paper, *tables)
    measured = results.reindex(columns=[*_KEYS, "value", "std", "fold_count", "is_complete"])
    measured["fold"] = measured["protocol"]
    measured["protocol"] = measured["fold"].map(get_base_protocol)
    rows = published.merge(measured[_KEYS[:2]].drop_duplicates()).merge(
        measured, "left" if baselines else "inner", _KEYS, suffixes=("_published", "")
    )
    if rows.empty:
        names = (name.replace(">", " → ") for name in published["dataset"].unique() if name)
        return format_paragraph(
            "No published figure has this dataset, protocol and method: nothing to compare.",
            f"The figures are for {format_list(names)}.",
        )
    rows["source"] = rows["paper"].replace(_PAPER_TITLES) + ", Table " + rows["table"].astype(str)
    rows["method"] = (
        (rows["method"] + " " + rows["condition"])
        .str.strip()
        .mask(rows["method"] == "", rows["name"])
    )
    rows["metric"] = rows["metric"].replace(METRIC_NAMES)
    rows["measured (%)"] = rows.apply(_format_measured, axis=1)
    rows["published (%)"] = [
        format_mean(mean, std, "g")
        for mean, std in rows[["value_published", "std_published"]].to_numpy()
    ]
    columns = ["measured (%)", "published (%)", *(["note"] if any(rows["note"]) else [])]
    return rows.set_index(["source", "dataset", "protocol", "method", "metric"])[columns]


def format_mean(mean: float, std: float, format_spec: str = ".1f") -> str:
    """Return ``mean ± std``, omitting whichever is NaN."""
    return " ± ".join(format(value, format_spec) for value in (mean, std) if pd.notna(value))


def _format_measured(row: pd.Series) -> str:
    text = format_mean(row["value"], row["std"])
    if text and row["fold"] != row["protocol"]:
        return f"{text} (fold {row['fold']} only)"
    if pd.notna(row["is_complete"]) and not row["is_complete"]:
        return f"{text} ({row['fold_count']:.0f} of the folds only)"
    return text
