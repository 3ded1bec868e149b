"""Asking the processor for a row before it is needed. A kernel that skips rows would otherwise wait for each."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bellmark.core.jit import hot
from bellmark.core.rows import Rows

AHEAD = 12  # states; far enough for memory to answer


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to read, into all caches, as data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), [address, *flags])

    return types.void(array, types.int64), generate


prefetch = intrinsic(_prefetch)
"""`prefetch(array, index)` is only a hint, so an index past the end does no harm."""


@hot
def prefetch_row(rows: Rows, pair: int) -> None:
    first, last = rows.first_outcome[pair], rows.first_outcome[pair + 1] - 1
    prefetch(rows.probability, first)
    prefetch(rows.probability, (first + last) // 2)
    prefetch(rows.probability, last)
    prefetch(rows.next_state, first)
    prefetch(rows.next_state, last)
