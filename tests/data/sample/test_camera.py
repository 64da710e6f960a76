from dataclasses import replace
from io import BytesIO

import numpy as np
from PIL import Image

from fasbook.data.sample.camera import CAMERAS, Camera

IDEAL = Camera(blur_sigma=0.01, gains=(1, 1, 1), saturation=1, noise=0, sharpening=0, quality=100)


def make_uniform_image(color):
    return np.full((64, 64, 3), color, np.uint8)


def render_image(scene, **changes):
    return replace(IDEAL, **changes).render_image(scene, np.random.default_rng(0)).astype(float)


def test_ideal_camera_changes_only_the_exposure():
    scene = np.random.default_rng(0).integers(20, 230, (16, 24, 3), np.uint8)
    np.testing.assert_allclose(render_image(scene), scene, rtol=0.08)


def test_gains_multiply_linear_values_rather_than_pixel_values():
    ratio = render_image(make_uniform_image(120), gains=(2, 1, 0.5)) / render_image(
        make_uniform_image(120)
    )
    np.testing.assert_allclose(ratio[0, 0] ** 2.2, [2, 1, 0.5], rtol=0.03)


def test_noise_sigma_scales_with_the_square_root_of_intensity():
    dim, bright = (
        (render_image(make_uniform_image(value), noise=0.03) / 255) ** 2.2 for value in (110, 206)
    )
    assert 1.8 < bright[..., 1].std() / dim[..., 1].std() < 2.2  # four times the light


def test_blur_reduces_and_sharpening_increases_the_edge_gradient():
    edge = make_uniform_image(60)
    edge[:, 32:] = 180
    sharp, soft, sharpened = (
        np.diff(render_image(edge, **changes)[0, :, 1]).max()
        for changes in ({}, {"blur_sigma": 1}, {"blur_sigma": 1, "sharpening": 1})
    )
    assert soft < sharpened < sharp


def test_jpeg_has_rgb_channel_order():
    for camera in CAMERAS.values():
        saved = Image.open(
            BytesIO(
                camera.encode_jpeg(make_uniform_image((170, 120, 90)), np.random.default_rng(0))
            )
        )
        captured = camera.capture(make_uniform_image((170, 120, 90)), np.random.default_rng(0))
        assert saved.format == "JPEG"
        np.testing.assert_allclose(np.asarray(saved), captured, atol=2)
        np.testing.assert_allclose(captured.mean((0, 1)), (170, 120, 90), atol=25)
