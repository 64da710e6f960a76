"""Decision trees stored in three flat arrays: building, concatenation and prediction."""

from collections.abc import Sequence
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numba import njit, uint64

from fasbook._utils.arrays import make_read_only_view
from fasbook._utils.parallel import get_thread_count, parallel_map
from fasbook._utils.validation import FasbookError
from fasbook.models.forests.checks import is_array, is_list, validate_state
from fasbook.models.forests.growing import build_tree_arrays
from fasbook.models.forests.prefetch import prefetch

_MAX_FEATURES = 2**23  # a node packs its feature and its threshold into an int32
_TREES_PER_TASK = 16
_TRAVERSAL_BATCH = 1024  # (tree, row) pairs that are traversed together


class Trees(NamedTuple):
    """Trees whose nodes are joined by links.

    A link of 0 or more is a row of ``nodes``, and always lies after its parent. A negative link
    is a leaf: ``~link`` is the class of a pure leaf, or else the number of classes plus a row of
    ``impure_leaves``. Fully grown trees therefore spend no memory on leaves.
    """

    nodes: np.ndarray  # (n, 3) int32: feature << 8 | threshold, link if bin <= threshold, else link
    roots: np.ndarray  # (trees,) int32 links
    impure_leaves: np.ndarray  # (m, classes) float32: class probabilities


class TreeParameters(NamedTuple):
    """Hyperparameters of a forest's trees. The defaults give Breiman's random forest."""

    n_trees: int
    bootstrap: bool = True
    random_thresholds: bool = False
    n_candidates: int | None = None  # features compared at a node; None is sqrt(columns)
    min_leaf: int = 1
    max_depth: int | None = None


