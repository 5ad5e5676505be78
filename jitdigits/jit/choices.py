"""What Numba must know to take a `Choice`: its type says which entry it is, and it has no value."""

from typing import Any

from numba import types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox

from jitdigits.jit.compiler import Choice
from jitdigits.jit.stamps import stamp

_entries: dict[str, Choice] = {}  # by the name of their type


class ChoiceType(types.Type):
    """Its name holds a stamp of the entry's kernels, so an edit to one makes another type."""


def type_of(entry: Choice) -> ChoiceType:
    name = f"{type(entry).__name__}_{stamp(entry).hex()[:16]}"
    _entries[name] = entry
    return ChoiceType(name)


@register_model(ChoiceType)
class _NoValue(models.StructModel):
    def __init__(self, manager: Any, kind: ChoiceType) -> None:
        super().__init__(manager, kind, [])


@unbox(ChoiceType)
def _from_python(kind: ChoiceType, _entry: Any, caller: Any) -> Any:
    return NativeValue(caller.context.get_constant_null(kind))


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = ChoiceType

    def generic_resolve(self, kind: ChoiceType, name: str) -> Any:
        value = getattr(_entries[kind.name], name)
        return types.maybe_literal(value) or self.context.resolve_value_type(value)


@lower_getattr_generic(ChoiceType)
def _field(context: Any, builder: Any, kind: ChoiceType, _entry: Any, name: str) -> Any:
    field = context.typing_context.resolve_getattr(kind, name)
    if isinstance(field, types.Literal):
        return context.get_constant_generic(builder, field.literal_type, field.literal_value)
    return context.get_constant_null(field)  # a kernel, or another entry: its type says it all
