"""Conversion of fitted objects to JSON and numeric arrays, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fasbook.models.estimators import get_parameters

__all__ = ["decode_state", "encode_state"]


def encode_state(
    root: Any, arrays: dict[str, np.ndarray], dump_unlisted: Callable[[Any], np.ndarray | None]
) -> Any:
    """Convert ``root`` to JSON types, and move its arrays into ``arrays``.

    An object is stored as its constructor parameters and its trailing-underscore attributes.
    ``dump_unlisted`` returns None for such an object, and an archive for any other.
    """

    def encode(value: Any) -> Any:
        match value:
            case np.generic():
                return value.item()
            case None | bool() | int() | float() | str():
                return value
            case np.ndarray() if value.dtype.kind in "biuf":
                arrays[name := str(len(arrays))] = np.asarray(value, order="C")
                return {"array": name}
            case list():
                return [encode(item) for item in value]
            case tuple():
                return {"tuple": encode(list(value))}
            case dict():
                return {"dict": {key: encode(item) for key, item in value.items()}}
        if (archive := dump_unlisted(value)) is not None:
            return {"external": encode(archive)}
        if hasattr(value, "drop_unused_layers") and hasattr(value, "cascade_"):
            value = value.drop_unused_layers()
        fitted = {name: item for name, item in sorted(vars(value).items()) if _is_fitted(name)}
        return {
            "class": type(value).__name__,
            "parameters": encode(get_parameters(value))["dict"],
            "fitted": encode(fitted)["dict"],
        }

    return encode(root)


def decode_state(
    root: Any,
    arrays: dict[str, np.ndarray],
    find_class: Callable[[str], type],
    load_archive: Callable[[np.ndarray], Any],
) -> Any:
    """Invert `encode_state`, using only the classes that ``find_class`` returns."""

    def decode(state: Any) -> Any:
        match state:
            case {"array": name}:
                return arrays[name]
            case {"external": archive}:
                return load_archive(decode(archive))
            case {"tuple": items}:
                return tuple(decode(items))
            case {"dict": items}:
                return {key: decode(item) for key, item in items.items()}
            case {"class": name, "parameters": parameters, "fitted": fitted}:
                instance = find_class(name)(**decode({"dict": parameters}))
                if not all(map(_is_fitted, fitted)):
                    raise ValueError(f"{name} has non-fitted attribute names in {sorted(fitted)}")
                vars(instance).update(decode({"dict": fitted}))
                if fitted and hasattr(instance, "check_state"):
                    instance.check_state()
                return instance
            case list():
                return [decode(item) for item in state]
            case dict():
                raise ValueError(f"unknown entry with the keys {sorted(state)}")
        return state

    return decode(root)


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
