import numpy as np
import pytest

from fasbook._utils.validation import FasbookError
from fasbook.models.forests import DeepForest, MultiGrainedScanner


def make_two_level_images(seed, n=24, size=(16, 24)):
    y = np.arange(n) % 2
    noise = np.random.default_rng(seed).integers(0, 100, (n, *size, 3))
    return (noise + 150 * y[:, None, None, None]).astype(np.uint8), y


def make_scanner(**settings):
    return MultiGrainedScanner((4, 8), 8, **{"random_state": 0} | settings)


def test_default_windows_give_the_published_number_of_positions():
    images, y = make_two_level_images(0, 6, (128, 128))
    scanner = MultiGrainedScanner(n_estimators=1, max_windows=60)
    for tables in (scanner.fit_transform(images, y), scanner.transform(images)):
        assert [table.shape for table in tables] == [(6, 4 * n**2) for n in (15, 7, 3)]
    assert scanner.transform(images[:0])[0].shape == (0, 900)


def test_columns_are_ordered_by_forest_row_column_and_class():
    scanner = make_scanner().fit(*make_two_level_images(0))
    image = np.full((1, 16, 24, 3), 50, np.uint8)
    image[:, :8, 16:] = 200
    bright = scanner.transform(image)[1].reshape(2, 3, 5, 2)[..., 1]
    assert (bright[:, 0, 4] > 0.9).all()
    assert (bright[:, 2] < 0.1).all()
    assert (bright[:, :, :3] < 0.1).all()


def test_output_is_valid_cascade_input():
    (images, y), (new, expected) = make_two_level_images(0), make_two_level_images(1)
    scanner = make_scanner(max_windows=200)
    cascade = DeepForest(5, n_forests=1, max_layers=2).fit(scanner.fit_transform(images, y), y)
    np.testing.assert_array_equal(cascade.predict(scanner.transform(new)), expected)


def test_training_output_is_out_of_fold():
    # Each subject is one flat color with a random label, which can only be memorized.
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(80), 6)
    images = np.tile(random.integers(0, 256, (80, 1, 1, 3), np.uint8)[groups], (1, 8, 8, 1))
    y = random.integers(0, 2, 80)[groups]

    def compute_accuracy(tables):
        return ((tables[0][:, 1::2].mean(axis=1) > 0.5) == y).mean()

    scanner = make_scanner()
    assert compute_accuracy(scanner.fit_transform(images, y, groups)) < 0.68
    assert compute_accuracy(scanner.transform(images)) > 0.9


def test_output_is_independent_of_threads():
    images, y = make_two_level_images(0, 40, (96, 96))
    y = np.random.default_rng(0).permutation(y)
    single_threaded, multithreaded = (
        make_scanner(max_windows=300, n_jobs=n).fit(images, y).transform(images) for n in (1, 3)
    )
    np.testing.assert_array_equal(np.hstack(single_threaded), np.hstack(multithreaded))


def test_invalid_input_raises():
    images, y = make_two_level_images(0)
    with pytest.raises(FasbookError, match="do not fit"):
        MultiGrainedScanner().fit(images, y)
    with pytest.raises(FasbookError, match="one for each"):
        make_scanner().fit(images, y[1:])
    with pytest.raises(FasbookError, match="trained on images of 16 x 24"):
        make_scanner().fit(images, y).transform(images[:, :8])
