"""Estimator factories in a user's module, named as ``module:name``."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.util import cache_from_source
from inspect import signature
from pathlib import Path
from typing import Any

from fasbook._utils.validation import FasbookError
from fasbook.models.settings import Settings


def import_user_module(name: str) -> Any:
    """Import a module, searching the working directory first.

    If a module imported from there has been edited, all such modules are imported again.
    """
    directory, sources = Path.cwd(), _get_imported_sources()
    if any(
        _read_source(path) != text or root != directory for root, path, text in sources.values()
    ):
        for stale_name, (_, path, _) in sources.items():
            sys.modules.pop(stale_name, None)
            # Bytecode is validated by size and whole seconds, which can miss an edit.
            with suppress(OSError):
                Path(cache_from_source(path)).unlink()
        sources.clear()
    if sys.path[:1] != [str(directory)]:
        sys.path.insert(0, str(directory))
    invalidate_caches()
    previous, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise FasbookError(
            f"Cannot import {name}: {error}. Modules are searched in {directory} and on sys.path."
        ) from error
    finally:
        sys.dont_write_bytecode = previous
        for key, module in list(sys.modules.items()):
            path = getattr(module, "__dict__", {}).get("__file__", "")
            stem = f"{directory}/{key.replace('.', '/')}"
            if path in (f"{stem}.py", f"{stem}/__init__.py") and key.split(".")[0] != "fasbook":
                sources.setdefault(key, (directory, path, _read_source(path)))


def load_factory(reference: str) -> Callable:
    """Return the callable that ``module:name`` refers to."""
    module_name, _, name = reference.partition(":")
    if not all(map(str.isidentifier, [*module_name.split("."), name])):
        raise FasbookError(f"Method {reference!r} must have the form module:name, without .py.")
    if not callable(factory := getattr(import_user_module(module_name), name, None)):
        raise FasbookError(f"Module {module_name} has no function or class named {name!r}.")
    return factory


def call_factory(factory: Callable, settings: Settings) -> Any:
    """Call ``factory`` with torch seeded, so that initial weights and cache keys repeat.

    It receives ``settings`` if it has a parameter of that name.
    """
    arguments = {"settings": settings} if "settings" in signature(factory).parameters else {}
    if "torch" not in sys.modules:
        estimator = factory(**arguments)
        if "torch" not in sys.modules:  # otherwise the factory imported it, and ran unseeded
            return estimator
    torch = sys.modules["torch"]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        return factory(**arguments)


@cache
def _get_imported_sources() -> dict[str, tuple[Path, str, bytes]]:
    """Return the working directory, path and source of each user module at its import."""
    return {}


def _read_source(path: str) -> bytes:
    return Path(path).read_bytes() if Path(path).is_file() else b""
