import numpy as np
import pytest

from fasbook.models.forests.binning import apply_binning, fit_binning


def bin_tables(training, new=None):
    """The bins of both tables, as (rows, columns)."""
    new = training if new is None else new
    training_bins, new_bins = (np.empty(table.shape[::-1], np.uint8) for table in (training, new))
    apply_binning(fit_binning(training, training_bins, n_jobs=2), new, new_bins, n_jobs=2)
    return training_bins.T, new_bins.T


def test_small_range_integers_are_exact_and_new_values_are_clipped():
    training_bins, new_bins = bin_tables(
        np.array([[700], [703], [955]]), np.array([[0], [701.6], [1e300]])
    )
    assert training_bins.ravel().tolist() == [0, 3, 255]
    assert new_bins.ravel().tolist() == [0, 2, 255]


@pytest.mark.parametrize(
    "values",
    [
        np.array([0, 1, 256, 257, 1024], np.uint16),
        np.arange(256) * 4,
        np.array([-1e308, -1e-300, 0, 1, np.nextafter(1, 2), 1e308]),
    ],
)
def test_up_to_256_distinct_values_get_distinct_bins(values):
    training_bins, _ = bin_tables(np.repeat(values, 3)[:, None])
    np.testing.assert_array_equal(training_bins.ravel(), np.repeat(range(len(values)), 3))


def test_quantile_bins_are_balanced_despite_a_frequent_value():
    column = np.r_[np.zeros(5000), np.random.default_rng(0).lognormal(0, 9, 2550)]
    training_bins, _ = bin_tables(column[:, None])
    assert np.bincount(training_bins.ravel()).tolist() == [5000] + [10] * 255


def test_bins_keep_order_across_blocks_of_columns():
    random = np.random.default_rng(0)
    table = random.integers(0, random.choice([5, 1025], 2000), (700, 2000)).astype(np.uint16)
    training_bins, new_bins = bin_tables(table, table[:400])
    np.testing.assert_array_equal(new_bins, training_bins[:400])
    sorted_bins = np.take_along_axis(training_bins, table.argsort(axis=0), axis=0).astype(int)
    assert (np.diff(sorted_bins, axis=0) >= 0).all()
    assert set(training_bins.max(axis=0)) == {4, 255}
