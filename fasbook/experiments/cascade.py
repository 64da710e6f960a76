"""Inputs and per-layer diagnostics of a deep forest."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from fasbook._utils.parallel import compute_cached_rows
from fasbook.experiments.conditions import parse_condition
from fasbook.experiments.experiment import Experiment
from fasbook.features import SCALES, lbp
from fasbook.models.forests import DeepForest


def compute_lbp_tables(images: np.ndarray, color: str) -> list[np.ndarray]:
    """Return `lbp` at each of the three ``SCALES``, as cached memory-mapped tables.

    Parameters
    ----------
    images : uint8 RGB array of shape (n, height, width, 3)
    color : {"rgb", "hsv", "ycbcr"}

    Returns
    -------
    list of three uint16 arrays of shape (n, features)
    """
    return [compute_cached_rows(lbp, images, *scale, color) for scale in SCALES]


def compute_layer_curve(
    cascade: DeepForest, tables: list[np.ndarray], labels: np.ndarray
) -> pd.DataFrame:
    """Measure each stored layer of a fitted cascade.

    Parameters
    ----------
    cascade : DeepForest
        With ``keep_dropped=True``, the layers after the selected depth are included.
    tables : list of arrays of shape (n, features)
        The representations of the test crops.
    labels : array of shape (n,)
        1 for bona fide, 0 for an attack.

    Returns
    -------
    DataFrame indexed by ``layer``, from 1
        ``oof_accuracy, test_accuracy, test_auc`` over crops, and ``class_vector_splits``, the
        splits that test an output of the previous layer. All are in percent.
    """
    stages = list(cascade.staged_predict_proba(tables))
    columns = {
        "oof_accuracy": cascade.layer_accuracy_[: len(stages)],
        "test_accuracy": [np.mean(stage.argmax(axis=1) == labels) for stage in stages],
        "test_auc": [roc_auc_score(labels, stage[:, 1]) for stage in stages],
        "class_vector_splits": cascade.class_vector_usage_[: len(stages)],
    }
    return 100 * pd.DataFrame(columns, pd.RangeIndex(1, len(stages) + 1, name="layer"))


def record_layer_curve(experiment: Experiment, results: pd.DataFrame, curve: pd.DataFrame) -> None:
    """Record each layer's metrics, under the method and condition of the cascade's test.

    Parameters
    ----------
    experiment : Experiment
    results : DataFrame
        The rows that `Experiment.test` returned for the cascade.
    curve : DataFrame
        From `compute_layer_curve`.
    """
    method, condition = results[["method", "condition"]].iloc[0]
    for layer, values in curve.iterrows():
        rows = pd.DataFrame({"metric": values.index, "value": values})
        experiment.record_rows(method, rows, parse_condition(condition) | {"layer": layer})
