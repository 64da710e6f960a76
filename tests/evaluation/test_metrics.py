import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, binomtest, norm
from sklearn.metrics import roc_auc_score

from fasbook._utils.validation import FasbookError
from fasbook.evaluation import metrics
from fasbook.evaluation.metrics import (
    acer,
    compare_scores,
    det_curve,
    eer,
    errors_by,
    evaluate,
    hter,
    summarise_folds,
)
from fasbook.models.thresholds import compute_error_rates, eer_threshold

pytestmark = pytest.mark.filterwarnings("error")

COUNTS = [*metrics.COUNT_METRICS, "bpcer_no_face"]


@pytest.fixture
def example_scores():
    return pd.DataFrame(
        {
            "label": ["bona_fide"] * 4 + ["attack"] * 6,
            "score": [0.9, 0.8, 0.5, np.nan, 0.1, 0.2, 0.3, np.nan, 0.4, 0.6],
            "attack_type": [None] * 4 + ["print"] * 4 + ["replay"] * 2,
            "subject": list("aabbaabbab"),
        }
    )


def make_score_table(seed, files=120, subjects=6):
    random = np.random.default_rng(seed)
    subject = random.integers(subjects, size=files)
    bona_fide = random.random(files) < 0.4
    score = random.normal(1.5 * bona_fide + random.normal(0, 0.5, subjects)[subject]).round(1)
    return pd.DataFrame(
        {
            "label": np.where(bona_fide, "bona_fide", "attack"),
            "score": np.where(random.random(files) < 0.05, np.nan, score),
            "species": random.choice(["print", "replay", "mask"], files),
            "subject": subject,
        }
    )


def compute_reference_rates(table, threshold):
    """Compute every rate from its definition, omitting those that need an absent class."""
    is_bona_fide = (table["label"] == "bona_fide").to_numpy()
    scores, species = table["score"].to_numpy(), table["species"].to_numpy()[~is_bona_fide]
    is_accepted = scores[~is_bona_fide] >= threshold
    rates = {}
    if is_bona_fide.any():
        rates["bpcer"] = 100 - 100 * np.mean(scores[is_bona_fide] >= threshold)
    if not is_bona_fide.all():
        rates["apcer"] = max(100 * is_accepted[species == name].mean() for name in set(species))
        rates["apcer_pooled"] = 100 * is_accepted.mean()
    if len(rates) == 3:
        rates["acer"] = (rates["apcer"] + rates["bpcer"]) / 2
        rates["hter"] = (rates["apcer_pooled"] + rates["bpcer"]) / 2
        rates["eer"] = np.mean(
            compute_error_rates(is_bona_fide, scores, eer_threshold(is_bona_fide, scores))
        )
        rates["auc"] = 100 * roc_auc_score(is_bona_fide, np.nan_to_num(scores, nan=-99))
        accepted = scores >= np.append(scores[~np.isnan(scores)], np.inf)[:, None]
        far, frr = (
            accepted[:, ~is_bona_fide].mean(axis=1),
            1 - accepted[:, is_bona_fide].mean(axis=1),
        )
        for percent in (1, 5):
            rates[f"bpcer_at_apcer_{percent}"] = 100 * frr[far <= percent / 100].min()
    return rates


def test_metrics_match_manual_computation(example_scores):
    result = evaluate(example_scores, 0.5)
    assert result.index.name == "metric"
    assert result["value"].to_dict() == pytest.approx(
        {
            "eer": (100 / 6 + 25) / 2,
            "auc": 100 * (6 + 6 + 5 + 0.5) / 24,
            "bpcer_at_apcer_1": 50,
            "bpcer_at_apcer_5": 50,
            "apcer": 50,
            "apcer_pooled": 100 / 6,
            "bpcer": 25,
            "acer": 37.5,
            "hter": (100 / 6 + 25) / 2,
        }
        | dict(zip(COUNTS, [4, 6, 1, 1, 0, 0, 25], strict=True))
    )
    assert result.loc[COUNTS, ["low", "high"]].isna().all(axis=None)
    assert "apcer" not in evaluate(example_scores).index


