"""The ``robust`` and ``fast`` classifiers: linear heads on frozen backbones, in ONNX Runtime."""
