"""Small covariance matrices, computed on the calling thread.

``np.cov``, ``np.linalg.pinv`` and ``@`` start the BLAS thread pool, whose busy-waiting competes
with the per-image threads. ``einsum`` and LAPACK's plain eigensolver do not.
"""

import numpy as np
from scipy import linalg


def compute_covariance(rows: np.ndarray, ddof: int) -> np.ndarray:
    """Return the covariance of the columns, dividing by the number of rows less ``ddof``."""
    centered = np.ascontiguousarray((rows - rows.mean(axis=0)).T)
    return np.einsum("in,jn->ij", centered, centered) / (len(rows) - ddof)


def compute_pseudo_inverse(matrix: np.ndarray) -> np.ndarray:
    """Invert a covariance matrix, with MATLAB's cut-off for directions without variance."""
    eigenvalues, eigenvectors = linalg.eigh(matrix, driver="ev")
    is_nonzero = eigenvalues > len(matrix) * np.finfo(float).eps * eigenvalues.max()
    return np.einsum(
        "ik,jk->ij",
        eigenvectors[:, is_nonzero] / eigenvalues[is_nonzero],
        eigenvectors[:, is_nonzero],
    )


def compute_squared_mahalanobis(offsets: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the squared Mahalanobis length of each row of ``offsets``."""
    weighted = np.einsum("ni,ij->nj", offsets, compute_pseudo_inverse(matrix))
    return np.maximum(np.sum(weighted * offsets, axis=1), 0)