@pytest.mark.parametrize("seed", range(6))
def test_values_match_reference(seed):
    table = make_score_table(seed)
    expected = compute_reference_rates(table, 0.7)
    assert evaluate(table, 0.7, resamples=0)["value"].drop(COUNTS).to_dict() == pytest.approx(
        expected
    )
    labels, scores = table["label"], table["score"]
    assert eer(labels, scores) == pytest.approx(expected["eer"])
    assert hter(labels, scores, 0.7) == pytest.approx(expected["hter"])
    assert acer(labels, scores, 0.7) == pytest.approx(expected["hter"])
    assert acer(labels, scores, 0.7, table["species"]) == pytest.approx(expected["acer"])


@pytest.mark.parametrize("batch_weights", [1, 1000, 2**19])
def test_intervals_match_explicit_resampling(monkeypatch, batch_weights):
    monkeypatch.setattr(metrics, "_MAX_BATCH_WEIGHTS", batch_weights)
    table = make_score_table(1, files=200, subjects=4)
    table = table[(table["label"] == "bona_fide") == (table["subject"] < 2)]
    files = [np.flatnonzero(table["subject"] == subject) for subject in range(4)]
    draws = np.random.default_rng(5).integers(4, size=(61, 4))[1:]
    copies = [table.iloc[np.concatenate([files[subject] for subject in row])] for row in draws]
    rates = pd.DataFrame([compute_reference_rates(copy, 0.7) for copy in copies])
    assert rates["bpcer"].isna().any() and rates["apcer"].isna().any()
    result = evaluate(table, 0.7, resamples=60, seed=5).loc[rates.columns, ["low", "high"]]
    # With two subjects in each class, the expanded percentiles are the extremes.
    np.testing.assert_allclose(result, rates.quantile([0, 1]).T, atol=1e-9)


def test_without_subjects_the_interval_is_binomial():
    scores = np.r_[np.arange(400) >= 80, np.zeros(400)]
    table = pd.DataFrame({"label": np.repeat(["bona_fide", "attack"], 400), "score": scores})
    result = evaluate(table, 0.5, resamples=4000)
    expected = np.array(binom.interval(0.95, 400, 0.2)) / 4
    np.testing.assert_allclose(result.loc["bpcer", ["low", "high"]], expected, atol=0.4)
    for unknown in (None, ""):
        unknown_result = evaluate(table.assign(subject=unknown), 0.5, resamples=4000)
        pd.testing.assert_frame_equal(unknown_result, result)


@pytest.mark.parametrize(("subjects", "coverage"), [(3, 0.64), (10, 0.90), (30, 0.94)])
def test_coverage_matches_documentation(subjects, coverage):
    random = np.random.default_rng(0)
    subject = np.repeat(np.arange(subjects), 30)
    labels = np.tile([1, 1, 0], 10 * subjects)
    covered = []
    for seed in range(500):
        noise = random.normal(size=subjects)[subject] + random.normal(size=len(subject))
        scores = 2 * labels - 1 + noise / np.sqrt(2)
        table = pd.DataFrame({"label": labels, "score": scores, "subject": subject})
        _, low, high = evaluate(table, 0, resamples=300, seed=seed).loc["bpcer"]
        covered.append(low <= 100 * norm.cdf(-1) <= high)
    assert np.mean(covered) == pytest.approx(coverage, abs=0.03)


def test_repeated_frames_and_row_order_change_no_interval():
    table = make_score_table(2, files=400)
    repeated = pd.concat([table] * 5).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(
        evaluate(repeated, 0.7).drop(COUNTS), evaluate(table, 0.7).drop(COUNTS)
    )


def test_single_subject_class_has_no_interval():
    table = make_score_table(3)
    assert evaluate(table.assign(subject="a"), 0.7)[["low", "high"]].isna().all(axis=None)
    table.loc[table["label"] == "bona_fide", "subject"] = 0
    assert list(evaluate(table, 0.7).dropna().index) == ["apcer", "apcer_pooled"]


