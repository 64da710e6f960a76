"""Quantization of features to uint8 bins, stored in column-major order for tree building.

An integer column with a range of at most 255, as nearly all LBP counts have, is stored losslessly
as an offset from its minimum. Any other column is binned at 255 of its quantiles.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import njit

from fasbook._utils.arrays import make_read_only_view
from fasbook._utils.cache import release_pages
from fasbook._utils.parallel import parallel_map
from fasbook.models.forests.checks import is_array, is_list, validate_state

BATCH_ROWS = 1024
"""Rows that are binned at a time for prediction, which bounds its memory."""

_MAX_BIN = 255
_MAX_RESIDENT_BYTES = 2**29  # read from a memory map between calls of release_pages


class Binning(NamedTuple):
    """How each column of a table maps to bins."""

    offsets: np.ndarray  # (columns,) float64: the value of bin 0, unused for quantile columns
    quantile_columns: np.ndarray  # (q,) int64: column indices, ascending
    edges: np.ndarray  # (q, 255) float64: each bin's largest value, padded with infinity


def fit_binning(table: np.ndarray, bins: np.ndarray, n_jobs: int | None) -> Binning:
    """Choose bins for a (rows, columns) table, and fill ``bins`` (columns, rows) with them."""

    def fit_block(columns: slice) -> Binning:
        block = _read_block(table, columns)
        offsets = block.min(axis=0).astype(np.float64)
        needs_quantiles = block.max(axis=0) > offsets + _MAX_BIN
        if block.dtype.kind == "f":
            needs_quantiles |= (block != np.rint(block)).any(axis=0)
        quantile_columns = np.flatnonzero(needs_quantiles)
        sorted_values = block.T[quantile_columns].astype(np.float64, order="C")
        sorted_values.sort()
        edges = _compute_quantile_edges(sorted_values)
        _write_bins(bins[columns], block, Binning(offsets, quantile_columns, edges))
        return Binning(offsets, quantile_columns + columns.start, edges)

    blocks, columns = [], _split_columns(table)
    step = max(1, _MAX_RESIDENT_BYTES // table[:, columns[0]].nbytes)
    for start in range(0, len(columns), step):
        blocks += parallel_map(fit_block, columns[start : start + step], n_jobs)
        release_pages(table)
    return Binning(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))


def apply_binning(
    binning: Binning, table: np.ndarray, bins: np.ndarray, n_jobs: int | None
) -> None:
    """Fill ``bins`` (columns, rows) with the bins of a new (rows, columns) table."""
    offsets, quantile_columns, edges = binning

    def apply_block(columns: slice) -> None:
        selection = slice(*np.searchsorted(quantile_columns, [columns.start, columns.stop]))
        part = Binning(
            offsets[columns], quantile_columns[selection] - columns.start, edges[selection]
        )
        _write_bins(bins[columns], _read_block(table, columns), part)

    parallel_map(apply_block, _split_columns(table), n_jobs)


def check_binning(state: Any) -> int:
    """Check a stored binning and return its number of columns."""
    validate_state(is_list(state, 3), "bins")
    offsets, quantile_columns, edges = state
    validate_state(
        is_array(offsets, np.float64, None)
        and is_array(quantile_columns, np.int64, None)
        and is_array(edges, np.float64, len(quantile_columns), _MAX_BIN)
        and np.isfinite(offsets).all()
        and ((quantile_columns >= 0) & (quantile_columns < len(offsets))).all()
        and (np.diff(quantile_columns) > 0).all(),
        "bins",
    )
    return len(offsets)


def _split_columns(table: np.ndarray) -> list[slice]:
    """Return column slices that fit the CPU cache, so a memory map is never copied whole."""
    width = max(256, 2**19 // len(table))
    return [slice(start, start + width) for start in range(0, table.shape[1], width)]


def _read_block(table: np.ndarray, columns: slice) -> np.ndarray:
    dtype = np.uint16 if np.can_cast(table.dtype, np.uint16) else np.float64
    return make_read_only_view(table[:, columns], dtype)


def _write_bins(bins: np.ndarray, block: np.ndarray, binning: Binning) -> None:
    by_row = _bin_rows(block, *map(make_read_only_view, binning))
    cv2.transpose(by_row, bins)  # several times as fast as NumPy on bytes


@njit(cache=True, nogil=True)
def _compute_quantile_edges(sorted_values: np.ndarray) -> np.ndarray:
    """Return bin edges midway between the distinct values of each row: all, or 255 quantiles."""
    n_columns, n_values = sorted_values.shape
    edges = np.full((n_columns, _MAX_BIN), np.inf)
    for column in range(n_columns):
        remaining_gaps = 0
        for i in range(1, n_values):
            remaining_gaps += sorted_values[column, i - 1] < sorted_values[column, i]
        n_edges = bin_start = 0
        for i in range(1, n_values):
            below, above = sorted_values[column, i - 1], sorted_values[column, i]
            if below == above or n_edges == _MAX_BIN:
                continue
            remaining_edges = _MAX_BIN - n_edges
            bin_is_full = (i - bin_start) * (remaining_edges + 1) >= n_values - bin_start
            if bin_is_full or remaining_gaps <= remaining_edges:
                middle = below / 2 + above / 2
                edges[column, n_edges] = middle if middle < above else below
                n_edges += 1
                bin_start = i
            remaining_gaps -= 1
    return edges


@njit(cache=True, nogil=True)
def _bin_rows(
    block: np.ndarray, offsets: np.ndarray, quantile_columns: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    n_rows, n_columns = block.shape
    bins = np.empty((n_rows, n_columns), np.uint8)
    for row in range(n_rows):
        for column in range(n_columns):
            shifted = block[row, column] - offsets[column] + 0.5
            shifted = shifted if shifted > 0 else 0.0
            bins[row, column] = np.int32(shifted if shifted < _MAX_BIN else _MAX_BIN)
    for i in range(len(quantile_columns)):
        column = quantile_columns[i]
        for row in range(n_rows):
            value, index = block[row, column], 0
            for level in range(8):  # a binary search without branches
                step = 128 >> level
                index += step * (value > edges[i, np.uint64(index + step - 1)])
            bins[row, column] = index
    return bins
