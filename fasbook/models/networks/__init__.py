"""Neural networks. Importing this subpackage loads torch."""

from fasbook.models.networks.architectures import ARCHITECTURES
from fasbook.models.networks.classifier import NetworkClassifier, TorchClassifier
from fasbook.models.networks.runtime import convert_to_tensor

__all__ = [
    "ARCHITECTURES",
    "NetworkClassifier",
    "TorchClassifier",
    "convert_to_tensor",
]
