import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from fasbook._utils import device
from fasbook._utils.validation import FasbookError


@pytest.fixture(autouse=True)
def restore_device():
    yield
    device.select_device("auto")
    device._detect_device.cache_clear()


def test_reversed_read_only_array_is_copied_to_device():
    array = np.arange(6, dtype=np.uint8).reshape(2, 3)[:, ::-1]
    array.flags.writeable = False
    assert device.to_device(array).tolist() == [[2, 1, 0], [5, 4, 3]]


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "cuda:99", None])
def test_unusable_device_error_names_setting(name):
    device.select_device("cpu")
    with pytest.raises(FasbookError, match="device.*cpu"):
        device.select_device(name)
    assert device.get_device() == torch.device("cpu")


def test_mps_is_accepted_and_uses_float32(monkeypatch):
    monkeypatch.setattr(device, "_diagnose_device", lambda name: "")
    device.select_device("mps")
    assert (device.get_device().type, device.get_compute_dtype()) == ("mps", torch.float32)


def test_auto_uses_cpu_with_warning_if_gpu_has_no_kernels(monkeypatch):
    def raise_cuda_error(*args, **kwargs):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_cuda_error)
    device._detect_device.cache_clear()
    with pytest.warns(RuntimeWarning, match="no kernel image.*-p device cpu"):
        assert device.get_device().type == "cpu"


@pytest.mark.parametrize(
    ("has_instructions", "max_isa", "expected"),
    [
        (True, "", torch.bfloat16),
        (True, "avx2", torch.float32),
        (True, "AVX512_CORE_BF16", torch.bfloat16),
        (False, "", torch.float32),
    ],
)
def test_bfloat16_requires_enabled_instructions(monkeypatch, has_instructions, max_isa, expected):
    device.select_device("cpu")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_instructions})
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", max_isa)
    assert device.get_compute_dtype() == expected


def test_wait_policy_is_passive_before_torch_loads():
    code = (
        "import os, sys; from fasbook._utils.device import select_device; select_device('cpu'); "
        "print(os.environ['OMP_WAIT_POLICY'], 'torch' in sys.modules)"
    )
    environment = {key: value for key, value in os.environ.items() if key != "OMP_WAIT_POLICY"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["PASSIVE", "False"]
