"""Fitting and scoring any estimator of crops, with or without the disk cache.

An estimator needs ``fit(images, y)`` and ``decision_function`` or ``predict_proba``. It receives
``groups``, ``dev`` and ``cache`` only if its method has a parameter of that name. This module does
not import scikit-learn, so that scoring starts quickly.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from fasbook._utils.cache import get_or_compute
from fasbook._utils.hashing import compute_digest
from fasbook._utils.parallel import compute_cached_rows
from fasbook._utils.validation import FasbookError

_BATCH_SIZE = 256


class LabeledImages(NamedTuple):
    """Crops and their labels.

    Attributes
    ----------
    images : uint8 RGB array of shape (n, height, width, 3)
    labels : int array of shape (n,)
        1 for bona fide, 0 for an attack.
    """

    images: np.ndarray
    labels: np.ndarray


class NullCache:
    """Computes an estimator's intermediate results, and stores nothing."""

    def compute_rows(self, function: Callable, images: np.ndarray, *args: Any) -> np.ndarray:
        """Return the feature table ``function(images, *args)``."""
        return np.asarray(function(images, *args))

    def fit_part(
        self, estimator: Any, images: np.ndarray, y: np.ndarray, groups: Any = None, dev: Any = None
    ) -> Any:
        """Return a fitted copy of ``estimator``."""
        options = _select_fit_options(estimator, groups, dev)
        return _fit_in_place(_clone_estimator(estimator), images, y, options, self)

    def score_part(self, estimator: Any, images: np.ndarray) -> np.ndarray:
        """Return the decision values of a fitted ``estimator``."""
        return compute_decision_values(estimator, images)


NULL_CACHE = NullCache()


@dataclass(frozen=True)
class _DiskCache(NullCache):
    """Shares feature tables, fitted parts and decision values between methods and runs."""

    scheduler: str | None = None

    def compute_rows(self, function: Callable, images: np.ndarray, *args: Any) -> np.ndarray:
        return compute_cached_rows(function, images, *args, scheduler=self.scheduler)

    def fit_part(
        self, estimator: Any, images: np.ndarray, y: np.ndarray, groups: Any = None, dev: Any = None
    ) -> Any:
        # The key covers only what `fit` receives, so a part and a standalone model share an entry.
        options = _select_fit_options(estimator, groups, dev)
        arguments = (_clone_estimator(estimator), images, y, options)
        if getattr(estimator, "is_composite", False):  # its parts are stored individually
            return _fit_in_place(*arguments, self)
        return get_or_compute(compute_digest(*arguments), lambda: _fit_in_place(*arguments, self))

    def score_part(self, estimator: Any, images: np.ndarray) -> np.ndarray:
        score = _get_score_function(estimator)
        if len(images) and "cache" in signature(score).parameters:
            return score(images, cache=self)
        key = compute_digest(compute_decision_values, estimator, images)
        return get_or_compute(key, lambda: compute_decision_values(estimator, images))


def fit_estimator(
    estimator: Any,
    images: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray | None = None,
    dev: LabeledImages | None = None,
    *,
    scheduler: str | None = None,
) -> Any:
    """Fit a copy of an estimator, or load it from the cache.

    The cache key covers the data, the parameters and the loaded code of the estimator.

    Parameters
    ----------
    estimator : object
        It is not modified.
    images : uint8 RGB array of shape (n, height, width, 3)
    y : int array of shape (n,)
        1 for bona fide, 0 for an attack.
    groups : array of shape (n,) or (n, 2), optional
        The subject of each crop, and optionally its camera or recording. Only an estimator with
        ``cross_validates = True`` receives the second column.
    dev : LabeledImages, optional
        Development data, for early stopping and other choices.
    scheduler : str, optional
        The address of a Dask scheduler that computes the feature tables.

    Returns
    -------
    object
        The fitted copy.
    """
    return _DiskCache(scheduler).fit_part(estimator, images, y, groups, dev)


