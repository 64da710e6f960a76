"""Storage of estimators that fasbook does not define, as skops archives.

An archive refers to classes and functions by name and holds no code. A module that it names is
imported only if the caller trusts that module.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import skops.io

from fasbook._utils.validation import FasbookError
from fasbook.models.factories import import_user_module

_ESTIMATOR_PACKAGES = ("sklearn.", "fasbook.features.", "fasbook.models.forests.")


def dump_external(estimator: Any) -> np.ndarray:
    """Return the archive as a uint8 array, after checking that it can be loaded."""
    try:
        archive = skops.io.dumps(estimator)
        names = skops.io.get_untrusted_types(data=archive)
        if scripts := [name for name in names if name.startswith("__main__.")]:
            raise ValueError(f"{scripts[0]} is not importable")
        if type(skops.io.loads(archive, trusted=names)) is not type(estimator):
            raise ValueError("its name refers to another class")
    except Exception as error:  # skops calls the estimator's own __getstate__ and __setstate__
        raise FasbookError(
            f"Cannot save a {type(estimator).__name__}: {error}. Its classes and functions must be "
            "defined at the top level of a module, and its state must be arrays and plain values."
        ) from error
    return np.frombuffer(archive, np.uint8)


def load_external(archive: np.ndarray, trust: Collection[str]) -> Any:
    """Invert `dump_external`. ``trust`` lists the top-level modules that may be imported."""
    names = skops.io.get_untrusted_types(data=archive.tobytes())
    modules = {name.split(".")[0] for name in names if not name.startswith(_ESTIMATOR_PACKAGES)}
    if not trust or modules - set(trust):
        required = sorted(modules) or ["sklearn"]
        raise FasbookError(
            f"This model uses code from {', '.join(required)}. If you trust its author, add "
            f"{' '.join(f'--trust {name}' for name in required)}, or trust={required} in Python."
        )
    for module in modules:
        import_user_module(module)
    return skops.io.loads(archive.tobytes(), trusted=names)
