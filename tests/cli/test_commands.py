"""The commands, called as a user calls them."""

import shutil
import sys

import av
import numpy as np
import onnx
import pandas as pd
import pytest
from PIL import Image
from skimage.data import astronaut

import fasbook
from fasbook.cli.app import main
from fasbook.models import combine_manifests, save_model, train

USER_MODULE = """
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

def compute_means(images):
    return images.mean(axis=(1, 2))

def build():
    return make_pipeline(FunctionTransformer(compute_means), RandomForestClassifier(5))
"""


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    """Run ``fasbook`` in an empty directory. Return its output, or with ``fails`` its error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["fasbook", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert bool(exit_info.value.code) == fails, exit_info.value.code
        return exit_info.value.code if fails else "".join(capsys.readouterr())

    return run


@pytest.fixture
def model(run_command, sample, tmp_path):
    run_command(
        "train", "--data", sample.root, "--method", "lbp-rf", "-p", "trees", 32, "--out", "m"
    )
    return tmp_path / "m"


@pytest.fixture
def photo(sample):
    return sample.manifest.query("split == 'test' and label == 'bona_fide'")["path"].iloc[0]


@pytest.fixture
def camera_directory(sample, tmp_path):
    """The sample's test files in class directories."""
    for row in sample.manifest.query("split == 'test'").itertuples():
        directory = tmp_path / "camera" / ("Real" if row.label == "bona_fide" else "Fake")
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(row.path, directory / f"{row.Index}.jpg")
    return tmp_path / "camera"


def test_score_writes_a_row_for_every_file(run_command, model, photo, tmp_path):
    directory = tmp_path / "new faces"
    directory.mkdir()
    shutil.copy(photo, directory / "a.JPG")
    (directory / "b.jpg").write_bytes((directory / "a.JPG").read_bytes()[:2000])
    Image.new("RGB", (200, 200)).save(directory / "c.png")
    (directory / "Thumbs.db").write_text("stray")
    output = run_command("score", model, directory, "--threshold", 0, "--out", "scores.csv")
    rows = pd.read_csv("scores.csv")
    assert list(rows)[:4] == ["path", "score", "threshold", "decision"]
    assert rows["decision"].tolist() == ["bona_fide", "unreadable", "no_face"]
    assert rows["score"].isna().tolist() == [False, True, True]
    assert "b.jpg" in output
    assert ",attack" in run_command("score", model, directory / "a.JPG", "--threshold", 1)


def test_several_faces_are_reported(run_command, model, photo):
    Image.fromarray(np.hstack([Image.open(photo)] * 2)).save("two.png")
    assert "two.png: 2 faces" in run_command("score", model, "two.png", "--out", "s.csv")
    (row,) = pd.read_csv("s.csv").itertuples()
    assert row.face_count == 2
    assert 0 < row.right - row.left < Image.open(photo).width


@pytest.mark.parametrize(("rotation_count", "orientation"), [(1, 6), (2, 3), (3, 8)])
def test_score_is_invariant_to_photo_and_video_rotation(
    run_command, model, rotation_count, orientation
):
    upright, photo = astronaut()[:256, 96:352], "upright.png"
    Image.fromarray(upright).save(photo)
    stored = np.rot90(upright, rotation_count).copy()
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save("tagged.png", exif=exif)
    Image.fromarray(stored).save("untagged.png")
    with av.open("tagged.mov", "w") as video:
        stream = video.add_stream("png", rate=10)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *stored.shape[:2], "rgb24"
        stream.set_display_rotation(-90 * rotation_count)
        for frame in (av.VideoFrame.from_ndarray(stored), av.VideoFrame.from_ndarray(stored), None):
            video.mux(stream.encode(frame))
    run_command("score", model, photo, "tagged.png", "untagged.png", "tagged.mov", "--out", "s.csv")
    rows = pd.read_csv("s.csv")
    assert rows["score"].tolist() == pytest.approx([rows["score"][0]] * 4)
    assert rows["decision"].nunique() == 1


def test_formula_like_file_name_is_escaped(run_command, model, photo):
    shutil.copy(photo, "=1+1.jpg")
    assert "\n'=1+1.jpg," in run_command("score", model, "=1+1.jpg")


@pytest.mark.parametrize("name", ["score", "train", "check"])
def test_out_replaces_only_an_earlier_output(run_command, model, sample, photo, tmp_path, name):
    arguments = {
        "score": (model, photo),
        "train": ("--data", sample.root, "--method", "lbp-rf", "-p", "trees", 32),
        "check": (sample.root,),
    }[name]
    for _ in range(2):
        run_command(name, *arguments, "--out", "output")
    (tmp_path / "unrelated").write_text("path,notes\n")
    assert "exists" in run_command(name, *arguments, "--out", "unrelated", fails=True)
    assert (tmp_path / "unrelated").read_text() == "path,notes\n"


def test_check_reports_corrupt_file_and_writes_loadable_manifest(run_command, sample, tmp_path):
    root = shutil.copytree(sample.root, tmp_path / "mine")
    corrupt_path = sorted(root.rglob("*.jpg"))[0]
    corrupt_path.write_bytes(b"not a picture")
    before = sorted(root.rglob("*"))
    output = run_command("check", root, "--out", "list.csv")
    assert "Unreadable files: 1" in output
    assert corrupt_path.name in output
    assert sorted(root.rglob("*")) == before
    pd.testing.assert_frame_equal(fasbook.data.load("list.csv"), fasbook.data.load(root))