def build_trees(
    parameters: TreeParameters,
    bins: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    seed: int,
    n_jobs: int | None,
    candidate_pool: np.ndarray | None = None,
) -> Trees:
    """Build a forest on ``rows`` of (columns, rows) bins. ``labels`` covers all the rows.

    Split candidates are drawn from the column indices in ``candidate_pool``, which may repeat. By
    default it holds each column once.
    """
    if len(bins) > _MAX_FEATURES:
        raise FasbookError(f"X must have at most {_MAX_FEATURES:,} features, not {len(bins):,}.")
    pool = np.arange(len(bins)) if candidate_pool is None else candidate_pool
    arguments = (
        make_read_only_view(bins, np.uint8),
        make_read_only_view(labels, np.uint32),
        make_read_only_view(rows, np.uint32),
        make_read_only_view(pool, np.uint32),
        int(labels.max()) + 1,
        parameters.bootstrap,
        parameters.random_thresholds,
        parameters.n_candidates or isqrt(len(bins)),
        min(parameters.min_leaf, len(rows)),
        min(parameters.max_depth or len(rows), len(rows)),
    )
    # A seed per tree makes the result independent of how threads share the work.
    seeds = np.random.default_rng(seed).integers(2**63, size=parameters.n_trees)

    def build_batch(seeds: np.ndarray) -> Trees:
        nodes, roots, impure_leaves, sizes = build_tree_arrays(arguments, seeds)
        _shift_links(nodes, roots, impure_leaves, sizes)
        return Trees(nodes, roots, impure_leaves)

    threads = get_thread_count(n_jobs)
    n_tasks = min(threads * -(-len(seeds) // (threads * _TREES_PER_TASK)), len(seeds))
    return concatenate_trees(parallel_map(build_batch, np.array_split(seeds, n_tasks), n_jobs))


def concatenate_trees(parts: Sequence[Trees]) -> Trees:
    """Concatenate sets of trees, in order, and adjust their links."""
    joined = Trees(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
    sizes = np.array([[len(array) for array in part] for part in parts], np.int64)
    _shift_links(*joined, sizes)
    return joined


def predict_tree_probabilities(
    trees: Trees, bins: np.ndarray, rows: np.ndarray | None = None
) -> np.ndarray:
    """Return mean class probabilities for ``rows`` (by default all) of (columns, rows) bins."""
    sums = _sum_probabilities(
        make_read_only_view(trees.nodes, np.int32),
        make_read_only_view(trees.roots, np.int32),
        make_read_only_view(trees.impure_leaves, np.float32),
        make_read_only_view(bins, np.uint8),
        make_read_only_view(np.arange(bins.shape[1]) if rows is None else rows, np.uint32),
    )
    return sums / sums.sum(axis=1, keepdims=True)


def check_trees(state: Any, n_features: int, classes: Any) -> None:
    """Raise `FasbookError` if traversing the stored trees could go out of bounds or loop."""
    validate_state(is_array(classes, np.generic, None) and len(classes) > 1, "classes")
    validate_state(is_list(state, 3), "trees")
    nodes, roots, impure_leaves = state
    validate_state(
        is_array(nodes, np.int32, None, 3)
        and is_array(roots, np.int32, None)
        and is_array(impure_leaves, np.float32, None, len(classes))
        and len(roots) > 0,
        "trees",
    )
    features, children = nodes[:, 0] >> 8, nodes[:, 1:]
    validate_state(((features >= 0) & (features < n_features)).all(), "features")
    for links in (roots, children):
        in_range = (links < len(nodes)) & (~links < len(classes) + len(impure_leaves))
        validate_state(in_range.all(), "links")
    is_forward = (children < 0) | (children > np.arange(len(nodes))[:, None])
    validate_state(is_forward.all(), "links")
    validate_state(
        (impure_leaves >= 0).all() and np.allclose(impure_leaves.sum(axis=1), 1, atol=1e-3),
        "leaves",
    )


@njit(cache=True, nogil=True)
def _shift_links(
    nodes: np.ndarray, roots: np.ndarray, impure_leaves: np.ndarray, sizes: np.ndarray
) -> None:
    """Make the links of concatenated parts point into the whole. ``sizes`` has a row per part."""
    last_pure_leaf = -impure_leaves.shape[1]

    def shift_link(link: int, first_node: int, first_impure: int) -> int:
        return link + first_node * (link >= 0) - first_impure * (link < last_pure_leaf)

    first_node = first_root = first_impure = 0
    for part in range(len(sizes)):
        for node in range(first_node, first_node + sizes[part, 0]):
            for side in range(1, 3):
                nodes[node, side] = shift_link(nodes[node, side], first_node, first_impure)
        for root in range(first_root, first_root + sizes[part, 1]):
            roots[root] = shift_link(roots[root], first_node, first_impure)
        first_node += sizes[part, 0]
        first_root += sizes[part, 1]
        first_impure += sizes[part, 2]


@njit(cache=True, nogil=True)
def _sum_probabilities(
    nodes: np.ndarray,
    roots: np.ndarray,
    impure_leaves: np.ndarray,
    bins: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Sum leaf probabilities, advancing a batch of (tree, row) pairs one level at a time.

    A single traversal stalls on a cache miss and a branch misprediction at every node. Batched
    steps are independent and branchless, so the CPU overlaps them.
    """
    n_classes = impure_leaves.shape[1]
    address = np.int64(nodes.ctypes.data)
    sums = np.zeros((len(rows), n_classes))
    links = np.empty(_TRAVERSAL_BATCH, np.int32)
    traversal_rows = np.empty(_TRAVERSAL_BATCH, np.uint32)
    active = np.empty(_TRAVERSAL_BATCH, np.uint32)
    for first_row in range(0, len(rows), _TRAVERSAL_BATCH):
        n_rows = min(_TRAVERSAL_BATCH, len(rows) - first_row)
        for first_tree in range(0, len(roots), _TRAVERSAL_BATCH // n_rows):
            n_trees = min(_TRAVERSAL_BATCH // n_rows, len(roots) - first_tree)
            n_active = 0
            for tree in range(n_trees):
                root = roots[first_tree + tree]
                for i in range(n_rows):
                    traversal = uint64(tree * n_rows + i)
                    links[traversal], traversal_rows[traversal] = root, rows[uint64(first_row + i)]
                    active[uint64(n_active)] = traversal
                    n_active += root >= 0

            while n_active:
                n_traversals, n_active = n_active, 0
                for i in range(n_traversals):
                    traversal = active[i]
                    node = np.uint32(links[traversal])
                    split = nodes[node, 0]
                    goes_right = bins[uint64(split >> 8), traversal_rows[traversal]] > (split & 255)
                    links[traversal] = link = nodes[node, uint64(1 + goes_right)]
                    prefetch(address + max(link, 0) * nodes.strides[0])
                for i in range(n_traversals):
                    active[uint64(n_active)] = traversal = active[i]
                    n_active += links[traversal] >= 0

            for tree in range(n_trees):
                for i in range(n_rows):
                    leaf, row = ~links[uint64(tree * n_rows + i)], uint64(first_row + i)
                    if leaf < n_classes:
                        sums[row, uint64(leaf)] += 1
                    else:
                        for label in range(n_classes):
                            sums[row, label] += impure_leaves[uint64(leaf - n_classes), label]
    return sums
