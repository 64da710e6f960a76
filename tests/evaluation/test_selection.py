import re
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score, roc_auc_score

from fasbook._utils.validation import FasbookError
from fasbook.data.folds import make_subject_splits
from fasbook.evaluation.selection import (
    PAPER_ORDERS,
    compute_feature_scores,
    compute_mutual_information,
    compute_pymrmr_order,
    compute_rank_stability,
    discretize,
    mrmr,
    select_feature_count,
)

pytestmark = pytest.mark.filterwarnings("error")

LABELS = np.tile([0, 0, 1], 100)
SUBJECTS = np.repeat(np.arange(10), 30)


def score_features(table, labels, subjects, seed=0):
    splits = make_subject_splits(np.asarray(labels, int), subjects, seed)
    return compute_feature_scores([table] * len(splits), labels, splits)


def make_random_states(seed):
    """Features that copy the label or one another, each with its own noise."""
    random = np.random.default_rng(seed)
    columns = [LABELS]
    for _ in range(random.integers(2, 13)):
        source = columns[random.integers(len(columns))]
        noise = random.integers(-1, random.integers(2, 5), len(LABELS))
        columns.append(
            np.where(random.random(len(LABELS)) < random.uniform(0.2, 0.9), noise, source)
        )
    return pd.DataFrame({f"f{index}": column for index, column in enumerate(columns[1:])})


def test_feature_scores_detect_multivariate_signal():
    random = np.random.default_rng(0)
    nuisance, noise = random.normal(size=(2, 300))
    table = pd.DataFrame(
        {"pair.a": nuisance + LABELS / 2, "noise.x.y": noise, "pair.b": nuisance - LABELS / 2},
        index=np.arange(300)[::-1],
    )
    scores = score_features(table, LABELS, SUBJECTS, 0)
    assert list(scores.columns) == ["pair", "noise"]
    assert scores.index.equals(table.index)
    assert roc_auc_score(LABELS, scores["pair"]) > 0.95
    assert roc_auc_score(LABELS, scores["noise"]) < 0.6
    pd.testing.assert_frame_equal(scores, score_features(table, LABELS, SUBJECTS, 0))


def test_feature_scores_are_robust_to_outliers_and_constants():
    random = np.random.default_rng(1)
    labels = random.random(300) < SUBJECTS / 10  # so each fold has its own class balance
    tail = labels + random.normal(0, 0.3, 300)
    tail[::50] = 1e30
    table = pd.DataFrame({"tail.a": tail, "tail.b": 7.0, "flat.a": 0.1})
    scores = score_features(table, labels, SUBJECTS, 0)
    assert roc_auc_score(labels, scores["tail"]) > 0.95
    assert scores["tail"].abs().max() < 3
    assert (scores["flat"] == 0).all()


def test_subject_identity_feature_is_relevant_only_without_groups():
    table = pd.get_dummies(SUBJECTS, prefix="identity", prefix_sep=".")
    labels = SUBJECTS % 2
    scores = score_features(table, labels, SUBJECTS, 0)
    assert compute_mutual_information(discretize(scores)["identity"], labels) < 0.1
    leaked = score_features(table, labels, None)
    assert compute_mutual_information(discretize(leaked)["identity"], labels) > 0.7


def test_two_subjects_per_class_suffice():
    labels = np.isin(SUBJECTS, [0, 5]) & (LABELS == 1)
    table = pd.DataFrame({"copy.a": labels})
    for seed in range(8):
        assert ((score_features(table, labels, SUBJECTS, seed)["copy"] > 0) == labels).all()


def test_discretize_balances_bins_and_preserves_ties():
    scores = pd.DataFrame({"skewed": [1e9, 1, 2, 3, 4, 5], "rare": [0, 1, 1, 1, 1, 1], "flat": 2})
    assert discretize(scores, 3).to_dict("list") == {
        "skewed": [2, 0, 0, 1, 1, 2],
        "rare": [0, 1, 1, 1, 1, 1],
        "flat": [1] * 6,
    }


@pytest.mark.parametrize("seed", range(5))
def test_mutual_information_matches_scikit_learn(seed):
    states = make_random_states(seed)
    first, second = states["f0"], states["f1"]
    assert compute_mutual_information(first, second) == pytest.approx(
        mutual_info_score(first, second) / np.log(2)
    )


