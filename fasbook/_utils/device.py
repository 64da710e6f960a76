"""The device and precision that torch uses. Selecting "auto" or "cpu" does not import torch."""

from __future__ import annotations

import os
import re
import warnings
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from fasbook._utils.validation import FasbookError

if TYPE_CHECKING:
    import torch

# The values of ONEDNN_MAX_CPU_ISA that disable bfloat16 instructions.
_ISA_WITHOUT_BF16 = re.compile("SSE41|AVX|AVX2.*|AVX512_CORE(_VNNI)?", re.IGNORECASE)
_device_name = "auto"


def select_device(name: str) -> None:
    """Set the process's device: "auto", "cpu", "cuda", "cuda:N" or "mps".

    "auto" is CUDA where it works, and otherwise the CPU. A named GPU that cannot run a kernel
    raises `FasbookError`.
    """
    global _device_name
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", str(name)):
        raise FasbookError(f"device must be auto, cpu, cuda, cuda:N or mps, not {name!r}.")
    if name not in ("auto", "cpu") and (message := _diagnose_device(name)):
        raise FasbookError(message)
    _device_name = name


def get_device() -> torch.device:
    """Return the selected device."""
    import torch

    return torch.device(_detect_device() if _device_name == "auto" else _device_name)


def is_gpu_selected() -> bool:
    """Return whether `get_device` is a GPU."""
    return get_device().type != "cpu"


def get_compute_dtype() -> torch.dtype:
    """Return bfloat16 if the device has instructions for it, and otherwise float32."""
    import torch

    device = get_device()
    if device.type == "cuda":
        is_native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        is_disabled = _ISA_WITHOUT_BF16.fullmatch(os.environ.get("ONEDNN_MAX_CPU_ISA", ""))
        is_native = device.type == "cpu" and not is_disabled
        is_native = is_native and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if is_native else torch.float32


def to_device(array: np.ndarray) -> torch.Tensor:
    """Copy an array to the selected device, asynchronously on CUDA."""
    import torch

    device, tensor = get_device(), torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device, copy=True)


@cache
def _detect_device() -> str:
    import torch

    if not torch.cuda.is_available():
        return "cpu"
    if message := _diagnose_device("cuda"):
        warnings.warn(f"Using the CPU. {message}", RuntimeWarning, stacklevel=2)
    return "cpu" if message else "cuda"


def _diagnose_device(name: str) -> str:
    """Run a convolution on the device. Return the error message, or "" on success."""
    import torch

    try:
        ones = torch.ones(1, 1, 3, 3, device=name)
        torch.nn.functional.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA raises the second
        reason = str(error).partition("\n")[0][:200]
        return (
            f"torch {torch.__version__} cannot use device={name!r} ({reason}). Install a build "
            "that supports this GPU, or set device to 'cpu' (-p device cpu)."
        )
    return ""
