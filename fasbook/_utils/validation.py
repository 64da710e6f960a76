"""The exception for invalid user input, and validation of named choices."""

from collections.abc import Iterable
from difflib import get_close_matches


class FasbookError(ValueError):
    """Invalid data or settings. The message names the cause and the remedy.

    The command line prints it without a traceback.
    """


def validate_choice(parameter: str, value: object, choices: Iterable[str]) -> None:
    """Raise `FasbookError`, with the closest match, unless ``value`` is in ``choices``."""
    choices = list(choices)
    if value not in choices:
        matches = get_close_matches(str(value).lower(), choices, n=1)
        hint = f" Did you mean {matches[0]!r}?" if matches else ""
        raise FasbookError(
            f"Unknown {parameter} {value!r}.{hint} Choose from: {', '.join(choices)}."
        )