def test_mrmr_ranks_duplicate_feature_last():
    labels = [0, 0, 0, 0, 1, 1, 1, 1]
    best = [0, 0, 0, 1, 1, 1, 1, 1]
    states = pd.DataFrame({"weak": [0, 0, 1, 0, 0, 1, 1, 1], "best": best, "copy": best})

    def compute_entropy(*counts):
        return -sum(count / sum(counts) * np.log2(count / sum(counts)) for count in counts)

    strong, weak = compute_entropy(3, 5) - compute_entropy(3, 1) / 2, 1 - compute_entropy(3, 1)
    overlap = compute_entropy(3, 5) + 1 - compute_entropy(2, 1, 2, 3)
    repeated = (compute_entropy(3, 5) + overlap) / 2
    result = mrmr(states, labels).set_index("feature")
    assert list(result.index) == ["best", "weak", "copy"]
    np.testing.assert_allclose(
        result[["relevance", "redundancy", "score"]],
        [
            [strong, 0, strong],
            [weak, overlap, weak / (overlap + 1e-4)],
            [strong, repeated, strong / (repeated + 1e-4)],
        ],
    )
    assert list(mrmr(states, labels, k=2)["feature"]) == ["best", "weak"]


def test_mrmr_matches_pymrmr():
    pymrmr = pytest.importorskip("pymrmr")
    for seed in range(30):
        states = make_random_states(seed)
        table = pd.concat([pd.DataFrame({"label": LABELS}), states], axis=1)
        expected = pymrmr.mRMR(table, "MIQ", states.shape[1])
        assert list(mrmr(states, LABELS)["feature"]) == expected, seed


def test_pymrmr_order_prints_nothing(capfd):
    pytest.importorskip("pymrmr")
    states = make_random_states(0).rename(columns={"f0": "label"})
    assert compute_pymrmr_order(states, LABELS) == list(mrmr(states, LABELS)["feature"])
    assert capfd.readouterr() == ("", "")


def test_pymrmr_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymrmr", None)
    assert compute_pymrmr_order(make_random_states(0), LABELS) is None


def test_rank_stability_resamples_whole_subjects():
    # Each feature predicts one of two subjects, so only unbalanced resamples break the tie.
    subjects = SUBJECTS // 5
    states = pd.DataFrame({"a": LABELS * (subjects == 0), "b": LABELS * (subjects == 1)})
    ranks = compute_rank_stability(states, LABELS, subjects, 400, 0)
    wide = ranks.pivot(index="resample", columns="feature", values="rank")
    assert wide.shape == (400, 2)
    assert (wide.sum(axis=1) == 3).all()
    assert (wide["b"] == 1).mean() == pytest.approx(1 / 4, abs=0.07)
    pd.testing.assert_frame_equal(ranks, compute_rank_stability(states, LABELS, subjects, 400, 0))


def test_rank_stability_redraws_a_single_class():
    labels = SUBJECTS // 5
    states = pd.DataFrame({"flat": 0, "perfect": labels})
    ranks = compute_rank_stability(states, labels, labels, 20, 0)
    assert list(ranks.query("rank == 1")["feature"]) == ["perfect"] * 20


@pytest.mark.parametrize(("tolerance", "count"), [(0, 5), (0.29, 5), (0.3, 3), (3, 2), (50, 1)])
def test_select_feature_count_respects_tolerance(tolerance, count):
    assert select_feature_count([20, 8, 5.4, 5.6, 5.1, 5.1], tolerance) == count


def test_union_of_published_selections_is_fass_features():
    assert all(len(set(order)) == 12 for order, _ in PAPER_ORDERS.values())
    selected_features = {
        feature
        for order, feature_count in PAPER_ORDERS.values()
        for feature in order[:feature_count]
    }
    assert selected_features == {
        "blurriness",
        "color",
        "gmlog",
        "brisque",
        "reflection",
        "hlfi",
        "biqi",
    }


def test_paper_orders_match_the_paper(shared_directory):
    text = (shared_directory / "papers" / "fass.txt").read_text(encoding="utf-8")
    lists = re.findall(r"is: (Blurriness.*?), (?:which is )?shown in Figure", text)
    for printed, (order, _) in zip(lists, PAPER_ORDERS.values(), strict=True):
        names = re.split(r",? and |, ", printed.replace("-BIQA", "").lower())
        assert [re.sub("[ -]", "", name) for name in names] == [
            name.replace("_", "") for name in order
        ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda table: mrmr(table / 2, LABELS), "discretize"),
        (lambda table: mrmr(table, LABELS, k=99), "k must be .* not 99"),
        (lambda table: mrmr(table, LABELS[1:]), "300 labels.* got 299"),
        (lambda table: mrmr(table, 0 * LABELS), "one class"),
        (lambda table: discretize(table, 1), "at least 2"),
        (lambda table: discretize(table.assign(gap=np.nan)), "'gap'"),
        (lambda table: score_features(table.assign(gap=np.inf), LABELS, SUBJECTS), "'gap'"),
        (lambda table: compute_rank_stability(table, LABELS, [None] * 300), "subject for each"),
        (lambda table: compute_rank_stability(table, LABELS, 0 * SUBJECTS), "one subject"),
        (lambda table: compute_mutual_information([0, 1], [0]), "2 and 1"),
        (lambda table: select_feature_count([1, np.nan], 0), "finite"),
        (lambda table: select_feature_count([1, 2], -1), "tolerance"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(FasbookError, match=message):
        call(make_random_states(0))
