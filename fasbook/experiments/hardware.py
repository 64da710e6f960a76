"""A description of the machine that produced a result."""

import platform
import re
from pathlib import Path
from typing import Any

from fasbook._utils.parallel import get_thread_count


def get_hardware_info() -> dict[str, Any]:
    """Describe this machine.

    Returns
    -------
    dict
        ``system``, ``processor``, ``cores``, ``gpu`` (None unless one is selected) and
        ``network_precision``.
    """
    import torch

    from fasbook._utils.device import get_compute_dtype, get_device

    path, device = Path("/proc/cpuinfo"), get_device()
    names = re.findall(r"model name\s*: (.*)", path.read_text() if path.exists() else "")
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": names[0] if names else platform.processor(),
        "cores": get_thread_count(-1),
        "gpu": None if device.type == "cpu" else gpu,
        "network_precision": str(get_compute_dtype()).removeprefix("torch."),
    }
