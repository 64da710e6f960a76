"""Protocols, cross-dataset tests and chapter 7, on small imitations of the benchmarks."""

import re
import shutil
import statistics
import zlib
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from unittest.mock import Mock

import jupytext
import nbformat
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fasbook import book
from fasbook._utils.validation import FasbookError
from fasbook.book import format_skipped
from fasbook.book.runner import run_book
from fasbook.data import read_dataset
from fasbook.experiments import (
    Domain,
    Experiment,
    average_folds,
    evaluate_cross_dataset,
    evaluate_protocols,
    list_domains,
    list_folds,
    make_cross_dataset,
)
from fasbook.models import make_settings
from tests.data.fake_benchmarks import build_benchmark
from tests.data.test_decode import save_video

PROTOCOLS = {
    "casia-fasd": "default",
    "replay-attack": "grandtest print mobile highdef photo digitalphoto video",
    "siw": "1 2.1 2.2 2.3 2.4 3.1 3.2",
}
SETTINGS = {"preset": "smoke", "finder": "frame", "methods": "lbp-rf", "trees": 4, "frames": 1}


def write_noise_file(path, entry):
    """Write noise that is usually stronger in attacks, so that folds differ in their errors."""
    generator = np.random.default_rng(zlib.crc32(f"{entry}".encode()))
    sigma = generator.uniform(2, 12) if entry.species == "live" else generator.uniform(6, 40)
    ramp = np.linspace(60, 190, 32)[:, None, None]
    frames = (ramp + generator.normal(0, sigma, (2, 32, 32, 3))).clip(0, 255).astype(np.uint8)
    if path.suffix == ".jpg":
        Image.fromarray(frames[0]).save(path)
    else:
        save_video(path, frames, "mpeg4")


@pytest.fixture(scope="module")
def benchmark_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("benchmarks")
    for name in PROTOCOLS:
        build_benchmark(name, directory / name, subjects=2, write=write_noise_file)
    return directory


@pytest.fixture(scope="module")
def run(benchmark_directory, tmp_path_factory):
    data = [benchmark_directory / name for name in PROTOCOLS]
    return run_book(["7"], tmp_path_factory.mktemp("run"), data=data, **SETTINGS)


def read_page_text(run):
    """Return the chapter's HTML outputs as text, with one line for each table row."""
    notebook = nbformat.read(run.path / "notebooks" / "07_benchmarks.ipynb", as_version=4)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    html = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    lines = (re.sub("<[^>]+>", " ", line) for line in re.split("</tr>|</p>", html))
    return "\n".join(" ".join(line.split()) for line in lines).replace("&gt;", ">")


def read_scores(run, name, protocol="default"):
    stem = f"{name.replace('>', '-')}-{protocol}-lbp-rf-color=ycbcr"
    (path,) = run.path.glob(f"scores/07_benchmarks/{stem}.*.csv")
    return pd.read_csv(path)


def open_experiment(*data, **overrides):
    return Experiment.from_data(list(data), **SETTINGS | overrides)


def compute_contrast(images):
    return np.abs(np.diff(images.astype(float), axis=2)).mean(axis=(1, 2))


def build_pipeline():
    return make_pipeline(FunctionTransformer(compute_contrast), LogisticRegression())


@pytest.mark.slow
def test_every_protocol_and_fold_has_results(run):
    rows = run.read_results().query("metric == 'hter' and condition == 'color=ycbcr'")
    rows = rows[rows["dataset"].isin(PROTOCOLS)]
    assert rows.groupby("dataset")["protocol"].agg(" ".join).to_dict() == PROTOCOLS
    assert "Skipped" not in read_page_text(run)


@pytest.mark.slow
def test_folds_are_averaged_with_the_sample_standard_deviation(run):
    rows = run.read_results().query("dataset == 'siw' and metric == 'hter'")
    values = rows["value"][rows["protocol"].str.startswith("2.")].tolist()
    mean, std = statistics.mean(values), statistics.stdev(values)
    assert std > 0
    assert rows.query("protocol == '2'").set_index("condition")["value"].to_dict() == pytest.approx(
        {"color=ycbcr folds=mean": mean, "color=ycbcr folds=std": std}, abs=1e-3
    )
    assert re.search(f"2 4 lbp-rf .* {mean:.1f} ± {std:.1f}\n", read_page_text(run))


