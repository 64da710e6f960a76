"""The registry of quality features.

To add one, write a module with ``VALUES``, the names of its numbers, and ``measure``, which takes
a ``Picture`` and returns them (NaN or infinity where undefined). Then add it to ``FEATURES``.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from fasbook._utils.validation import validate_choice


class Feature(NamedTuple):
    """A feature's input requirements, available without importing its module."""

    min_side_length: int = 16
    needs_niqe_model: bool = False
    baseline: bool = False  # a baseline feature set, excluded from selection


FEATURES = {
    "biqi": Feature(),
    "niqe": Feature(needs_niqe_model=True),
    "hlfi": Feature(),
    "reflection": Feature(),
    "blurriness": Feature(),
    "chromatic_moment": Feature(),
    "color": Feature(),
    "brisque": Feature(),
    "gmlog": Feature(),
    "higrade1": Feature(),
    "robust_brisque": Feature(),
    "diivine": Feature(min_side_length=60),
    "costa_pazo": Feature(min_side_length=41, baseline=True),
    "galbally": Feature(min_side_length=41, needs_niqe_model=True, baseline=True),
}

#: The candidates that FASS ranks.
ALL_FEATURES = tuple(name for name, feature in FEATURES.items() if not feature.baseline)
#: The seven that FASS keeps.
FASS_FEATURES = ("blurriness", "color", "gmlog", "brisque", "reflection", "hlfi", "biqi")
#: The image distortion analysis of Wen, Han and Jain (2015).
IDA_FEATURES = ("reflection", "chromatic_moment", "color", "blurriness")


def import_feature_module(name: str) -> ModuleType:
    """Return the module that computes a feature."""
    validate_choice("quality feature", name, FEATURES)
    return import_module(f"{__package__}.{name}")


def get_column_names(name: str) -> list[str]:
    """Return the names of one feature's columns, each as ``"<feature>.<value>"``.

    >>> get_column_names("blurriness")
    ['blurriness.crete', 'blurriness.marziliano']
    """
    return [f"{name}.{value}" for value in import_feature_module(name).VALUES]
