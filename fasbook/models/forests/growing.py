"""Kernels that grow decision trees on binned features.

They share a file because numba invalidates its cache only when a kernel's own file changes. Indices
are unsigned in the inner loops, which skips numba's negative-index check.
"""

from typing import Any

import numpy as np
from numba import njit

from fasbook.models.forests.prefetch import prefetch

_BINS = 256
_LANES = 4  # features per histogram pass; interleaving hides the store-to-load latency
_LOW_32_BITS = 2**32 - 1

# Casts for the kernels, whose integers follow numba's rules and not those that mypy knows.
int64: Any = np.int64
uint64: Any = np.uint64

_jit = njit(error_model="numpy")  # no checks for division by zero


@_jit
def _draw_integer(state: np.ndarray, limit: int) -> int:
    """Draw from ``range(limit)`` with SplitMix64. Each tree has its own state."""
    state[0] += uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
    return int64((bits >> uint64(32)) * uint64(limit) >> uint64(32))


@_jit
def _draw_features(features: np.ndarray, start: int, stop: int, state: np.ndarray) -> None:
    """Shuffle into ``features[start:stop]`` features that this node has not drawn yet."""
    for i in range(start, min(stop, len(features))):
        other = i + _draw_integer(state, len(features) - i)
        features[i], features[other] = features[other], features[i]


@_jit
def _find_binary_split(
    bins: np.ndarray,
    sample_indices: np.ndarray,
    packed_weights: np.ndarray,
    class_weights: np.ndarray,
    features: np.ndarray,
    n_candidates: int,
    min_leaf: int,
    state: np.ndarray,
    histograms: np.ndarray,
    prefetch_rows: np.ndarray,
) -> tuple[int, int]:
    """Return the best two-class Gini split as (feature, threshold); feature is -1 if none exists.

    ``packed_weights`` holds a row's weight in the low 32 bits, and again in the high bits if its
    label is 1, so that one addition accumulates both.
    """
    weight, positive = class_weights[0] + class_weights[1], class_weights[1]
    n_features, n_rows = len(features), bins.shape[1]
    address = int64(bins.ctypes.data)
    # A wide table exceeds the CPU cache: prefetch one row per 32-row block that the node reads.
    n_prefetch_rows, block = 0, -1
    for row in sample_indices:
        prefetch_rows[n_prefetch_rows] = row
        n_prefetch_rows += row >> 5 != block
        block = row >> 5

    best_gain, best_feature, best_threshold = -1.0, -1, 0
    _draw_features(features, 0, _LANES, state)
    for first in range(0, n_features, _LANES):
        if first >= n_candidates and best_feature >= 0:
            break
        _draw_features(features, first + _LANES, first + 2 * _LANES, state)
        for next_index in range(first + _LANES, min(first + 2 * _LANES, n_features)):
            column = address + int64(features[next_index]) * n_rows
            for i in range(n_prefetch_rows):
                prefetch(column + prefetch_rows[i])

        last = n_features - 1
        a, b = features[first], features[min(first + 1, last)]
        c, d = features[min(first + 2, last)], features[min(first + 3, last)]
        for row in sample_indices:
            packed_weight = packed_weights[row]
            histograms[uint64(bins[a, row])] += packed_weight
            histograms[uint64(bins[b, row]) + uint64(_BINS)] += packed_weight
            histograms[uint64(bins[c, row]) + uint64(2 * _BINS)] += packed_weight
            histograms[uint64(bins[d, row]) + uint64(3 * _BINS)] += packed_weight

        for lane in range(_LANES):
            draw_index = first + lane
            is_candidate = draw_index <= last and (draw_index < n_candidates or best_feature < 0)
            cumulative = 0
            for slot in range(uint64(lane * _BINS), uint64((lane + 1) * _BINS)):
                cumulative += histograms[slot]
                histograms[slot] = 0
                left = cumulative & _LOW_32_BITS
                if left == weight:
                    break
                # The fall in Gini impurity is proportional to excess ** 2 / sizes.
                excess = float((cumulative >> 32) * weight - positive * left)
                sizes = float(left * (weight - left))
                is_better = excess * excess > best_gain * sizes
                if is_better and is_candidate and min(left, weight - left) >= min_leaf:
                    # The margin keeps rounding from preferring an equal split in later bins.
                    best_gain = excess * excess / sizes * (1 + 1e-12)
                    best_feature, best_threshold = int64(features[draw_index]), int64(slot) % _BINS
    return best_feature, best_threshold


