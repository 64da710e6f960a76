"""Presentation of the attack suite's results."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

from fasbook.experiments.robustness import attack_suite

__all__ = ["attack_suite", "plot_attack_suite"]

_FLAGS = {
    "white_box_failed": ("†", "the gradient did no better than no attack, or than Square"),
    "uninformative": ("‡", "uninformative: the surrogate is near chance"),
}


def plot_attack_suite(results: pd.DataFrame) -> None:
    """Draw a heat map per method of the attack files accepted, by attack and ε.

    Parameters
    ----------
    results : DataFrame
        The rows of one or more calls of `attack_suite`. Each cell shows its count, and a mark if
        the attack failed or is uninformative. A dash marks an attack that was not run at that ε.
    """
    groups, notes = results.reset_index(drop=True).groupby("method", sort=False), {}
    row_counts = groups["attack"].nunique()
    size = (6.5, 0.3 + (0.65 + 0.27 * row_counts).sum())
    figure, axes = plt.subplots(
        groups.ngroups, figsize=size, height_ratios=row_counts.tolist(), squeeze=False
    )
    for ax, (method, rows) in zip(axes.flat, groups, strict=True):
        apgd_labels = rows.reindex(columns=["gradient"])["gradient"].map("apgd ({})".format)
        labels = rows["attack"].mask(rows["attack"] == "apgd", apgd_labels)
        order = sorted(labels.unique(), key=lambda label: label == "worst")
        cells = rows.assign(attack=labels).pivot_table("value", ["attack", "epsilon"], "metric")
        file_counts = cells["attack_files"] - cells["unreadable_attacks"]
        text = cells["accepted_attacks"].map("{:.0f}/".format) + file_counts.map("{:.0f}".format)
        for metric, (mark, note) in _FLAGS.items():
            if metric in cells and cells[metric].any():
                text, notes[mark] = text.mask(cells[metric] == 1, text + mark), f"{mark} {note}"
        rates, text = (table.unstack().loc[order] for table in (cells["apcer_pooled"], text))
        sns.heatmap(rates, vmin=0, vmax=100, cmap="Oranges", annot=text, fmt="", cbar=False, ax=ax)
        for row, column in np.argwhere(rates.isna()):
            ax.text(column + 0.5, row + 0.5, "–", color="0.4", ha="center", va="center")
            notes["–"] = "– not run"
        ax.set(title=f"{method}: attack files accepted", xlabel="", ylabel="")
        ax.tick_params(axis="y", rotation=0)
        ax.grid(False)
    axes[-1, 0].set_xlabel("ε (gray levels out of 255)")
    if notes:
        figure.supxlabel("\n".join(notes.values()), fontsize="small")
