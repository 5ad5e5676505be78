"""Short vectors that live in registers, for the few loops that the compiler cannot tune alone.

Each operation is written twice: what it means, in NumPy (which is what runs under
NUMBA_DISABLE_JIT=1), and the LLVM code for it. The LLVM is generic, so the same source becomes
AVX-512, AVX2 or NEON. Vectors also have `+ - * / > >= !=`, and a scalar operand fills every lane.
To use them, read the NumPy halves only.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.types import Type
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model
from numpy.typing import ArrayLike

from jitdigits.engine.buffers import CACHE_LINE, register_floats
from jitdigits.engine.signals import Lowering, Values, compiled_as

I32 = ir.IntType(32)

REGISTER = register_floats()


class Vector(types.Type):
    """Numba's name for `lanes` numbers of one `dtype`."""

    def __init__(self, dtype: Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _shuffle(builder: IRBuilder, vector: Value, lanes: Sequence[int]) -> Value:
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(list(lanes)))


def _spread(
    context: BaseContext, builder: IRBuilder, value: Value, given: Type, vector: Vector
) -> Value:
    """`value` as a vector: a scalar is copied into every lane."""
    if isinstance(given, Vector):
        return value
    scalar = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(context.get_value_type(vector)(None), scalar, I32(0))
    return _shuffle(builder, first, [0] * vector.lanes)