@_jit
def _find_random_binary_split(
    bins: np.ndarray,
    sample_indices: np.ndarray,
    packed_weights: np.ndarray,
    class_weights: np.ndarray,
    features: np.ndarray,
    n_candidates: int,
    min_leaf: int,
    state: np.ndarray,
    histogram: np.ndarray,
) -> tuple[int, int]:
    """Return the best two-class Gini split over one random threshold per feature."""
    weight, positive = class_weights[0] + class_weights[1], class_weights[1]
    best_score, best_feature, best_threshold = -1.0, -1, 0
    for draw_index in range(len(features)):
        if draw_index >= n_candidates and best_feature >= 0:
            break
        _draw_features(features, draw_index, draw_index + 1, state)
        feature = features[draw_index]
        lowest, highest = _BINS, 0
        for row in sample_indices:
            value = int64(bins[feature, row])
            lowest, highest = min(lowest, value), max(highest, value)
            histogram[uint64(value)] += packed_weights[row]
        # The thresholds in range(start, stop) leave enough rows on both sides.
        start, stop = lowest, highest
        left, right = histogram[uint64(start)], histogram[uint64(stop)]
        while left & _LOW_32_BITS < min_leaf:
            start += 1
            left += histogram[uint64(start)]
        while right & _LOW_32_BITS < min_leaf:
            stop -= 1
            right += histogram[uint64(stop)]
        if start < stop:
            threshold = start + _draw_integer(state, stop - start)
            for slot in range(uint64(start + 1), uint64(threshold + 1)):
                left += histogram[slot]
            n_left, ones = left & _LOW_32_BITS, left >> 32
            n_right, right_ones = weight - n_left, positive - ones
            score = (ones**2 + (n_left - ones) ** 2) / n_left
            score += (right_ones**2 + (n_right - right_ones) ** 2) / n_right
            if score > best_score:
                best_score, best_feature, best_threshold = score, int64(feature), threshold
        for slot in range(uint64(lowest), uint64(highest + 1)):
            histogram[slot] = 0
    return best_feature, best_threshold


