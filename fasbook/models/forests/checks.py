"""Checks that the forest estimators share. The kernels do no bounds checking."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from fasbook._utils.validation import FasbookError


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    """Return a setting that must be an integer of at least ``minimum``."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise FasbookError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each row's index into them."""
    check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise FasbookError(
            f"The training data hold only one class, {classes[0]}. "
            "Train on both bona fide and attack examples."
        )
    return classes, labels


def is_array(value: Any, dtype: Any, *shape: int | None) -> bool:
    """Test the ``dtype`` and ``shape`` of an array. ``None`` matches any length."""
    return (
        isinstance(value, np.ndarray)
        and np.issubdtype(value.dtype, dtype)
        and value.ndim == len(shape)
        and all(
            expected in (None, actual) for expected, actual in zip(shape, value.shape, strict=True)
        )
    )


def is_list(value: Any, length: int | None = None) -> bool:
    """Test for a non-empty list, of ``length`` items if that is given."""
    return isinstance(value, list) and len(value) > 0 and length in (None, len(value))


def validate_state(condition: Any, part: str) -> None:
    """Raise `FasbookError`, naming ``part`` of the fitted state, unless ``condition`` holds."""
    if not condition:
        raise FasbookError(
            f"The model is damaged: its {part} are inconsistent. Restore it or train it again."
        )
