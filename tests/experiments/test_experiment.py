"""`Experiment`, `Study` and their conditions, on the tiny sample."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fasbook._utils.validation import FasbookError
from fasbook.book import Study, format_unscored, get_metric_value
from fasbook.data import DatasetWarning, WarningKind
from fasbook.evaluation import compare_scores
from fasbook.experiments import Experiment
from fasbook.experiments.conditions import format_condition, parse_condition
from fasbook.experiments.run_directory import RESULT_COLUMNS
from fasbook.models import make_settings

SMOKE = {"preset": "smoke", "finder": "frame"}


@pytest.fixture
def experiment(sample):
    return Experiment(sample, make_settings(**SMOKE))


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        ({}, ""),
        ({"epsilon": 8, "attack": "fgsm", "color": "hsv"}, "color=hsv attack=fgsm epsilon=8/255"),
        ({"alpha": 0.75, "features": "all"}, "alpha=0.75 features=all"),
    ],
)
def test_condition_round_trips(condition, text):
    assert format_condition(condition) == text
    assert parse_condition(text) == condition


def test_conditions_are_columns_in_memory_and_text_on_disk(tmp_path):
    study = Study.open("chapter", {"out": tmp_path} | SMOKE)
    detector = study.train("lbp-rf")
    rows = study.test(detector, {"attack": "fgsm", "epsilon": 8})
    study.test(detector, "attack=fgsm epsilon=8/255")  # replaces the rows above
    assert rows.loc[0, ["color", "attack", "epsilon"]].tolist() == ["ycbcr", "fgsm", 8]
    stored = pd.read_csv(tmp_path / "results.csv")
    assert list(stored.columns) == RESULT_COLUMNS
    assert stored["condition"].tolist() == ["color=ycbcr attack=fgsm epsilon=8/255"] * len(rows)
    with pytest.raises(FasbookError, match="'method' is the name of a result column"):
        study.test(detector, {"method": "other"})


def test_recorded_scores_can_be_compared(experiment):
    rows = [experiment.test(experiment.train("lbp-rf", color=color)) for color in ("rgb", "hsv")]
    comparison = compare_scores(*map(experiment.get_scores, rows), "hter")
    expected = [get_metric_value(test, "hter") for test in rows]
    assert [comparison.value, comparison.baseline_value] == pytest.approx(expected)
    with pytest.raises(FasbookError, match="one test, not of 2"):
        experiment.get_scores(experiment.results)


def test_missing_attack_files_do_not_lower_apcer(experiment):
    files = experiment.dataset.manifest.copy()
    missing = files.query("split == 'test' and label == 'attack'").index[::2]
    files.loc[missing, "path"] += ".missing.jpg"
    experiment = experiment.with_dataset(replace(experiment.dataset, manifest=files))
    rows = experiment.test(replace(experiment.train("lbp-rf"), threshold=0.0))
    assert get_metric_value(rows, "apcer_pooled") == get_metric_value(rows, "apcer") == 100
    assert f"0 bona fide and {len(missing)} attack files" in format_unscored(rows)


def test_validation_experiment_reads_no_test_file(experiment):
    validation = experiment.make_validation_experiment()
    test_paths = experiment.manifest.query("split == 'test'")["path"]
    assert not validation.dataset.manifest["path"].isin(test_paths).any()
    assert len(validation.test(validation.train("lbp-rf"))) and experiment.results.empty


def test_max_files_balances_classes(experiment):
    faces = experiment.faces("train", experiment.get_crop_config("lbp-rf"), max_files=6)
    assert np.bincount(faces.labels).tolist() == [3, 3]


def test_keyword_none_keeps_the_mapping_value():
    study = Study.open("", {"trees": 3, "seed": 1, "unrelated": 0}, trees=None, seed=2, **SMOKE)
    assert (study.settings.trees, study.settings.seed) == (3, 2)
    with pytest.raises(FasbookError, match="tress"):
        Study.open("", tress=3)


def test_run_summary_selects_warnings_by_kind():
    study = Study.open("", **SMOKE)
    warnings = tuple(DatasetWarning(kind, f"<{kind}>", ("ann-smith",)) for kind in WarningKind)
    text = str(study.with_dataset(replace(study.dataset, warnings=warnings)).format_run_summary())
    assert "<shared_subjects>" in text and "<no_subjects>" in text
    assert "<generated_split>" not in text and "ann-smith" not in text


def test_run_summary_reports_shared_subjects_without_names(sample, tmp_path):
    files = sample.manifest[["path", "label", "subject", "split"]].copy()
    files.loc[files.groupby("split").head(1).index, "subject"] = "ann-smith"
    files.to_csv(tmp_path / "files.csv", index=False)
    study = Study.open("chapter", data=tmp_path / "files.csv", **SMOKE)
    warning = next(w for w in study.dataset.warnings if w.kind == WarningKind.SHARED_SUBJECTS)
    assert warning.summary in str(study.format_run_summary())
    assert "ann" not in str(study.format_run_summary())


def test_chapter_reading_errors_name_no_file(sample, tmp_path):
    for split in ("train", "test"):
        shutil.copy(sample.manifest["path"][0], tmp_path / f"ann-smith-{split}.jpg")
    rows = "".join(f"ann-smith-{split}.jpg,bona_fide,{split}\n" for split in ("train", "test"))
    (tmp_path / "manifest.csv").write_text("path,label,split\n" + rows)
    with pytest.raises(FasbookError, match="ann-smith"):
        Study.open("", data=tmp_path)
    with pytest.raises(FasbookError, match="fasbook check") as raised:
        Study.open("chapter", data=tmp_path)
    assert "ann-smith" not in str(raised.value)
