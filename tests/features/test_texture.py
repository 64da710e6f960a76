import numpy as np
import pytest
from skimage import data
from skimage.feature import local_binary_pattern

from fasbook._utils.validation import FasbookError
from fasbook.features.color_spaces import COLORS, convert_color_space
from fasbook.features.texture import SCALES, compute_lbp_codes, lbp


def compute_reference_counts(image, points, radius):
    counts = []
    for channel in np.moveaxis(image, 2, 0):
        codes = local_binary_pattern(channel, points, radius, "nri_uniform").astype(int)
        for top in range(0, codes.shape[0] - 31, 16):
            for left in range(0, codes.shape[1] - 31, 16):
                window = codes[top : top + 32, left : left + 32]
                counts.append(np.bincount(window.ravel(), minlength=points * (points - 1) + 3))
    return np.concatenate(counts)


@pytest.fixture(scope="module")
def images():
    """A photograph, then images full of ties: saturated, posterized, nearly flat and flat."""
    random = np.random.default_rng(0)
    face = data.astronaut()[40:168, 160:288]
    return np.array(
        [
            face,
            np.clip(face * 3.0 - 200, 0, 255),
            face // 32 * 32,
            random.integers(100, 103, face.shape),
            np.broadcast_to([0, 77, 255], face.shape),
        ]
    ).astype(np.uint8)


@pytest.mark.parametrize("color", COLORS)
@pytest.mark.parametrize(("points", "radius"), SCALES)
def test_counts_equal_scikit_image(images, points, radius, color):
    expected = [
        compute_reference_counts(image, points, radius)
        for image in convert_color_space(images, color)
    ]
    counts = lbp(images, points, radius, color)
    assert counts.dtype == np.uint16
    assert counts.shape[1] == {8: 8673, 16: 35_721, 24: 81_585}[points]
    np.testing.assert_array_equal(counts, expected)


@pytest.mark.parametrize("seed", range(40))
def test_codes_equal_scikit_image_for_any_circle_and_shape(seed):
    random = np.random.default_rng(seed)
    points, radius = 2 + seed % 31, random.choice([0.5, 1, 1.5, 2, 3, 7])
    channel = (255 - random.integers(0, 2 + seed, random.integers(1, 70, 2))).astype(np.uint8)
    expected = local_binary_pattern(channel, points, radius, "nri_uniform")
    np.testing.assert_array_equal(compute_lbp_codes(channel, points, radius), expected)


def test_known_pattern_has_expected_code():
    # The right and upper neighbors are brighter: a run of two ones from neighbor 0.
    channel = np.array([[0, 9, 0], [1, 5, 9], [0, 1, 0]], np.uint8)
    assert compute_lbp_codes(channel, 4, 1)[1, 1] == 5


def test_counts_match_reference_across_sizes_strides_and_threads(images):
    views = np.tile(images, (4, 1, 1, 1))[:, 31::-1, :96:2]
    views.flags.writeable = False
    expected = [
        compute_reference_counts(image, 8, 1) for image in convert_color_space(views, "ycbcr")
    ]
    for n_jobs in (1, 3):
        np.testing.assert_array_equal(lbp(views, 8, 1, "ycbcr", n_jobs=n_jobs), expected)


def test_empty_batch_returns_empty_table(images):
    assert lbp(images[:0], 8, 1, "hsv").shape == (0, 8673)


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((1, 100, 128, 3), (8, 1, "rgb"), "multiples of 16"),
        ((1, 16, 16, 3), (8, 1, "rgb"), "at least 32"),
        ((32, 32, 3), (8, 1, "rgb"), "single RGB image"),
        ((1, 32, 32, 3), (33, 1, "rgb"), "points"),
        ((1, 32, 32, 3), (8, 0, "rgb"), "radius"),
        ((1, 32, 32, 3), (8, 1, "lab"), "Unknown color"),
    ],
)
def test_invalid_input_raises(shape, settings, message):
    with pytest.raises(FasbookError, match=message):
        lbp(np.zeros(shape, np.uint8), *settings)


def test_codes_require_2d_uint8_channel():
    with pytest.raises(FasbookError, match="2-D uint8"):
        compute_lbp_codes(np.zeros((4, 4)), 8, 1)
