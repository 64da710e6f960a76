"""Cross-validated quality features of an experiment's training data, and their ACER curve."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from fasbook._utils.parallel import parallel_map
from fasbook.data.faces import FaceCrops
from fasbook.data.folds import make_subject_splits
from fasbook.evaluation.metrics import evaluate
from fasbook.evaluation.selection import Splits, predict_out_of_fold
from fasbook.experiments.experiment import Experiment
from fasbook.features import QualityFeatures
from fasbook.features.iqa.table import FEATURES
from fasbook.models.estimators import fit_estimator
from fasbook.models.quality import compute_cached_quality


class FoldFeatures(NamedTuple):
    """Quality features prepared for cross-validation.

    Attributes
    ----------
    faces : FaceCrops
    splits : list of (train indices, test indices)
    tables : list of DataFrame of shape (crops, columns)
        One per split. They differ only in the columns that depend on the NIQE model.
    """

    faces: FaceCrops
    splits: Splits
    tables: list[pd.DataFrame]


def compute_fold_features(experiment: Experiment, names: Sequence[str]) -> FoldFeatures:
    """Split the non-test crops into folds and compute their features, with NIQE fitted per fold.

    Parameters
    ----------
    experiment : Experiment
        Folds separate its subjects and, where possible, its cameras or recordings.
    names : sequence of str
        Quality features, such as ``ALL_FEATURES``.

    Returns
    -------
    FoldFeatures
    """
    crop = experiment.get_crop_config("quality-svm")
    faces = experiment.faces("train+dev", crop)
    splits = make_subject_splits(faces.labels, faces.groups, experiment.settings.seed)
    table = pd.DataFrame(0.0, range(len(faces)), QualityFeatures(names).get_feature_names_out())
    fitted_names = [name for name in names if FEATURES[name].needs_niqe_model]
    crop_splits = faces.files["split"].to_numpy()[faces.file_indices]
    # One call per split shares its cache entries with QualityClassifier.
    for split in set(crop_splits):
        rows = crop_splits == split
        images = experiment.faces(split, crop).images
        for features in (QualityFeatures([name]) for name in names if name not in fitted_names):
            values = compute_cached_quality(features, images)
            table.loc[rows, features.get_feature_names_out()] = values

    tables = [table.copy() for _ in splits]
    for (train, _), fold_table in zip(splits, tables, strict=True) if fitted_names else ():
        is_training_bona_fide = faces.labels * np.isin(np.arange(len(faces)), train)
        features = fit_estimator(QualityFeatures(fitted_names), faces.images, is_training_bona_fide)
        values = compute_cached_quality(features, faces.images)
        fold_table[features.get_feature_names_out()] = values
    return FoldFeatures(faces, splits, tables)


def compute_acer_curve(
    classifier: BaseEstimator, folds: FoldFeatures, order: Sequence[str], resamples: int = 1000
) -> pd.DataFrame:
    """Cross-validate a classifier on the first feature of ``order``, the first two, and so on.

    Parameters
    ----------
    classifier : estimator with ``decision_function``
        A file is accepted if the mean decision value of its crops is at least 0.
    folds : FoldFeatures
    order : sequence of str
    resamples : int
        Bootstrap resamples of the subjects. 0 skips the intervals.

    Returns
    -------
    DataFrame indexed by the number of features, from 1
        ``feature`` is the one added; ``value, low, high`` are the ACER in percent and its 95%
        interval.
    """
    faces, splits, tables = folds
    column_features = tables[0].columns.str.split(".").str[0]

    def compute_acer(count: int) -> pd.Series:
        selected = [table.loc[:, column_features.isin(order[:count])] for table in tables]
        values = predict_out_of_fold(classifier, selected, faces.labels, splits)
        return evaluate(faces.aggregate_scores_by_file(values), 0, resamples=resamples).loc["acer"]

    counts = pd.RangeIndex(1, len(order) + 1, name="features")
    return pd.DataFrame(parallel_map(compute_acer, counts), counts).assign(feature=list(order))