def _pointer(
    context: BaseContext,
    builder: IRBuilder,
    signature: Signature,
    args: Values,
    vector: Vector,
    is_whole: bool = True,
) -> Value:
    """Where `array.flat[index]` is. With bounds checks, both ends of the vector are checked."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type((vector.lanes - 1) * is_whole))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    pointer = builder.gep(array.data, [index], inbounds=True)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _load(_: object, array: Type, index: Type, lanes: Type) -> Lowering:
    if array.layout != "C" or not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: BaseContext, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        pointer = _pointer(context, builder, signature, args, vector)
        return builder.load(pointer, typ=context.get_value_type(vector), align=1)

    return vector(array, index, lanes), emit


@compiled_as(_load)
def load(array: np.ndarray, index: int, lanes: int) -> np.ndarray:
    """`lanes` neighbours from a C-ordered array. `lanes` must be a constant."""
    return array.reshape(-1)[index : index + lanes].copy()


def _store(_: object, array: Type, index: Type, vector: Vector) -> Lowering:
    if array.layout != "C" or array.dtype != vector.dtype:
        return None

    def emit(context: BaseContext, builder: IRBuilder, signature: Signature, args: Values) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args, vector), align=1)

    return types.void(array, index, vector), emit


@compiled_as(_store)
def store(array: np.ndarray, index: int, vector: np.ndarray) -> None:
    array.reshape(-1)[index : index + len(vector)] = vector


def _near_the_end(
    context: BaseContext, builder: IRBuilder, signature: Signature, args: Values, vector: Vector
) -> Values:
    """Where a vector starts, how many values the array has from there, and if those are too few."""
    pointer = _pointer(context, builder, signature, args, vector, is_whole=False)
    left = builder.sub(
        context.make_array(signature.args[0])(context, builder, args[0]).nitems, args[1]
    )
    return pointer, left, builder.icmp_signed("<", left, left.type(vector.lanes))


def _masked(builder: IRBuilder, verb: str, pointer: Value, left: Value, values: Value) -> Value:
    """AVX-512 can load or store some lanes alone. Other processors go through a buffer."""
    kind, lanes = values.type, ir.VectorType(I32, values.type.count)
    limit = builder.insert_element(lanes(None), builder.trunc(left, I32), I32(0))
    mask = builder.icmp_signed(
        "<", lanes(list(range(kind.count))), _shuffle(builder, limit, [0] * kind.count)
    )
    args = [pointer, I32(1), mask, values] if verb == "load" else [values, pointer, I32(1), mask]
    signature = ir.FunctionType(kind if verb == "load" else ir.VoidType(), [a.type for a in args])
    name = f"llvm.masked.{verb}.v{kind.count}{kind.element.intrinsic_name}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _load_padded(_: object, array: Type, index: Type, lanes: Type) -> Lowering:
    if array.layout != "C" or not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: BaseContext, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        pointer, left, overhangs = _near_the_end(context, builder, signature, args, vector)
        zeros = context.get_constant_null(vector)
        result = cgutils.alloca_once_value(builder, zeros)
        with builder.if_else(overhangs) as (if_so, if_not):
            with if_so:
                if REGISTER == 16:
                    builder.store(_masked(builder, "load", pointer, left, zeros), result)
                else:
                    buffer = cgutils.alloca_once_value(builder, zeros)
                    cgutils.raw_memcpy(builder, buffer, pointer, left, array.dtype.bitwidth // 8)
                    builder.store(builder.load(buffer), result)
            with if_not:
                builder.store(builder.load(pointer, typ=zeros.type, align=1), result)
        return builder.load(result)

    return vector(array, types.intp, lanes), emit


@compiled_as(_load_padded)
def load_padded(array: np.ndarray, index: int, lanes: int) -> np.ndarray:
    """`load` from a contiguous vector, with zeros for what lies beyond its end."""
    return np.concatenate([array[index:], np.zeros(lanes, array.dtype)])[:lanes]


def _store_clipped(_: object, array: Type, index: Type, vector: Vector) -> Lowering:
    if array.layout != "C" or array.dtype != vector.dtype:
        return None

    def emit(context: BaseContext, builder: IRBuilder, signature: Signature, args: Values) -> None:
        pointer, left, overhangs = _near_the_end(context, builder, signature, args, vector)
        with builder.if_else(overhangs) as (if_so, if_not):
            with if_so:
                if REGISTER == 16:
                    _masked(builder, "store", pointer, left, args[2])
                else:
                    buffer = cgutils.alloca_once_value(builder, args[2])
                    cgutils.raw_memcpy(builder, pointer, buffer, left, array.dtype.bitwidth // 8)
            with if_not:
                builder.store(args[2], pointer, align=1)

    return types.void(array, types.intp, vector), emit


@compiled_as(_store_clipped)
def store_clipped(array: np.ndarray, index: int, vector: np.ndarray) -> None:
    array[index : index + len(vector)] = vector[: len(array) - index]


def _prefetching(to_write: bool) -> Callable[..., Lowering]:
    def lowering(_: object, array: Type, index: Type) -> Lowering:
        def emit(context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> None:
            data = context.make_array(array)(context, builder, args[0]).data
            address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
            kind = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
            hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(hint, [address, I32(int(to_write)), I32(3), I32(1)])  # all caches; data

        return types.void(array, types.intp), emit

    return lowering


@compiled_as(_prefetching(to_write=False))
def prefetch(array: np.ndarray, index: int) -> None:
    """A hint that `array.flat[index]` is needed soon. It changes nothing, even out of bounds."""


@compiled_as(_prefetching(to_write=True))
def claim(array: np.ndarray, index: int) -> None:
    """The same for a value that is written soon: other cores give up their copies."""


def _fill(_: object, value: Type, lanes: Type) -> Lowering:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(types.unliteral(value), lanes.literal_value)

    def emit(context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        return _spread(context, builder, args[0], value, vector)

    return vector(value, lanes), emit


@compiled_as(_fill)
def fill(value: ArrayLike, lanes: int) -> np.ndarray:
    return np.full(lanes, value)


def _fma(_: object, a: Type, b: Type, c: Type) -> Lowering:
    def emit(context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        factor = _spread(context, builder, args[0], a, c)
        product = builder.fmul(factor, args[1], flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return c(a, b, c), emit


@compiled_as(_fma)
def fma(a: ArrayLike, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Fused multiply-add, on floats."""
    return a * b + c


