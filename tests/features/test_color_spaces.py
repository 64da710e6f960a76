import numpy as np
import pytest
from skimage.color import rgb2hsv

from fasbook._utils.validation import FasbookError
from fasbook.features.color_spaces import convert_color_space

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 20, 30, 3), dtype=np.uint8)


def test_ycbcr_follows_the_jpeg_formula():
    matrix = [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
    expected = IMAGES @ np.transpose(matrix) + [0, 128, 128]
    np.testing.assert_allclose(convert_color_space(IMAGES, "ycbcr"), expected, atol=1)


def test_hsv_has_hue_in_steps_of_two_degrees():
    difference = np.abs(convert_color_space(IMAGES, "hsv") - rgb2hsv(IMAGES) * [180, 255, 255])
    difference[..., 0] = np.minimum(difference[..., 0], 180 - difference[..., 0])
    assert difference.max() < 1


def test_rgb_is_unchanged():
    np.testing.assert_array_equal(convert_color_space(IMAGES, "rgb"), IMAGES)


def test_float_images_raise():
    with pytest.raises(FasbookError, match="uint8"):
        convert_color_space(IMAGES / 255, "hsv")
