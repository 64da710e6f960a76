"""Migration of stored detectors from format version 1 to version 2."""

from typing import Any

_RENAMED_CLASSES = {"Crop": "CropConfig", "GrainScanner": "MultiGrainedScanner"}

# Parameters and fitted attributes, by version-1 class name.
_RENAMED_FIELDS = {
    "Crop": {"finder": "face_detector", "margins": "scales"},
    "Ensemble": {"veto_line_": "veto_threshold_"},
}
_RENAMED_COMMON_FIELDS = {"held_out_margins_": "oof_decision_values_"}

# New parameters, with the values that reproduce version 1's behavior.
_ADDED_PARAMETERS: dict[str, dict[str, Any]] = {
    "Crop": {"exhaustive_search": True},
    "Fusion": {"alpha": "sweep"},
}


def migrate_object(entry: dict[str, Any]) -> dict[str, Any]:
    """Convert one JSON object of a version-1 file. Use it as ``object_hook`` in `json.loads`."""
    if entry.keys() != {"class", "parameters", "fitted"}:
        return entry
    name = entry["class"]
    renamed = _RENAMED_COMMON_FIELDS | _RENAMED_FIELDS.get(name, {})
    parameters, fitted = (
        {renamed.get(key, key): value for key, value in entry[section].items()}
        for section in ("parameters", "fitted")
    )
    if name == "DeepForest" and parameters["min_samples_leaf"] is None:
        parameters["min_samples_leaf"] = 1
    if name == "NetworkClassifier" and "weights_" in fitted:
        weights = fitted["weights_"]["dict"].items()
        fitted["weights_"] = {"dict": {k.replace(".centre", ".center"): v for k, v in weights}}
    return {
        "class": _RENAMED_CLASSES.get(name, name),
        "parameters": _ADDED_PARAMETERS.get(name, {}) | parameters,
        "fitted": fitted,
    }
