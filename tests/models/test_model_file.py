import json
import os
import pickle
import resource
from dataclasses import replace

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import fasbook
from fasbook._utils.validation import FasbookError
from fasbook.models import LbpForest, make_settings, model_file, save_model, train


@pytest.fixture(scope="module")
def detector(sample):
    return train(
        "deep-forest",
        sample.manifest,
        make_settings("smoke", finder="frame", margin=1.25, frames=7),
    )


@pytest.fixture
def model_path(detector, tmp_path):
    save_model(detector, tmp_path / "model.fasbook")
    return tmp_path / "model.fasbook"


def edit_model_file(model_path, edit_function):
    """Edit a model's arrays or metadata, and give it a valid checksum."""
    with safe_open(model_path, "numpy") as reader:
        arrays, metadata = {k: reader.get_tensor(k) for k in reader.keys()}, reader.metadata()  # noqa: SIM118
    edit_function(arrays, metadata)
    metadata["sha256"] = model_file._compute_checksum(metadata["detector"], arrays)
    save_file(arrays, model_path, metadata)


def test_round_trip_keeps_crop_and_threshold(detector, model_path):
    loaded = fasbook.load_model(model_path)
    assert (loaded.crop.scales, loaded.crop.size, loaded.frames) == ((1.25,), 128, 7)
    assert (loaded.threshold, loaded.calibration) == (detector.threshold, detector.calibration)


@pytest.mark.parametrize("fraction", [0, 0.001, 0.5, 0.999])
def test_truncated_file_is_refused(model_path, fraction):
    model_path.write_bytes(model_path.read_bytes()[: int(fraction * model_path.stat().st_size)])
    with pytest.raises(FasbookError, match="truncated"):
        fasbook.load_model(model_path)


def test_flipped_bit_is_detected(model_path):
    content = bytearray(model_path.read_bytes())
    content[-10] ^= 1
    model_path.write_bytes(content)
    with pytest.raises(FasbookError, match="checksum"):
        fasbook.load_model(model_path)


def test_pickle_is_refused_and_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "model").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(FasbookError, match="not a fasbook model"):
        fasbook.load_model(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


def test_another_programs_tensors_are_refused(tmp_path):
    save_file({"weight": np.zeros(3)}, tmp_path / "model")
    with pytest.raises(FasbookError, match="another program"):
        fasbook.load_model(tmp_path / "model")


def test_newer_format_version_is_refused(model_path):
    edit_model_file(model_path, lambda arrays, metadata: metadata.update(format_version="3"))
    with pytest.raises(FasbookError, match="version 3.*Upgrade"):
        fasbook.load_model(model_path)


def test_only_listed_classes_are_built(model_path):
    state = json.dumps({"class": "Popen", "parameters": {"args": "true"}, "fitted": {}})
    edit_model_file(model_path, lambda arrays, metadata: metadata.update(detector=state))
    with pytest.raises(FasbookError, match="Popen"):
        fasbook.load_model(model_path)


def test_out_of_range_tree_indices_are_refused(model_path):
    def corrupt_indices(arrays, metadata):
        arrays.update({k: np.full_like(a, 2**30) for k, a in arrays.items() if a.itemsize == 4})

    edit_model_file(model_path, corrupt_indices)
    with pytest.raises(FasbookError, match="damaged"):
        fasbook.load_model(model_path)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("threshold", -1, "threshold must be from 0 to 1, not -1"),
        ("threshold", None, "threshold must be from 0 to 1, not None"),
        ("threshold", float("nan"), "threshold must be from 0 to 1, not nan"),
        ("frames", 0, "frames must be from 1"),
        ("classifier", None, "not a Detector"),
        ("calibration", None, "not a Detector"),
        ("slope", -1, "positive, finite slope"),
        ("scales", [1] * 5000, "not 5000"),
    ],
)
def test_invalid_stored_value_is_refused(model_path, name, value, message):
    def replace_value(entry):
        return entry | {name: value} if name in entry else entry

    def edit_metadata(arrays, metadata):
        metadata["detector"] = json.dumps(
            json.loads(metadata["detector"], object_hook=replace_value)
        )

    edit_model_file(model_path, edit_metadata)
    with pytest.raises(FasbookError, match=message):
        fasbook.load_model(model_path)


@pytest.mark.parametrize("depth", [2000, 500_000])
def test_deep_nesting_is_refused(model_path, depth):
    edit_model_file(
        model_path, lambda arrays, metadata: metadata.update(detector="[" * depth + "]" * depth)
    )
    with pytest.raises(FasbookError, match="nested too deeply"):
        fasbook.load_model(model_path)


def test_saving_a_user_class_is_refused_even_under_a_listed_name(detector, tmp_path):
    subclass = type("LbpForest", (LbpForest,), {})
    for allow_external in False, True:
        with pytest.raises(FasbookError, match="Cannot save a .*LbpForest"):
            modified = replace(detector, classifier=subclass())
            save_model(modified, tmp_path / "model", allow_external=allow_external)
    assert not list(tmp_path.iterdir())


def test_file_mode_follows_the_umask(detector, tmp_path):
    previous = os.umask(0o022)
    try:
        save_model(detector, tmp_path / "model")
    finally:
        os.umask(previous)
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o644


def test_failed_write_is_reported_and_keeps_the_existing_file(detector, model_path):
    content, limits = model_path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(FasbookError, match="Cannot write the model"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            save_model(detector, model_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(model_path.parent.iterdir()) == [model_path]
    assert model_path.read_bytes() == content
