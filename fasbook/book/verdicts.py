"""Verdicts of paired comparisons, and the diagnosis of a high error rate by subject."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fasbook.book.formatting import METRIC_NAMES
from fasbook.evaluation.metrics import NEAR_CHANCE_EER, Comparison, evaluate


def format_verdict(comparison: Comparison) -> str:
    """Format a verdict as the predicate of a sentence about the claim.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare_scores`.

    Returns
    -------
    str
        ``"holds"``, ``"fails"``, ``"is undecided"`` or ``"is undecided (too few subjects)"``.
    """
    verdict = _format_verdict_cell(comparison)
    return f"is {verdict}" if comparison.verdict == "undecided" else verdict


def format_comparisons_table(comparisons: Mapping[Any, Comparison]) -> pd.DataFrame:
    """Tabulate paired comparisons of one metric.

    Parameters
    ----------
    comparisons : mapping
        Results of `compare_scores`, by row label. Tuples give a multilevel index.

    Returns
    -------
    DataFrame of str
        Each difference in percentage points, its 95% interval and its verdict.
    """
    rows = {
        label: {
            f"Δ {METRIC_NAMES[item.metric]} (points)": f"{item.difference:+.1f}",
            "95% interval": "none" if pd.isna(item.low) else f"{item.low:+.1f} to {item.high:+.1f}",
            "Verdict": _format_verdict_cell(item),
        }
        for label, item in comparisons.items()
    }
    return pd.DataFrame(rows).T


def format_subject_diagnosis(name: str, scores: pd.DataFrame) -> str:
    """Compare the pooled EER with the EERs within subjects, and explain one that is near chance.

    Parameters
    ----------
    name : str
        The method, as the sentence names it.
    scores : DataFrame
        One test's score table, with ``label``, ``subject`` and ``score``.

    Returns
    -------
    str
        It names no subject.
    """
    pooled_eer = _compute_eer(scores)
    text = f"The EER of {name} is {pooled_eer:.1f}% over these files"
    groups = scores.dropna(subset="score").groupby("subject")
    eers = pd.Series([_compute_eer(rows) for _, rows in groups if rows["label"].nunique() == 2])
    if eers.empty:
        return f"{text}. No subject has both classes, so class and subject are confounded."
    text += f", and averages {eers.mean():.1f}% within a subject ({len(eers)} with both classes)."
    if pooled_eer < NEAR_CHANCE_EER:
        return text
    if eers.mean() < min(NEAR_CHANCE_EER, pooled_eer - 10):
        cause = "The classes separate within subjects, but the subject shifts the score."
    elif eers.mean() > 100 - NEAR_CHANCE_EER:
        cause = "Attacks score higher even within a subject: the learned cue is reversed here."
    elif eers.min() < NEAR_CHANCE_EER and eers.max() - eers.min() > 20:
        cause = (
            f"It ranges from {eers.min():.0f}% to {eers.max():.0f}%: the learned cue carries over "
            "to some subjects and not to others."
        )
    else:
        cause = "The classes overlap within subjects too: the learned cue does not carry over."
    return f"{text} {cause}"


def _compute_eer(scores: pd.DataFrame) -> float:
    return float(evaluate(scores, resamples=0)["value"]["eer"])


def _format_verdict_cell(comparison: Comparison) -> str:
    return comparison.verdict + ("" if comparison.has_enough_subjects else " (too few subjects)")
