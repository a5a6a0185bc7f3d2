"""Small functions of numbers, written as intrinsics: a helper would cost a compilation each."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from .jit import intrinsic

_LONG = ir.IntType(64)
# The increment, shifts and multipliers of the SplitMix64 generator.
_INCREMENT, _ROUNDS = 0x9E3779B97F4A7C15, [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]


@intrinsic
def scramble(_: Any, seed: Any, index: Any) -> Any:
    """Hash a seed and an index to 32 random bits, which no thread schedule can change."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x = builder.add(builder.add(builder.shl(args[0], _LONG(32)), args[1]), _LONG(_INCREMENT))
        for shift, multiplier in _ROUNDS:
            x = builder.mul(builder.xor(x, builder.lshr(x, _LONG(shift))), _LONG(multiplier))
        return builder.trunc(builder.lshr(x, _LONG(32)), ir.IntType(32))

    return types.uint32(types.int64, types.int64), build


def _chooser(comparison: str) -> Callable[..., Any]:
    def choose(typing: Any, a: Any, b: Any) -> Any:
        kind = typing.unify_types(a, b)

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = (
                builder.fcmp_ordered
                if isinstance(kind, types.Float)
                else (builder.icmp_signed if kind.signed else builder.icmp_unsigned)
            )
            return builder.select(compare(comparison, args[1], args[0]), args[1], args[0])

        return kind(kind, kind), build

    return intrinsic(choose)


smaller, larger = _chooser("<"), _chooser(">")
