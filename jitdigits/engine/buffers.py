"""Arrays for kernels: aligned, of sizes that suit the processor, or in the engine's layout."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils, codegen, config
from numba.core.base import BaseContext
from numba.core.imputils import impl_ret_borrowed, lower_getattr_generic
from numba.core.types import Type
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox
from numpy.typing import DTypeLike

from jitdigits.jit.stamps import digest

CACHE_LINE = 64  # bytes


@functools.cache
def register_floats() -> int:
    """The SIMD width in floats: 16 with AVX-512, else 8 (on Arm, two registers of 4)."""
    chosen = config.CPU_FEATURES
    features = codegen.get_host_cpu_features() if chosen is None else chosen
    return 16 if "+avx512f" in features.split(",") else 8


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
    copy = aligned(array.shape, dtype)
    copy[...] = array
    return copy


# Arrays in the engine's own layout. Each kind is a type of its own to Numba, with fields but with
# no length, items or arithmetic. So code that takes one for an array fails to compile.


class Packed:
    """Subclasses are frozen dataclasses. A field called `width` is built into the kernels."""

    @functools.cached_property
    def _numba_type_(self) -> "PackedType":
        fields = {name: numba.typeof(value) for name, value in vars(self).items()}
        if "width" in fields:
            fields["width"] = types.literal(vars(self)["width"])
        return PackedType(f"{type(self).__name__}{vars(self).get('width', '')}", fields)


@dataclass(frozen=True)
class Lists(Packed):
    """The pixels that are not 0, of the present image and of the next. They take turns in the two
    halves of each array."""

    entries: np.ndarray  # (2, room): each is 256 x a pixel's place + its byte
    counts: np.ndarray  # (2,)
    positions: np.ndarray  # (2,): in the epoch, of the present image and of one listed early
    source: np.ndarray  # the image at position s is source[order[s]]
    order: np.ndarray
    chunk_size: int  # of the images that are prepared together. None is listed before its chunk


@dataclass(frozen=True)
class Tiles(Packed):
    """One thread's part of a layer's W."""

    width: int
    lists: Lists  # to work on while it waits
    values: np.ndarray  # (its tiles, rows, width)
    moved: np.ndarray  # what a step changes: `values` or, in a batch, the sum of their moves
    is_first_layer: bool
    first: int  # the number of its first tile
    shares: np.ndarray  # (2, all tiles, room): each tile's share of z, and last its turn
    turn: np.ndarray  # (1,): how often this thread has summed the shares
    signals: np.ndarray


@dataclass(frozen=True)
class Biases(Packed):
    values: np.ndarray
    moved: np.ndarray


class Share(NamedTuple):
    """One thread's part of a dense network."""

    units: slice  # of the first hidden layer
    ranges: list[tuple[int, int]]  # of the vector of all weights
    view: Callable[..., tuple]  # (weights, moved, x): what sees those ranges as W and b


class PackedType(types.Type):
    def __init__(self, name: str, fields: dict[str, Type]) -> None:
        self.fields = fields
        super().__init__(f"{name}_{digest(fields)[:12]}")  # caches know a type by its name


@register_model(PackedType)
class _Address(models.PrimitiveModel):
    """Kernels hand on the fields' address. To copy them at every call would be slow to compile."""

    def __init__(self, manager: Any, kind: PackedType) -> None:
        fields = [manager.lookup(field).get_value_type() for field in kind.fields.values()]
        super().__init__(manager, kind, ir.LiteralStructType(fields).as_pointer())


@unbox(PackedType)
def _from_python(kind: PackedType, packed: Value, caller: Any) -> NativeValue:
    """Only for a kernel that borrows its arrays, since nothing here gives a reference back."""
    assert not caller.context.enable_nrt
    fields = cgutils.alloca_once(caller.builder, caller.context.get_value_type(kind).pointee)
    for k, (name, field) in enumerate(kind.fields.items()):
        value = caller.pyapi.object_getattr_string(packed, name)
        place = cgutils.gep_inbounds(caller.builder, fields, 0, k)
        caller.builder.store(caller.unbox(field, value).value, place)
        caller.pyapi.decref(value)
    return NativeValue(fields)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = PackedType

    def generic_resolve(self, kind: PackedType, name: str) -> Type | None:
        return kind.fields.get(name)


@lower_getattr_generic(PackedType)
def _field(
    context: BaseContext, builder: IRBuilder, kind: PackedType, packed: Value, name: str
) -> Value:
    value = builder.load(cgutils.gep_inbounds(builder, packed, 0, list(kind.fields).index(name)))
    return impl_ret_borrowed(context, builder, kind.fields[name], value)
