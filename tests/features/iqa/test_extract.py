import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from skimage import data
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fasbook._utils.validation import FasbookError
from fasbook.features.iqa import (
    ALL_FEATURES,
    FASS_FEATURES,
    IDA_FEATURES,
    NiqeModel,
    QualityFeatures,
    get_column_names,
    quality,
)
from fasbook.features.iqa.table import FEATURES

FEATURE_NAMES = tuple(FEATURES)


@pytest.fixture(scope="module")
def photos():
    astronaut = data.astronaut()
    return np.stack([astronaut[y : y + 96, x : x + 96] for y in (40, 120) for x in (130, 180, 230)])


@pytest.fixture(scope="module")
def model(photos):
    fitted = QualityFeatures("niqe").fit(photos)
    return NiqeModel(fitted.niqe_mean_, fitted.niqe_covariance_)


def make_degenerate_images(rng, height, width):
    shape = (height, width, 3)
    noise = rng.integers(0, 256, shape, dtype=np.uint8)
    images = np.zeros((9, *shape), np.uint8)  # the first stays black
    images[1] = 255
    images[2] = rng.integers(0, 256, 3)
    images[3] = noise
    images[4] = noise[..., :1]
    images[5] = np.where(noise > 127, 255, 0)
    images[6, :, : width // 2, 0] = 255
    images[7, height // 2, width // 2] = 255
    images[8] = noise // 20
    return images


@pytest.mark.parametrize(
    ("names", "length"),
    [
        (FASS_FEATURES, 201),
        (ALL_FEATURES, 557),
        (IDA_FEATURES, 121),
        (["costa_pazo"], 18),
        (["galbally"], 42),
    ],
)
def test_table_has_expected_shape_and_column_order(photos, model, names, length):
    table = quality(photos[:2], names, niqe_model=model)
    assert table.shape == (2, length)
    assert table.columns.is_unique
    assert list(table.columns) == [column for name in names for column in get_column_names(name)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FEATURE_NAMES)
def test_values_are_finite_on_degenerate_images(name, model):
    rng = np.random.default_rng(0)
    side = max(FEATURES[name].min_side_length, 32 if FEATURES[name].needs_niqe_model else 0)
    for size in [(side, side), (side, 150), rng.integers(side, 100, 2)]:
        values = quality(make_degenerate_images(rng, *size), name, niqe_model=model).to_numpy()
        assert np.isfinite(values).all()
        assert np.abs(values).max() < 1e9  # no ratio of rounding errors
        assert np.ptp(values, axis=0).max() > 0


def test_black_image_gives_default_values():
    row = quality(np.zeros((1, 64, 64, 3), np.uint8), [*FASS_FEATURES, "diivine"]).iloc[0]
    assert set(row.filter(like="shape")) == {0.2}
    assert set(row.filter(regex="variance|reflection|blurriness")) == {0}
    assert row["hlfi.index"] == row["color.frequency1"] == row["gmlog.gradient1"] == 1


def test_values_are_independent_of_threads_batch_and_other_features(photos, model):
    before = photos.copy()
    combined = quality(photos, FEATURE_NAMES, niqe_model=model, n_jobs=2)
    separate = [quality(photos[3:], name, niqe_model=model, n_jobs=1) for name in FEATURE_NAMES]
    assert np.array_equal(combined[3:], pd.concat(separate, axis=1))
    assert np.array_equal(photos, before)


def test_strided_arrays_and_lists_are_accepted(photos):
    mirrored = photos[:2, :, ::-1]
    assert quality(mirrored).equals(quality([image.copy() for image in mirrored]))


@pytest.mark.parametrize("empty", [[], np.empty((0, 224, 224, 3), np.uint8)])
def test_empty_batch_returns_empty_table(empty):
    assert quality(empty).shape == (0, 201)


@pytest.mark.parametrize(
    ("transform", "names", "message"),
    [
        (lambda x: x / 255, "hlfi", "uint8"),
        (lambda x: x[0], "hlfi", r"image\[None\]"),
        (lambda x: x[..., 0], "hlfi", "RGB"),
        (lambda x: [x[0], x[1, 1:]], "hlfi", "differ in size"),
        (lambda x: x[:, :15], "hlfi", "at least 16"),
        (lambda x: x[:, :, :59], ["hlfi", "diivine"], "too small for diivine"),
        (lambda x: x, "brisk", "Did you mean 'brisque'"),
        (lambda x: x, ["hlfi", "hlfi"], "more than once"),
        (lambda x: x, [], "names is empty"),
        (lambda x: x, "niqe", "QualityFeatures"),
        (lambda x: x, "galbally", "QualityFeatures"),
    ],
)
def test_invalid_input_raises(photos, transform, names, message):
    with pytest.raises(FasbookError, match=message):
        quality(transform(photos), names)


def test_niqe_rejects_image_smaller_than_block(photos, model):
    with pytest.raises(FasbookError, match="at least 128"):
        quality(photos, "niqe", niqe_model=model._replace(block=128))


def test_niqe_fits_on_bona_fide_images_only(photos):
    noise = np.random.default_rng(0).integers(0, 256, photos.shape, dtype=np.uint8)
    images, labels = np.concatenate([photos, noise]), np.repeat([1, 0], len(photos))
    distances = QualityFeatures("niqe").fit_transform(images, labels)
    assert distances.equals(QualityFeatures("niqe").fit(photos).transform(images))
    assert distances[labels == 1].max().item() < distances[labels == 0].min().item()


@pytest.mark.parametrize(
    ("gain", "labels", "message"),
    [
        (1, [0] * 6, "no bona fide label"),
        (1, [1], "one label per image"),
        (0, None, "zero variance"),
    ],
)
def test_niqe_fit_rejects_invalid_training_data(photos, gain, labels, message):
    with pytest.raises(FasbookError, match=message):
        QualityFeatures("niqe").fit(photos * gain, labels)


def test_transformer_works_in_a_pipeline(photos):
    images, labels = np.concatenate([photos, photos // 32 * 32]), np.repeat([1, 0], len(photos))
    features = QualityFeatures(("niqe", "color"))
    with pytest.raises(NotFittedError):
        features.transform(images)
    pipeline = clone(make_pipeline(features, StandardScaler(), LogisticRegression()))
    assert pipeline.fit(images, labels).score(images, labels) == 1
    assert list(pipeline[:2].get_feature_names_out()) == get_column_names(
        "niqe"
    ) + get_column_names("color")


@pytest.mark.parametrize("names", [["niqe", "hlfi"], ["hlfi"]])
def test_fitted_state_is_plain_data(photos, names):
    fitted, restored = QualityFeatures(names).fit(photos), QualityFeatures(names)
    for key in vars(fitted).keys() - fitted.get_params().keys():
        value = getattr(fitted, key)
        assert key.endswith("_")
        assert value is None or np.asarray(value).dtype.kind in "if"
        setattr(restored, key, value)
    assert restored.transform(photos).equals(fitted.transform(photos))


def test_import_does_not_load_torch():
    code = "import sys, fasbook.features.iqa; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
