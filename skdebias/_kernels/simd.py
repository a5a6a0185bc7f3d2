"""A vector of 16 float32 lanes for Numba, which LLVM lowers to AVX-512, AVX2 or NEON.

On rows as short as 64 numbers, an auto-vectorised loop spends more on alias checks and remainders
than on arithmetic. Kernels therefore pad rows to a multiple of `LANES` and use these intrinsics.
Nothing here checks bounds.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from .jit import intrinsic

LANES = 16
WIDEST_UNROLLED = 80  # each width up to here gets kernels of its own
_INT = ir.IntType(32)
_PACKED = ir.VectorType(ir.FloatType(), LANES)


def padded_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """Return a float32 matrix whose rows are whole vectors and start on cache lines."""
    width = -(-n_columns // LANES) * LANES
    buffer = np.zeros(n_rows * width + LANES, dtype=np.float32)
    start = -buffer.ctypes.data % (4 * LANES) // 4
    return buffer[start : start + n_rows * width].reshape(n_rows, width)


def padded(matrix: np.ndarray) -> np.ndarray:
    """Copy a matrix into the layout of `padded_zeros`."""
    result = padded_zeros(*matrix.shape)
    result[:, : matrix.shape[1]] = matrix
    return result


def width_hint(matrix: np.ndarray) -> tuple[int, ...]:
    """Put a padded matrix's width into a type, so that a kernel is compiled and unrolled for it."""
    return (0,) * (matrix.shape[1] // LANES) if matrix.shape[1] <= WIDEST_UNROLLED else ()


@intrinsic
def row_width(_: Any, matrix: Any, hint: Any) -> Any:
    """Return the width: a compile-time constant, if `width_hint` could make it one."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if len(hint):
            return context.get_constant(types.intp, len(hint) * LANES)
        return builder.extract_value(context.make_array(matrix)(context, builder, args[0]).shape, 1)

    return types.intp(matrix, hint), build


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="skdebias.Vector")


_VECTOR = _Vector()


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _PACKED)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at ``matrix[row, column]``, the first three arguments of a call."""
    if signature.args[0].layout != "C" or signature.args[0].dtype != types.float32:
        raise TypeError("vector access needs a C-contiguous float32 matrix")
    fields = context.data_model_manager[signature.args[0]]
    data, shape = (fields.get(builder, args[0], name) for name in ("data", "shape"))
    row, column = (context.cast(builder, args[n], signature.args[n], types.intp) for n in (1, 2))
    offset = builder.add(builder.mul(row, builder.extract_value(shape, 1)), column)
    return builder.bitcast(builder.gep(data, [offset]), _PACKED.as_pointer())


def _call(builder: Any, name: str, result: Any, args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, args)


def _prefetch(builder: Any, address: Any) -> None:
    line = builder.bitcast(address, ir.IntType(8).as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), [line, _INT(0), _INT(3), _INT(1)])


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Read ``matrix[row, column:column + LANES]``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _VECTOR(matrix, row, column), build


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write ``matrix[row, column:column + LANES]``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], _address(context, builder, signature, args), align=4)

    return types.void(matrix, row, column, vector), build


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Ask for the cache line of ``matrix[row, column]`` without waiting for it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _prefetch(builder, _address(context, builder, signature, args))

    return types.void(matrix, row, column), build


@intrinsic
def prefetch_entry(_: Any, array: Any, index: Any) -> Any:
    """Likewise for ``array[index]``, in a contiguous array of any type."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.data_model_manager[array].get(builder, args[0], "data")
        _prefetch(builder, builder.gep(data, [context.cast(builder, args[1], index, types.intp)]))

    return types.void(array, index), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Repeat a number in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = context.cast(builder, args[0], signature.args[0], types.float32)
        first = builder.insert_element(ir.Constant(_PACKED, None), number, _INT(0))
        return _shuffle(builder, first, [0] * LANES)

    return _VECTOR(value), build


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return ``a * b + c``, fused where the processor can."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{LANES}f32", _PACKED, args)

    return _VECTOR(a, b, c), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Add up the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rest = args[0]
        while (half := rest.type.count // 2) > 0:
            low = _shuffle(builder, rest, list(range(half)))
            rest = builder.fadd(low, _shuffle(builder, rest, list(range(half, 2 * half))))
        return builder.extract_element(rest, _INT(0))

    return types.float32(vector), build


@intrinsic
def reaches(_: Any, a: Any, b: Any) -> Any:
    """Tell whether any lane of ``a`` is at least the same lane of ``b``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(a, b), build


def _lanewise(instruction: str) -> Callable[..., Any]:
    def operation(_: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args)

        return _VECTOR(a, b), build

    return intrinsic(operation)


sub, mul, div = (_lanewise(name) for name in ("fsub", "fmul", "fdiv"))