def test_attack_type_overrides_species(example_scores):
    def compute_apcer(table):
        return evaluate(table, 0.5, resamples=0).at["apcer", "value"]

    example_scores["species"] = list("----ppqqrs")
    assert compute_apcer(example_scores) == 50
    assert compute_apcer(example_scores.drop(columns="attack_type")) == 100
    assert compute_apcer(example_scores.assign(attack_type=None)) == 100
    assert compute_apcer(example_scores.assign(attack_type="")) == 100
    assert compute_apcer(example_scores[["label", "score"]]) == pytest.approx(100 / 6)


def test_unscored_table_counts_every_file_as_rejected(example_scores):
    values = evaluate(example_scores.assign(score=np.nan), 0.5)["value"]
    assert list(values[["apcer", "bpcer", "eer", "auc"]]) == [0, 100, 50, 50]


def test_large_tables_use_bounded_memory():
    table = make_score_table(4, files=150_000, subjects=50)
    tracemalloc.start()
    result = evaluate(table, 0.7, resamples=200)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6  # all the weights at once would take 120 MB
    auc = roc_auc_score(table["label"] == "bona_fide", table["score"].fillna(-99))
    assert result.at["auc", "value"] == pytest.approx(100 * auc)


@pytest.mark.parametrize("column", ["status", "decision"])
def test_unreadable_files_are_excluded_from_rates_and_counted(column):
    table = pd.DataFrame(
        {
            "label": ["attack"] * 4 + ["bona_fide"] * 5,
            "score": [1, 1, np.nan, np.nan, 1, 1, 1, np.nan, np.nan],
            column: ["ok"] * 2 + ["unreadable"] * 2 + ["ok"] * 3 + ["no_face", "unreadable"],
        }
    )
    values = evaluate(table, 0.5)["value"]
    assert values[["apcer", "apcer_pooled", "bpcer"]].tolist() == [100, 100, 25]
    assert values[COUNTS].tolist() == [5, 4, 2, 2, 1, 2, 25]
    assert errors_by(table, 0.5, "label")["error_rate"].tolist() == [100, 25]
    assert det_curve(table)["apcer"].max() == 100
    with pytest.raises(FasbookError, match="All 2 attack files are unreadable"):
        evaluate(table[2:], 0.5)


def test_zero_errors_have_a_positive_upper_bound():
    table = pd.DataFrame({"label": np.repeat([0, 1], [60, 20]), "score": np.arange(80)})
    table = table.assign(subject=np.arange(80) % 5, species=np.repeat(["a", "b", ""], [50, 10, 20]))
    result = evaluate(table, 59.5)
    for metric, file_count in {"bpcer": 20, "apcer_pooled": 60, "apcer": 10}.items():
        expected = 100 * binomtest(0, file_count).proportion_ci().high
        assert result.loc[metric].tolist() == pytest.approx([0, 0, expected])
    assert (result.loc[["eer", "acer", "hter"], "high"] > 0).all()
    assert result.at["auc", "low"] < 100
    assert evaluate(table, -1).at["apcer", "low"] < result.at["auc", "value"] == 100


