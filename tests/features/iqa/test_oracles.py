"""The features against the output of their authors' code."""

import json

import numpy as np
import pytest
from PIL import Image
from skimage import data

from fasbook.features.iqa import galbally, higrade1, niqe, quality, reflection, to_grey

STRICT_TOLERANCE, PORT_TOLERANCE = (1e-6, 1e-9), (1e-5, 1e-7)
TOLERANCES = {
    **dict.fromkeys(["brisque", "biqi", "robust_brisque", "gmlog"], STRICT_TOLERANCE),
    **dict.fromkeys(["reflection", "color", "blurriness", "hlfi"], PORT_TOLERANCE),
    "higrade1": (1e-6, 1e-7),
    "diivine": (1e-3, 1e-7),  # the original interpolates its filters from tables
    "chromatic_moment": (1e-5, 5e-4),  # some pixels lie on the edge of a band
    "costa_pazo": (np.where(np.arange(18) == 14, 1e-3, 1e-5), 1e-12),  # GPE: rounding error
}

# A few values for the astronaut's face, by column. Reflection, Color, Blurriness, HLFI, the
# chromatic moments and Costa-Pazo's measures are from Idiap's bob.ip.qualitymeasure, GM-LOG is
# from Xue et al.'s code, and the rest are from the releases of LIVE, UT Austin.
REFERENCE_VALUES = {
    "brisque": {0: 2.084, 3: 0.034997562, 35: 0.054944222},
    "biqi": {0: 57.220451, 8: 1639.6488, 16: 0.425},
    "robust_brisque": {0: 0.27881339, 4: 0.012646286, 35: 0.041466935},
    "gmlog": {1: 0.19904959, 12: 0.14528926, 23: 0.19740933, 34: 0.12037586},
    "reflection": {0: 0.36250398, 1: 1.1784397, 2: 0.15641981},
    "color": {0: 0.071388712, 99: 0.0018136161, 100: 0.483},
    "blurriness": {0: 0.4811096, 1: 0.1692029},
    "hlfi": {0: 0.91797799},
    "higrade1": {0: 12.539985, 52: 1.2553168, 106: 0.97183012, 214: 1.2099817},
    "diivine": {0: 6.7359723, 30: 0.515, 40: 0.55106081, 46: 0.39838777, 87: 0.93867433},
    "chromatic_moment": {2: -2.297254, 6: 0.25861398, 10: 0.60749902},
    "costa_pazo": {0: 9.959942e-05, 6: 0.15720822, 12: 2.4518669, 16: 0.91901183},
}


def assert_close(actual, expected, tolerance=STRICT_TOLERANCE):
    assert np.shape(actual) == np.shape(expected)
    close = np.isclose(actual, expected, *tolerance)
    assert close.all(), f"values {np.flatnonzero(~close)} differ"


@pytest.fixture(scope="module")
def oracle_directory(shared_directory):
    return shared_directory / "reference" / "oracles"


@pytest.fixture(scope="module")
def read_image(oracle_directory):
    return lambda name: np.array(Image.open(oracle_directory / f"{name}.png"))


@pytest.fixture(scope="module", params=["astronaut", "astronaut_degraded", "cat_odd"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def image(read_image, name):
    return read_image(f"images/{name}")


@pytest.fixture(scope="module")
def expected(oracle_directory, name):
    return json.loads((oracle_directory / "expected.json").read_text())[name]


@pytest.mark.parametrize("feature", REFERENCE_VALUES)
def test_features_match_reference_values(feature):
    values = quality(data.astronaut()[None, 8:232, 112:336], feature).to_numpy()[0]
    relative, absolute = TOLERANCES[feature]
    reference = REFERENCE_VALUES[feature]
    assert_close(values[list(reference)], list(reference.values()), (np.min(relative), absolute))


def test_niqe_matches_reference_value():
    gray_images = [
        to_grey(data.astronaut()[8:232, 112:336]),
        to_grey(data.chelsea()[40:243, 90:391]),
    ]
    model = niqe.fit_model(niqe.compute_block_statistics(gray, 32)[0] for gray in gray_images)
    distance = quality(data.astronaut()[None, 8:232, 112:336], "niqe", niqe_model=model)
    assert_close(distance.iloc[0, 0], 1.14584564)


@pytest.mark.parametrize("feature", TOLERANCES)
def test_feature_matches_oracle(feature, image, expected):
    values = quality(image[None], feature).iloc[0]
    assert_close(values, np.ravel(expected[feature]), TOLERANCES[feature])


def test_color_conversions_match_oracle(read_image, name, image):
    assert np.array_equal(to_grey(image), read_image(f"images/{name}_gray"))
    assert np.array_equal(
        np.moveaxis(higrade1.convert_to_lab(image), 0, 2), read_image(f"images/{name}_lab")
    )


def test_niqe_block_statistics_match_oracle(image, expected):
    statistics, sharpness = niqe.compute_block_statistics(to_grey(image), 96)
    assert_close(statistics, expected["niqe_blocks"])
    assert_close(sharpness, expected["niqe_sharpness"])


def test_niqe_distance_matches_oracle(read_image, image, expected):
    gray_images = [to_grey(read_image(f"images/{name}")) for name in ("astronaut", "cat_odd")]
    model = niqe.fit_model(niqe.compute_block_statistics(gray, 32)[0] for gray in gray_images)
    distance = quality(image[None], "niqe", niqe_model=model).iloc[0, 0]
    assert_close(distance, expected["niqe_score_test_model"])


def test_jpeg_statistics_match_oracle(image, expected):
    assert_close(galbally.compute_jpeg_statistics(to_grey(image)), expected["jqi_baz"])


def test_remove_highlights_matches_bob(read_image):
    diffuse = reflection.remove_highlights(read_image("third_party/toys"), tolerance=0.5)
    assert np.array_equal(diffuse.astype(np.uint8), read_image("third_party/toys_diffuse"))


def test_brisque_matches_oracle_on_tid2013(oracle_directory, read_image):
    expected = json.loads((oracle_directory / "third_party/expected.json").read_text())[
        "tid2013_I04_gray"
    ]
    image = np.dstack([read_image("third_party/tid2013_I04_gray")] * 3)
    assert_close(quality(image[None], "brisque").iloc[0], expected["brisque"])
