import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut

from fasbook import FasbookError
from fasbook.data import CropConfig
from fasbook.models import Detector

LIVE = astronaut()[20:260, 110:350]
PRINT = np.repeat(LIVE[..., 1:2], 3, axis=2)
WALL = np.full_like(LIVE, 150)


class SaturationClassifier:
    """Accepts color crops and rejects gray ones."""

    def decision_function(self, images):
        return np.ptp(images, axis=3).mean(axis=(1, 2)) / 5 - 3


@pytest.fixture
def detector():
    return Detector("test", CropConfig("mtcnn", 32), SaturationClassifier())


def write_video(path, frames):
    with av.open(path, "w") as video:
        stream = video.add_stream("mjpeg", rate=25, height=240, width=240, pix_fmt="yuvj420p")
        for frame in [*(av.VideoFrame.from_ndarray(frame.copy()) for frame in frames), None]:
            video.mux(stream.encode(frame))


def test_analyze_frame_returns_score_decision_and_box(detector):
    result = detector.analyze_frame(LIVE)
    assert (result.decision, result.face_count) == ("bona_fide", 1)
    assert result.score == detector.decision_function([LIVE])[0]
    assert result.box == pytest.approx((70, 45, 160, 160), abs=15)
    assert detector.analyze_frame(PRINT).decision == "attack"


def test_frame_without_a_face_is_never_accepted(detector):
    detector.threshold = 0
    result = detector.analyze_frame(WALL)
    assert np.isnan(result.score)
    assert result[1:] == ("no_face", None, 0)
    assert detector.predict([WALL, PRINT]).tolist() == [0, 1]
    assert detector.decision_function([]).shape == (0,)


@pytest.mark.parametrize("frames", [np.zeros((1, 64, 64, 3)), np.zeros((64, 64, 3), np.uint8)])
def test_frames_of_the_wrong_dtype_or_shape_are_refused(detector, frames):
    with pytest.raises(FasbookError, match="uint8 RGB"):
        detector.decision_function(frames)


def test_decision_uses_lowest_scoring_face(detector, tmp_path):
    smaller = np.pad(Image.fromarray(PRINT).resize((200, 200)), [(20, 20), (20, 20), (0, 0)])
    frame = np.hstack([LIVE, smaller])
    Image.fromarray(frame).save(tmp_path / "two.png")
    for result in detector.analyze_frame(frame), *detector.score_files([tmp_path / "two.png"]):
        assert (result.decision, result.face_count) == ("attack", 2)
        assert result.box[0] > 240


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([WALL] * 25 + [LIVE] + [WALL] * 24, "no_face"),
        ([PRINT] * 20 + [LIVE] * 30, "attack"),
        ([WALL] * 10 + [LIVE] * 40, "bona_fide"),
        ([LIVE] * 50, "bona_fide"),
    ],
    ids=["one live frame", "print then live", "late arrival", "live"],
)
def test_video_acceptance_requires_75_percent_of_frames(detector, frames, expected, tmp_path):
    write_video(tmp_path / "clip.avi", frames)
    (result,) = detector.score_files([tmp_path / "clip.avi"])
    assert result.decision == expected
    assert (result.score >= result.threshold) == (expected == "bona_fide")


def test_score_files_takes_a_single_path(detector, tmp_path):
    Image.fromarray(LIVE).save(path := tmp_path / "a.jpg")
    for argument in path, str(path):
        assert [result.path for result in detector.score_files(argument)] == [str(path)]


def test_score_files_keeps_the_order_across_batches(detector, tmp_path):
    Image.fromarray(LIVE).save(tmp_path / "20.png")
    paths = [str(tmp_path / f"{index}.png") for index in range(40)]
    results = list(detector.score_files(iter(paths)))
    assert [result.path for result in results] == paths
    assert [i for i, result in enumerate(results) if result.decision != "unreadable"] == [20]


def test_scoring_modules_import_no_heavy_library():
    code = "import sys, fasbook.cli.score, fasbook.models.model_file; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "pandas", "scipy", "sklearn", "torch"} & set(modules)
