"""Error rates of a trained detector under the decision rule of ``fasbook score``."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from fasbook.evaluation.metrics import drop_unreadable, errors_by, evaluate
from fasbook.models.detector import Detector

_MANIFEST_COLUMNS = ["path", "label", "subject", "species", "attack_type", "camera"]


class DetectorEvaluation(NamedTuple):
    """The result of `evaluate_detector`. Rates are in percent."""

    detector: Detector
    predictions: pd.DataFrame  # per file: manifest columns and the fields of FilePrediction
    rates: pd.DataFrame  # as `evaluate` returns them
    groups: pd.DataFrame  # counts and error rate for each class, species and camera


def evaluate_detector(detector: Detector, manifest: pd.DataFrame) -> DetectorEvaluation:
    """Score every file of ``manifest``, which may have one class, at the detector's threshold."""
    scored = pd.DataFrame(detector.score_files(manifest["path"])).drop(columns="path")
    predictions = manifest[_MANIFEST_COLUMNS].reset_index(drop=True).join(scored)
    tables = []
    for column in ("label", "species", "camera"):
        table = errors_by(predictions.assign(name=predictions[column]), detector.threshold, "name")
        if column == "label" or table["name"].nunique() > (column == "camera"):
            tables.append(table.assign(by="class" if column == "label" else column))
    groups = pd.concat(tables, ignore_index=True).rename(columns={"unscored": "no_face"})
    groups = groups[["by", *groups.columns.drop("by")]]
    counts = groups[["errors", "files"]].to_numpy().tolist()
    groups[["low", "high"]] = 100 * np.array([binomtest(*row).proportion_ci() for row in counts])

    labels = drop_unreadable(predictions)["label"]
    if labels.nunique() == 2:
        rates = evaluate(predictions, detector.threshold)
    else:
        metric = "bpcer" if labels.iloc[0] == "bona_fide" else "apcer_pooled"
        values = [groups.loc[0, ["error_rate", "low", "high"]].tolist()]
        rates = pd.DataFrame(values, pd.Index([metric], name="metric"), ["value", "low", "high"])
    return DetectorEvaluation(detector, predictions, rates, groups)
