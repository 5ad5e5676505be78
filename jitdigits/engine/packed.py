"""Arrays in the engine's own layout. Each kind is a type of its own to Numba, with fields but with
no length, items or arithmetic. So code that takes one for an array fails to compile."""

import functools
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed, lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox


class Packed:
    """Subclasses are frozen dataclasses. A field called `width` is built into the kernels."""

    @functools.cached_property
    def _numba_type_(self) -> "PackedType":
        fields = {name: numba.typeof(value) for name, value in vars(self).items()}
        if "width" in fields:
            fields["width"] = types.literal(vars(self)["width"])
        return PackedType(f"{type(self).__name__}{vars(self).get('width', '')}", fields)


class PackedType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


@register_model(PackedType)
class _Fields(models.StructModel):
    def __init__(self, manager: Any, kind: PackedType) -> None:
        super().__init__(manager, kind, list(kind.fields.items()))


@unbox(PackedType)
def _from_python(kind: PackedType, packed: Any, caller: Any) -> Any:
    fields = cgutils.create_struct_proxy(kind)(caller.context, caller.builder)
    for name, field in kind.fields.items():
        value = caller.pyapi.object_getattr_string(packed, name)
        setattr(fields, name, caller.unbox(field, value).value)
        caller.pyapi.decref(value)
    return NativeValue(fields._getvalue())


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = PackedType

    def generic_resolve(self, kind: PackedType, name: str) -> Any:
        return kind.fields.get(name)


@lower_getattr_generic(PackedType)
def _field(context: Any, builder: Any, kind: PackedType, packed: Any, name: str) -> Any:
    value = builder.extract_value(packed, list(kind.fields).index(name))
    return impl_ret_borrowed(context, builder, kind.fields[name], value)
