"""The effect of files without a score on a test's error rates."""

import pandas as pd

from fasbook.book.formatting import format_list
from fasbook.data.benchmarks.base import DEFAULT


def format_unscored(results: pd.DataFrame) -> str:
    """State how many test files were unreadable or had no face, and the error that this causes.

    Parameters
    ----------
    results : DataFrame
        One test's rows, with the columns ``metric`` and ``value``.

    Returns
    -------
    str
        Empty if every file has a score.
    """
    values = results.set_index("metric")["value"]
    unreadable = values[["unreadable_bona_fide", "unreadable_attacks"]].to_numpy(dtype=int)
    no_face = values[["unscored_bona_fide", "unscored_attacks"]].to_numpy(dtype=int) - unreadable
    sentences = []
    if unreadable.any():
        sentences.append(
            "Unreadable, and in no rate: {:,} bona fide and {:,} attack files.".format(*unreadable)
        )
    if no_face.any():
        sentences.append(
            "No face, and so rejected: {:,} bona fide and {:,} attack files.".format(*no_face)
        )
    if no_face[0]:
        sentences.append(f"They cause {values['bpcer_no_face']:.1f} points of the BPCER.")
    return " ".join(sentences)


def list_unscored(results: pd.DataFrame) -> list[str]:
    """Apply `format_unscored` to many tests, and merge the methods that have the same counts.

    Parameters
    ----------
    results : DataFrame
        Rows in the layout of ``results.csv``.

    Returns
    -------
    list of str
        One statement for each dataset, protocol and distinct count of files without a score.
    """
    methods_by_statement: dict[str, dict[str, None]] = {}
    tests = results.groupby(["dataset", "protocol", "method", "condition"], sort=False)
    for (dataset, protocol, method, _), rows in tests:
        if "bpcer_no_face" in rows["metric"].to_numpy() and (text := format_unscored(rows)):
            title = dataset if protocol == DEFAULT else f"{dataset} (protocol {protocol})"
            methods_by_statement.setdefault(f"on {title}. {text}", {})[str(method)] = None
    return [f"{format_list(methods)} {text}" for text, methods in methods_by_statement.items()]
