"""The book's one style, and the figures that several chapters draw."""

from collections.abc import Mapping, Sequence
from itertools import cycle, pairwise, product
from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from scipy.special import ndtr, ndtri

from fasbook.book.formatting import METRIC_NAMES
from fasbook.evaluation.metrics import det_curve

# Okabe and Ito's colors, which stay distinct under the common kinds of color blindness.
_PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
CLASS_COLORS = {"bona fide": _PALETTE[0], "attack": _PALETTE[1]}


def use_style() -> None:
    """Set the style of every later figure, and stop pandas from truncating a table."""
    pd.set_option("display.max_colwidth", None, "display.max_rows", 1000)
    sns.set_theme(
        style="whitegrid",
        palette=_PALETTE,
        font_scale=0.9,
        rc={
            "figure.figsize": (7.5, 3.6),
            "figure.dpi": 110,
            "figure.constrained_layout.use": True,
            "figure.constrained_layout.hspace": 0.06,
            "figure.constrained_layout.wspace": 0.04,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "grid.color": "0.92",
            "legend.frameon": False,
            "text.parse_math": False,  # a dollar sign in a user's label is not mathtext
            "pdf.fonttype": 42,  # TrueType; publishers reject the default, Type 3
            "svg.fonttype": "none",
        },
    )


def get_class_names(labels: Any) -> np.ndarray:
    """Convert labels to the keys of `CLASS_COLORS`.

    Parameters
    ----------
    labels : array-like of shape (n,)
        1 and 0, or ``bona_fide`` and ``attack``.

    Returns
    -------
    ndarray of shape (n,)
        ``"bona fide"`` or ``"attack"``.
    """
    return np.where(pd.Series(np.asarray(labels)).isin([1, "bona_fide"]), "bona fide", "attack")