@pytest.mark.slow
def test_every_pair_and_leave_one_out_test_has_results(run):
    names = set(run.read_results()["dataset"])
    assert {f"{source}>{target}" for source, target in permutations(PROTOCOLS, 2)} <= names
    for target in PROTOCOLS:
        assert "+".join(name for name in PROTOCOLS if name != target) + f">{target}" in names


@pytest.mark.slow
def test_threshold_is_fitted_on_source_domain(run):
    thresholds = []
    for source in ("casia-fasd", "replay-attack"):
        thresholds.append(read_scores(run, source, PROTOCOLS[source].split()[0])["threshold"][0])
        for target in PROTOCOLS:
            assert set(read_scores(run, f"{source}>{target}")["threshold"]) == {thresholds[-1]}
    assert thresholds[0] != thresholds[1]

    table = read_scores(run, "casia-fasd>replay-attack")
    assert table["path"].str.startswith("test/").all()
    is_error = (table["score"] >= thresholds[0]) != (table["label"] == "bona_fide")
    rows = run.read_results().query("dataset == 'casia-fasd>replay-attack' and metric == 'hter'")
    expected = 50 * is_error.groupby(table["label"]).mean().sum()
    assert rows["value"].item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "pattern",
    [
        "2.03 ± 0.17 the printed APCER and BPCER average to 2.15",
        "ida HTER 7.41",
        r"lbp-rf color=ycbcr EER \d+\.\d 12.2",
        "Motion-Mag HTER 50.1",
        "2 rates have a published counterpart",
        "not the official ones",
    ],
)
def test_page_shows_published_figures(run, pattern):
    assert re.search(pattern, read_page_text(run))


def test_paper_preset_requests_every_published_cell(benchmark_directory):
    notebook = jupytext.read(Path(__file__).parents[2] / "notebooks" / "07_benchmarks.py")
    (source,) = (cell.source for cell in notebook.cells if "list_published" in cell.source)
    study = Experiment.from_data(benchmark_directory / "casia-fasd", preset="paper")
    namespace = {"study": study, "folds": study.datasets, "preset": "paper", "methods": None}
    exec(source, namespace | {"book": book, "experiments": (spy := Mock()), "skipped": []})
    requested = {
        (method, call.kwargs.get("color"))
        for call in spy.evaluate_protocols.call_args_list
        for method in call.args[1]
    }
    assert {("deep-forest", "hsv"), ("lbp-rf", "hsv")} <= requested
    assert {(name, None) for name in ("cdcn", "vit-s-adapter", "gsm-forest", "ida")} <= requested


def test_named_fold_is_not_a_complete_protocol(benchmark_directory):
    experiment = open_experiment(benchmark_directory / "siw", protocol=2.3)
    assert len(list_folds(experiment, "2")) == 4
    results = evaluate_protocols(experiment, folds=list_folds(experiment, 2.3))
    means = average_folds(experiment, results)
    assert set(means["fold_count"]) == {1} and not means["is_complete"].any()
    assert set(experiment.results["protocol"]) == {"2.3"}


def test_fold_without_both_classes_is_skipped_or_raises(benchmark_directory, tmp_path):
    ignore = shutil.ignore_patterns("*-3-4-1.mov")
    shutil.copytree(benchmark_directory / "siw", tmp_path / "siw", ignore=ignore)
    experiment, skipped = open_experiment(tmp_path / "siw"), []
    folds = list_folds(experiment, skipped=skipped)
    assert [fold.protocol for fold in folds] == ["1", "2.1", "2.2", "2.3", "3.1", "3.2"]
    assert format_skipped(skipped).startswith("Skipped siw (protocol 2.4): ")
    with pytest.raises(FasbookError, match="only one class"):
        list_folds(experiment)


def test_too_few_subjects_raises(tmp_path):
    build_benchmark("casia-fasd", tmp_path, subjects=1)
    with pytest.raises(FasbookError, match="No protocol can be tested.*Add subjects"):
        list_folds(open_experiment(tmp_path), skipped=[])


def test_any_estimator_runs_through_protocols_and_cross_dataset_tests(sample):
    experiment = open_experiment(sample.root)
    assert set(evaluate_protocols(experiment, build_pipeline())["method"]) == {"Pipeline"}
    results = evaluate_cross_dataset(experiment, {"contrast": build_pipeline()})
    tests = results.query("metric == 'hter' and method == 'contrast'")
    assert tests.groupby("source_count").size().to_dict() == {1: 9, 2: 3}
    with pytest.raises(FasbookError, match="same class"):
        evaluate_protocols(experiment, [build_pipeline(), build_pipeline()])
    with pytest.raises(FasbookError, match="lbp-fr"):
        evaluate_protocols(experiment, ["lbp-fr"], skipped=[])