@_jit
def _find_multiclass_split(
    bins: np.ndarray,
    sample_indices: np.ndarray,
    packed_weights: np.ndarray,
    labels: np.ndarray,
    class_weights: np.ndarray,
    features: np.ndarray,
    n_candidates: int,
    min_leaf: int,
    random_thresholds: bool,
    state: np.ndarray,
    histograms: np.ndarray,
) -> tuple[int, int]:
    """Return the best Gini split, over all thresholds or one random threshold per feature.

    ``histograms`` holds the weight of each bin, then of each class on the left, then of each
    class in each bin.
    """
    n_classes = len(class_weights)
    by_bin = _BINS + n_classes
    weight = 0
    for total in class_weights:
        weight += total
    best_score, best_feature, best_threshold = -1.0, -1, 0
    for draw_index in range(len(features)):
        if draw_index >= n_candidates and best_feature >= 0:
            break
        _draw_features(features, draw_index, draw_index + 1, state)
        feature = features[draw_index]
        lowest, highest = _BINS, 0
        for row in sample_indices:
            value = int64(bins[feature, row])
            lowest, highest = min(lowest, value), max(highest, value)
        if lowest == highest:
            continue
        if random_thresholds and n_candidates == 1 and min_leaf == 1:  # no histogram is needed
            return int64(feature), lowest + _draw_integer(state, highest - lowest)

        for row in sample_indices:
            value, row_weight = int64(bins[feature, row]), packed_weights[row] & _LOW_32_BITS
            histograms[uint64(value)] += row_weight
            histograms[uint64(by_bin + value * n_classes + labels[row])] += row_weight
        # The thresholds in range(start, stop) leave enough rows on both sides.
        start, stop, left = highest, lowest, 0
        for value in range(lowest, highest):
            left += histograms[value]
            if min(left, weight - left) >= min_leaf:
                start, stop = min(start, value), value + 1
        if random_thresholds and start < stop:
            start += _draw_integer(state, stop - start)
            stop = start + 1

        left = 0
        for value in range(lowest, highest + 1):
            left += histograms[value]
            histograms[value] = 0
            left_squares = right_squares = 0
            for label in range(n_classes):
                slot = uint64(by_bin + value * n_classes + label)
                count = histograms[_BINS + label] + histograms[slot]
                histograms[_BINS + label], histograms[slot] = count, 0
                left_squares += count * count
                right_squares += (class_weights[label] - count) * (class_weights[label] - count)
            if start <= value < stop:
                score = left_squares / left + right_squares / (weight - left)
                if score > best_score:
                    best_score, best_feature, best_threshold = score, int64(feature), value
        for label in range(n_classes):
            histograms[_BINS + label] = 0
    return best_feature, best_threshold


@_jit
def _partition_samples(
    column: np.ndarray, sample_indices: np.ndarray, threshold: int, buffer: np.ndarray
) -> tuple[int, int]:
    """Move the left child's rows to the front. Return their number and the right's lowest bin.

    Both sides stay in ascending order, so that later nodes read each column front to back.
    """
    n_left = n_right = 0
    lowest_right = _BINS
    for i in range(len(sample_indices)):
        row = sample_indices[i]
        value = int64(column[row])
        sample_indices[uint64(n_left)] = buffer[uint64(n_right)] = row
        goes_right = int64(value > threshold)
        n_left += 1 - goes_right
        n_right += goes_right
        lowest_right = min(lowest_right, value + (1 - goes_right) * _BINS)
    for i in range(n_right):
        sample_indices[uint64(n_left + i)] = buffer[i]
    return n_left, lowest_right


