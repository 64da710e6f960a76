"""Random forests on compiled kernels, and the deep forest that is built from them."""

from fasbook.models.forests.cascade import DeepForest
from fasbook.models.forests.forest import RandomForest
from fasbook.models.forests.scanning import MultiGrainedScanner

__all__ = ["DeepForest", "MultiGrainedScanner", "RandomForest"]
