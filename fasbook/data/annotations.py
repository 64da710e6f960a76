"""Face boxes that come with the data."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fasbook.data.face_detection import Box

EVERY_FRAME = -1


def frame_boxes(row: Mapping[str, Any]) -> dict[int, Box]:
    """Return the face boxes given for one file, by frame index from 0.

    Parameters
    ----------
    row : mapping or Series
        A manifest row. Only ``path`` is required.

    Returns
    -------
    dict
        ``(left, top, right, bottom)`` in pixels; a box may extend past the frame's edge. A box in
        the manifest applies to the whole file and is stored under ``EVERY_FRAME``, so look a frame
        up with ``boxes.get(index, boxes.get(EVERY_FRAME))``. Otherwise the boxes come from a
        benchmark's annotation files, and frames without a face are absent.
    """
    # These import pandas, which scoring does not need.
    from fasbook.data.benchmarks import BENCHMARKS
    from fasbook.data.manifest import BOX_COLUMNS

    left, top, right, bottom = (float(row.get(side, math.nan)) for side in BOX_COLUMNS)
    if not math.isnan(left):
        return {EVERY_FRAME: (left, top, right, bottom)}
    path = Path(row["path"])
    boxes = next((reader.read_boxes(path) for reader in BENCHMARKS if reader.match(path)), {})
    # Annotation files have zeros for a frame with no face.
    return {frame: box for frame, box in boxes.items() if box[0] < box[2] and box[1] < box[3]}
