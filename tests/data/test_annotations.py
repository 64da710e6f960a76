import pytest

from fasbook._utils.validation import FasbookError
from fasbook.data import load
from fasbook.data.annotations import EVERY_FRAME, frame_boxes
from tests.data.fake_benchmarks import make_files

REPLAY = "attack/hand/attack_print_client001_session01_highdef_photo_adverse"
MFSD = "scene01/real/real_client002_laptop_SD_scene01"
SIW = "Test/live/153/153-2-1-1-1"


def read_boxes(directory, video, annotation, text):
    make_files(directory, [video, annotation], lambda path: text.encode())
    return frame_boxes(load(directory).iloc[0])


@pytest.mark.parametrize(
    ("video", "annotation", "text"),
    [
        (f"train/{REPLAY}.mov", f"face-locations/train/{REPLAY}.face", "0 0 0 0 0\n1 10 20 30 40"),
        (
            f"replayattack-devel/{REPLAY}.mov",
            f"face-locations/devel/{REPLAY}.mov.face",
            "1 10 20 30 40",
        ),
        (f"{MFSD}.mov", f"{MFSD}.face", "1, 10.0, 20, 40, 60, 18.5, 30, 32.5, 30\r\n"),
        (f"{SIW}.mov", f"{SIW}.face", "0 0 0 0\n10 20 40 60\n"),
        (f"{SIW}.m.mov", f"{SIW}.face", "0,0,0,0\n10,20,40,60\n"),
    ],
)
def test_face_files_give_corners_by_frame(tmp_path, video, annotation, text):
    assert read_boxes(tmp_path, video, annotation, text) == {1: (10, 20, 40, 60)}


def test_oulu_npu_boxes_surround_the_eyes_in_either_order(tmp_path):
    text = "0,100,200,140,200\n1,0,0,0,0\n2,140,200,100,200\n"
    actual = read_boxes(tmp_path, "Train_files/1_1_01_1.avi", "Train_files/1_1_01_1.txt", text)
    assert actual == {0: (70, 160, 170, 260), 2: (70, 160, 170, 260)}


def test_manifest_box_applies_to_every_frame():
    row = {"path": f"/data/{SIW}.mov", "left": 1, "top": 2, "right": 3, "bottom": 4}
    assert frame_boxes(row) == {EVERY_FRAME: (1, 2, 3, 4)}


@pytest.mark.parametrize("name", ["me.jpg", f"{SIW}.mov", f"train/{REPLAY}.mov"])
def test_missing_annotations_yield_no_boxes(tmp_path, name):
    assert frame_boxes({"path": str(tmp_path / name)}) == {}


def test_corrupt_face_file_error_includes_file_name(tmp_path):
    with pytest.raises(FasbookError, match=r"153-2-1-1-1\.face should have 4 or more numbers"):
        read_boxes(tmp_path, f"{SIW}.mov", f"{SIW}.face", "10 20 40\n")
