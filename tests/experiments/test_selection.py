import numpy as np
import pytest
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from fasbook.experiments import Experiment, compute_acer_curve, compute_fold_features
from fasbook.features import QualityFeatures
from fasbook.models import SupportVectorMachine, make_settings

NAMES = ["niqe", "blurriness", "hlfi"]


@pytest.fixture(scope="module")
def folds(sample):
    experiment = Experiment(sample, make_settings("smoke"))
    return compute_fold_features(experiment, NAMES)


def test_niqe_is_fitted_on_each_training_fold(folds):
    faces, splits, tables = folds
    for (train, test), table in zip(splits, tables, strict=True):
        features = QualityFeatures(NAMES).fit(faces.images[train], faces.labels[train])
        np.testing.assert_allclose(table.iloc[test], features.transform(faces.images[test]))
    assert not np.allclose(tables[0]["niqe.distance"], tables[-1]["niqe.distance"])


def test_folds_exclude_test_files_and_separate_subjects_and_cameras(folds):
    faces, splits, _ = folds
    assert set(faces.files["split"]) == {"train", "dev"}
    for train, test in splits:
        for column in faces.groups.T:
            assert set(column[train]).isdisjoint(column[test])


def test_acer_curve_matches_scikit_learn(folds):
    faces, splits, tables = folds
    order = ["hlfi", "niqe", "blurriness"]
    species = faces.files["attack_type"].to_numpy()[faces.file_indices]
    expected = []
    for count in (1, 2, 3):
        predictions = np.full(len(faces), -1)
        for (train, test), table in zip(splits, tables, strict=True):
            X = table.filter(regex="|".join(order[:count])).to_numpy()
            svm = make_pipeline(StandardScaler(), SVC(gamma="auto", class_weight="balanced"))
            predictions[test] = svm.fit(X[train], faces.labels[train]).predict(X[test])
        bpcer = confusion_matrix(faces.labels, predictions, normalize="true")[1, 0]
        apcer = max(predictions[species == s].mean() for s in set(species[faces.labels == 0]))
        expected.append(50 * (apcer + bpcer))

    curve = compute_acer_curve(SupportVectorMachine(), folds, order, resamples=100)
    assert curve["feature"].to_dict() == dict(enumerate(order, start=1))
    assert curve["value"].tolist() == pytest.approx(expected)
    assert len(set(expected)) > 1
    assert (curve["low"] < curve["high"]).all()
