"""Escaping of CSV cells that a spreadsheet would evaluate as formulas."""

import re

# Leading apostrophes count as part of a formula, so that adding one can always be undone.
_FORMULA = re.compile(r"['\s]*[=+\-@]")


def escape_formula(cell: str) -> str:
    """Prefix ``cell`` with an apostrophe if a spreadsheet would evaluate it."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Invert `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
