"""The shared steps, and the measures without reference values, against independent results."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, signal, stats
from skimage import data

from fasbook._utils.validation import FasbookError
from fasbook.features.iqa import QualityFeatures, galbally, mscn, to_grey
from fasbook.features.iqa.distributions import fit_aggd, fit_ggd
from fasbook.features.iqa.filters import correlate, resize
from fasbook.features.iqa.pyramid import SteerablePyramid
from fasbook.features.iqa.scene_statistics import SHIFTS, stack_neighbor_products


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("taps", [(1, 9), (7, 3), (11, 11), (17, 1)])
def test_correlate_matches_scipy(rng, taps):
    x, vertical_taps, horizontal_taps = (
        rng.random((19, 26)),
        rng.random(taps[0]),
        rng.random(taps[1]),
    )
    weights = np.outer(vertical_taps, horizontal_taps)
    for border, mode in {"constant": "constant", "edge": "nearest", "symmetric": "reflect"}.items():
        expected = ndimage.correlate(x, weights, mode=mode)
        np.testing.assert_allclose(correlate(x, vertical_taps, horizontal_taps, border), expected)
    expected = signal.correlate2d(x, weights, "valid")
    np.testing.assert_allclose(correlate(x, vertical_taps, horizontal_taps, "valid"), expected)


@pytest.mark.parametrize("shape", [(20, 25), (80, 100), (79, 63)])
def test_resize_matches_pillow_away_from_the_border(rng, shape):
    x = rng.random((40, 50))
    expected = np.array(Image.fromarray(x).resize(shape[::-1], Image.Resampling.BICUBIC))
    np.testing.assert_allclose(resize(x, shape)[4:-4, 4:-4], expected[4:-4, 4:-4], atol=1e-5)


def test_mscn_matches_its_definition(rng):
    x = rng.integers(0, 256, (30, 41)).astype(float)
    mean, square = (ndimage.gaussian_filter(m, 7 / 6, radius=3, mode="constant") for m in (x, x**2))
    expected = (x - mean) / (np.sqrt(square - mean**2) + 1)
    np.testing.assert_allclose(mscn(x.astype(np.uint8)), expected)


def test_mscn_is_exactly_zero_in_a_flat_region():
    assert not mscn(np.full((20, 20), 201))[3:-3, 3:-3].any()


def test_mscn_and_to_grey_reject_invalid_shapes():
    with pytest.raises(FasbookError, match="to_grey"):
        mscn(np.zeros((20, 20, 3)))
    with pytest.raises(FasbookError, match="uint8 RGB"):
        to_grey(np.zeros((20, 20), np.uint8))


def test_products_wrap_around_within_each_block(rng):
    blocks = rng.normal(size=(3, 5, 7))
    expected = [blocks, *(blocks * np.roll(blocks, shift, (1, 2)) for shift in SHIFTS)]
    assert np.array_equal(stack_neighbor_products(blocks), np.stack(expected, 1).reshape(3, 5, -1))


@pytest.mark.parametrize("shape", [0.6, 1, 2, 3])
def test_fits_recover_a_known_distribution(rng, shape):
    x = stats.gennorm.rvs(shape, size=200_000, random_state=rng)
    variance = stats.gennorm.var(shape)
    assert fit_ggd(x + 5, centered=True) == pytest.approx((shape, variance), rel=0.03)
    skewed = np.abs(x) * rng.choice([-1, 3], len(x), p=[0.25, 0.75])
    expected = [shape, skewed.mean(), variance, 9 * variance, 1, 3]
    assert fit_aggd(skewed[None])[0] == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("orientation", range(6))
def test_grating_maximizes_variance_of_matching_band(orientation):
    rows, columns = np.indices((65, 80))
    angle = np.pi * orientation / 6
    pyramid = SteerablePyramid(np.sin(1.5 * (rows * np.sin(angle) + columns * np.cos(angle))))
    assert pyramid.compute_fine_bands().var(axis=(1, 2)).argmax() == orientation


def test_square_has_four_corners_and_edges_along_its_sides():
    x = np.pad(np.full((20, 20), 200.0), 20)
    square = x > 0
    outline = ndimage.maximum_filter(square, 3) ^ ndimage.minimum_filter(square, 3)
    assert galbally.count_corners(x) == 4
    assert galbally.detect_edges(x)[20:40, 19:21].all()
    assert not galbally.detect_edges(x)[~outline].any()


def test_white_noise_entropy_matches_gaussian_entropy(rng):
    band = rng.normal(0, 10, (300, 300))
    scale = (band.reshape(100, 3, 100, 3) ** 2).mean(axis=(1, 3)).ravel() / 100
    bits = 9 * stats.norm.entropy(scale=np.sqrt(100 * scale + 0.1)) / np.log(2)
    np.testing.assert_allclose(
        galbally.compute_scaled_entropies(band), np.log2(1 + scale) * bits, rtol=0.05
    )


def test_blur_reduces_full_reference_errors():
    sharp = data.astronaut()[8:232, 112:336]
    images = np.stack([sharp, ndimage.gaussian_filter(sharp, (2, 2, 0))])
    losses = QualityFeatures("galbally").fit_transform(images).filter(regex="mse$|ted|rred")
    assert (losses.iloc[1] < losses.iloc[0]).all()
