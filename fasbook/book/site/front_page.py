"""A run's findings for the front page. Text from a user's data is inserted as escaped HTML."""

from html import escape
from typing import Any

import pandas as pd

from fasbook.book.formatting import format_list, format_metric, format_metrics_table
from fasbook.book.site.pages import ChapterPage, collapse_html
from fasbook.book.summary import format_seeds_table, select_main_results
from fasbook.experiments.datasets import SAMPLE
from fasbook.experiments.run_directory import RunDirectory

_PRESET_NOTES = {
    "smoke": "That preset only tests the code, and its rates mean nothing.",
    "quick": "That preset uses fewer epochs, trees and frames than the papers.",
}
_SYNTHETIC_WARNING = """:::{warning} These results are synthetic
The faces are drawn and the attacks simulated, so the results are no evidence about real attacks.
[Results](results.md) has figures on real photographs.
:::"""


def format_findings(run: RunDirectory, pages: list[ChapterPage]) -> str:
    """Format the run's data, test errors, chapter answers and provenance as MyST Markdown."""
    metadata, results = run.read_metadata(), select_main_results(run.read_results())
    datasets, preset = metadata["data"], metadata["preset"]
    titles = format_list(map(_format_title, datasets))
    blocks = [
        "## What this run found",
        _SYNTHETIC_WARNING if any(dataset["name"] == SAMPLE for dataset in datasets) else "",
        _format_html(f"It ran on {titles} with the {preset} preset.", _PRESET_NOTES.get(preset)),
    ]
    for dataset in datasets:
        rows = results[results["dataset"] == dataset["name"]]
        blocks += _format_ranking(rows[rows["protocol"] == dataset["protocol"]], dataset)
    rows = select_main_results(run.read_results("seeds.csv"))
    if len(rows := rows[rows["dataset"].isin([dataset["name"] for dataset in datasets])]):
        blocks += [
            f"The mean ± standard deviation over the seeds {format_list(metadata['seeds'])}:",
            collapse_html(format_seeds_table(rows).reset_index().to_html(index=False)),
        ]
    blocks.append("## Chapter by chapter")
    for page in pages:
        blocks += [
            f"### [{page.title}](../notebooks/{page.name}.ipynb)",
            page.question and f"*{page.question}*",
            page.answer if page.is_finished else "Not in this run.",
        ]
    blocks += ["## How it was run", _format_provenance(metadata)]
    return "\n\n".join(filter(None, blocks))


def _format_title(dataset: dict[str, Any]) -> str:
    protocol = "" if dataset["protocol"] == "default" else f" (protocol {dataset['protocol']})"
    return dataset["name"] + protocol


def _format_html(*sentences: str | None) -> str:
    return collapse_html(f"<p>{escape(' '.join(filter(None, sentences)))}</p>")


def _format_ranking(rows: pd.DataFrame, dataset: dict[str, Any]) -> list[str]:
    """Return a paragraph and a table that rank the methods by EER."""
    color_suffixes = rows["condition"].str.replace("color=", " in ")
    rows = rows.assign(method=rows["method"] + color_suffixes, condition="")
    eers = rows[rows["metric"] == "eer"].dropna(subset="value").sort_values("value", kind="stable")
    if eers.empty:
        return []
    best, others = eers.iloc[0], eers[1:]
    best_methods = format_list(eers["method"][eers["value"] == best["value"]])
    overlap_count = (others["low"] <= best["high"]).sum()
    overlap = f"That interval overlaps those of {overlap_count} of the other {len(others)}."
    paragraph = _format_html(
        f"On {_format_title(dataset)} the lowest test EER is {format_metric(eers[:1])},",
        f"by {best_methods}.",
        overlap if overlap_count else "",
        "Brackets hold 95% intervals over subjects. The EER needs no threshold in advance, and the",
        "other rates are taken at one chosen on development data.",
        *(item["summary"] for item in dataset.get("warnings", []) if dataset["name"] != SAMPLE),
    )
    table = format_metrics_table(rows).loc[eers["method"]].rename_axis(None)
    return [paragraph, collapse_html(table.to_html())]


def _format_provenance(metadata: dict[str, Any]) -> str:
    hardware = metadata["hardware"]
    machine = [hardware["processor"], f"{hardware['cores']} cores", hardware["gpu"]]
    entries = {
        "Seed": metadata["seed"],
        "Data digest": ", ".join(dataset["digest"][:12] for dataset in metadata["data"]),
        "Machine": ", ".join(filter(None, [*machine, hardware["system"]])),
        "Versions": ", ".join(map(" ".join, metadata["versions"].items())),
    }
    items = (f"<li><b>{name}:</b> {escape(str(value))}</li>" for name, value in entries.items())
    return collapse_html(f"<ul>{''.join(items)}</ul>")
