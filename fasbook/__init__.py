"""An executable book on face anti-spoofing.

Subpackages load on first use, so that ``fasbook --help`` does not import torch.
"""

import os

import lazy_loader

__version__ = "0.2.0"

# Idle OpenMP and OpenBLAS threads otherwise spin, which slows all work on shared cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # 2**12 cycles, in place of 2**28

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