def test_domain_names_may_contain_separators(sample):
    files = sample.manifest.query("camera != 'webcam'")
    files = files.replace({"camera": {"phone": "a>b", "laptop": "c/d"}})
    dataset = replace(sample, name="x/y", manifest=files)
    results = evaluate_cross_dataset(
        Experiment(dataset, make_settings(**SETTINGS)), build_pipeline()
    )
    assert set(results["source"]) == set(results["target"]) == {"a>b", "c/d"}


def test_pooled_sources_have_distinct_subjects_and_all_set_the_threshold(benchmark_directory):
    *sources, target = (Domain(read_dataset(benchmark_directory / name)) for name in PROTOCOLS)
    files = make_cross_dataset(sources, target).manifest
    assert files["subject"].nunique() == 2 + 4 + 2  # all three have a subject 1
    assert (files.groupby("subject")["split"].nunique() == 1).all()
    origins = files["path"].str.extract(f"/({'|'.join(PROTOCOLS)})/")[0].groupby(files["split"])
    assert origins.agg(set).to_dict() == {
        "train": {"casia-fasd", "replay-attack"},
        "dev": {"casia-fasd", "replay-attack"},
        "test": {"siw"},
    }


def test_cross_dataset_tests_never_use_whole_frames(benchmark_directory):
    paths = [benchmark_directory / name for name in ("replay-attack", "casia-fasd")]
    experiment = open_experiment(*paths, preset="paper", finder=None)
    assert experiment.get_crop_config("deep-forest").face_detector == "frame"
    for source, target in permutations(list_domains(experiment)):
        pair = experiment.with_dataset(make_cross_dataset([source], target))
        assert pair.get_crop_config("deep-forest").face_detector == "viola-jones"


def test_cross_dataset_keeps_a_nondefault_protocol(benchmark_directory):
    source = Domain(read_dataset(benchmark_directory / "replay-attack", "print"))
    target = Domain(read_dataset(benchmark_directory / "siw"))
    assert make_cross_dataset([source], target).protocol == "print"


def test_file_in_source_and_target_raises(benchmark_directory, tmp_path):
    shutil.copytree(benchmark_directory / "replay-attack", tmp_path / "copy")
    duplicate = next((tmp_path / "copy/test/real").glob("*.mov"))
    shutil.copy(benchmark_directory / "casia-fasd/train_release/1/1.avi", duplicate)
    source, target = map(read_dataset, (benchmark_directory / "casia-fasd", tmp_path / "copy"))
    with pytest.raises(FasbookError, match="contains 1 of the target's test files"):
        make_cross_dataset([Domain(source)], Domain(target))


def test_camera_domains_keep_subjects_in_one_split(sample):
    cameras = list_domains(Experiment(sample))
    assert [domain.camera for domain in cameras] == ["laptop", "phone", "webcam"]
    files = make_cross_dataset(cameras[:2], cameras[2]).manifest
    assert set(files["subject"]) == set(sample.manifest["subject"])
    assert (files.groupby("subject")["split"].nunique() == 1).all()
    assert ((files["camera"] == "webcam") == (files["split"] == "test")).all()


def test_camera_with_one_class_is_not_a_domain(sample):
    files = sample.manifest.query("camera != 'phone' or label == 'attack'")
    domains = list_domains(Experiment(replace(sample, manifest=files)))
    assert [domain.camera for domain in domains] == ["laptop", "webcam"]


@pytest.mark.slow
def test_cameras_that_equal_subjects_are_neither_crossed_nor_named(sample, tmp_path):
    files = sample.manifest[["path", "label", "subject", "split"]]
    files.assign(camera=files["subject"]).to_csv(tmp_path / "sites.csv", index=False)
    run = run_book(["7"], tmp_path / "run", data=tmp_path / "sites.csv", **SETTINGS)
    assert set(run.read_results()["dataset"]) == {"sites"}
    assert "there is no second domain" in read_page_text(run)
    assert not any(subject in read_page_text(run) for subject in files["subject"])