def _join(_: object, vectors: Type) -> Lowering:
    vector = Vector(vectors.dtype.dtype, vectors.dtype.lanes * vectors.count)

    def emit(_context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        parts = cgutils.unpack_tuple(builder, args[0])
        while len(parts) > 1:  # LLVM joins two of one length, so an unpaired vector is doubled
            both = ir.VectorType(I32, 2 * parts[0].type.count)(list(range(2 * parts[0].type.count)))
            pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
            parts = [builder.shuffle_vector(a, b, both) for a, b in pairs]
        return _shuffle(builder, parts[0], range(vector.lanes))

    return vector(vectors), emit


@compiled_as(_join)
def join(vectors: tuple[np.ndarray, ...]) -> np.ndarray:
    """Vectors of one length, end to end."""
    return np.concatenate(vectors)


def _halves(_: object, vector: Vector) -> Lowering:
    both = types.UniTuple(Vector(vector.dtype, vector.lanes // 2), 2)

    def emit(context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        lanes, n = range(vector.lanes), vector.lanes // 2
        parts = [_shuffle(builder, args[0], half) for half in (lanes[:n], lanes[n:])]
        return context.make_tuple(builder, both, parts)

    return both(vector), emit


@compiled_as(_halves)
def halves(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return vector[: len(vector) // 2], vector[len(vector) // 2 :]


def _register_sums(_: object, vector: Vector) -> Lowering:
    count = vector.lanes // REGISTER

    def emit(_context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        sums, run = args[0], REGISTER
        while run := run // 2:  # add the upper half of each run of lanes to its lower half
            lower = [2 * run * r + lane for r in range(count) for lane in range(run)]
            upper = [lane + run for lane in lower]
            sums = builder.fadd(_shuffle(builder, sums, lower), _shuffle(builder, sums, upper))
        return sums

    return Vector(vector.dtype, count)(vector), emit


@compiled_as(_register_sums)
def register_sums(vector: np.ndarray) -> np.ndarray:
    """The sum of each REGISTER floats of a long vector."""
    return vector.reshape(-1, REGISTER).sum(axis=1)


def _on_stack(_: object, size: Type) -> Lowering:
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.Array(types.float32, 1, "C")

    def emit(context: BaseContext, builder: IRBuilder, _: Signature, _args: Values) -> Value:
        data = cgutils.alloca_once(builder, ir.FloatType(), size.literal_value)
        data.align = CACHE_LINE
        array = context.make_array(kind)(context, builder)
        length, four = (context.get_constant(types.intp, n) for n in (size.literal_value, 4))
        context.populate_array(
            array, data=data, shape=[length], strides=[four], itemsize=four, meminfo=None
        )
        return array._getvalue()

    return kind(size), emit


@compiled_as(_on_stack)
def on_stack(size: int) -> np.ndarray:
    """A small buffer that costs nothing to make. `size` must be a constant. Never return it."""
    return np.empty(size, np.float32)


def _pair_fma(_: object, pair: Type, pairs: Vector, total: Vector) -> Lowering:
    def emit(context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        n = total.lanes
        short, wide = ir.VectorType(ir.IntType(16), 2 * n), ir.VectorType(I32, 2 * n)
        a = builder.bitcast(_spread(context, builder, args[0], pair, total), short)
        products = builder.mul(builder.sext(a, wide), builder.sext(args[1], wide))
        even, odd = (_shuffle(builder, products, range(start, 2 * n, 2)) for start in (0, 1))
        return builder.add(args[2], builder.add(even, odd))

    return total(pair, pairs, total), emit


@compiled_as(_pair_fma)
def pair_fma(pair: np.int32, pairs: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Add to each int32 lane the dot product of two int16 pairs (x86: vpmaddwd or vpdpwssd).

    `pair` is two int16 seen as one int32; `pairs` holds two int16 for each lane.
    """
    return total + pairs.reshape(-1, 2).astype(np.int32) @ np.array([pair]).view(np.int16)


def _converted(_: object, numbers: Vector, kind: Type) -> Lowering:
    vector = Vector(kind.dtype, numbers.lanes)

    def emit(context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        convert = builder.fpext if numbers.dtype == types.float32 else builder.sitofp
        if numbers.dtype == types.uint8:
            convert = builder.uitofp if isinstance(kind.dtype, types.Float) else builder.zext
        return convert(args[0], context.get_value_type(vector))

    return vector(numbers, kind), emit


@compiled_as(_converted)
def converted(numbers: np.ndarray, kind: type) -> np.ndarray:
    """Bytes as wider numbers, or float32 or int32 as float64."""
    return numbers.astype(kind)


def _transposed(_: object, block: Vector) -> Lowering:
    def emit(_context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        def mixed(a: Value, b: Value, lanes: list[int]) -> Value:
            return builder.shuffle_vector(a, b, ir.VectorType(I32, len(lanes))(lanes))

        # Row n shares a register with row n + 16. Four rounds of interleaving transpose both.
        starts = [(16 * n, 16 * (n + 16)) for n in range(16)]
        rows = [
            _shuffle(builder, args[0], [s + k for s in two for k in range(16)]) for two in starts
        ]
        low = [half + k // 2 + 32 * (k % 2) for half in (0, 16) for k in range(16)]
        high = [lane + 8 for lane in low]
        for _round in range(4):
            rows = [mixed(rows[n], rows[n + 8], lanes) for n in range(8) for lanes in (low, high)]
        while len(rows) > 1:
            both = list(range(2 * rows[0].type.count))
            rows = [mixed(a, b, both) for a, b in zip(rows[::2], rows[1::2], strict=True)]
        return rows[0]

    return block(block), emit


@compiled_as(_transposed)
def transposed(block: np.ndarray) -> np.ndarray:
    """32 rows of 16 bytes, as 16 rows of 32."""
    return block.reshape(32, 16).T.ravel()


def _where(_: object, mask: Vector, a: Type, b: Type) -> Lowering:
    def emit(context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        return builder.select(args[0], args[1], _spread(context, builder, args[2], b, a))

    return a(mask, a, b), emit


@compiled_as(_where)
def where(mask: np.ndarray, a: np.ndarray, b: ArrayLike) -> np.ndarray:
    return np.where(mask, a, b)


def _bits(_: object, mask: Vector) -> Lowering:
    def emit(_context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@compiled_as(_bits)
def bits(mask: np.ndarray) -> int:
    """A comparison's result as one number: bit i is lane i."""
    return sum(1 << int(lane) for lane in np.flatnonzero(mask))


def _lowest_bit(_: object, number: Type) -> Lowering:
    def emit(_context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return number(number), emit


@compiled_as(_lowest_bit)
def lowest_bit(number: int) -> int:
    """The position of the lowest bit that is set. There must be one."""
    return (number & -number).bit_length() - 1


def _folded(vector: Vector, combine: Callable[[IRBuilder, Value, Value], Value]) -> Lowering:
    """The signature and code that fold a vector's halves together until one lane is left."""

    def emit(_context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        rest, n = args[0], vector.lanes
        while n := n // 2:
            a, b = _shuffle(builder, rest, range(n)), _shuffle(builder, rest, range(n, 2 * n))
            rest = combine(builder, a, b)
        return builder.extract_element(rest, I32(0))

    return vector.dtype(vector), emit


def _lane_sum(_: object, vector: Vector) -> Lowering:
    return _folded(vector, lambda builder, a, b: builder.fadd(a, b))


@compiled_as(_lane_sum)
def lane_sum(vector: np.ndarray) -> float:
    """Of floats, whose number must be a power of two."""
    return vector.sum()


def _largest_lane(_: object, vector: Vector) -> Lowering:
    return _folded(vector, lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), a, b))


@compiled_as(_largest_lane)
def largest_lane(vector: np.ndarray) -> float:
    """Of floats, whose number must be a power of two."""
    return vector.max()


def _define_operator(
    function: Callable, symbol: str, on_floats: str = "", on_integers: str = ""
) -> None:
    """Let `vector <symbol> other` compile. With no instruction names, it is a comparison."""

    @infer_global(function)
    class _Typing(AbstractTemplate):
        def generic(self, args: tuple[Type, ...], _keywords: object) -> Signature:
            if isinstance(args[0], Vector):
                return (args[0] if on_floats else Vector(types.boolean, args[0].lanes))(*args)
            return None

    @lower_builtin(function, Vector, types.Any)
    def _emit(
        context: BaseContext, builder: IRBuilder, signature: Signature, args: Values
    ) -> Value:
        vector, other = signature.args
        a, b = args[0], _spread(context, builder, args[1], other, vector)
        is_float = isinstance(vector.dtype, types.Float)
        if on_floats:
            return getattr(builder, on_floats if is_float else on_integers)(a, b)
        if is_float:
            return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(
                symbol, a, b
            )
        return (builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned)(symbol, a, b)


_define_operator(operator.add, "+", "fadd", "add")
_define_operator(operator.sub, "-", "fsub", "sub")
_define_operator(operator.mul, "*", "fmul", "mul")
_define_operator(operator.truediv, "/", "fdiv", "sdiv")
_define_operator(operator.gt, ">")
_define_operator(operator.ge, ">=")
_define_operator(operator.ne, "!=")
