"""The one factory of ONNX Runtime sessions."""

from typing import Any


def create_session(model: bytes, thread_count: int = 1) -> Any:
    """Return a CPU ``InferenceSession`` for a serialized ONNX ``model``.

    Several threads may call its ``run`` method at once. ``thread_count`` is the number of threads
    within one call. Idle threads block instead of spinning, so shared cores stay available.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3  # errors only
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
