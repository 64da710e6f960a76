from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage import data

from fasbook._utils.validation import FasbookError
from fasbook.data import CropConfig, Face, mtcnn, read_frames
from fasbook.data.face_detection import detect_faces

PORTRAIT = data.astronaut()[:300, 80:380]
NOSE = (145, 125)  # x and y in PORTRAIT
ALL_DETECTORS = pytest.mark.parametrize("detector", ["mtcnn", "viola-jones"])


def get_center(face):
    left, top, right, bottom = face.box
    return (left + right) / 2, (top + bottom) / 2


def make_two_face_frame(side, ratio):
    frame, small_side = np.full((480, 640, 3), 128, np.uint8), round(side * ratio)
    frame[:side, :side] = cv2.resize(PORTRAIT, (side, side))
    frame[-small_side:, -small_side:] = cv2.resize(PORTRAIT, (small_side, small_side))
    return frame


@pytest.mark.parametrize(
    ("detector", "exhaustive_search"), [("mtcnn", False), ("mtcnn", True), ("viola-jones", True)]
)
@pytest.mark.parametrize("rotation_count", [1, 2, 3])
def test_rotated_frame_gives_the_upright_crop(detector, exhaustive_search, rotation_count):
    crop = CropConfig(detector, 64, exhaustive_search=exhaustive_search)
    rotated = np.rot90(PORTRAIT, rotation_count)
    (face,), (upright_face,) = crop.detect_faces(rotated), crop.detect_faces(PORTRAIT)
    assert face.quarter_turns == 4 - rotation_count
    assert get_center(face) == pytest.approx(NOSE, abs=15)
    assert face.box == pytest.approx(upright_face.box, abs=8)
    expected = crop.extract_crop(PORTRAIT, Face(face.box))
    assert np.array_equal(crop.extract_crop(rotated, face), expected)


@pytest.mark.parametrize("rotation_count", range(4))
def test_frame_box_covers_the_same_pixels_in_the_unrotated_frame(rotation_count):
    frame = np.arange(40 * 70).reshape(40, 70)
    left, top, right, bottom = map(int, Face((3, 5, 14, 30), rotation_count).get_frame_box(40, 70))
    expected = np.rot90(frame, rotation_count)[5:30, 3:14]
    assert np.array_equal(np.rot90(frame[top:bottom, left:right], rotation_count), expected)


@pytest.mark.parametrize("degrees", [-35, 25, 30, 35])
def test_tilted_head_is_detected(degrees):
    frame = np.asarray(Image.fromarray(PORTRAIT).rotate(degrees, center=NOSE, fillcolor="white"))
    (face,) = detect_faces(frame, "mtcnn")
    assert get_center(face) == pytest.approx(NOSE, abs=20)


def test_faces_are_detected_in_99_percent_of_live_webcam_frames(shared_directory):
    directory = shared_directory / "data" / "webcams"
    paths = pd.read_csv(directory / "manifest.csv").query("label == 'bona_fide'")["path"]
    frames = (next(read_frames(directory / path))[1] for path in paths)
    assert np.mean([bool(detect_faces(frame, "mtcnn")) for frame in frames]) >= 0.99


def test_faces_of_the_synthetic_sample_are_detected(sample):
    for row in sample.manifest.itertuples():
        (face,) = detect_faces(next(read_frames(row.path))[1], "mtcnn")
        expected = (row.left + row.right) / 2, (row.top + row.bottom) / 2
        assert get_center(Face(face.get_frame_box(240, 320))) == pytest.approx(expected, abs=20)


def test_faceless_images_give_no_face():
    paths = [path for path in Path(data.data_dir).iterdir() if path.suffix in (".png", ".jpg")]
    frames = {path.stem: next(read_frames(path))[1] for path in paths}
    assert {"clock_motion", "chelsea", "coffee"} <= set(frames)
    names = {name for name, frame in frames.items() if detect_faces(frame, "mtcnn")}
    assert names - {"camera"} == {"astronaut"}  # camera shows a face in profile
    assert not detect_faces(frames["clock_motion"], "viola-jones")


def test_exhaustive_search_keeps_low_confidence_box_of_format_1():
    assert CropConfig("viola-jones", 32, exhaustive_search=True).detect_faces(
        np.dstack([data.clock()] * 3)
    )


def test_face_under_the_minimum_width_is_ignored():
    assert detect_faces(cv2.resize(PORTRAIT, (64, 64), interpolation=cv2.INTER_AREA), "mtcnn")
    assert not detect_faces(cv2.resize(PORTRAIT, (40, 40), interpolation=cv2.INTER_AREA), "mtcnn")


@pytest.mark.parametrize(
    ("side", "ratio", "expected_count"),
    [(320, 0.9, 2), (400, 0.6, 2), (260, 0.6, 2), (480, 0.33, 1)],
)
def test_every_face_at_least_half_as_wide_is_returned_largest_first(side, ratio, expected_count):
    faces = detect_faces(make_two_face_frame(side, ratio), "mtcnn")
    assert len(faces) == expected_count
    assert get_center(faces[0]) == pytest.approx(np.multiply(NOSE, side / 300), abs=20)


def test_faces_exceeding_candidate_limit_are_detected():
    assert len(detect_faces(np.tile(PORTRAIT[40:200, 65:225], (3, 4, 1)), "mtcnn")) == 12


@ALL_DETECTORS
def test_tight_crop_and_distant_face_are_detected(detector):
    assert detect_faces(cv2.resize(PORTRAIT[70:180, 92:200], (48, 48)), detector)
    frame = np.full((800, 1400, 3), 128, np.uint8)
    frame[500:800, 1000:1300] = PORTRAIT
    assert get_center(detect_faces(frame, detector)[0]) == pytest.approx((1145, 625), abs=20)


def test_full_resolution_search_uses_the_unresized_frame():
    (face,) = CropConfig("mtcnn", 224, full_resolution=True).detect_faces(PORTRAIT)
    assert face.box == pytest.approx(mtcnn.detect_boxes(PORTRAIT)[0][0])


@ALL_DETECTORS
@pytest.mark.parametrize("shape", [(240, 320), (1, 1), (3, 4000), (4000, 40)])
def test_blank_frame_of_any_shape_has_no_face(detector, shape):
    assert detect_faces(np.full((*shape, 3), 90, np.uint8), detector) == []


def test_regions_scale_with_the_box_and_stay_inside_the_frame():
    crop = CropConfig("given", 16, (1, 2, 9), detail_view=True)
    assert crop.compute_regions((10, 40, 30, 70), height=100, width=200) == [
        np.s_[40:70, 5:35],
        np.s_[25:85, 0:60],
        np.s_[0:100, 0:100],
        np.s_[47:63, 12:28],
    ]


def test_any_box_gives_a_crop_of_the_configured_shape():
    rng, crop = np.random.default_rng(0), CropConfig("given", 32, (1, 2.5))
    for _ in range(100):
        frame = np.zeros((*rng.integers(1, 90, 2), 3), np.uint8)
        corner = rng.uniform(-50, 120, 2)
        face = Face((*corner, *(corner + rng.uniform(0.1, 150, 2))), int(rng.integers(4)))
        assert crop.extract_crop(frame, face).shape == crop.shape == (32, 64, 3)


@pytest.mark.parametrize(
    "arguments", [("yolo", 128), ("frame", 0), ("mtcnn", 128, (0,)), ("mtcnn", 128, (1,) * 9)]
)
def test_invalid_crop_config_raises(arguments):
    with pytest.raises(FasbookError):
        CropConfig(*arguments)
