import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from fasbook._utils.validation import FasbookError
from fasbook.models.forests import DeepForest


@parametrize_with_checks([DeepForest(8, n_forests=1, max_layers=2)])
def test_follows_the_estimator_contract(estimator, check):
    check(estimator)


def make_representations(seed, n=400):
    """Return three tables and labels: the AND of the first two signals. The third is noise."""
    random = np.random.default_rng(seed)
    first, second = random.integers(0, 2, (2, n, 1))
    tables = [
        9 * first + random.integers(0, 3, (n, 4)),
        9 * second + random.normal(size=(n, 6)),
        random.normal(size=(n, 3)),
    ]
    return tables, (first & second).ravel()


def make_cascade(**settings):
    return DeepForest(**{"n_estimators": 15, "n_forests": 2, "random_state": 0} | settings)


def test_layer_combines_representation_with_previous_output():
    (first, second, _), y = make_representations(0)
    new, expected_labels = make_representations(1)
    for table, test_table in zip((first, second), new, strict=False):
        assert make_cascade(max_layers=1).fit(table, y).score(test_table, expected_labels) < 0.85
    assert make_cascade(max_layers=2).fit([first, second], y).score(new[:2], expected_labels) > 0.97


def test_layers_cycle_through_representations():
    (first, second, noise), y = make_representations(0)
    cascade = make_cascade(max_layers=5, patience=5).fit([noise, first, second], y)
    assert cascade.n_layers_ == 5  # a cascade that reaches max_layers keeps every layer
    columns_read = [max((f[0][:, 0] >> 8).max() for f in layer) + 1 for layer in cascade.layers_]
    assert columns_read == [3, 8 + 4, 8 + 6, 8 + 3, 8 + 4]


def test_dropped_layers_affect_only_staged_prediction():
    X, y = make_representations(0)
    new = make_representations(1)[0]
    default, with_dropped = (
        make_cascade(patience=2, keep_dropped=keep).fit(X, y) for keep in (False, True)
    )
    stages = list(with_dropped.staged_predict_proba(new))
    assert len(stages) == len(with_dropped.layer_accuracy_) == default.n_layers_ + 2
    np.testing.assert_array_equal(with_dropped.predict_proba(new), default.predict_proba(new))
    np.testing.assert_array_equal(with_dropped.predict_proba(new), stages[default.n_layers_ - 1])


def test_groups_prevent_leakage_of_duplicate_frames():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 8)
    X, y = random.normal(size=(100, 5))[groups], random.integers(0, 2, 100)[groups]
    assert make_cascade(max_layers=1).fit(X, y).layer_accuracy_[0] > 0.95
    assert make_cascade(max_layers=1).fit(X, y, groups).layer_accuracy_[0] < 0.65


def test_out_of_fold_probabilities_match_best_layer():
    X, y = make_representations(0)
    cascade = make_cascade(patience=2).fit(X[::2], y)
    assert cascade.n_layers_ == cascade.layer_accuracy_.argmax() + 1
    assert (cascade.oof_proba_.argmax(axis=1) == y).mean() == cascade.layer_accuracy_.max() < 1


def test_output_is_independent_of_threads_and_batches():
    X, y = make_representations(0)
    single_threaded, multithreaded = (
        make_cascade(max_layers=3, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 9)
    )
    np.testing.assert_array_equal(single_threaded.oof_proba_, multithreaded.oof_proba_)
    repeated = tuple(np.tile(table, (3, 1)) for table in X)
    np.testing.assert_array_equal(
        multithreaded.predict_proba(repeated), np.tile(single_threaded.predict_proba(X), (3, 1))
    )


def test_list_of_rows_is_treated_as_single_table():
    (table, *_), y = make_representations(0)
    expected = make_cascade(max_layers=2).fit([table], y).predict_proba(table)
    actual = make_cascade(max_layers=2).fit(table.tolist(), y).predict_proba(table.tolist())
    np.testing.assert_array_equal(actual, expected)


def test_default_leaves_are_pure_on_large_training_sets():
    X = np.column_stack(np.unravel_index(np.arange(30_000), (200, 150)))
    y = np.random.default_rng(0).integers(0, 2, len(X))
    cascade = DeepForest(1, n_forests=1, max_layers=1, random_state=0).fit(X, y)
    assert [len(impure_leaves) for *_, impure_leaves in cascade.layers_[0]] == [0, 0]


def test_class_vector_fraction_preserves_accuracy_through_wide_noise():
    def make_tables(seed):
        random = np.random.default_rng(seed)
        y = random.integers(0, 2, 150)
        signal = 9 * y[:, None] + random.integers(0, 3, (150, 4))
        return [signal, random.integers(0, 9, (150, 20_000))], y

    training, test = make_tables(0), make_tables(1)
    default, variant = (
        make_cascade(max_layers=2, class_vector_fraction=fraction).fit(*training)
        for fraction in (None, 0.5)
    )
    assert default.layer_accuracy_[0] == variant.layer_accuracy_[0] == 1
    assert default.class_vector_usage_[0] == variant.class_vector_usage_[0] == 0
    assert default.class_vector_usage_[1] < 0.01 < 0.3 < variant.class_vector_usage_[1]
    assert default.score(*test) < 0.85 < 0.99 < variant.score(*test)


@pytest.mark.parametrize("fraction", [0, 1, "half"])
def test_invalid_class_vector_fraction_raises(fraction):
    with pytest.raises(FasbookError, match="class_vector_fraction"):
        make_cascade(class_vector_fraction=fraction).fit(*make_representations(0))


def test_staged_probabilities_match_independent_tree_traversal():
    def predict_row(forest, row):
        nodes, roots, _ = forest
        labels = []
        for link in roots:
            while link >= 0:
                column, threshold = divmod(nodes[link, 0], 256)
                link = nodes[link, 1 + (row[column] > threshold)]
            labels.append(~link)
        return np.bincount(labels, minlength=2) / len(labels)

    random = np.random.default_rng(0)
    tables = [random.integers(0, 200, (60, width)) for width in (3, 5)]
    y = (tables[0][:, 0] + tables[1][:, 0] > 200).astype(int)
    cascade = make_cascade(n_estimators=3, max_layers=3).fit(tables, y)
    stages = list(cascade.staged_predict_proba(tables))
    assert len(stages) == 3
    previous = np.empty((60, 0))
    for depth, actual in enumerate(stages):
        table = tables[depth % 2]
        rows = np.hstack([np.rint(255 * previous), table - table.min(axis=0)])
        outputs = [[predict_row(forest, row) for row in rows] for forest in cascade.layers_[depth]]
        np.testing.assert_allclose(actual, np.mean(outputs, axis=0))
        previous = np.hstack(outputs)


def test_mismatched_representations_raise():
    X, y = make_representations(0)
    with pytest.raises(FasbookError, match="same images"):
        make_cascade().fit([X[0], X[1][:9]], y)
    cascade = make_cascade(max_layers=1).fit(X, y)
    for invalid in (X[0], [X[0], X[2], X[1]]):
        with pytest.raises(FasbookError, match="same representations"):
            cascade.predict(invalid)
