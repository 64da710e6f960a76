"""A score histogram with sliders, which needs neither a kernel nor a network."""

import json
from base64 import b64encode
from pathlib import Path
from typing import Any
from uuid import uuid4

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython import get_ipython
from IPython.core.pylabtools import print_figure
from IPython.display import display

from fasbook.book.plots import CLASS_COLORS, get_class_names, plot_scores

MODEL_MIME_TYPE = "application/vnd.fasbook.sliders+json"
WIDGET_SCRIPT = Path(__file__).with_name("sliders.mjs")
_SYMBOLS = {"alpha": "α", "epsilon": "ε"}


def plot_interactive_scores(
    scores: pd.DataFrame,
    parameter: str | None = None,
    initial: float | None = None,
    threshold: float = 0.5,
) -> None:
    """Display each class's score histogram and error rate, with a threshold slider.

    The page receives histograms and rates only. It works in JupyterLab and on the static site,
    and other viewers show the initial state.

    Parameters
    ----------
    scores : DataFrame
        With ``label``, ``score`` and the column ``parameter``. A missing score is a rejection.
        Rows whose ``status`` is ``unreadable`` are left out.
    parameter : str, optional
        A numeric column, such as ``alpha`` or ``epsilon``, whose values get a second slider.
    initial : float, optional
        That slider starts at the nearest value. Default: the smallest.
    threshold : float, default=0.5
        The initial threshold. A score that equals it is accepted.
    """
    if "status" in scores:
        scores = scores[scores["status"] != "unreadable"]
    groups = dict(list(scores.groupby(parameter))) if parameter else {0: scores}
    index = 0 if initial is None else int(np.abs(np.array(list(groups)) - initial).argmin())
    low, high = min(0, threshold, scores["score"].min()), max(1, threshold, scores["score"].max())
    thresholds = np.union1d(np.linspace(low, high, 101).round(6), [threshold])
    model = {
        "parameter": _SYMBOLS.get(parameter or "", parameter),
        "values": [float(value) for value in groups],
        "valueIndex": index,
        "thresholds": thresholds.tolist(),
        "thresholdIndex": int(np.searchsorted(thresholds, threshold)),
        "colors": CLASS_COLORS,
        "distributions": [_summarize_scores(group, thresholds) for group in groups.values()],
    }

    initial_scores = list(groups.values())[index]
    figure, ax = plt.subplots()
    plot_scores(initial_scores["label"], initial_scores["score"], threshold, ax=ax)
    plt.close(figure)
    shell = get_ipython()  # under the runner, its formatter adds the PDF and the SVG
    bundle = shell.display_formatter.format(figure)[0] if shell else {}
    png = bundle.get("image/png") or b64encode(print_figure(figure)).decode()
    element_id, model_json = f"scores-{uuid4().hex}", json.dumps(model).replace("<", r"\u003c")
    html = (
        f'<div id="{element_id}"><img alt="Scores" src="data:image/png;base64,{png}"></div>'
        f'<script type="module">{WIDGET_SCRIPT.read_text(encoding="utf-8")}\n'
        f'drawScores(document.getElementById("{element_id}"), {model_json});</script>'
    )
    display(bundle | {"image/png": png, "text/html": html, MODEL_MIME_TYPE: model}, raw=True)


def _summarize_scores(scores: pd.DataFrame, thresholds: np.ndarray) -> dict[str, Any]:
    """Return, by class, a histogram and the fraction accepted at each threshold, in percent."""
    summary = {}
    for name in CLASS_COLORS:
        values = scores["score"].to_numpy(float)[get_class_names(scores["label"]) == name]
        counts = np.histogram(values, 40, (thresholds[0], thresholds[-1]))[0]
        accepted = (values[:, None] >= thresholds).sum(axis=0)
        summary[name] = {
            "histogram": (100 * counts / max(1, len(values))).round(2).tolist(),
            "accepted": (100 * accepted / max(1, len(values))).round(2).tolist(),
        }
    return summary
