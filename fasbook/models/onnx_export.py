"""Exporting a detector as one ONNX graph, from a frame and a face box to a score."""

from pathlib import Path
from typing import Any

import onnx

from fasbook._utils.files import atomic_write
from fasbook._utils.validation import FasbookError
from fasbook.data.crops import CropConfig
from fasbook.models.detector import Detector

# One view, as in CropConfig.compute_regions and resize_image. Pairs are (vertical, horizontal).
# An int8 network amplifies a difference of one gray level, so area averaging follows OpenCV's
# arithmetic: float32 terms summed in order, with ties rounded up only when halving.
# Upsampling is that of `crops._upsample_exactly`.
_VIEW_NODES = """
    {view}_limit = Constant<value = double {{{max_side}}}>()
    {view}_scale = Constant<value = double {{{scale}}}>()
    {view}_scaled = Mul({view}_scale, box_side)
    {view}_rounded = Round({view}_scaled)
    {view}_capped = Min({view}_rounded, {view}_limit, frame_side)
    {view}_side = Max({view}_capped, one)
    {view}_doubled = Sub(box_sums, {view}_side)
    {view}_halved = Div({view}_doubled, two)
    {view}_centered = Round({view}_halved)
    {view}_slack = Sub(frame_size, {view}_side)
    {view}_inside = Min({view}_centered, {view}_slack)
    {view}_start = Max({view}_inside, zero)
    {view}_end = Add({view}_start, {view}_side)
    {view}_starts = Cast<to = 7>({view}_start)
    {view}_ends = Cast<to = 7>({view}_end)
    {view}_region = Slice(frame, {view}_starts, {view}_ends)
    {view}_planes = Transpose<perm = [2, 0, 1]>({view}_region)
    {view}_input = Cast<to = 1>({view}_planes)
    {view}_is_larger = Greater({view}_side, size)
    {view} = If({view}_is_larger) <
        then_branch = downsample () => (float[3, ?, ?] {view}_averaged) {{
            step = Div({view}_side, size)
            output_starts = Mul(output_indices, step)
            output_ends = Add(output_starts, step)
            first_inputs = Floor(output_starts)
            tap_limit = Add(step, one)
            taps = Range(zero, tap_limit, one)
            input_starts = Add(first_inputs, taps)
            input_ends = Add(input_starts, one)
            starts = Max(input_starts, output_starts)
            ends = Min(input_ends, output_ends)
            lengths = Sub(ends, starts)
            overlaps = Max(lengths, zero)
            fractions = Div(overlaps, step)
            weights = Cast<to = 1>(fractions)
            last_input = Sub({view}_side, one)
            clamped = Min(input_starts, last_input)
            sources = Cast<to = 7>(clamped)
            column_taps = Gather<axis = 2>({view}_input, sources)
            column_terms = Mul(column_taps, weights)
            column_sums = CumSum(column_terms, last)
            columns = Gather<axis = -1>(column_sums, last)
            transposed = Transpose<perm = [0, 2, 1]>(columns)
            row_taps = Gather<axis = 2>(transposed, sources)
            row_terms = Mul(row_taps, weights)
            row_sums = CumSum(row_terms, last)
            rows = Gather<axis = -1>(row_sums, last)
            means = Transpose<perm = [0, 2, 1]>(rows)
            is_halved = Equal(step, two)
            tie_breaker = Where(is_halved, eighth, min_level)
            {view}_averaged = Add(means, tie_breaker)
        }},
        else_branch = upsample () => (float[3, ?, ?] {view}_interpolated) {{
            ratio = Div({view}_side, size)
            output_centers = Add(output_indices, half)
            scaled_centers = Mul(output_centers, ratio)
            centers = Sub(scaled_centers, half)
            first_tap = Neg(two)
            tap_end = Add({view}_side, two)
            positions = Range(first_tap, tap_end, one)
            offsets = Sub(centers, positions)
            distances = Abs(offsets)
            x = Min(distances, two)
            inner_term = Mul(inner_slope, x)
            inner_linear = Sub(inner_term, inner_offset)
            inner_square = Mul(inner_linear, x)
            inner_cube = Mul(inner_square, x)
            inner = Add(inner_cube, one)
            past_one = Sub(x, one)
            past_two = Sub(x, two)
            outer_linear = Mul(outer_slope, past_one)
            outer_square = Mul(outer_linear, past_two)
            outer = Mul(outer_square, past_two)
            is_inner = Less(x, one)
            kernel = Where(is_inner, inner, outer)
            scaled_kernel = Mul(kernel, weight_scale)
            integer_kernel = Round(scaled_kernel)
            matrix = Div(integer_kernel, weight_scale)
            matrix_transposed = Transpose(matrix)
            last_position = Sub({view}_side, one)
            edge_positions = Clip(positions, zero, last_position)
            edge_indices = Cast<to = 7>(edge_positions)
            doubles = Cast<to = 11>({view}_input)
            padded_rows = Gather<axis = 1>(doubles, edge_indices)
            padded = Gather<axis = 2>(padded_rows, edge_indices)
            tall = MatMul(matrix, padded)
            resized = MatMul(tall, matrix_transposed)
            resized_levels = Round(resized)
            {view}_interpolated = Cast<to = 1>(resized_levels)
        }}
    >
"""

