import os
import subprocess
import sys

import numpy as np
import pytest
from skimage import data

from fasbook.data import mtcnn
from fasbook.data.face_detection import resize_image


def generate_images():
    """Yield seeded crops of a portrait, some of which truncate the face; two faces; no face."""
    rng, astronaut = np.random.default_rng(0), data.astronaut()
    for y, x in zip(rng.integers(0, 90, 12), rng.integers(0, 200, 12), strict=True):
        yield resize_image(astronaut[y : y + 225, x : x + 300], 171, 128)
    portrait = resize_image(astronaut[:256, 100:356], 128, 128)
    yield np.hstack([portrait, portrait[:, ::-1] // 2])
    yield np.zeros((40, 50, 3), np.uint8)


@pytest.mark.filterwarnings("ignore:Environment variable TORCH_FORCE")
def test_boxes_match_facenet_pytorch(monkeypatch):
    from facenet_pytorch import MTCNN

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # its weights predate that format
    oracle = MTCNN(min_face_size=mtcnn.MIN_FACE_SIZE, factor=mtcnn.PYRAMID_FACTOR)
    face_counts = set()
    for image in generate_images():
        boxes, confidences = mtcnn.detect_boxes(image)
        face_counts.add(len(boxes))
        expected_boxes, expected_confidences = oracle.detect(image)
        if expected_boxes is None:
            assert boxes.shape == (0, 4)
            continue
        order = np.argsort(-expected_confidences)
        np.testing.assert_allclose(boxes, expected_boxes[order].astype(float), atol=1e-3)
        np.testing.assert_allclose(confidences, expected_confidences[order].tolist(), atol=1e-5)
    assert face_counts == {0, 1, 2}


def test_cropping_a_file_imports_neither_torch_nor_pandas_with_an_empty_cache(tmp_path):
    code = (
        "import sys; from fasbook.data import CropConfig, crop_file;"
        "assert crop_file(sys.argv[1], CropConfig('mtcnn', 32), 1).face_count == 1;"
        "assert not {'torch', 'pandas'} & set(sys.modules)"
    )
    environment = os.environ | {"FASBOOK_CACHE": str(tmp_path)}
    command = [sys.executable, "-c", code, f"{data.data_dir}/astronaut.png"]
    subprocess.run(command, check=True, env=environment)
