"""Fitting a detector's calibration and threshold to held-out faces."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fasbook._utils.validation import FasbookError
from fasbook.data.faces import FaceCrops
from fasbook.models.calibration import fit_calibration
from fasbook.models.detector import Detector
from fasbook.models.thresholds import (
    compute_error_rates,
    eer_threshold,
    threshold_at_apcer,
    threshold_at_bpcer,
)

_LIVE_ONLY_BPCER = 5


def validate_targets(apcer: float | None, bpcer: float | None, labels: pd.Series) -> None:
    """Raise `FasbookError` unless at most one target is given and the files can resolve it.

    ``labels`` has the label of each file. A target of 0 asks for no error on these files.
    """
    if apcer is not None and bpcer is not None:
        raise FasbookError("Give either --apcer or --bpcer: one threshold sets both rates.")
    for name, target, label in ("apcer", apcer, "attack"), ("bpcer", bpcer, "bona_fide"):
        if target is None:
            continue
        if not 0 <= target <= 100:
            raise FasbookError(f"--{name} must be a percentage from 0 to 100, not {target:g}.")
        file_count = int((labels == label).sum())
        required_count = int(np.ceil(100 / target - 1e-9)) if target else 1
        if file_count < required_count:
            raise FasbookError(
                f"--{name} {target:g} needs at least {required_count:,} readable {label} files to "
                f"set the threshold on, but there are {file_count:,}. Add files, or raise or omit "
                "the target."
            )


def fit_operating_point(
    detector: Detector,
    faces: FaceCrops,
    decision_values: np.ndarray,
    *,
    apcer: float | None = None,
    bpcer: float | None = None,
) -> Detector:
    """Return a copy of ``detector`` with its calibration and threshold fitted to ``faces``.

    Unreadable files are left out. With bona fide files alone, the calibration is kept.

    Parameters
    ----------
    detector : Detector
    faces : FaceCrops
    decision_values : float array of shape (len(faces),)
        From a classifier that was not trained on these faces.
    apcer, bpcer : float, optional
        A limit in percent; ``apcer`` applies to every attack species. The default is the EER
        threshold.

    Returns
    -------
    Detector
    """
    is_live_only = faces.labels.all()
    if not is_live_only:
        detector = replace(detector, calibration=fit_calibration(decision_values, faces.labels))
    files = faces.aggregate_scores_by_file(detector.calibration(decision_values))
    files = files[files["status"] != "unreadable"]
    validate_targets(apcer, bpcer, files["label"])
    if is_live_only:
        # A placeholder attack at score 0 lets the threshold fall below every bona fide score.
        scores = files["score"].dropna() if bpcer is None else files["score"]
        labels, scores = np.r_[0, np.ones(len(scores))], np.r_[0, scores]
        threshold = threshold_at_bpcer(labels, scores, _LIVE_ONLY_BPCER if bpcer is None else bpcer)
        threshold = min(scores[scores >= threshold], default=1) * (1 - 1e-6)
        if bpcer is None:
            threshold = min(threshold, detector.threshold)
    else:
        threshold = _select_threshold(detector, files, apcer, bpcer)
    return replace(detector, threshold=float(threshold))


def _select_threshold(
    detector: Detector, files: pd.DataFrame, apcer: float | None, bpcer: float | None
) -> float:
    labels, scores = files["label"] == "bona_fide", files["score"]
    # Files without a face are rejected at any threshold, so they must not lower the default one.
    scored = (labels[scores.notna()], scores.dropna())
    threshold = eer_threshold(*scored)
    if budget := getattr(detector.classifier, "bpcer_budget", 0):
        # Raise it towards decision value 0, at a BPCER of at most `budget` percent.
        at_zero = detector.calibration(np.zeros(1)).item()
        threshold = max(threshold, min(at_zero, threshold_at_bpcer(*scored, budget)))
    if apcer is not None:
        return max(threshold, threshold_at_apcer(labels, scores, apcer, files["species"]))
    if bpcer is not None:
        # Clamp to the interval in which BPCER <= bpcer and APCER is minimal.
        highest = threshold_at_bpcer(labels, scores, bpcer)
        lowest = threshold_at_apcer(labels, scores, compute_error_rates(labels, scores, highest)[0])
        return min(max(threshold, lowest), highest)
    return threshold
