"""Files written by commit 398db61 open with the same contents."""

import json
import os
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path
from runpy import run_path

import pandas as pd
import pytest
from safetensors import safe_open

import fasbook
from fasbook.book import compare_runs
from fasbook.models import save_model

DIRECTORY = Path(__file__).parent
WRITER = DIRECTORY / "write_format_1.py"
SMALL_MODELS = ["deep-forest", "ensemble", "fusion", "gsm-forest", "ida", "lbp-rf", "quality-rf"]
NETWORK_MODELS = ["fast", "robust", "resnet18"]
NETWORK_CLASSES = {"MobileNetMember", "NetworkClassifier", "TransformerMember"}
SMALL_CLASSES = {
    *("Calibration", "Crop", "DeepForest", "Detector", "Ensemble", "ForestMember", "Fusion"),
    *("GrainScanner", "LayoutMember", "LbpCascade", "LbpForest", "QualityClassifier"),
    *("QualityFeatures", "RandomForest", "ScanningCascade", "SupportVectorMachine"),
}


@pytest.fixture(scope="module")
def fixtures(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format_1")
    with tarfile.open(DIRECTORY / "format_1.tar.xz") as archive:
        archive.extractall(directory)
    return directory


def list_stored_classes(directory):
    names = set()
    for path in directory.glob("*.fasbook"):
        with safe_open(path, "numpy") as file:
            assert file.metadata()["format_version"] == "1"
            json.loads(file.metadata()["detector"], object_hook=lambda o: names.add(o.get("class")))
    return names - {None}


def assert_same_scores(directory, name, converted_path):
    expected = json.loads((directory / f"{name}.json").read_text())
    frames = run_path(str(WRITER))["make_frames"]()
    migrated = fasbook.load_model(directory / f"{name}.fasbook")
    save_model(migrated, converted_path)
    for detector in migrated, fasbook.load_model(converted_path):
        assert detector.threshold == expected["threshold"]
        scores = detector.decision_function(frames)
        assert scores == pytest.approx(expected["scores"], abs=1e-4, nan_ok=True), name


@pytest.mark.parametrize("name", SMALL_MODELS)
def test_format_1_model_keeps_its_scores(fixtures, name, tmp_path):
    assert_same_scores(fixtures, name, tmp_path / "converted")


def test_fixtures_cover_every_class_without_network_weights(fixtures):
    assert list_stored_classes(fixtures) == SMALL_CLASSES


def test_format_1_manifest_loads(fixtures):
    expected = pd.read_csv(fixtures / "manifest.csv", dtype=str)
    for path in expected["path"]:
        (fixtures / path).parent.mkdir(parents=True, exist_ok=True)
        (fixtures / path).write_text(path)
    manifest = fasbook.data.load(fixtures / "manifest.csv")
    for column in "label", "subject", "species", "split", "camera":
        assert manifest[column].tolist() == expected[column].tolist()


def test_format_1_run_directory_is_readable(fixtures):
    results = pd.read_csv(fixtures / "run" / "results.csv")
    expected = results.query("metric == 'eer'")["value"]
    table = compare_runs(fixtures / "run")
    assert len(table) == len(expected)
    assert all(f"{value:.1f}" in table.to_string() for value in expected)


@pytest.mark.slow
def test_format_1_network_models_keep_their_scores(tmp_path):
    command = ["git", "archive", "398db61", "fasbook", "data"]
    try:
        source = subprocess.run(command, cwd=DIRECTORY.parents[1], capture_output=True, check=True)
    except OSError, subprocess.CalledProcessError:
        pytest.skip("commit 398db61 is not in this checkout's history")
    with tarfile.open(fileobj=BytesIO(source.stdout)) as archive:
        archive.extractall(tmp_path)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "FASBOOK_CACHE": f"{tmp_path}/cache"}
    command = [sys.executable, WRITER, tmp_path, *NETWORK_MODELS]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert list_stored_classes(tmp_path) >= NETWORK_CLASSES
    for name in NETWORK_MODELS:
        assert_same_scores(tmp_path, name, tmp_path / "converted")