def compute_decision_values(estimator: Any, images: np.ndarray) -> np.ndarray:
    """Score crops with a fitted estimator, in batches.

    Parameters
    ----------
    estimator : object
        Without ``decision_function``, its probability of class 1 minus 0.5 is used.
    images : uint8 RGB array of shape (n, height, width, 3)

    Returns
    -------
    float array of shape (n,)
        Uncalibrated values that are higher for bona fide.
    """
    score = _get_score_function(estimator)

    def score_batch(batch: np.ndarray) -> np.ndarray:
        values = np.asarray(score(batch), dtype=float)
        is_shape_valid = values.shape in [(len(batch), *rest) for rest in [(), (1,), (2,)]]
        if not is_shape_valid or not np.isfinite(values).all():
            raise FasbookError(
                f"{type(estimator).__name__} must return one finite value for each of {len(batch)} "
                f"images, but returned shape {values.shape} with "
                f"{np.sum(~np.isfinite(values))} non-finite values."
            )
        values = values.reshape(len(batch), -1)
        if not hasattr(estimator, "decision_function"):
            return values[:, -1] - 0.5
        return values[:, 0] if values.shape[1] == 1 else values[:, 1] - values[:, 0]

    return apply_in_batches(score_batch, images)


def compute_cached_decision_values(
    estimator: Any, images: np.ndarray, *, scheduler: str | None = None
) -> np.ndarray:
    """Return `compute_decision_values` through the cache.

    Parameters
    ----------
    estimator : object
        A fitted estimator.
    images : uint8 RGB array of shape (n, height, width, 3)
    scheduler : str, optional
        The address of a Dask scheduler that computes the feature tables.

    Returns
    -------
    float array of shape (n,)
    """
    return _DiskCache(scheduler).score_part(estimator, images)


def download_weights(estimator: Any) -> None:
    """Download the timm checkpoints in the ``checkpoint_names`` of an estimator and its parts.

    Parameters
    ----------
    estimator : object
        Its constructor parameters are searched recursively. It need not be fitted.
    """
    for part in iterate_parts(estimator):
        for name in getattr(part, "checkpoint_names", ()):
            from fasbook.models.checkpoints import fetch_weights  # slow to import

            fetch_weights(name)


def iterate_parts(value: Any) -> Iterator[Any]:
    """Yield ``value`` and, recursively, its constructor parameters."""
    yield value
    for child in value if isinstance(value, list | tuple) else get_parameters(value).values():
        yield from iterate_parts(child)


def get_parameters(value: Any) -> dict[str, Any]:
    """Return the constructor parameters of a scikit-learn estimator or a dataclass instance."""
    if isinstance(value, type):
        return {}
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    return value.get_params(deep=False) if hasattr(value, "get_params") else {}


def apply_in_batches(function: Callable[[np.ndarray], Any], images: np.ndarray) -> np.ndarray:
    """Apply ``function`` in bounded memory. The last axis of its output indexes the images."""
    batches = (images[start : start + _BATCH_SIZE] for start in range(0, len(images), _BATCH_SIZE))
    return np.hstack([function(batch) for batch in batches] or [np.empty(0)])


def can_score(estimator: Any) -> bool:
    """Return whether ``estimator`` has ``decision_function`` or ``predict_proba``."""
    return hasattr(estimator, "decision_function") or hasattr(estimator, "predict_proba")


def _get_score_function(estimator: Any) -> Callable:
    return getattr(estimator, "decision_function", None) or estimator.predict_proba


def _clone_estimator(estimator: Any) -> Any:
    from sklearn.base import clone

    return clone(estimator, safe=False)


def _select_fit_options(estimator: Any, groups: Any, dev: Any) -> dict[str, Any]:
    if np.ndim(groups) == 2 and not getattr(estimator, "cross_validates", False):
        groups = groups[:, 0]
    options, accepted = {"groups": groups, "dev": dev}, signature(estimator.fit).parameters
    return {name: value for name, value in options.items() if name in accepted}


def _fit_in_place(
    estimator: Any, images: np.ndarray, y: np.ndarray, options: dict[str, Any], cache: NullCache
) -> Any:
    if "cache" in signature(estimator.fit).parameters:
        options = options | {"cache": cache}
    estimator.fit(images, y, **options)
    return estimator
