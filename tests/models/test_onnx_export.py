from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from skimage.data import astronaut
from torch import nn

from fasbook._utils.validation import FasbookError
from fasbook.cli.export import export_model
from fasbook.data.crops import CropConfig
from fasbook.data.face_detection import Face
from fasbook.models import Detector, TorchClassifier, export_onnx, save_model
from fasbook.models.calibration import Calibration
from fasbook.models.hardened import ForestMember
from fasbook.models.onnx_export import _build_crop_graph

CROP = CropConfig("mtcnn", 64, (2.7,), detail_view=True)
FRAME = astronaut()[:400]
BOXES = {
    "inside": (180.5, 70.25, 270, 180),
    "upsampled": (200, 90, 215, 108),
    "across the edge": (-30, -20, 60, 70),
    "halved": (200, 90, 247.4, 137.4),
    "larger than the frame": (100, 50, 500, 450),
}


def make_inputs(box):
    return {"frame": FRAME, "box": np.array(box, np.float32)}


def assert_scores_match(detector, path):
    session = onnxruntime.InferenceSession(path)
    assert float(session.get_modelmeta().custom_metadata_map["threshold"]) == detector.threshold
    for box in BOXES.values():
        expected = detector.score_crops(detector.crop.extract_crop(FRAME, Face(box))[None])
        assert session.run(["score"], make_inputs(box))[0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)
def test_crop_graph_equals_extract_crop(box):
    opsets = [onnx.helper.make_opsetid("", 20)]
    model = onnx.helper.make_model(_build_crop_graph(CROP), opset_imports=opsets, ir_version=10)
    [pixels] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, make_inputs(box))
    errors = abs(255 * pixels[0].transpose(1, 2, 0) - CROP.extract_crop(FRAME, Face(box)))
    assert errors.max() < 1.01 and errors.mean() < 0.05
    assert errors[:, :64].max() < 0.01  # the context view, which an int8 network reads


def test_upsampled_context_view_is_identical_in_the_graph_and_close_to_opencv():
    crop, opsets = replace(CROP, size=224), [onnx.helper.make_opsetid("", 20)]
    model = onnx.helper.make_model(_build_crop_graph(crop), opset_imports=opsets, ir_version=10)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for side in np.random.default_rng(0).integers(16, 82, 10).tolist():
        box = (180, 70, 180 + side, 70 + side)
        context = crop.extract_crop(FRAME, Face(box))[:, :224].astype(int)
        [pixels] = session.run(None, make_inputs(box))
        assert np.array_equal((255 * pixels[0, :, :, :224]).round().transpose(1, 2, 0), context)
        opencv = replace(crop, detail_view=False).extract_crop(FRAME, Face(box))
        assert abs(context - opencv).max() <= 1


def test_export_command_writes_a_probe(tiny_probe, tmp_path):
    detector = Detector("fast", CROP, tiny_probe, calibration=Calibration(1.5, -0.2), threshold=0.3)
    save_model(detector, tmp_path / "model")
    export_model(tmp_path / "model", tmp_path / "model.onnx")
    assert_scores_match(detector, tmp_path / "model.onnx")
    with pytest.raises(FasbookError, match=r"must end in \.onnx"):
        export_model(tmp_path / "model", tmp_path / "model")


def test_exported_network_matches_its_detector(scenes, tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 2, 16, 16), nn.Flatten(), nn.Linear(32, 1))
    network = TorchClassifier(module, epochs=0).fit(*scenes[:2])
    detector = Detector("own", CropConfig("mtcnn", 64), network, calibration=Calibration(9, 0))
    export_onnx(detector, tmp_path / "model.onnx")
    assert_scores_match(detector, tmp_path / "model.onnx")


def test_forests_and_whole_frames_are_refused(tiny_probe, tmp_path):
    for detector, message in [
        (Detector("lbp-rf", CROP, ForestMember()), "'lbp-rf' cannot be exported"),
        (Detector("fast", replace(CROP, face_detector="frame"), tiny_probe), "whole frames"),
    ]:
        with pytest.raises(FasbookError, match=message):
            export_onnx(detector, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_box_of_a_face_at_the_edge_reproduces_its_score(tiny_probe):
    detector, frame = Detector("fast", CROP, tiny_probe), FRAME[90:]
    result = detector.analyze_frame(frame)
    assert result.box[1] < 0
    assert detector.score_crops(CROP.extract_crop(frame, Face(result.box))[None]) == [result.score]
