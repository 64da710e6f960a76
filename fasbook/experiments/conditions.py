"""The condition of a test: a mapping in memory, and ``key=value`` text in a CSV file."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fasbook._utils.validation import FasbookError

type Condition = Mapping[str, Any] | str

_LEADING_KEYS = ("color", "attack", "epsilon", "trees")


def parse_condition(condition: Condition) -> dict[str, Any]:
    """Return a condition as a dict.

    Parameters
    ----------
    condition : mapping or str
        Text is space-separated ``key=value`` pairs. A word without ``=`` has the value ``True``.

    Returns
    -------
    dict
        Numbers are converted, and ``epsilon`` is in gray levels.

    Examples
    --------
    >>> parse_condition("attack=fgsm epsilon=8/255")
    {'attack': 'fgsm', 'epsilon': 8}
    """
    if isinstance(condition, Mapping):
        return dict(condition)
    if not isinstance(condition, str):
        raise FasbookError(f"condition must be a mapping or 'key=value' text, not {condition!r}.")
    pairs = (item.partition("=") for item in condition.split())
    return {
        key: _parse_number(text.removesuffix("/255")) if separator else True
        for key, separator, text in pairs
    }


def format_condition(condition: Mapping[str, Any]) -> str:
    """Return the text of a condition, as ``results.csv`` has it.

    Examples
    --------
    >>> format_condition({"epsilon": 8, "attack": "fgsm"})
    'attack=fgsm epsilon=8/255'
    """
    keys = dict.fromkeys([*(key for key in _LEADING_KEYS if key in condition), *condition])
    return " ".join(f"{key}={condition[key]}{'/255' if key == 'epsilon' else ''}" for key in keys)


def _parse_number(text: str) -> int | float | str:
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return text
