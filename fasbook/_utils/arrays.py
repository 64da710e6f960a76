"""Array conversion for the numba kernels."""

from typing import Any

import numpy as np


def make_read_only_view(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Return a contiguous read-only view, so that all inputs share one kernel specialization."""
    view = np.require(array, dtype, ["C", "ALIGNED", "ENSUREARRAY"]).view()
    view.flags.writeable = False
    return view
