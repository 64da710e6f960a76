"""The two ways in which this package compiles its loops. Both divide by zero as NumPy does."""

from numba import njit

#: For code whose result depends on each rounding, as at a threshold.
exact_kernel = njit(cache=True, nogil=True, error_model="numpy")

#: For sums, which only vectorize if they may be reordered. NaN and infinity still propagate.
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
