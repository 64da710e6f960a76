"""A detector as one safetensors file. docs/models.md describes the format."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from fasbook import __version__
from fasbook._utils.files import atomic_write
from fasbook._utils.validation import FasbookError
from fasbook.data.crops import CropConfig
from fasbook.models.calibration import Calibration
from fasbook.models.detector import Detector
from fasbook.models.estimators import can_score
from fasbook.models.migration import migrate_object
from fasbook.models.onnx_classifier import convert_to_onnx_classifier
from fasbook.models.state import decode_state, encode_state

__all__ = ["FORMAT_VERSION", "load_model", "save_model"]

FORMAT_VERSION = 2
_MAX_FRAMES = 10_000

# The only classes that a file can name. A module is imported only when a file needs it.
_CLASSES = {
    "Calibration": "models.calibration",
    "CropConfig": "data.crops",
    "DeepForest": "models.forests",
    "Detector": "models.detector",
    "Ensemble": "models.hardened",
    "ForestMember": "models.hardened",
    "Fusion": "models.fusion",
    "LayoutMember": "models.hardened.layout",
    "LbpCascade": "models.texture",
    "LbpForest": "models.texture",
    "LinearProbe": "models.probe.classifier",
    "MobileNetMember": "models.hardened.format_1",
    "MultiGrainedScanner": "models.forests",
    "NetworkClassifier": "models.networks",
    "OnnxClassifier": "models.onnx_classifier",
    "PixelMember": "models.hardened.layout",
    "QualityClassifier": "models.quality",
    "QualityFeatures": "features.iqa",
    "RandomForest": "models.forests",
    "RidgeHead": "models.probe.ridge",
    "ScanningCascade": "models.texture",
    "SupportVectorMachine": "models.svm",
    "TransformerMember": "models.hardened.format_1",
}


def save_model(detector: Detector, path: str | Path, *, allow_external: bool = False) -> None:
    """Write a detector atomically. A `TorchClassifier` is stored as an ONNX graph.

    Parameters
    ----------
    detector : Detector
    path : str or Path
    allow_external : bool
        Also store scikit-learn estimators and your own classes, by name. Loading needs ``trust``.

    Raises
    ------
    FasbookError
        If the classifier has a part that `load_model` could not rebuild, or the write fails.
    """
    _validate_detector(detector)
    if hasattr(detector.classifier, "module_") and hasattr(detector.classifier, "to_onnx"):
        try:
            classifier = convert_to_onnx_classifier(detector.classifier, detector.crop.shape)
        except RuntimeError as error:
            raise FasbookError(f"Cannot save the torch module as an ONNX graph: {error}") from error
        detector = replace(detector, classifier=classifier)
    arrays: dict[str, np.ndarray] = {}
    state = json.dumps(encode_state(detector, arrays, partial(_dump_unlisted, allow_external)))
    metadata = {
        "format": "fasbook",
        "format_version": str(FORMAT_VERSION),
        "fasbook_version": __version__,
        "detector": state,
        "sha256": _compute_checksum(state, arrays),
    }
    try:
        with atomic_write(Path(path)) as temporary_path:
            save_file(arrays, temporary_path, metadata)
    except (SafetensorError, OSError) as error:
        raise FasbookError(f"Cannot write the model to {path}: {error}") from error


def load_model(path: str | Path, *, trust: Collection[str] = ()) -> Detector:
    """Read a detector written by ``fasbook train`` or `save_model`. No code in the file is run.

    Parameters
    ----------
    path : str or Path
        A file of format version 1 or 2.
    trust : collection of str
        The modules that a model saved with ``allow_external`` may import, such as your own.

    Returns
    -------
    Detector

    Raises
    ------
    FasbookError
        If the file is missing, damaged, invalid or of a newer format.
    """
    if not Path(path).is_file():
        raise FasbookError(f"There is no model file at {path}. Make one with `fasbook train`.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != "fasbook":
                raise FasbookError(
                    f"{path} holds another program's tensors, not a fasbook model. "
                    "Make one with `fasbook train`."
                )
            if (version := int(metadata["format_version"])) > FORMAT_VERSION:
                raise FasbookError(
                    f"{path} has format version {version}, newer than the {FORMAT_VERSION} that "
                    f"fasbook {__version__} reads. Upgrade fasbook."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["sha256"] != _compute_checksum(metadata["detector"], arrays):
            raise ValueError("its checksum does not match")
        hook = migrate_object if version == 1 else None
        state = json.loads(metadata["detector"], object_hook=hook)
        detector = decode_state(state, arrays, _find_class, partial(_load_archive, trust))
        _validate_detector(detector)
    except FasbookError:
        raise
    except Exception as error:  # any constructor may reject the stored values
        reason = "its JSON is nested too deeply" if isinstance(error, RecursionError) else error
        raise FasbookError(
            f"{path} is truncated, damaged or not a fasbook model ({reason}). "
            "Copy it again, or make one with `fasbook train`."
        ) from None
    return detector


def _validate_detector(detector: Any) -> None:
    match detector:
        case Detector(str(), CropConfig(), classifier, Calibration()) if can_score(classifier):
            threshold, frames = detector.threshold, detector.frames
        case _:
            raise FasbookError("The model is not a Detector with a crop and a classifier.")
    # A threshold that rejects every score is the next float after 1.
    if type(threshold) is bool or not isinstance(threshold, Real) or not 0 <= threshold < 1.000001:
        raise FasbookError(f"The model's threshold must be from 0 to 1, not {threshold!r}.")
    if type(frames) is not int or not 1 <= frames <= _MAX_FRAMES:
        raise FasbookError(f"The model's frames must be from 1 to {_MAX_FRAMES}, not {frames!r}.")
    digests = detector.training_digests
    if digests is not None and (getattr(digests, "dtype", None) != np.uint64 or digests.ndim != 1):
        raise FasbookError("The model's training_digests must be a 1-D uint64 array or None.")


def _dump_unlisted(allow_external: bool, value: Any) -> np.ndarray | None:
    cls = type(value)
    if cls.__name__ in _CLASSES and _find_class(cls.__name__) is cls:
        return None
    if not allow_external:
        raise FasbookError(
            f"Cannot save a {cls.__module__}.{cls.__qualname__}, because a model file holds no "
            "code. With allow_external=True it refers to that code by name, and load_model then "
            "needs the trust argument."
        )
    from fasbook.models.external import dump_external  # imports scikit-learn

    return dump_external(value)


def _load_archive(trust: Collection[str], archive: np.ndarray) -> Any:
    from fasbook.models.external import load_external  # imports scikit-learn

    return load_external(archive, [trust] if isinstance(trust, str) else trust)


def _find_class(name: str) -> type:
    return getattr(import_module(f"fasbook.{_CLASSES[name]}"), name)


def _compute_checksum(state: str, arrays: dict[str, np.ndarray]) -> str:
    checksum = hashlib.sha256(state.encode())
    for name in sorted(arrays, key=int):
        checksum.update(arrays[name].data)
    return checksum.hexdigest()
