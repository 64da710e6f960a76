"""Conversion of crops to tensors, and batched inference."""

from collections.abc import Callable

import numpy as np
import torch

from fasbook._utils.device import is_gpu_selected, to_device


def convert_to_tensor(images: np.ndarray) -> torch.Tensor:
    """Convert crops to the input of a network, on the selected device.

    Parameters
    ----------
    images : uint8 RGB array of shape (n, height, width, 3)

    Returns
    -------
    float32 tensor of shape (n, 3, height, width)
        Values from 0 to 1, in channels-last memory format.
    """
    return to_device(images).permute(0, 3, 1, 2) / 255


def get_chunk_size() -> int:
    """Return the images per forward pass: 8 fit a CPU's cache, and 64 saturate a GPU."""
    return 64 if is_gpu_selected() else 8


def apply_in_chunks(
    function: Callable[[torch.Tensor], torch.Tensor],
    images: np.ndarray,
    convert: Callable[[np.ndarray], torch.Tensor] = convert_to_tensor,
) -> np.ndarray:
    """Return ``function(convert(images))`` as an array, in bounded memory and without gradients."""
    size = get_chunk_size()
    with torch.no_grad():
        results = [function(convert(images[i : i + size])) for i in range(0, len(images), size)]
        return torch.cat(results).cpu().numpy() if results else np.empty(0)