@njit(cache=True, nogil=True, error_model="numpy")
def build_tree_arrays(
    arguments: tuple, seeds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Grow a tree for each seed. Return their arrays end to end, and each tree's three lengths.

    A small tree takes so little time that threads would contend for the GIL between trees.
    """
    trees = [_build_tree(*arguments, seed) for seed in seeds]  # type: ignore[call-arg]
    sizes = np.ones((len(seeds), 3), np.int64)
    n_nodes = n_impure = 0
    for i, tree in enumerate(trees):
        sizes[i, 0], sizes[i, 2] = len(tree[0]), len(tree[2])
        n_nodes, n_impure = n_nodes + len(tree[0]), n_impure + len(tree[2])
    nodes, roots = np.empty((n_nodes, 3), np.int32), np.empty(len(seeds), np.int32)
    impure_leaves = np.empty((n_impure, trees[0][2].shape[1]), np.float32)
    n_nodes = n_impure = 0
    for i, tree in enumerate(trees):
        roots[i] = tree[1]
        n_nodes = _append_rows(nodes, n_nodes, tree[0])
        n_impure = _append_rows(impure_leaves, n_impure, tree[2])
    return nodes, roots, impure_leaves, sizes


@_jit
def _append_rows(table: np.ndarray, offset: int, rows: np.ndarray) -> int:
    """Copy ``rows`` to ``table[offset:]``. Assigning to a slice takes seconds to compile."""
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            table[offset + row, column] = rows[row, column]
    return offset + len(rows)


@_jit
def _build_tree(
    bins: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    candidate_pool: np.ndarray,
    n_classes: int,
    bootstrap: bool,
    random_thresholds: bool,
    n_candidates: int,
    min_leaf: int,
    max_depth: int,
    seed: int,
) -> tuple[np.ndarray, int, np.ndarray]:
    """Build a tree on ``rows`` of (columns, rows) bins. Return nodes, root and impure leaves."""
    state = np.empty(1, np.uint64)
    state[0] = seed
    packed_weights = np.zeros(len(labels), np.int64)
    for i in range(len(rows)):
        row = rows[_draw_integer(state, len(rows)) if bootstrap else i]
        packed_weights[row] += 1 + (int64(labels[row] == 1) << 32)
    sample = np.empty(len(rows), np.uint32)
    size = 0
    for row in rows:
        sample[size] = row
        size += packed_weights[row] > 0

    features = candidate_pool.copy()
    histograms = np.zeros(_LANES * _BINS + (_BINS + 1) * n_classes, np.int64)
    buffer = np.empty(size, np.uint32)
    class_weights = np.zeros(n_classes, np.int64)
    nodes = np.empty((size, 3), np.int32)
    impure_leaves = np.empty((size, n_classes), np.float32)
    root = n_nodes = n_impure = 0

    stack = [(0, size, 0, -1, 0)]  # sample start and stop, depth, parent node, child slot
    while stack:
        start, stop, depth, parent, side = stack.pop()
        sample_indices = sample[start:stop]
        weight = _count_classes(sample_indices, packed_weights, labels, class_weights)
        first_label = int64(labels[sample_indices[0]])
        is_pure = class_weights[first_label] == weight

        feature, threshold = -1, 0
        if not is_pure and depth < max_depth and weight >= 2 * min_leaf:
            if n_classes == 2 and not random_thresholds:
                feature, threshold = _find_binary_split(
                    bins, sample_indices, packed_weights, class_weights, features, n_candidates,
                    min_leaf, state, histograms, buffer,
                )  # fmt: skip
            elif n_classes == 2 and n_candidates > 1:
                feature, threshold = _find_random_binary_split(
                    bins, sample_indices, packed_weights, class_weights, features, n_candidates,
                    min_leaf, state, histograms,
                )  # fmt: skip
            else:
                feature, threshold = _find_multiclass_split(
                    bins, sample_indices, packed_weights, labels, class_weights, features,
                    n_candidates, min_leaf, random_thresholds, state, histograms,
                )  # fmt: skip

        if feature >= 0:
            n_left, lowest_right = _partition_samples(
                bins[feature], sample_indices, threshold, buffer
            )
            if not random_thresholds:  # cut midway between the two sides
                threshold = (threshold + lowest_right) // 2
            link = n_nodes
            nodes[link, 0] = feature << 8 | threshold
            n_nodes += 1
            stack.append((start + n_left, stop, depth + 1, link, 2))
            stack.append((start, start + n_left, depth + 1, link, 1))
        elif is_pure:
            link = ~first_label
        else:
            link = ~(n_classes + n_impure)
            for label in range(n_classes):
                impure_leaves[n_impure, label] = class_weights[label] / weight
            n_impure += 1
        if parent < 0:
            root = link
        else:
            nodes[parent, side] = link
    return nodes[:n_nodes].copy(), root, impure_leaves[:n_impure].copy()


@_jit
def _count_classes(
    sample_indices: np.ndarray,
    packed_weights: np.ndarray,
    labels: np.ndarray,
    class_weights: np.ndarray,
) -> int:
    """Put each class's weight in ``class_weights`` and return their sum."""
    packed_weight = 0
    for row in sample_indices:
        packed_weight += packed_weights[row]
    weight = packed_weight & _LOW_32_BITS
    if len(class_weights) == 2:
        class_weights[0], class_weights[1] = weight - (packed_weight >> 32), packed_weight >> 32
        return weight
    class_weights[:] = 0
    for row in sample_indices:
        class_weights[labels[row]] += packed_weights[row] & _LOW_32_BITS
    return weight
