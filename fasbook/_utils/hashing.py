"""Content hashes of data and of the code that is loaded in this process.

A function or class from fasbook or from the user's modules is hashed by its bytecode, and by every
global, default, closure variable and local import that it refers to. Editing a file therefore
changes a digest when the edit is loaded, and only for code that can reach the edit. Installed
libraries are hashed by name and version.
"""

import copyreg
import dis
import hashlib
import mmap
import site
import sys
import sysconfig
import weakref
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from pkgutil import iter_modules
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import numpy as np

# Their arithmetic reaches results through code that does not name them.
_LIBRARIES = (
    *("av", "facenet-pytorch", "numba", "numpy", "onnxruntime", "opencv-contrib-python-headless"),
    *("pillow", "pillow-heif", "pywavelets", "scikit-learn", "scipy", "timm", "torch"),
    "torchvision",
)
_LIBRARY_DIRECTORIES = (sysconfig.get_path("stdlib"), site.USER_SITE or "\0")
_NON_CODE_ATTRIBUTES = {
    *("__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"),
    *("__annotate_func__", "__annotations_cache__", "__dataclass_fields__", "__match_args__"),
    *("__type_params__", "__orig_bases__", "__parameters__", "__dataclass_params__"),
}
_mapped_array_digests: dict[int, bytes] = {}


def compute_digest(*values: Any) -> str:
    """Hash arrays, estimators, functions and any picklable value, with the code behind them."""
    hasher = _Hasher()
    hasher.update((get_library_versions(), values))
    return hasher.state.hexdigest()[:40]


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions of the numerical and decoding libraries."""
    from importlib.metadata import distributions  # slow to import, and scoring does not need it

    return {name: found.version for name in _LIBRARIES for found in [*distributions(name=name)][:1]}


def get_memory_map(array: np.ndarray) -> mmap.mmap | None:
    """Return the read-only memory map that backs ``array``, if there is one."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    is_mapped = getattr(array, "mode", None) == "r" and isinstance(array.base, mmap.mmap)
    return array.base if is_mapped else None


def _hash_array(array: np.ndarray) -> bytes:
    if digest := _mapped_array_digests.get(id(array)):
        return digest
    digest = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8)).digest()
    if get_memory_map(array):  # immutable, and large enough to hash only once
        _mapped_array_digests[id(array)] = digest
        weakref.finalize(array, _mapped_array_digests.pop, id(array), None)
    return digest


@cache
def _is_library(module_name: str) -> bool:
    """Return whether a module is installed, as opposed to fasbook's or the user's own."""
    package = module_name.partition(".")[0]
    if package in ("fasbook", "__main__"):
        return module_name.startswith("fasbook._utils")  # its state does not affect results
    module = sys.modules.get(package)
    spec = getattr(module, "__spec__", None) if module else find_spec(package)
    if spec is None:
        return False
    origin = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    is_installed = {"site-packages", "dist-packages"} & set(Path(origin).parts)
    return bool(is_installed) or origin.startswith(("built-in", "frozen", *_LIBRARY_DIRECTORIES))


