"""Operations on 32 bytes at once. LLVM turns them into AVX2, SSE or NEON, whichever the machine has."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from taskrec_miners.search.memory import instruction

LANES = 32
_BYTES = ir.VectorType(ir.IntType(8), LANES)
_LONGS = ir.VectorType(ir.IntType(64), LANES)


class _Counters(types.Type):
    """32 one-byte counters, kept in a register."""


_COUNTERS = _Counters("taskrec_miners.counters")
register_model(_Counters)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BYTES))  # type: ignore[no-untyped-call]


def _load(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.inttoptr(address, vector.as_pointer()), align=1)


def _repeat(builder: Any, value: Any, vector: Any) -> Any:
    lane = ir.IntType(32)
    first = builder.insert_element(vector(None), builder.trunc(value, vector.element), lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, LANES)(None))


@instruction
def zero_counters(_: Any) -> Any:
    return _COUNTERS(), lambda *_: _BYTES(None)


@instruction
def count_above(_: Any, counters: Any, address: Any, floor: Any, amount: Any) -> Any:
    """`counters + amount * (the bytes at address > floor)`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        above = builder.icmp_unsigned(
            ">", _load(builder, values[1], _BYTES), _repeat(builder, values[2], _BYTES)
        )
        return builder.add(
            values[0], builder.select(above, _repeat(builder, values[3], _BYTES), _BYTES(None))
        )

    return _COUNTERS(_COUNTERS, types.int64, types.int64, types.int64), build


@instruction
def add_counters(_: Any, address: Any, counters: Any, factor: Any) -> Any:
    """Adds `factor * counters` to the 32 int64 at `address`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        scaled = builder.mul(builder.zext(values[1], _LONGS), _repeat(builder, values[2], _LONGS))
        sums = builder.add(_load(builder, values[0], _LONGS), scaled)
        builder.store(sums, builder.inttoptr(values[0], _LONGS.as_pointer()), align=1)

    return types.void(types.int64, _COUNTERS, types.int64), build


@instruction
def equal_bits(_: Any, address: Any, byte: Any) -> Any:
    """A bit for each of the 32 bytes at `address` that equals `byte`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        equal = builder.icmp_unsigned(
            "==", _load(builder, values[0], _BYTES), _repeat(builder, values[1], _BYTES)
        )
        return builder.zext(builder.bitcast(equal, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(types.int64, types.int64), build
