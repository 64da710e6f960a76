"""The MTCNN cascade (Zhang et al., 2016), with the same arithmetic as facenet-pytorch's."""

from functools import lru_cache

import cv2
import numpy as np

from fasbook.data.mtcnn_networks import load_network

MIN_FACE_SIZE = 24  # pixels
PYRAMID_FACTOR = 0.6
_WINDOW_SIZE = 12  # P-Net's receptive field; its stride is 2
# A candidate is a row: left, top, right, bottom (from 1), confidence, and four edge offsets.
_NO_CANDIDATES = np.empty((0, 9), np.float32)


def detect_boxes(
    image: np.ndarray, max_levels: int = 32, max_candidates: int = 2**20, max_iou: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the face boxes (n, 4) and their confidences (n,) in a uint8 RGB image.

    With the defaults, the result is facenet-pytorch's for `MIN_FACE_SIZE` and `PYRAMID_FACTOR`.
    The other values bound the time: ``max_levels`` truncates the pyramid to
    small faces, R-Net gets the best ``max_candidates``, and O-Net gets a third as many after
    non-maximum suppression at ``max_iou``.
    """
    integral = np.ascontiguousarray(cv2.integral(image).transpose(2, 0, 1))
    candidates = _propose_candidates(integral, max_levels)[:max_candidates]
    candidates = _refine_candidates("rnet", 24, integral, _apply_offsets(candidates, 0))
    candidates = _apply_offsets(_suppress_overlaps(candidates, 0.7), 1)
    candidates = _suppress_overlaps(candidates, max_iou)[: max_candidates // 3]
    candidates = _apply_offsets(_refine_candidates("onet", 48, integral, candidates), 1)
    boxes, confidences = candidates[:, :4].astype(float), candidates[:, 4].astype(float)
    kept = select_distinct_boxes(boxes, np.argsort(confidences, kind="stable")[::-1])
    return boxes[kept], confidences[kept]


def select_distinct_boxes(boxes: np.ndarray, order: np.ndarray) -> list[int]:
    """Filter the indices ``order``: drop a box that shares 70% of the smaller area with a prior."""
    if len(order) < 2:
        return order.tolist()
    starts, ends = boxes[:, :2], boxes[:, 2:] + 1
    overlaps = np.minimum(ends[:, None], ends) - np.maximum(starts[:, None], starts)
    areas = (ends - starts).prod(axis=1)
    is_duplicate = overlaps.clip(0).prod(axis=2) > 0.7 * np.minimum(areas[:, None], areas)
    kept: list[int] = []
    for index in order:
        if not is_duplicate[index, kept].any():
            kept.append(index)
    return kept


def _propose_candidates(integral: np.ndarray, max_levels: int) -> np.ndarray:
    """Run P-Net on each level of an image pyramid."""
    height, width = integral.shape[1] - 1, integral.shape[2] - 1
    levels = [_NO_CANDIDATES]
    scale = _WINDOW_SIZE / MIN_FACE_SIZE
    while min(height, width) * scale >= _WINDOW_SIZE and len(levels) <= max_levels:
        level = _average_pool(integral, int(height * scale + 1), int(width * scale + 1))
        (confidences,), (offsets,) = _run_network("pnet", level[None])
        rows, columns = np.nonzero(confidences >= 0.6)
        candidates = np.empty((len(rows), 9), np.float32)
        candidates[:, 0], candidates[:, 1] = 2 * columns + 1, 2 * rows + 1
        candidates[:, 2:4] = candidates[:, :2] + _WINDOW_SIZE - 1
        candidates[:, :4] = np.floor(candidates[:, :4] / scale)
        candidates[:, 4], candidates[:, 5:] = (
            confidences[rows, columns],
            offsets[:, rows, columns].T,
        )
        levels.append(_suppress_overlaps(candidates, 0.5))
        scale *= PYRAMID_FACTOR
    return _suppress_overlaps(np.concatenate(levels), 0.7)


def _refine_candidates(name: str, size: int, integral: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Make ``boxes`` square, and return those that the network ``name`` classifies as faces."""
    if not len(boxes):
        return _NO_CANDIDATES
    sides = boxes[:, 2:4] - boxes[:, :2]
    longer_sides = sides.max(axis=1, keepdims=True)
    corners = boxes[:, :2] + sides / 2 - longer_sides / 2
    boxes = np.hstack([corners, corners + longer_sides])
    limits = (integral.shape[2] - 1, integral.shape[1] - 1) * 2
    edges = (boxes.astype(int) - (1, 1, 0, 0)).clip(0, limits)
    is_inside = (edges[:, 2:] > edges[:, :2]).all(axis=1)
    if not is_inside.any():
        return _NO_CANDIDATES
    patches = [
        _average_pool(integral[:, top : bottom + 1, left : right + 1], size, size)
        for left, top, right, bottom in edges[is_inside].tolist()
    ]
    confidences, offsets = _run_network(name, np.stack(patches))
    candidates = np.column_stack([boxes[is_inside], confidences[:, 0, 0], offsets[..., 0, 0]])
    return candidates[candidates[:, 4] > 0.7]


def _run_network(name: str, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the face probabilities and the edge offsets, as fractions of a side."""
    (outputs,) = load_network(name).run(None, {"x0": (pixels - 127.5) / 128})
    return 1 / (1 + np.exp(outputs[:, 0] - outputs[:, 1])), outputs[:, 2:]


def _apply_offsets(candidates: np.ndarray, side_increment: int) -> np.ndarray:
    sides = candidates[:, 2:4] - candidates[:, :2] + side_increment
    boxes = candidates[:, :4] + candidates[:, 5:] * np.hstack([sides, sides])
    return np.hstack([boxes, candidates[:, 4:5]])


def _suppress_overlaps(candidates: np.ndarray, max_iou: float) -> np.ndarray:
    """Apply non-maximum suppression, and sort by decreasing confidence."""
    if len(candidates) < 2:
        return candidates
    rectangles = np.hstack([candidates[:, :2], candidates[:, 2:4] - candidates[:, :2]])
    kept = cv2.dnn.NMSBoxes(rectangles.tolist(), candidates[:, 4].tolist(), 0, max_iou)
    return candidates[np.asarray(kept, dtype=int)]


def _average_pool(integral: np.ndarray, height: int, width: int) -> np.ndarray:
    """Compute torch's ``adaptive_avg_pool2d`` from an integral image (3, rows, columns)."""
    top, bottom, heights = _get_cell_edges(integral.shape[1] - 1, height)
    left, right, widths = _get_cell_edges(integral.shape[2] - 1, width)
    row_sums = integral.take(bottom, 1) - integral.take(top, 1)
    sums = row_sums.take(right, 2) - row_sums.take(left, 2)
    return sums.astype(np.float32) / (heights[:, None] * widths)


@lru_cache(4096)
def _get_cell_edges(length: int, cell_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    edges = np.arange(cell_count + 1) * length
    starts, ends = edges[:-1] // cell_count, -(-edges[1:] // cell_count)
    return starts, ends, (ends - starts).astype(np.float32)
