"""The stored form of a `TorchClassifier`: an ONNX graph, which needs none of its module's code."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fasbook._utils.onnx_runtime import create_session


@dataclass(repr=False, eq=False)
class OnnxClassifier:
    """Scores crops with ``graph``, the bytes of `TorchClassifier.to_onnx` as a uint8 array."""

    graph: np.ndarray

    def decision_function(self, images: np.ndarray) -> np.ndarray:
        """Return the logits of bona fide, of shape (n,), for uint8 RGB crops."""
        pixels = (image.transpose(2, 0, 1)[None] / np.float32(255) for image in images)
        return np.array([self._session.run(None, {"pixels": x})[0].item() for x in pixels])

    def to_onnx(self, crop_shape: tuple[int, ...]) -> Any:
        """Return `graph` as an ``onnx.ModelProto``."""
        import onnx

        return onnx.load_from_string(self.graph.tobytes())

    @cached_property
    def _session(self) -> Any:
        return create_session(self.graph.tobytes())

    def __getstate__(self) -> dict[str, Any]:
        return {"graph": self.graph}


def convert_to_onnx_classifier(classifier: Any, crop_shape: tuple[int, ...]) -> OnnxClassifier:
    """Export a fitted `TorchClassifier` for crops of shape ``crop_shape``."""
    return OnnxClassifier(np.frombuffer(classifier.to_onnx(crop_shape).SerializeToString(), "u1"))
