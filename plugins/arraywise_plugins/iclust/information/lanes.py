"""Two steps on a tile of rows at once, in LLVM's portable vector types, and two on bits.

numba does not keep a tile's counters in registers by itself. LLVM splits these vectors to fit the
registers of whichever processor it compiles for. The arrays are C-ordered with `TILE` columns.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

TILE = 128
_BYTES, _WORDS = (ir.VectorType(ir.IntType(bits), TILE) for bits in (8, 32))


def _row(builder: Any, array: Any, row: Any, vector: Any) -> Any:
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [row])


def _add_to(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(builder.add(builder.load(pointer, align=1), vector), pointer, align=1)


def _count_matches(
    _: Any, tile: Any, samples: Any, begin: Any, end: Any, code: Any, counts: Any, row: Any
) -> Any:
    """`counts[row] += sum(tile[s] == code for s in samples[begin:end])`, for up to 255 samples."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tile, samples, counts = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1, 5)
        )
        begin, end, code, row = (arguments[i] for i in (2, 3, 4, 6))
        first = builder.insert_element(_BYTES(None), code, ir.IntType(32)(0))
        wanted = builder.shuffle_vector(first, first, _WORDS(None))
        total = cgutils.alloca_once_value(builder, _BYTES(None))
        with cgutils.for_range(builder, end, start=begin) as loop:
            sample = builder.load(builder.gep(samples.data, [loop.index]))
            codes = builder.load(_row(builder, tile, sample, _BYTES), align=1)
            matches = builder.sext(builder.icmp_signed("==", codes, wanted), _BYTES)
            builder.store(builder.sub(builder.load(total), matches), total)
        widened = builder.zext(builder.load(total), _WORDS)
        _add_to(builder, _row(builder, counts, row, _WORDS), widened)

    index = types.intp
    return types.void(tile, samples, index, index, types.int8, counts, index), generate


def _add_row(_: Any, counts: Any, target: Any, source: Any) -> Any:
    """`counts[target] += counts[source]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        counts = context.make_array(signature.args[0])(context, builder, arguments[0])
        target, source = (_row(builder, counts, row, _WORDS) for row in arguments[1:])
        _add_to(builder, target, builder.load(source, align=1))

    return types.void(counts, types.intp, types.intp), generate


def _count_ones(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return word(word), generate


def _trailing_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return word(word), generate


count_ones = intrinsic(_count_ones)
trailing_zeros = intrinsic(_trailing_zeros)
count_matches = intrinsic(_count_matches)
add_row = intrinsic(_add_row)
