import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fasbook.data import CONTROLS, CropConfig, Degradation, FaceCrops, crop_faces, crop_file
from tests.data.test_decode import save_video
from tests.data.test_face_detection import PORTRAIT, make_two_face_frame


@pytest.fixture
def files(sample, tmp_path, monkeypatch):
    """Three rows of the sample with their own files, and an empty cache."""
    monkeypatch.setenv("FASBOOK_CACHE", str(tmp_path / "cache"))
    rows = sample.manifest[:3].copy()
    rows["path"] = [shutil.copy(path, tmp_path / f"{n}.jpg") for n, path in enumerate(rows["path"])]
    return rows.astype({"path": str})


def test_unreadable_and_faceless_files_keep_their_rows(files):
    Image.new("RGB", (200, 200)).save(files["path"][0])
    with Path(files["path"][1]).open("r+b") as file:
        file.truncate(900)
    faces = crop_faces(files, CropConfig("mtcnn", 32))
    assert faces.files["status"].tolist() == ["no_face", "unreadable", "ok"]
    scores = faces.aggregate_scores_by_file([0.7])["score"]
    np.testing.assert_allclose(scores, [np.nan, np.nan, 0.7])


def test_crops_are_cached_losslessly_by_content(files, monkeypatch):
    crop = CropConfig("frame", 32)
    first = crop_faces(files, crop)
    with monkeypatch.context() as patch:
        patch.setattr(cv2, "imdecode", lambda *arguments: None)
        assert np.array_equal(crop_faces(files[::-1], crop).images, first.images[::-1])
    Image.new("RGB", (50, 50), (9, 8, 7)).save(files["path"][0], "PNG")
    assert (crop_faces(files, crop).images[0] == (9, 8, 7)).all()
    assert crop_faces(files, CropConfig("frame", 48)).images.shape == (3, 48, 48, 3)


def test_read_failure_is_not_cached(files, monkeypatch):
    with monkeypatch.context() as patch:  # the files are hashed, and then cannot be decoded
        patch.setattr(cv2, "imdecode", lambda *arguments: None)
        assert set(crop_faces(files, CropConfig("frame", 32)).files["status"]) == {"unreadable"}
    assert set(crop_faces(files, CropConfig("frame", 32)).files["status"]) == {"ok"}


def test_crops_are_stored_once_for_all_splits(files, tmp_path):
    crop = CropConfig("frame", 128)
    for indices in ([0, 1, 2], [0, 1], [1, 2], [2, 0]):
        assert len(crop_faces(files.iloc[indices], crop)) == len(indices)
    size = sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*") if path.is_file())
    assert size == pytest.approx(3 * np.prod(crop.shape), rel=0.05)


def test_crop_sizes_share_one_detection(files, monkeypatch):
    crop_faces(files, CropConfig("mtcnn", 32))
    crop = CropConfig("mtcnn", 48, (1.6,), detail_view=True)
    expected = np.concatenate([crop_file(path, crop, 5).images for path in files["path"]])
    monkeypatch.setattr(cv2, "integral", None)  # MTCNN's first step
    assert np.array_equal(crop_faces(files, crop).images, expected)


def test_given_box_is_used(files):
    annotated = files[:1].assign(left=10.0, top=20.0, right=42.0, bottom=52.0)
    expected = np.array(Image.open(files["path"][0]))[20:52, 10:42]
    assert np.array_equal(crop_faces(annotated, CropConfig("given", 32)).images[0], expected)


def test_all_faces_adds_the_smaller_face_and_its_box(tmp_path):
    Image.fromarray(make_two_face_frame(320, 0.9)).save(path := tmp_path / "a.jpg")
    largest = crop_file(path, CropConfig("mtcnn", 32), 5)
    all_face_crops = crop_file(path, CropConfig("mtcnn", 32), 5, all_faces=True)
    assert (len(largest.images), largest.face_count, all_face_crops.face_count) == (1, 2, 2)
    assert all_face_crops.sample_indices.tolist() == [0, 0]
    assert all_face_crops.boxes[0, 2] < 320 < all_face_crops.boxes[1, 0]


@pytest.mark.parametrize(
    ("pattern", "expected_count"), [("LD" * 15, 5), ("DL" * 10, 5), ("D" * 7 + "L" + "D" * 7, 1)]
)
def test_faceless_sample_is_replaced_by_a_neighboring_frame(tmp_path, pattern, expected_count):
    face_frame = cv2.resize(PORTRAIT, (160, 160))
    frames = [face_frame if state == "L" else face_frame * 0 for state in pattern]
    crops = crop_file(save_video(tmp_path / "a.mp4", frames), CropConfig("mtcnn", 32), 5)
    assert (crops.frame_count, len(crops.images)) == (5, expected_count)


def test_file_score_is_the_mean_over_its_crops():
    columns = {"label": ["attack", "bona_fide"], "subject": ["a", "b"], "recording": ["1", "2"]}
    faces = FaceCrops(np.zeros((4, 16, 16, 3), np.uint8), pd.DataFrame(columns | {"crops": [3, 1]}))
    assert faces.labels.tolist() == [0, 0, 0, 1]
    assert faces.groups.tolist() == [["a", "1"]] * 3 + [["b", "2"]]
    scores = faces.aggregate_scores_by_file([0.1, 0.2, 0.6, 0.9])["score"]
    np.testing.assert_allclose(scores, [0.3, 0.9])


def test_degradations_are_deterministic_and_have_the_stated_strength():
    gray = np.full((200, 200, 3), 100, np.uint8)
    assert Degradation("noise", 4)(gray).std() == pytest.approx(4, abs=0.1)
    assert (Degradation("gain", 0.5)(gray) == 50).all()
    for degradation in CONTROLS:
        assert np.array_equal(degradation(PORTRAIT), degradation(PORTRAIT))
    assert 0 < np.abs(Degradation("jpeg", 60)(PORTRAIT).astype(int) - PORTRAIT).mean() < 5