_CROP_GRAPH = """
    crop (uint8[height, width, 3] frame, float[4] box) => (float[1, 3, ?, ?] pixels)
    <
        double zero = {{0}}, double one = {{1}}, double two = {{2}}, double size = {{{size}}},
        int64[2] start_indices = {{1, 0}}, int64[2] end_indices = {{3, 2}},
        double half = {{0.5}}, double inner_slope = {{1.25}}, double inner_offset = {{2.25}},
        double outer_slope = {{-0.75}}, double weight_scale = {{1048576}},
        int64[1] axis_0 = {{0}}, int64[1] axis_1 = {{1}}, int64 last = {{-1}},
        float min_level = {{0}}, float max_level = {{255}}, float eighth = {{0.125}}
    >
    {{
        edges = Cast<to = 11>(box)
        box_starts = Gather(edges, start_indices)
        box_ends = Gather(edges, end_indices)
        box_sums = Add(box_starts, box_ends)
        box_size = Sub(box_ends, box_starts)
        box_side = ReduceMax<keepdims = 0>(box_size)
        frame_shape = Shape<end = 2>(frame)
        frame_size = Cast<to = 11>(frame_shape)
        frame_side = ReduceMin<keepdims = 0>(frame_size)
        indices = Range(zero, size, one)
        output_indices = Unsqueeze(indices, axis_1)
        {view_nodes}
        views = Concat<axis = 2>({view_names})
        rounded = Round(views)
        levels = Clip(rounded, min_level, max_level)
        unbatched = Div(levels, max_level)
        pixels = Unsqueeze(unbatched, axis_0)
    }}
"""

_CALIBRATION_GRAPH = """
    calibration () => (float[1] score) {{
        calibration_slope = Constant<value_float = {slope:.9e}>()
        calibration_intercept = Constant<value_float = {intercept:.9e}>()
        calibration_scaled = Mul(logit, calibration_slope)
        calibration_log_odds = Add(calibration_scaled, calibration_intercept)
        score = Sigmoid(calibration_log_odds)
    }}
"""


def export_onnx(detector: Detector, path: str | Path) -> None:
    """Write a detector as an ONNX graph that needs only ONNX Runtime and NumPy.

    The inputs are ``frame`` (uint8 RGB, height x width x 3, upright) and ``box`` (float32: left,
    top, right, bottom). The output is ``score``, of shape (1,). The metadata hold ``threshold``:
    a face is bona fide if its score is at least that.

    Parameters
    ----------
    detector : Detector
        Of ``robust``, ``fast`` or a network.
    path : str or Path

    Raises
    ------
    FasbookError
        If the classifier has no ONNX form, or the detector uses no face box.
    """
    crop, calibration = detector.crop, detector.calibration
    if not hasattr(detector.classifier, "to_onnx"):
        raise FasbookError(
            f"Method {detector.method!r} cannot be exported to ONNX. Export robust, fast or a "
            "network such as resnet18. A version-1 robust or fast model must be trained again."
        )
    if crop.face_detector == "frame":
        raise FasbookError(
            "The exported graph crops a face box, but this model was trained on whole frames "
            "(finder='frame'). Train it again with another finder."
        )
    model = detector.classifier.to_onnx(crop.shape)
    onnx.compose.add_prefix_graph(
        model.graph, "classifier/", rename_inputs=False, rename_outputs=False, inplace=True
    )
    head = _CALIBRATION_GRAPH.format(slope=calibration.slope, intercept=calibration.intercept)
    head_graph = onnx.parser.parse_graph(head)
    model.graph.node.extend(head_graph.node)
    model.graph.output[0].CopyFrom(head_graph.output[0])
    graph = onnx.compose.merge_graphs(
        _build_crop_graph(crop), model.graph, [("pixels", "pixels")], name=detector.method
    )
    model.graph.CopyFrom(graph)
    metadata = {"threshold": repr(detector.threshold), "method": detector.method, "crop": str(crop)}
    onnx.helper.set_model_props(model, metadata)
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    with atomic_write(Path(path)) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())


def _build_crop_graph(crop: CropConfig) -> Any:
    """Return the graph from ``frame`` and ``box`` to ``pixels``."""
    views = [(scale, 1e9) for scale in crop.scales] + [(1.0, crop.size)] * crop.detail_view
    names = [f"view_{index}" for index in range(len(views))]
    view_nodes = "".join(
        _VIEW_NODES.format(view=name, scale=scale, max_side=max_side)
        for name, (scale, max_side) in zip(names, views, strict=True)
    )
    text = _CROP_GRAPH.format(size=crop.size, view_nodes=view_nodes, view_names=", ".join(names))
    return onnx.parser.parse_graph(text)
