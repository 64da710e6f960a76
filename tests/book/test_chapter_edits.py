"""Editing a visible cell changes the recorded result, and only that result."""

import pandas as pd
import pytest

pytestmark = pytest.mark.slow


def select_chapter(run, chapter):
    return run.read_results().query("chapter == @chapter")


def index_auc(rows):
    return rows.query("metric == 'auc'").set_index(["method", "condition"])["value"]


def get_feature_order(rows):
    conditions = rows.loc[rows["metric"] == "held_out_acer", "condition"]
    return conditions.str.partition("last=")[2].tolist()


def test_edited_ranking_is_tested_on_every_dataset(run_edited_chapter, smoke_run, sample, tmp_path):
    sample.manifest.to_csv(copy := tmp_path / "second.csv", index=False)
    edit = {"[relevance.idxmax()]": "[relevance.idxmin()]"}
    edited = run_edited_chapter("03_selection", tmp_path, [sample.root, copy], edit)
    original = get_feature_order(select_chapter(smoke_run, "03_selection"))
    assert edited["dataset"].nunique() == 2
    for _, rows in edited.groupby("dataset"):
        order = get_feature_order(rows)
        assert sorted(order) == sorted(original)
        assert order[0] != original[0]
        assert {"ida", "galbally", "costa-pazo"} <= set(rows["method"])


def test_edited_sweep_changes_tested_alpha(run_edited_chapter, smoke_run, sample, tmp_path):
    def pivot_metrics(rows):
        return rows.pivot(index="method", columns="metric", values="value")

    original = pivot_metrics(select_chapter(smoke_run, "04_fusion"))
    alpha, base_method = (
        (0, "quality-rf") if original.at["fass-rf-sweep", "alpha"] else (1, "resnet50")
    )
    edit = {"alphas = np.arange(21) / 20": f"alphas = np.array([{alpha}.0])"}
    edited = pivot_metrics(run_edited_chapter("04_fusion", tmp_path, sample.root, edit))
    metrics = ["eer", "auc", "apcer", "bpcer"]
    assert edited.loc[["fass-rf", "fass-rf-sweep"], "alpha"].tolist() == [0.75, alpha]
    assert (
        edited.loc["fass-rf-sweep", metrics].tolist() == edited.loc[base_method, metrics].tolist()
    )
    assert edited.loc["fass-rf", metrics].tolist() == original.loc["fass-rf", metrics].tolist()


def test_edited_deep_forest_changes_only_cascades(run_edited_chapter, smoke_run, sample, tmp_path):
    edit = {"n_forests=4,": "n_forests=4, min_samples_leaf=1000,"}  # no tree can split
    edited = index_auc(run_edited_chapter("05_deep_forest", tmp_path, sample.root, edit))
    original = index_auc(select_chapter(smoke_run, "05_deep_forest"))
    assert (edited["deep-forest"] == 50).all()
    assert original["deep-forest"].max() > 60
    pd.testing.assert_series_equal(edited.drop("deep-forest"), original.drop("deep-forest"))


def test_negated_fgsm_loss_reverses_attack(run_edited_chapter, smoke_run, sample, tmp_path):
    edit = {"loss = softplus(": "loss = -softplus("}
    edited = index_auc(run_edited_chapter("06_robustness", tmp_path, sample.root, edit))["alexnet"]
    original = index_auc(select_chapter(smoke_run, "06_robustness"))["alexnet"]
    assert edited["attack=fgsm epsilon=8/255"] > original["attack=fgsm epsilon=8/255"]
    for condition in ("attack=fgsm epsilon=0/255", "attack=noise epsilon=8/255"):
        assert edited[condition] == original[condition]
