"""Tables as LaTeX that pdfLaTeX compiles, whatever text they hold."""

import numbers
import re
import unicodedata

import pandas as pd

_REPLACEMENTS = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[*"}  # arguments of a preceding \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "–": "--", "—": "---", "−": "$-$", "’": "'"}
    | {"±": r"$\pm$", "×": r"$\times$", "≥": r"$\geq$", "≤": r"$\leq$", "→": r"$\to$"}
    | {"α": r"$\alpha$", "ε": r"$\varepsilon$", "σ": r"$\sigma$", "Δ": r"$\Delta$"}
)


def format_latex_table(table: pd.DataFrame) -> str:
    r"""Format a table as a ``tabular`` environment, which needs the package ``booktabs``.

    Parameters
    ----------
    table : DataFrame
        Cells, labels and axis names are escaped. A character that pdfLaTeX's default fonts lack
        is written as its code point.

    Returns
    -------
    str

    Examples
    --------
    >>> print(format_latex_table(pd.DataFrame({"EER (%)": ["2.1 ± 0.3"]}, ["my_net"])), end="")
    \begin{tabular}{ll}
    \toprule
     & EER (\%) \\
    \midrule
    my\_net & 2.1 $\pm$ 0.3 \\
    \bottomrule
    \end{tabular}
    """
    styler = table.style.format(_format_cell, na_rep="")
    for axis in (0, 1):
        styler = styler.format_index(_format_cell, axis).format_index_names(_format_cell, axis)
    return styler.to_latex(hrules=True, multirow_align="naive", multicol_align="c")


def _format_cell(value: object) -> str:
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        value = f"{round(float(value), 4):g}"
    return "".join(map(_escape_character, re.sub(r"\s+", " ", str(value))))


def _escape_character(character: str) -> str:
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    is_accented_latin = "À" <= character <= "ÿ" and unicodedata.decomposition(character)
    if " " <= character <= "~" or is_accented_latin:
        return character
    return f"(U+{ord(character):04X})"
