"""Quality features of a batch of images, as a function and as a scikit-learn transformer."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fasbook._utils.arrays import make_read_only_view
from fasbook._utils.parallel import parallel_map
from fasbook._utils.validation import FasbookError, validate_choice
from fasbook.features.color_spaces import check_images
from fasbook.features.iqa import niqe
from fasbook.features.iqa.picture import NiqeModel, Picture
from fasbook.features.iqa.table import (
    FASS_FEATURES,
    FEATURES,
    get_column_names,
    import_feature_module,
)


def _validate_names(names: str | Iterable[str]) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    if not names:
        raise FasbookError(f"names is empty. Choose from {', '.join(FEATURES)}.")
    for name in names:
        validate_choice("quality feature", name, FEATURES)
        if names.count(name) > 1:
            raise FasbookError(f"names contains {name!r} more than once. Remove the duplicate.")
    return names


def _validate_images(images: ArrayLike, names: list[str], niqe_block: int) -> np.ndarray:
    if isinstance(images, list | tuple) and not images:
        return np.empty((0, 0, 0, 3), np.uint8)
    batch = check_images(images)
    height, width = batch.shape[1:3]
    for name in names:
        feature = FEATURES[name]
        side = max(feature.min_side_length, niqe_block if feature.needs_niqe_model else 0)
        if len(batch) and min(height, width) < side:
            raise FasbookError(
                f"Images of {height} × {width} pixels are too small for {name}. "
                f"Use crops of at least {side} × {side}."
            )
    return batch


def _filter_niqe_dependents(names: list[str]) -> list[str]:
    return [name for name in names if FEATURES[name].needs_niqe_model]


def quality(
    images: ArrayLike,
    names: str | Iterable[str] = FASS_FEATURES,
    *,
    niqe_model: NiqeModel | None = None,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """Compute image-quality features for each image.

    Parameters
    ----------
    images : uint8 RGB array of shape (n, height, width, 3)
    names : str or iterable of str, default: FASS's seven
        Any of ``ALL_FEATURES``, ``"costa_pazo"`` and ``"galbally"``.
    niqe_model : NiqeModel, optional
        Needed by ``"niqe"`` and ``"galbally"``. ``QualityFeatures`` learns one.
    n_jobs : int, default: all cores
        The number of threads, which does not affect the result.

    Returns
    -------
    DataFrame of float64
        One row per image, and columns ``"<feature>.<value>"`` in the order of ``names``.
        An undefined value, as on a constant image, is 0.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> quality(astronaut()[None], ["blurriness", "hlfi"]).columns.tolist()
    ['blurriness.crete', 'blurriness.marziliano', 'hlfi.index']
    """
    names = _validate_names(names)
    if niqe_model is None and (dependents := _filter_niqe_dependents(names)):
        raise FasbookError(
            f"{dependents[0]} requires niqe_model. Fit one on bona fide images with "
            "QualityFeatures(names).fit(images, labels), and call its transform."
        )
    batch = _validate_images(images, names, niqe_model.block if niqe_model else 0)
    measures = [import_feature_module(name).measure for name in names]
    header = [column for name in names for column in get_column_names(name)]
    table = np.empty((len(batch), len(header)))

    def compute_row(row: int) -> None:
        picture = Picture(make_read_only_view(batch[row]), niqe_model)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.concatenate([measure(picture) for measure in measures])
        table[row] = np.where(np.isfinite(values), values, 0)

    # Freeing a block this large raises glibc's mmap threshold, so temporary arrays reuse heap
    # memory. Otherwise each image causes page faults, which serialize the threads.
    np.empty(30 * 2**20, np.uint8)
    parallel_map(compute_row, range(len(batch)), n_jobs)
    return pd.DataFrame(table, columns=header, copy=False)


class QualityFeatures(TransformerMixin, BaseEstimator):
    """``quality`` as a scikit-learn transformer, which learns NIQE's model of pristine images.

    Parameters
    ----------
    names : str or sequence of str, default: ``FASS_FEATURES``
        Feature names, as in :func:`quality`.
    n_jobs : int, default=-1
        Number of threads; -1 is all cores.

    Attributes
    ----------
    niqe_mean_ : array of shape (36,), or None if no feature needs the model
    niqe_covariance_ : array of shape (36, 36), or None
    niqe_block_ : int
        The side of the model's blocks, in pixels.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> QualityFeatures(["niqe", "hlfi"]).fit_transform(astronaut()[None, :128, :128]).shape
    (1, 2)
    """

    def __init__(self, names: str | Iterable[str] = FASS_FEATURES, n_jobs: int | None = -1) -> None:
        self.names = names
        self.n_jobs = n_jobs

    def fit(self, images: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn NIQE's model, if it is needed, from the images with ``y == 1``, or from all."""
        names = _validate_names(self.names)
        batch = _validate_images(images, names, niqe.BLOCK_SIZE)
        model = self._fit_pristine_model(batch, y) if _filter_niqe_dependents(names) else None
        self.niqe_mean_ = model.mean if model else None
        self.niqe_covariance_ = model.covariance if model else None
        self.niqe_block_ = niqe.BLOCK_SIZE
        return self

    def _fit_pristine_model(self, batch: np.ndarray, y: ArrayLike | None) -> NiqeModel:
        labels = np.ones(len(batch)) if y is None else np.asarray(y)
        if labels.shape != (len(batch),):
            raise FasbookError(
                f"y has shape {labels.shape} for {len(batch)} images. Give one label per image."
            )
        bona_fide = np.flatnonzero(labels == 1)
        if not bona_fide.size:
            raise FasbookError("Cannot fit the NIQE model: y contains no bona fide label (y == 1).")
        return niqe.fit_model(
            parallel_map(
                lambda row: niqe.select_sharp_blocks(Picture(batch[row])), bona_fide, self.n_jobs
            )
        )

    @property
    def niqe_model(self) -> NiqeModel | None:
        """The fitted NIQE model, or ``None`` if no feature in ``names`` requires it."""
        check_is_fitted(self)
        if self.niqe_mean_ is None or self.niqe_covariance_ is None:
            return None
        return NiqeModel(self.niqe_mean_, self.niqe_covariance_, self.niqe_block_)

    def transform(self, images: ArrayLike) -> pd.DataFrame:
        """Return the table of ``quality`` for uint8 RGB images of shape (n, height, width, 3)."""
        return quality(images, self.names, niqe_model=self.niqe_model, n_jobs=self.n_jobs)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return the names of the columns."""
        names = _validate_names(self.names)
        return np.array(
            [column for name in names for column in get_column_names(name)], dtype=object
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags
