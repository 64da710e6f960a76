"""Training a detector on a manifest, and adapting it to a new camera."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from fasbook._utils import device
from fasbook._utils.cache import compute_file_digest
from fasbook._utils.parallel import parallel_map
from fasbook._utils.validation import FasbookError
from fasbook.data.crops import CropConfig
from fasbook.data.duplicates import find_duplicate_files
from fasbook.data.faces import FaceCrops, crop_faces
from fasbook.data.splits import hold_out_dev_split, require_both_classes
from fasbook.models.detector import Detector
from fasbook.models.estimators import (
    LabeledImages,
    compute_cached_decision_values,
    download_weights,
    fit_estimator,
)
from fasbook.models.methods import find_method
from fasbook.models.operating_point import fit_operating_point, validate_targets
from fasbook.models.settings import Settings, make_settings
from fasbook.models.thresholds import compute_eer

__all__ = ["calibrate", "combine_manifests", "train"]

_MIN_LIVE_SCORE_RATIO = 0.1  # of the median score to the threshold, in live-only calibration
# In decision values. Swapping the labels of an unseen webcam gave at least 0.45.
_MAX_INVERSION = 0.2


def train(
    method: Any,
    manifest: pd.DataFrame,
    settings: Settings | None = None,
    *,
    crop: CropConfig | None = None,
    name: str | None = None,
    apcer: float | None = None,
    bpcer: float | None = None,
) -> Detector:
    """Train a method on a manifest's training split, through the cache.

    The calibration and threshold are fitted on the development split. Without one, an estimator
    that cross-validates uses its out-of-fold scores, and any other holds out training subjects.

    Parameters
    ----------
    method : str, estimator or torch.nn.Module
        A name in `METHODS`, ``module:name``, or any estimator of uint8 RGB crops of shape
        (n, height, width, 3) with ``fit`` and ``decision_function`` or ``predict_proba``.
    manifest : DataFrame
        As `fasbook.data.load` returns it. Its test files and labels are not read.
    settings : Settings, default: the quick preset
    crop : CropConfig, default: the method's own
    name : str, default: the method's name, or the estimator's class name
    apcer, bpcer : float, optional
        A limit in percent that the threshold must meet. The default is the EER threshold.

    Returns
    -------
    Detector

    Examples
    --------
    >>> from fasbook.experiments.datasets import load_sample_dataset
    >>> manifest = load_sample_dataset(tiny=True).manifest
    >>> detector = train("lbp-rf", manifest, make_settings("smoke"))
    >>> detector.method, detector.crop.size
    ('lbp-rf', 128)
    """
    settings = settings or make_settings()
    device.select_device(settings.device)
    resolved = find_method(method)
    crop, estimator = crop or resolved.get_crop_config(settings, manifest), resolved.build(settings)
    name = name or (method if isinstance(method, str) else type(method).__name__)
    labels = manifest.loc[manifest["split"] != "test", "label"]
    validate_targets(apcer, bpcer, labels)
    is_live_only = set(labels) == {"bona_fide"} and getattr(estimator, "supports_live_only", False)
    if not is_live_only:
        require_both_classes(manifest, "train")
        if not getattr(estimator, "cross_validates", False):
            manifest = hold_out_dev_split(manifest, settings.seed, settings.holdout_fraction)
        if (manifest["split"] == "dev").any():
            require_both_classes(manifest, "dev")
    download_weights(estimator)  # fail before the cropping, not after it

    splits = {
        split: _load_face_crops(rows, crop, settings.frames, settings.scheduler)
        for split, rows in manifest.groupby("split")
        if split in ("train", "dev")
    }
    training, dev = splits["train"], splits.get("dev")
    classifier = fit_estimator(
        estimator,
        training.images,
        training.labels,
        training.groups,
        LabeledImages(dev.images, dev.labels) if dev else None,
        scheduler=settings.scheduler,
    )
    if dev:
        values = compute_cached_decision_values(
            classifier, dev.images, scheduler=settings.scheduler
        )
    else:
        values = classifier.oof_decision_values_
    digests = np.unique(np.concatenate([_hash_readable_files(x) for x in splits.values()]))
    detector = Detector(name, crop, classifier, frames=settings.frames, training_digests=digests)
    return fit_operating_point(detector, dev or training, values, apcer=apcer, bpcer=bpcer)


def calibrate(
    detector: Detector,
    manifest: pd.DataFrame,
    *,
    apcer: float | None = None,
    bpcer: float | None = None,
) -> Detector:
    """Adapt a detector to labeled files from a new camera.

    With both classes, a classifier that has ``refit_head`` is refitted, and then the calibration
    and the threshold. With bona fide files alone only the threshold changes: it is set for
    ``bpcer``, or else lowered until at most 5% of the files are rejected.

    Parameters
    ----------
    detector : Detector
        It is not modified.
    manifest : DataFrame
        As `fasbook.data.load` returns it. Every row is used, whatever its split.
    apcer, bpcer : float, optional
        As in `train`.

    Returns
    -------
    Detector

    Raises
    ------
    FasbookError
        If the labels appear to be swapped, or there are too few files for the target. Also if
        ``bpcer`` is omitted, every file is bona fide, and most score below a tenth of the
        threshold.
    """
    if not (manifest["label"] == "bona_fide").any():
        raise FasbookError("Calibration needs bona fide files, but every file is an attack.")
    validate_targets(apcer, bpcer, manifest["label"])
    faces = _load_face_crops(manifest, detector.crop, detector.frames)
    classifier, labels = detector.classifier, faces.labels
    values = compute_cached_decision_values(classifier, faces.images)
    if detector.training_digests is not None:
        digests = np.union1d(detector.training_digests, _hash_readable_files(faces))
        detector = replace(detector, training_digests=digests)
    if labels.all():
        median = faces.aggregate_scores_by_file(detector.calibration(values))["score"].median()
        if bpcer is None and median < _MIN_LIVE_SCORE_RATIO * detector.threshold:
            raise FasbookError(
                f"These bona fide files score like attacks (median {median:.2g}, threshold "
                f"{detector.threshold:.2g}), so a threshold that accepts them may accept attacks "
                "too. Check the labels. If they are correct, add attack files from this camera, "
                "or set the threshold explicitly with --bpcer 5 (--bpcer 0 below 20 files)."
            )
    else:
        eer = compute_eer(labels, values)
        # A few similar frames can be ranked backwards by chance, and refitting is what they need.
        inversion = np.median(values[labels == 0]) - np.median(values[labels == 1])
        if eer > 50 and (inversion > _MAX_INVERSION or not hasattr(classifier, "refit_head")):
            raise FasbookError(
                f"The model scores these attacks above the bona fide files (EER {eer:.0f}%), so "
                "the labels may be swapped. Check them with `fasbook check`. If they are correct, "
                "train a new model with these files included."
            )
        if hasattr(classifier, "refit_head"):
            detector = replace(detector, classifier=classifier.refit_head(faces.images, labels))
            values = compute_cached_decision_values(detector.classifier, faces.images)
            if apcer is None and bpcer is None and np.array_equal(values >= 0, labels):
                # The head was fitted to these frames, so their EER threshold is noisier than 0.
                detector = fit_operating_point(detector, faces, values)
                return replace(detector, threshold=detector.calibration(np.zeros(1)).item())
    return fit_operating_point(detector, faces, values, apcer=apcer, bpcer=bpcer)


def combine_manifests(manifests: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the manifests of several datasets for `train`.

    Parameters
    ----------
    manifests : sequence of DataFrame

    Returns
    -------
    DataFrame
        Subjects, cameras and recordings are prefixed with their dataset's index; in a dataset
        with one camera, each recording counts as a camera. Unless every dataset has a dev split,
        dev rows become training rows, so that all datasets contribute to the threshold.

    Raises
    ------
    FasbookError
        If a path is in two datasets, or one's test file has a copy in another's training data.
    """
    if len(manifests) == 1:
        return manifests[0]
    parts = [
        manifest.assign(
            subject=f"{index}/" + manifest["subject"],
            recording=f"{index}/" + manifest["recording"],
            camera=f"{index}/"
            + manifest["camera" if manifest["camera"].nunique() > 1 else "recording"],
        )
        for index, manifest in enumerate(manifests)
    ]
    paths = pd.concat([part["path"].drop_duplicates() for part in parts])
    if paths.duplicated().any():
        raise FasbookError(f"{paths[paths.duplicated()].iloc[0]} is in more than one dataset.")
    combined = pd.concat(parts, ignore_index=True)
    roles = {
        path: (index, split == "test")
        for index, part in enumerate(parts)
        for path, split in zip(part["path"], part["split"], strict=True)
    }

    def has_leakage(group: list[str]) -> bool:
        pairs = {roles[path] for path in group}
        return all(len(set(values)) > 1 for values in zip(*pairs, strict=True))

    if group := next(find_duplicate_files(roles, has_leakage), None):
        raise FasbookError(
            "A test file of one dataset is identical to a training or dev file of another: "
            f"{', '.join(group)}. Remove the copies, or put them in the same split."
        )
    has_dev = all((part["split"] == "dev").any() for part in parts)
    return combined if has_dev else combined.replace({"split": {"dev": "train"}})


def compute_content_digests(paths: Iterable[str]) -> np.ndarray:
    """Return a uint64 hash of each file's content, as in `Detector.training_digests`."""
    digests = parallel_map(compute_file_digest, list(paths))
    return np.frombuffer(b"".join(sha256(x.encode()).digest()[:8] for x in digests), "<u8")


def _hash_readable_files(faces: FaceCrops) -> np.ndarray:
    return compute_content_digests(faces.files.query("status != 'unreadable'")["path"])


def _load_face_crops(
    manifest: pd.DataFrame, crop: CropConfig, frames: int, scheduler: str | None = None
) -> FaceCrops:
    """Crop the files, and raise `FasbookError` if a class yields no face."""
    faces = crop_faces(manifest, crop, frames, scheduler=scheduler)
    for label, files in faces.files.groupby("label"):
        if not (files["status"] == "ok").any():
            raise FasbookError(
                f"No face was found in {len(files):,} {label} files "
                f"({(files['status'] == 'unreadable').sum():,} unreadable). `fasbook check` lists "
                "bad files. If the images are already cropped to the face, add `-p finder frame`."
            )
    return faces