@pytest.fixture
def perfect_scores():
    labels = np.tile([0, 0, 1, 1], 30)
    columns = {"label": labels, "score": labels * 1.0, "subject": np.arange(120) // 20}
    return pd.DataFrame(columns).assign(path=np.arange(120).astype(str), threshold=0.5)


def flip_scores(table, indices):
    return table.assign(score=table["score"].mask(table.index.isin(indices), 1 - table["score"]))


@pytest.mark.parametrize("metric", ["eer", "auc", "hter"])
def test_verdict_requires_difference_across_subjects(perfect_scores, metric):
    def get_verdict(flipped_indices, **options):
        baseline = flip_scores(perfect_scores, flipped_indices)
        return compare_scores(perfect_scores, baseline, metric, **options).verdict

    assert get_verdict([]) == get_verdict([0]) == "undecided"
    assert get_verdict(range(20)) == "undecided"  # every file of one subject
    assert get_verdict(range(0, 120, 10)) == "holds"
    degraded_scores = flip_scores(perfect_scores, range(0, 120, 10))
    assert compare_scores(degraded_scores, perfect_scores, metric).verdict == "fails"
    assert compare_scores(degraded_scores, perfect_scores, metric, tolerance=30).verdict == "holds"


def test_verdict_requires_six_subjects(perfect_scores):
    scores = perfect_scores.query("subject < 5")
    comparison = compare_scores(scores, flip_scores(scores, range(0, 100, 10)))
    assert comparison.high < 0 and comparison.verdict == "undecided"


def test_comparison_is_paired_by_path(perfect_scores):
    system = flip_scores(perfect_scores, range(40))  # its own interval is wide
    baseline = flip_scores(system, range(40, 120, 10)).sample(frac=1, random_state=0)
    comparison = compare_scores(system, baseline, "hter")
    assert comparison.difference == pytest.approx(-100 * 8 / 120)
    assert (comparison.verdict, str(comparison)[:11]) == ("holds", "-6.7 points")
    assert compare_scores(system.assign(subject=0), baseline).verdict == "undecided"
    with pytest.raises(FasbookError, match="same files"):
        compare_scores(system, baseline[1:])
    with pytest.raises(FasbookError, match="threshold-free metric"):
        compare_scores(system.drop(columns="threshold"), baseline, "hter")


def test_det_curve_matches_manual_computation(example_scores):
    curve = det_curve(example_scores)
    np.testing.assert_allclose(
        curve["threshold"], [0.1, 0.15, 0.25, 0.35, 0.45, 0.55, 0.7, 0.85, 0.9]
    )
    np.testing.assert_allclose(curve["apcer"] * 6 / 100, [5, 4, 3, 2, 1, 1, 0, 0, 0])
    np.testing.assert_allclose(curve["bpcer"] * 4 / 100, [1, 1, 1, 1, 1, 2, 2, 3, 4])


def test_errors_by_counts_errors_per_group(example_scores):
    by_type = errors_by(example_scores, 0.5, "attack_type").fillna("none")
    assert by_type.to_numpy().tolist() == [
        ["print", "attack", 4, 1, 0, 0],
        ["replay", "attack", 2, 0, 1, 50],
        ["none", "bona_fide", 4, 1, 1, 25],
    ]
    assert list(errors_by(example_scores, 0.5, "subject")["errors"]) == [0, 0, 1, 1]
    assert list(errors_by(example_scores, 0.5, "label")["files"]) == [6, 4]


def test_summarise_folds_returns_mean_std_and_count(example_scores):
    summary = summarise_folds(evaluate(example_scores, threshold) for threshold in (0.5, 0.7, 0.85))
    assert summary.loc["bpcer"].to_dict() == {"mean": 50, "std": 25, "folds": 3}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda table: evaluate(table.drop(columns="score")), "column 'score'"),
        (lambda table: evaluate(table.replace("attack", "spoof")), "Unknown label 'spoof'"),
        (lambda table: evaluate(table.assign(label=None)), "Unknown label"),
        (lambda table: evaluate(table.assign(score="high")), "must be numbers"),
        (lambda table: evaluate(table[:4]), "no attack files"),
        (lambda table: evaluate(table[:0]), "no bona fide files"),
        (lambda table: evaluate(table, np.nan), "finite"),
        (lambda table: evaluate(table, resamples=-1), "resamples"),
        (lambda table: errors_by(table, 0.5, "camera"), "column 'camera'"),
        (lambda table: summarise_folds([]), "folds is empty"),
    ],
)
def test_invalid_input_raises(example_scores, call, message):
    with pytest.raises(FasbookError, match=message):
        call(example_scores)


def test_importing_does_not_load_torch():
    code = "import sys, fasbook.evaluation.metrics; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
