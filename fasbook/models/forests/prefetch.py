"""A prefetch instruction for the kernels that are bound by memory latency."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic


def _prefetch(_typing: Any, address: Any) -> Any:
    """Start loading an address into the cache. It is only a hint, so any address is safe."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        read, locality, data = flag(0), flag(2), flag(1)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), read, locality, data])

    return types.void(types.int64), generate_code


prefetch: Any = intrinsic(_prefetch)  # kernels call it as prefetch(address)