@cache
def _inspect_code(code: CodeType) -> tuple[bytes, tuple[str, ...], tuple[tuple, ...]]:
    """Return the digest of a code object without line numbers, its names and its imports."""
    hasher, names = _Hasher(), list(code.co_names)
    imports: list[tuple] = []
    hasher.update((code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constant, inner_names, inner_imports = _inspect_code(constant)
            names += inner_names
            imports += inner_imports
        hasher.update(constant)
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, instruction in zip(steps, steps[2:], strict=False):
        if instruction.opname == "IMPORT_NAME":
            imports.append((level.argval, instruction.argval))
    return hasher.state.digest(), tuple(dict.fromkeys(names)), tuple(imports)


class _Hasher:
    def __init__(self) -> None:
        self.state = hashlib.sha256()
        self.visited: dict[Any, Any] = {}  # holds the values, so that no id is reused
        self.ancestors: dict[int, int] = {}

    def write(self, data: Any) -> None:
        self.state.update(f"{data!r};".encode(errors="backslashreplace"))

    def update(self, value: Any) -> None:
        if value is None or type(value) in (bool, int, float, complex, str):
            self.write(value)
        elif type(value) in (bytes, bytearray):
            self.write(hashlib.sha256(value).digest())
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.write((value.dtype, value.shape, _hash_array(value)))
        elif type(value) in (set, frozenset):  # iteration order differs between processes
            self.write(sorted(map(compute_digest, value)))
        elif isinstance(value, ModuleType):
            self.update_module(value, ())
        elif isinstance(value, type | FunctionType):
            self.update_definition(value)
        elif id(value) in self.ancestors:
            self.write(("cycle", self.ancestors[id(value)]))
        else:
            self.ancestors[id(value)] = len(self.ancestors)
            self.update_object(value)
            del self.ancestors[id(value)]

    def update_object(self, value: Any) -> None:
        if type(value) in (list, tuple, dict):
            self.write((type(value).__name__, len(value)))
            for item in value.items() if isinstance(value, dict) else value:
                self.update(item)
        elif isinstance(value, property):
            self.update(value.fget)
        elif isinstance(value, cached_property):
            self.update(value.func)
        elif callable(value) and "__wrapped__" in getattr(value, "__dict__", ()):
            self.update(value.__wrapped__)  # a numba kernel or a memoized function
        elif isinstance(value, classmethod | staticmethod):
            self.update(value.__func__)
        elif "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            data = value.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8)
            self.update((str(value.dtype), tuple(value.shape), value.requires_grad, data.numpy()))
        else:
            self.update((type(value), self.reduce_object(value)))

    def reduce_object(self, value: Any) -> Any:
        with suppress(Exception):
            reduce = copyreg.dispatch_table.get(type(value))
            parts = reduce(value) if reduce else value.__reduce_ex__(4)
            if isinstance(parts, str):
                return parts
            return [*parts[:3], *(list(items or ()) for items in parts[3:5])]
        # The state of an unpicklable value is unknown, so a result that used it is never reused.
        # The standard library's are locks, queues and descriptors, which hold no result.
        module_name = type(value).__module__.partition(".")[0]
        return None if module_name in sys.stdlib_module_names else uuid4().hex

    def is_visited(self, key: Any, value: Any) -> bool:
        if key in self.visited:
            self.write(("visited", self.visited[key][0]))
            return True
        self.visited[key] = (len(self.visited), value)
        return False

    def update_definition(self, value: Any) -> None:
        if self.is_visited(id(value), value):
            return
        module_name = value.__module__ or ""
        self.write((module_name, value.__qualname__))
        for cell in (
            getattr(value, "__closure__", None) or () if type(value) is FunctionType else ()
        ):
            with suppress(ValueError):  # the variable is not assigned yet
                if "<locals>" in value.__qualname__ or not _is_library(module_name or "__main__"):
                    self.update(cell.cell_contents)
        if module_name and _is_library(module_name):
            self.update_library(module_name)
        elif isinstance(value, type):
            self.update(value.__bases__)
            self.update({k: v for k, v in vars(value).items() if k not in _NON_CODE_ATTRIBUTES})
        else:
            self.update_function(value)

    def update_function(self, function: FunctionType) -> None:
        digest, names, imports = _inspect_code(function.__code__)
        self.update((digest, function.__defaults__, function.__kwdefaults__))
        self.update_namespace(function.__globals__, names)
        package = function.__globals__.get("__package__")
        if package and "import_module" in names:  # a computed name may be any sibling module
            for sibling in iter_modules(sys.modules[package].__path__, f"{package}."):
                self.update(import_module(sibling.name))
        for level, name in imports:
            with suppress(ImportError):
                name = resolve_name("." * level + name, package)
                if _is_library(name):
                    self.update_library(name, with_version=False)  # it may not be loaded yet
                else:
                    self.update_attributes(import_module(name), names)

    def update_namespace(self, namespace: dict[str, Any], names: tuple[str, ...]) -> None:
        for name in names:
            if isinstance(value := namespace.get(name), ModuleType):
                self.update_module(value, names)
            elif name in namespace and not name.startswith("__"):
                self.update(value)

    def update_module(self, module: ModuleType, names: tuple[str, ...]) -> None:
        """Hash all of a module, or the exports of a package that ``names`` may refer to."""
        if _is_library(module.__name__):
            self.update_library(module.__name__)
        elif hasattr(module, "__path__"):
            self.update_attributes(module, names)
        else:
            self.update_attributes(module, tuple(sorted(n for n in vars(module) if n[:2] != "__")))

    def update_attributes(self, module: ModuleType, names: tuple[str, ...]) -> None:
        if not self.is_visited((id(module), names), module):
            # getattr resolves a package's lazy exports.
            self.update_namespace({name: getattr(module, name, None) for name in names}, names)

    def update_library(self, module_name: str, *, with_version: bool = True) -> None:
        package = module_name.partition(".")[0]
        module = sys.modules.get(package) if with_version else None
        self.write((package, vars(module).get("__version__") if module else None))
        if package == "torch" and not self.is_visited("torch", None):
            from fasbook._utils.device import get_compute_dtype, get_device

            self.write((get_device().type, get_compute_dtype()))
