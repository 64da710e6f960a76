import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from fasbook._utils.validation import FasbookError
from fasbook.features.texture import lbp
from fasbook.models.forests import RandomForest


@parametrize_with_checks([RandomForest(10), RandomForest(10, splitter="random")])
def test_follows_the_estimator_contract(estimator, check):
    check(estimator)


def make_noisy_counts(seed, n_classes=2):
    random = np.random.default_rng(seed)
    X = random.integers(0, 200, (600, 7))
    return X, (X[:, 0] + X[:, 5] + random.integers(0, 150, 600)) * n_classes // 550


def make_single_tree(**settings):
    return RandomForest(1, max_features=None, bootstrap=False, random_state=0, **settings)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("limits", [{"max_depth": 3}, {"min_samples_leaf": 50}])
@pytest.mark.parametrize("seed", range(3))
def test_deterministic_tree_matches_scikit_learn(seed, limits, n_classes):
    X, y = make_noisy_counts(seed, n_classes)
    X_test = np.random.default_rng(99).integers(-20, 300, (500, 7))
    actual = make_single_tree(**limits).fit(X, y).predict_proba(X_test)
    # scikit-learn's seed only breaks ties between equally good splits.
    oracles = (DecisionTreeClassifier(random_state=tie_seed, **limits) for tie_seed in range(100))
    assert any(np.allclose(actual, tree.fit(X, y).predict_proba(X_test)) for tree in oracles)


@pytest.mark.parametrize("n_classes", [2, 10])
@pytest.mark.parametrize(
    ("splitter", "oracle"),
    [("best", RandomForestClassifier()), ("random", ExtraTreesClassifier(max_features=1))],
)
def test_probabilities_agree_with_scikit_learn(splitter, oracle, n_classes):
    X, y = load_digits(return_X_y=True)
    train, labels, X_test = X[:500], y[:500] % n_classes, X[500:900]
    expected = oracle.set_params(n_estimators=200, random_state=0).fit(train, labels)
    actual = RandomForest(1000, splitter=splitter, random_state=0).fit(train, labels)
    # The mean absolute sampling error of 200 trees is itself up to 0.028.
    assert np.abs(actual.predict_proba(X_test) - expected.predict_proba(X_test)).mean() < 0.035


def test_score_on_floats_of_any_scale_matches_scikit_learn():
    X, y = make_classification(1500, 40, n_informative=8, random_state=0)
    X = np.exp(X)
    oracle = RandomForestClassifier(random_state=0).fit(X[:700], y[:700])
    scaled = X * np.logspace(-100, 100, 40)
    forest = RandomForest(300, random_state=0).fit(scaled[:700], y[:700])
    expected = roc_auc_score(y[700:], oracle.predict_proba(X[700:])[:, 1])
    assert roc_auc_score(y[700:], forest.predict_proba(scaled[700:])[:, 1]) > expected - 0.01


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_forest_depends_on_seed_and_not_on_threads(splitter):
    X, y = make_noisy_counts(0)
    one_thread, three_threads, other_seed = (
        RandomForest(30, splitter=splitter, random_state=seed, n_jobs=n_jobs)
        .fit(X[:300], y[:300])
        .predict_proba(X)
        for seed, n_jobs in [(0, 1), (0, 3), (1, 1)]
    )
    np.testing.assert_array_equal(one_thread, three_threads)
    assert not np.array_equal(one_thread, other_seed)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_split_search_finds_only_nonconstant_column(splitter, n_classes):
    y = np.arange(30) % n_classes
    X = np.zeros((30, 403))
    X[:, 402] = y
    forest = RandomForest(5, splitter=splitter, bootstrap=False).fit(X, y)
    np.testing.assert_array_equal(forest.predict_proba(X), np.eye(n_classes)[y])


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_equal_rows_share_a_leaf(splitter):
    forest = RandomForest(3, splitter=splitter, bootstrap=False).fit([[1, 2]] * 4, list("abbb"))
    np.testing.assert_allclose(forest.predict_proba([[0, 5]]), [[0.25, 0.75]])


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_random_trees_respect_min_samples_leaf():
    # With a class for each row, a leaf's size is its count of nonzero probabilities.
    X = make_noisy_counts(0)[0][:100]
    tree = make_single_tree(splitter="random", min_samples_leaf=7).fit(X, np.arange(100))
    sizes = (tree.predict_proba(X) > 0).sum(axis=1)
    assert 7 <= sizes.min() <= sizes.max() <= 14


def test_output_is_independent_of_dtype_and_layout(tmp_path):
    X, y = make_noisy_counts(0)
    X[:, ::2] *= 5
    np.save(tmp_path / "X.npy", X.astype(np.uint16))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = RandomForest(10, random_state=0).fit(X, y).predict_proba(X)
    for table in (mapped, X.astype(np.float32), np.asfortranarray(X), X.tolist()):
        actual = RandomForest(10, random_state=0).fit(table, y).predict_proba(table)
        np.testing.assert_array_equal(actual, expected)


def test_output_is_independent_of_batch_size():
    X, y = make_noisy_counts(0)
    forest = RandomForest(70, min_samples_leaf=5, n_jobs=1).fit(X, y)
    single_rows = np.concatenate([forest.predict_proba(row[None]) for row in X[:50]])
    batched = forest.predict_proba(np.tile(X[:50], (50, 1)))
    np.testing.assert_array_equal(batched, np.tile(single_rows, (50, 1)))


@pytest.mark.parametrize(
    "settings",
    [
        {"n_estimators": 0},
        {"splitter": "gini"},
        {"max_features": 1.5},
        {"max_features": 0},
        {"min_samples_leaf": 0.5},
        {"max_depth": 0},
    ],
)
def test_invalid_parameter_error_names_parameter(settings):
    with pytest.raises(FasbookError, match=next(iter(settings))):
        RandomForest(**settings).fit([[0], [1]], [0, 1])


def test_single_class_raises():
    with pytest.raises(FasbookError, match="only one class"):
        RandomForest().fit([[0], [1]], [1, 1])


def test_probabilities_on_real_lbp_counts_agree_with_scikit_learn(shared_directory):
    def load_split(split):
        images, y = [], []
        for label, kind in enumerate(["imposter", "client"]):
            directory = shared_directory / "data" / "nuaa"
            for name in (directory / f"{kind}_{split}_raw.txt").read_text().split()[::2]:
                with Image.open(directory / f"{kind.title()}Raw" / name) as frame:
                    images.append(frame.resize((128, 128), box=(160, 80, 480, 400)))
                y.append(label)
        return lbp(np.array(images), 8, 1, "ycbcr"), y

    (X, y), (X_test, _) = load_split("train"), load_split("test")
    actual, expected = (
        forest(500, random_state=0).fit(X, y).predict_proba(X_test)
        for forest in (RandomForest, RandomForestClassifier)
    )
    # Two seeds of either forest differ by about 0.023 here.
    assert np.abs(actual - expected).mean() < 0.03
