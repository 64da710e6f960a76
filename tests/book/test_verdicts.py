import numpy as np
import pandas as pd
import pytest

from fasbook.book import format_comparisons_table, format_subject_diagnosis, format_verdict
from fasbook.evaluation import compare_scores


def make_scores(class_gaps, subject_offset=0):
    """Return ten files of each class per subject, with bona fide higher by that subject's gap."""
    labels, spread = np.repeat([0, 1], 10), np.tile(np.arange(10) / 10, 2)
    tables = [
        pd.DataFrame({"label": labels, "score": spread + gap * labels + subject_offset * index})
        for index, gap in enumerate(class_gaps)
    ]
    table = pd.concat(tables, keys=[f"person{i}" for i in range(len(tables))], names=["subject"])
    return table.reset_index("subject").reset_index(drop=True)


@pytest.mark.parametrize(
    ("class_gaps", "subject_offset", "expected"),
    [
        ([2] * 4, 0, "0.0% within a subject (4 with both classes)."),
        ([2] * 4, 10, "the subject shifts the score."),
        ([-2] * 4, 0, "the learned cue is reversed here."),
        ([2, 2, -2, -2], 0, "to some subjects and not to others."),
        ([0] * 4, 0, "the learned cue does not carry over."),
    ],
)
def test_diagnosis_names_the_cause_and_no_subject(class_gaps, subject_offset, expected):
    text = format_subject_diagnosis("model", make_scores(class_gaps, subject_offset))
    assert text.endswith(expected)
    assert "person" not in text


def test_diagnosis_reports_subjects_with_one_class():
    scores = make_scores([2, 2])
    text = format_subject_diagnosis("model", scores.assign(subject=scores["label"]))
    assert "No subject has both classes" in text


@pytest.mark.parametrize(
    ("subject_count", "cell", "predicate"),
    [(8, "holds", "holds"), (3, "undecided (too few subjects)", "is undecided (too few subjects)")],
)
def test_verdict_states_when_subjects_are_too_few(subject_count, cell, predicate):
    comparison = compare_scores(make_scores([2] * subject_count), make_scores([0] * subject_count))
    table = format_comparisons_table({("model", "baseline"): comparison})
    assert table.loc["model", "baseline"].tolist() == ["-50.0", "-50.0 to -50.0", cell]
    assert format_verdict(comparison) == predicate
