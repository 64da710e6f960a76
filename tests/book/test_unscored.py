import pandas as pd

from fasbook.book import list_unscored


def test_methods_with_the_same_counts_share_one_statement():
    zero_metrics = ["unreadable_bona_fide", "unreadable_attacks", "unscored_bona_fide"]
    rows = [
        ("faces", "default", method, "", metric, value)
        for method, count in {"a": 3, "b": 3, "c": 0, "d": 1}.items()
        for metric, value in (
            dict.fromkeys([*zero_metrics, "bpcer_no_face"], 0) | {"unscored_attacks": count}
        ).items()
    ]
    columns = ["dataset", "protocol", "method", "condition", "metric", "value"]
    assert list_unscored(pd.DataFrame(rows, columns=columns)) == [
        "a and b on faces. No face, and so rejected: 0 bona fide and 3 attack files.",
        "d on faces. No face, and so rejected: 0 bona fide and 1 attack files.",
    ]