def test_calibrate_meets_a_target(run_command, model, camera_directory):
    run_command("calibrate", model, "--data", camera_directory, "--apcer", 0, "--out", "strict")
    run_command("calibrate", model, "--data", camera_directory, "--bpcer", 0, "--out", "lenient")
    assert ",bona_fide" not in run_command("score", "strict", camera_directory / "Fake")
    assert ",attack" not in run_command("score", "lenient", camera_directory / "Real")


def test_refused_calibration_keeps_the_model(run_command, model, camera_directory):
    content, arguments = (
        model.read_bytes(),
        ("calibrate", model, "--data", camera_directory, "--out", model),
    )
    assert "needs at least 100" in run_command(*arguments, "--apcer", 1, fails=True)
    for old, new in ("Real", "other"), ("Fake", "Real"), ("other", "Fake"):
        (camera_directory / old).rename(camera_directory / new)
    assert "swapped" in run_command(*arguments, fails=True)
    assert model.read_bytes() == content


def test_live_only_calibration_reports_unknown_apcer(run_command, model, camera_directory):
    shutil.rmtree(camera_directory / "Fake")
    (camera_directory / "Real" / "stray.docx").write_text("stray")
    output = run_command("calibrate", model, "--data", camera_directory, "--out", "adapted")
    assert "APCER is unknown" in output and "stray.docx" in output
    (camera_directory / "Real" / "stray.docx").unlink()
    assert ",attack" not in run_command("score", "adapted", camera_directory)


def test_train_takes_several_datasets(run_command, sample, tmp_path):
    copy = shutil.copytree(sample.root, tmp_path / "second")
    data = ("--data", sample.root, "--data", copy)
    output = run_command("train", *data, "--method", "lbp-rf", "--preset", "smoke", "--out", "m")
    assert output.count("On the test split of") == 2
    assert str(copy) in output
    with pytest.raises(fasbook.FasbookError, match="identical to a training"):
        combine_manifests([sample.manifest, fasbook.data.load(copy).assign(split="train")])


def test_export_replaces_only_an_earlier_export(run_command, tmp_path):
    graph, arguments = onnx.ModelProto(ir_version=10), ("export", "m", "--out", "x.onnx")
    for content in (b"not a graph", graph.SerializeToString()):
        (tmp_path / "x.onnx").write_bytes(content)
        assert "x.onnx exists" in run_command(*arguments, fails=True)
    onnx.helper.set_model_props(graph, dict.fromkeys(["threshold", "method", "crop"], ""))
    onnx.save(graph, "x.onnx")
    assert "no model file" in run_command(*arguments, fails=True)  # the next validation


def test_user_pipeline_is_saved_and_loads_only_when_trusted(
    run_command, sample, photo, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "user_models.py").write_text(USER_MODULE)
    run_command("train", "--data", sample.root, "--method", "user_models:build", "--out", "m")
    del sys.modules["user_models"]
    assert "--trust user_models" in run_command("score", "m", photo, fails=True)
    assert "--trust user_models" in run_command("score", "m", photo, "--trust", "other", fails=True)
    assert "user_models" not in sys.modules
    run_command("score", "m", photo, "--trust", "user_models", "--out", "s.csv")
    (expected,) = train("user_models:build", sample.manifest).score_files(photo)
    assert pd.read_csv("s.csv")["score"].item() == pytest.approx(expected.score)
    save_model(train(sys.modules["user_models"].build(), sample.manifest), "p", allow_external=True)
    run_command("calibrate", "p", "--data", sample.root, "--trust", "user_models", "--out", "p")


def test_metrics_uses_dev_file_threshold(run_command, tmp_path):
    (tmp_path / "dev.csv").write_text("label,score\nattack,1\nattack,2\nreal,3\nreal,4\n")
    (tmp_path / "test.csv").write_text("Label;Score\nfake;2,6\nfake;2\nlive;3\nlive;4\n")
    output = run_command("metrics", "test.csv", "--dev", "dev.csv")
    figures = {line.split()[0]: line.split()[1] for line in output.splitlines() if " " in line}
    assert (figures["eer"], figures["apcer"], figures["hter"]) == ("0.00", "50.00", "25.00")
    assert Image.open("test_det.png").format == "PNG"
    assert "hter " not in run_command("metrics", "test.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--data", "nowhere"], "does not exist. Give a directory"),
        (["run", "-p", "epoch", "3"], "Did you mean 'epochs'"),
        (["run", "-p", "show_faces", "no"], "True or False"),
        (["run", "fuson"], "Did you mean '04_fusion'"),
        (["run", "6", "--preset", "smoke", "-p", "networks", "vgg"], "Did you mean 'vgg16'"),
        (["score", "nothing", __file__], "no model file"),
    ],
)
def test_invalid_arguments_fail_before_any_output(run_command, tmp_path, arguments, message):
    assert message in run_command(*arguments, fails=True)
    assert not list(tmp_path.iterdir())
