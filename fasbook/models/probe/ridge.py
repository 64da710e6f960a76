"""A ridge classifier that can be refitted without its training samples."""

from dataclasses import dataclass, replace

import numpy as np

# The penalty per feature, against a mean squared error on standardized features.
_ALPHA = 0.006
_COMPONENT_COUNT = 256


@dataclass(frozen=True)
class RidgeHead:
    """A class-balanced ridge regression onto +1 (bona fide) and -1 (attack).

    Attributes
    ----------
    mean, scale : float32 arrays of shape (d,)
        The standardization. It also divides by sqrt(d), so that a row has a norm of about 1.
    weights : float array of shape (d + 1,)
        The last weight is the intercept.
    components : float16 array of shape (k, d + 1)
    variances : float array of shape (k,)
        The leading eigenvectors and eigenvalues of the training rows' second moments. With
        ``weights``, they determine the training loss of any other weights.
    """

    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    components: np.ndarray
    variances: np.ndarray

    def compute_values(self, features: np.ndarray) -> np.ndarray:
        """Return the decision value of each row of ``features``."""
        # A matrix product would round differently for each batch size.
        return (_standardize(features, self.mean, self.scale) * self.weights).sum(axis=1)

    def get_linear_terms(self) -> tuple[np.ndarray, float]:
        """Return the coefficients and the intercept that apply to unstandardized features."""
        coefficients = self.weights[:-1] / self.scale
        return coefficients, float(self.weights[-1] - (coefficients * self.mean).sum())

    def refit(self, features: np.ndarray, y: np.ndarray, weight: float) -> RidgeHead:
        """Return the head that minimizes the training loss plus ``weight`` times the new loss."""
        from threadpoolctl import threadpool_limits

        root_weights = np.sqrt(weight * _compute_sample_weights(y))
        rows = root_weights[:, None] * _standardize(features, self.mean, self.scale)
        rows = np.vstack([rows, np.sqrt(self.variances)[:, None] * self.components])
        residuals = root_weights * (2 * y - 1 - self.compute_values(features))
        residuals = np.r_[residuals, np.zeros(len(self.variances))]
        with threadpool_limits(1):
            gram = rows @ rows.T
            weights = self.weights + _solve_dual(gram, residuals) @ rows
            components, variances = _compute_components(rows, gram)
        return replace(self, weights=weights, components=components, variances=variances)


def fit_ridge_heads(
    features: np.ndarray, y: np.ndarray, masks: list[np.ndarray]
) -> list[RidgeHead]:
    """Fit a head to each boolean mask of rows. Only the first head can be refitted.

    The heads share one standardization and one Gram matrix.
    """
    from threadpoolctl import threadpool_limits

    heads: list[RidgeHead] = []
    with threadpool_limits(1):  # BLAS rounds differently for each thread count
        sample_weights = _compute_sample_weights(y).astype(np.float32)
        mean = sample_weights @ features
        scale = np.sqrt(sample_weights @ (features - mean) ** 2) + 1e-3
        scale *= np.float32(np.sqrt(len(mean)))
        rows = _standardize(features, mean, scale)
        gram = rows @ rows.T
        for mask in masks:
            roots = np.sqrt(_compute_sample_weights(y[mask])).astype(np.float32)
            weighted_gram = roots[:, None] * gram[np.ix_(mask, mask)] * roots
            dual = np.zeros(len(y), np.float32)
            dual[mask] = roots * _solve_dual(weighted_gram, roots * (2 * y[mask] - 1))
            moments = np.empty((0, len(mean) + 1), np.float16), np.empty(0)
            if not heads:
                moments = _compute_components(roots[:, None] * rows[mask], weighted_gram)
            heads.append(RidgeHead(mean, scale, (dual @ rows).astype(float), *moments))
    return heads


def _compute_sample_weights(y: np.ndarray) -> np.ndarray:
    """Return weights that sum to 1/2 in each class."""
    return 0.5 / np.bincount(y)[y]


def _standardize(features: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.pad((features - mean) / scale, [(0, 0), (0, 1)], constant_values=1)


def _solve_dual(gram: np.ndarray, targets: np.ndarray) -> np.ndarray:
    from scipy.linalg import cho_factor, cho_solve

    regularized = gram + _ALPHA * np.eye(len(gram), dtype=gram.dtype)
    return cho_solve(cho_factor(regularized, overwrite_a=True), targets.astype(gram.dtype))


def _compute_components(rows: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading eigenvectors and eigenvalues of ``rows.T @ rows``."""
    from sklearn.utils.extmath import randomized_svd

    vectors, variances, _ = randomized_svd(gram, _COMPONENT_COUNT, n_iter=2, random_state=0)
    is_kept = variances > _ALPHA / 100
    components = (vectors[:, is_kept] / np.sqrt(variances[is_kept])).T @ rows
    return components.astype(np.float16), variances[is_kept].astype(float)
