import re
import shutil
import stat
from dataclasses import replace

import pandas as pd
import pytest
from PIL import Image

from fasbook._utils.validation import FasbookError
from fasbook.cli.evaluate import evaluate_models
from fasbook.models import load_model, make_settings, save_model, train

MARKUP = "<script>alert(1)"


@pytest.fixture(scope="module")
def model_path(sample, tmp_path_factory):
    detector = train("lbp-rf", sample.manifest, make_settings("smoke"))
    save_model(detector, path := tmp_path_factory.mktemp("model") / f"{MARKUP}$_$.fasbook")
    return path


@pytest.fixture
def manifest(sample, tmp_path):
    """The test split with inverted labels, so that there are errors; a faceless and a bad file."""
    rows = sample.manifest.query("split == 'test'")[["path", "label", "subject", "camera"]]
    rows["label"] = rows["label"].map({"attack": "bona_fide", "bona_fide": "attack"})
    Image.new("RGB", (64, 64)).save(tmp_path / f"{MARKUP}.jpg")
    (tmp_path / "bad.jpg").write_text("not an image")
    paths = [str(tmp_path / f"{MARKUP}.jpg"), str(tmp_path / "bad.jpg")]
    extra_rows = pd.DataFrame({"path": paths, "label": "bona_fide", "subject": "x"})
    return pd.concat([rows, extra_rows.assign(camera=MARKUP)])


def run_evaluation(models, manifest, directory, **options):
    manifest.to_csv(directory / "data.csv", index=False)
    evaluate_models(models, directory / "data.csv", directory / "out", **options)
    return pd.read_csv(directory / "out" / "rates.csv").set_index(["model", "metric"])["value"]


def test_rates_match_score_files_and_the_report_is_private_and_escaped(
    model_path, manifest, tmp_path, capsys
):
    detector = load_model(model_path)
    decisions = pd.Series([row.decision for row in detector.score_files(manifest["path"])])
    is_live = (manifest["label"] == "bona_fide").to_numpy() & (decisions != "unreadable")
    detector.threshold = 0.0
    save_model(detector, tmp_path / "accept-all")
    rates = run_evaluation([model_path, tmp_path / "accept-all"], manifest, tmp_path, errors=1)
    expected_bpcer = 100 * (decisions[is_live] != "bona_fide").mean()
    assert rates[model_path.name, "bpcer"] == pytest.approx(expected_bpcer)
    assert rates["accept-all", "apcer"] == 100
    assert rates["accept-all", "bpcer"] == pytest.approx(100 / is_live.sum())
    assert re.search(r"camera +webcam +attack +3 +0 +3 +100.0", capsys.readouterr().out)

    report = (tmp_path / "out" / "report.html").read_text()
    assert "<script" not in report and "&lt;script&gt;alert(1).jpg" in report
    assert set(re.findall(r'src="(\w+:\w+)', report)) == {"data:image"}
    assert 'alt="DET curves"' in report and report.count('alt="Occlusion map"') >= 2
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "out").iterdir()} == {0o600}


def test_bona_fide_only_dataset_reports_only_bpcer(model_path, manifest, tmp_path):
    rates = run_evaluation([model_path], manifest.query("label == 'bona_fide'"), tmp_path, errors=0)
    assert rates[model_path.name].index.tolist() == ["bpcer"]


def test_given_test_split_is_the_default(model_path, sample, tmp_path):
    for _ in range(2):  # the second call replaces the first one's output
        evaluate_models([model_path], sample.root, tmp_path, errors=0)
    expected = sample.manifest.query("split == 'test'")["path"]
    assert pd.read_csv(tmp_path / "predictions.csv")["path"].tolist() == expected.tolist()


def test_unrelated_report_is_not_overwritten(model_path, sample, tmp_path):
    (tmp_path / "report.html").write_text("unrelated")
    with pytest.raises(FasbookError, match="report.html exists"):
        evaluate_models([model_path], sample.root, tmp_path)
    assert (tmp_path / "report.html").read_text() == "unrelated"


def test_training_files_are_excluded_by_content(model_path, sample, tmp_path, capsys):
    rows = sample.manifest[["path", "label", "subject"]].copy()  # the split is generated
    is_test = sample.manifest["split"] == "test"
    index = rows.index[~is_test][0]
    rows.loc[index, "path"] = str(shutil.copy(rows.loc[index, "path"], tmp_path / "copy.jpg"))
    run_evaluation([model_path], rows, tmp_path, errors=0)
    assert set(pd.read_csv(tmp_path / "out/predictions.csv")["path"]) == set(rows["path"][is_test])
    assert f"excluding {(~is_test).sum()} used for training" in capsys.readouterr().out
    with pytest.raises(FasbookError, match="files were used to train"):
        run_evaluation([model_path], rows[~is_test], tmp_path)
    save_model(replace(load_model(model_path), training_digests=None), tmp_path / "old")
    with pytest.raises(FasbookError, match="--split test"):
        run_evaluation([tmp_path / "old"], rows, tmp_path)
