"""The self-contained HTML report of ``fasbook evaluate``. It shows faces, so it stays local."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import jinja2
import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from fasbook.book.formatting import METRIC_NAMES, format_with_interval
from fasbook.book.plots import plot_det
from fasbook.data.crops import CropConfig
from fasbook.data.file_crops import crop_file
from fasbook.evaluation.occlusion import compute_occlusion_map
from fasbook.experiments.model_evaluation import DetectorEvaluation
from fasbook.models.estimators import compute_decision_values

_THUMBNAIL_SIDE = 224


def format_rate_table(results: Mapping[str, DetectorEvaluation]) -> pd.DataFrame:
    """Return each model's rates with intervals, and its counts of unscored files, as a column."""
    columns = {}
    for name, result in results.items():
        cells = {
            METRIC_NAMES[metric]: format_with_interval(row)
            for metric, row in result.rates.iterrows()
            if metric in METRIC_NAMES
        }
        counts = result.predictions.value_counts(["label", "decision"])
        cells["Bona fide files with no face"] = str(counts.get(("bona_fide", "no_face"), 0))
        cells["Attack files with no face"] = str(counts.get(("attack", "no_face"), 0))
        cells["Unreadable files"] = str((result.predictions["decision"] == "unreadable").sum())
        columns[name] = cells
    return pd.DataFrame(columns)


def render_report(
    title: str, notes: Sequence[str], results: Mapping[str, DetectorEvaluation], error_count: int
) -> str:
    """Return the report as HTML, with up to ``error_count`` pictures for each kind of error."""
    source = Path(__file__).with_suffix(".html").read_text("utf-8")
    return jinja2.Template(source, autoescape=True).render(
        title=title,
        notes=notes,
        results=results,
        rates=format_rate_table(results),
        det_plot=_render_det_plot(results),
        describe_errors=partial(_describe_errors, max_count=error_count),
    )


def _render_det_plot(results: Mapping[str, DetectorEvaluation]) -> str:
    # The curves are numbered as the sections are, since Matplotlib interprets "$" and "_" in names.
    tables = {
        f"Model {number}": result.predictions
        for number, result in enumerate(results.values(), 1)
        if "eer" in result.rates.index
    }
    if not tables:
        return ""
    figure, buffer = Figure((6.4, 4.4), layout="constrained"), BytesIO()
    plot_det(tables, ax=figure.subplots()).grid(alpha=0.3)
    figure.savefig(buffer, format="png", dpi=150)
    return f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"


def _describe_errors(
    result: DetectorEvaluation, label: str, decision: str, max_count: int
) -> Iterator[dict[str, Any]]:
    """Yield the most confident files with this ``label`` and ``decision``, with their pictures."""
    detector, rows = result.detector, result.predictions
    rows = rows[(rows["label"] == label) & (rows["decision"] == decision)]
    rows = rows.sort_values("score", ascending=label == "bona_fide", kind="stable")
    for row in rows.head(max_count).to_dict("records"):
        crop = detector.crop if row["box"] else CropConfig("frame", _THUMBNAIL_SIDE)
        crops = crop_file(row["path"], crop, detector.frames, all_faces=True)
        if not len(crops.images):  # the file changed after it was scored
            continue
        image = crops.images[np.abs(crops.boxes - (row["box"] or 0)).sum(axis=1).argmin()]
        images = [image]
        if row["box"]:
            score_function = partial(compute_decision_values, detector.classifier)
            evidence = compute_occlusion_map(score_function, image, crop.size // 6 * 2)
            evidence = cv2.GaussianBlur(evidence, (0, 0), crop.size / 20)
            evidence = evidence / (np.abs(evidence).max() or 1)
            colors = 255 * mpl.colormaps["RdBu"]((evidence + 1) / 2)[..., :3]
            images.append((0.6 * colors + 0.4 * image.mean(axis=2, keepdims=True)).astype(np.uint8))
        yield row | {"images": list(map(_encode_image, images))}


def _encode_image(pixels: np.ndarray) -> str:
    buffer = BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=92)
    return f"data:image/jpeg;base64,{b64encode(buffer.getvalue()).decode()}"