def show_images(
    images: Sequence[np.ndarray] | np.ndarray,
    titles: Sequence[str] = (),
    *,
    columns: int = 0,
    **options: Any,
) -> None:
    """Draw images in a grid.

    Parameters
    ----------
    images : sequence of ndarray
        Each of shape (height, width) or (height, width, 3).
    titles : sequence of str
        One for each image.
    columns : int, default=0
        The number of columns. 0 puts all images in one row.
    **options
        Passed to ``imshow``.
    """
    columns = columns or len(images)
    rows = -(-len(images) // columns)
    width = min(7.5, 2.4 * columns)
    height = rows * (width / columns * images[0].shape[0] / images[0].shape[1] + 0.3)
    _, grid = plt.subplots(rows, columns, figsize=(width, height), squeeze=False)
    for ax in grid.flat:
        ax.set_axis_off()
    for ax, image in zip(grid.flat, images, strict=False):
        ax.imshow(image, **({"cmap": "gray"} | options))
    for ax, title in zip(grid.flat, titles, strict=False):
        ax.set_title(title, fontsize=9)


def plot_scores(
    labels: Any, scores: Any, threshold: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a histogram of each class's scores.

    Parameters
    ----------
    labels, scores : array-like of shape (n,)
        Labels as for `get_class_names`, and scores that are higher for bona fide.
    threshold : float, optional
        Drawn as a dashed line.
    ax : Axes, optional
        The axes to draw on.

    Returns
    -------
    Axes
    """
    values = np.asarray(scores, dtype=float)
    is_probability = not ((values < 0) | (values > 1)).any()
    ax = sns.histplot(
        x=values,
        hue=get_class_names(labels),
        hue_order=list(CLASS_COLORS),
        palette=CLASS_COLORS,
        bins=40,
        binrange=(0, 1) if is_probability else None,  # so that panels share their bins
        element="step",
        stat="percent",
        common_norm=False,
        ax=ax,
    )
    if threshold is not None:
        ax.axvline(threshold, ymax=0.88, color="0.2", linestyle="--")
    ax.set(xlabel="Score", ylabel="Share of the class (%)")
    sns.move_legend(ax, "upper center", ncols=2, columnspacing=1, handlelength=1)
    ax.set_ylim(0, 1.12 * ax.get_ylim()[1])  # space for the legend
    return ax


def plot_det(tables: Mapping[str, pd.DataFrame], *, ax: Axes | None = None) -> Axes:
    """Draw DET curves. Rates under 0.1% are clipped to the edge.

    Parameters
    ----------
    tables : mapping of str to DataFrame
        Score tables with ``label`` and ``score``, by legend entry.
    ax : Axes, optional
        The axes to draw on.

    Returns
    -------
    Axes
    """
    ax = ax or plt.subplots(figsize=(6, 4.2))[1]
    styles = ("-", "--", "-.", ":")
    for index, (name, scores) in enumerate(tables.items()):
        curve = det_curve(scores)[["apcer", "bpcer"]].clip(0.1, 99.9)
        ax.plot(curve["apcer"], curve["bpcer"], styles[index % 4], label=name, linewidth=2)
    probit_transform = (lambda p: ndtri(np.clip(p, 1e-6, 99.99) / 100), lambda z: 100 * ndtr(z))
    ticks = [0.1, 1, 5, 20, 50, 80]
    ax.plot([0.1, 90], [0.1, 90], color="0.75", linewidth=0.8)
    ax.set_xscale("function", functions=probit_transform)
    ax.set_yscale("function", functions=probit_transform)
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set(xlim=(0.08, 90), ylim=(0.08, 90))
    ax.set(xlabel="Attacks accepted, APCER (%)", ylabel="Bona fide rejected, BPCER (%)")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_rates(
    results: pd.DataFrame | Sequence[pd.DataFrame], metric: str = "eer", *, ax: Axes | None = None
) -> Axes:
    """Draw one metric of several tests as points with 95% intervals.

    Parameters
    ----------
    results : DataFrame or sequence of DataFrame
        Result rows.
    metric : str, default="eer"
        A key of `METRIC_NAMES`.
    ax : Axes, optional
        The axes to draw on.

    Returns
    -------
    Axes
    """
    rows = results if isinstance(results, pd.DataFrame) else pd.concat(results)
    rows = rows[rows["metric"] == metric]
    names = (rows["method"] + " " + rows["condition"]).str.strip().tolist()
    ax = ax or plt.subplots(figsize=(7.5, 0.9 + 0.32 * len(rows)))[1]
    ax.hlines(names, rows["low"], rows["high"], color="0.7", linewidth=2)
    ax.plot(rows["value"], names, "o", clip_on=False)
    ax.set(xlabel=f"Test {METRIC_NAMES[metric]} (%)", xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    return ax


def plot_scores_by_subject(
    scores: pd.DataFrame, threshold: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw each subject's scores. Subjects are numbered, so that no name is shown.

    Parameters
    ----------
    scores : DataFrame
        With ``label``, ``subject`` and ``score``.
    threshold : float, optional
        Drawn as a dashed line.
    ax : Axes, optional
        The axes to draw on.

    Returns
    -------
    Axes
    """
    labels = get_class_names(scores["label"])
    indices, subjects = pd.factorize(scores["subject"], sort=True)
    jitter = np.random.default_rng(0).uniform(-0.12, 0.12, len(scores))
    ax = sns.scatterplot(
        x=indices + 1 + np.where(labels == "attack", 0.17, -0.17) + jitter,
        y=scores["score"].to_numpy(),
        hue=labels,
        hue_order=list(CLASS_COLORS),
        palette=CLASS_COLORS,
        style=labels,
        style_order=list(CLASS_COLORS),
        markers={"bona fide": "o", "attack": "X"},
        s=18,
        alpha=0.6,
        linewidth=0,
        ax=ax,
    )
    if threshold is not None:
        ax.axhline(threshold, color="0.2", linestyle="--")
    ax.set(xlabel="Subject number", ylabel="Score", xlim=(0.5, len(subjects) + 0.5))
    ax.set_xticks(range(1, len(subjects) + 1, 1 + len(subjects) // 21))
    ax.grid(False, axis="x")
    for index in range(2, len(subjects) + 1, 2):
        ax.axvspan(index - 0.5, index + 0.5, color="0.96", linewidth=0, zorder=0)
    sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1), handletextpad=0, markerscale=1.5)
    ax.get_legend().set_visible(ax is ax.figure.axes[0])  # type: ignore[union-attr]
    return ax


def plot_against_epsilon(results: pd.DataFrame, metric: str) -> None:
    """Draw a panel for each method, with a line and a 95% band for each attack.

    Parameters
    ----------
    results : DataFrame
        Result rows with ``attack`` and ``epsilon`` in gray levels. Rows with an ``epsilon`` of 0
        start every line.
    metric : str
        A key of `METRIC_NAMES`.
    """
    rows = results[results["metric"] == metric].dropna(subset="epsilon")
    epsilons = sorted(rows["epsilon"].unique())
    methods = rows["method"].unique()
    attacks = rows.query("epsilon > 0")["attack"].unique()
    column_count = min(3, len(methods))
    row_count = -(-len(methods) // column_count)
    figure, grid = plt.subplots(
        row_count, column_count, figsize=(7.5, 2.2 * row_count + 0.6), sharey=True, squeeze=False
    )
    for ax in grid.flat[len(methods) :]:
        ax.set_axis_off()
    for ax, method in zip(grid.flat, methods, strict=False):
        for attack, style in zip(attacks, cycle(("o-", "s--", "^-.", "v:")), strict=False):
            is_selected = (rows["attack"] == attack) | (rows["epsilon"] == 0)
            line = rows[is_selected & (rows["method"] == method)].sort_values("epsilon")
            indices = np.searchsorted(epsilons, line["epsilon"])
            ax.plot(indices, line["value"], style, markersize=3, label=attack)
            ax.fill_between(indices, line["low"], line["high"], alpha=0.15, linewidth=0)
        ax.set_xticks(range(len(epsilons)), [f"{epsilon:g}" for epsilon in epsilons])
        ax.set(title=method, ylim=(-2, 102))
    figure.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.supxlabel("ε (gray levels out of 255)", fontsize="medium")
    figure.supylabel(f"{METRIC_NAMES[metric]} (%)", fontsize="medium")


def plot_pipeline(stages: Sequence[str | Sequence[str]], *, ax: Axes | None = None) -> Axes:
    """Draw a box-and-arrow diagram from left to right.

    Parameters
    ----------
    stages : sequence
        Each is a label, or a list of labels for parallel steps. Consecutive stages with equally
        many steps are connected in pairs, and others fully.
    ax : Axes, optional
        The axes to draw on.

    Returns
    -------
    Axes
    """
    columns = [[stage] if isinstance(stage, str) else list(stage) for stage in stages]
    height = max(map(len, columns))
    ax = ax or plt.subplots(figsize=(7.5, 0.95 * height + 0.1))[1]
    box_style = {"boxstyle": "round,pad=0.45", "facecolor": "#E6F1F8", "edgecolor": _PALETTE[0]}
    text_style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8.5}
    line_width = max(9, 72 // len(columns))
    boxes = []
    for x, labels in enumerate(columns):
        texts = [
            "\n".join(fill(line, line_width, break_long_words=False) for line in s.split("\n"))
            for s in labels
        ]
        ys = (len(labels) - 1) / 2 - np.arange(len(labels))
        pairs = zip(ys, texts, strict=True)
        boxes.append([ax.text(x, y, text, bbox=box_style, **text_style) for y, text in pairs])
    for left, right in pairwise(boxes):
        edges = zip(left, right, strict=True) if len(left) == len(right) else product(left, right)
        for source, target in edges:
            arrow = {"arrowstyle": "-|>", "color": "0.35", "shrinkA": 4, "shrinkB": 4}
            ax.annotate("", (0, 0.5), (1, 0.5), target, source, arrowprops=arrow)
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(-height / 2, height / 2))
    ax.set_axis_off()
    return ax
