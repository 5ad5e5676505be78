"""Arrays in the engine's own layout.

Each kind is a type of its own to Numba, with fields but with no items or arithmetic. So code that
takes one for an array fails to compile, and the plain kernels run instead.
"""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numba
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.imputils import impl_ret_borrowed, lower_getattr_generic
from numba.core.types import Type
from numba.core.typing import Signature
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox

from jitdigits.jit.stamps import digest


class Packed:
    """Subclasses are frozen dataclasses. A field called `width` is built into the kernels."""

    @functools.cached_property
    def _numba_type_(self) -> "PackedType":
        fields = {name: numba.typeof(value) for name, value in vars(self).items()}
        if "width" in fields:
            fields["width"] = types.literal(vars(self)["width"])
        return PackedType(type(self).__name__, fields)


@dataclass(frozen=True)
class Layers(Packed):
    """Takes the place of a tuple such as W, in which the first layer has a type of its own.

    W[0] is `first`. Any other index, and one that is only known when the code runs, looks into
    `every`, whose first entry is one that no kernel accepts.
    """

    first: Packed
    every: tuple[Packed, ...]


class PackedType(types.Type):
    def __init__(self, kind: str, fields: dict[str, Type]) -> None:
        self.kind, self.fields = kind, fields
        super().__init__(f"{kind}_{digest(fields)[:12]}")  # caches know a type by its name


@register_model(PackedType)
class _Address(models.PrimitiveModel):
    """Kernels hand on the fields' address. To copy them at every call would be slow to compile."""

    def __init__(self, manager: Any, kind: PackedType) -> None:
        fields = [manager.lookup(field).get_value_type() for field in kind.fields.values()]
        super().__init__(manager, kind, ir.LiteralStructType(fields).as_pointer())


@unbox(PackedType)
def _from_python(kind: PackedType, packed: Value, caller: Any) -> NativeValue:
    """Only for a kernel that borrows its arrays: the Python object keeps them alive."""
    assert not caller.context.enable_nrt
    fields = cgutils.alloca_once(caller.builder, caller.context.get_value_type(kind).pointee)
    for k, (name, field) in enumerate(kind.fields.items()):
        value = caller.pyapi.object_getattr_string(packed, name)
        native = caller.unbox(field, value)
        caller.builder.store(native.value, cgutils.gep_inbounds(caller.builder, fields, 0, k))
        if native.cleanup:
            native.cleanup()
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


def _is_layers(kind: Type) -> bool:
    return isinstance(kind, PackedType) and kind.kind == Layers.__name__


@infer_global(len)
class _LengthType(AbstractTemplate):
    def generic(self, args: tuple[Type, ...], _keywords: object) -> Signature:
        return types.intp(*args) if _is_layers(args[0]) else None


@lower_builtin(len, PackedType)
def _length(context: BaseContext, _: IRBuilder, signature: Signature, _args: tuple) -> Value:
    return context.get_constant(types.intp, len(signature.args[0].fields["every"]))


@infer_global(operator.getitem)
class _ItemType(AbstractTemplate):
    prefer_literal = True

    def generic(self, args: tuple[Type, ...], _keywords: object) -> Signature:
        layers, index = args
        if not (_is_layers(layers) and isinstance(index, types.Integer)):
            return None
        first, every = layers.fields.values()
        is_first = getattr(index, "literal_value", None) in (0, -len(every))
        return (first if is_first else every.dtype)(layers, index if is_first else types.intp)


@lower_builtin(operator.getitem, PackedType, types.Integer)
def _item(context: BaseContext, builder: IRBuilder, signature: Signature, args: tuple) -> Value:
    kind, wanted = signature.args[0], signature.return_type
    if wanted == kind.fields["first"]:
        return _field(context, builder, kind, args[0], "first")
    item_of_tuple = context.get_function(operator.getitem, wanted(kind.fields["every"], types.intp))
    return item_of_tuple(builder, [_field(context, builder, kind, args[0], "every"), args[1]])
