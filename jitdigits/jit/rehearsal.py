"""Finding a wrong shape in edited code, before that is compiled."""

import contextlib
import io
from collections.abc import Mapping

import numpy as np

from jitdigits.jit import edits
from jitdigits.jit.compiler import Options, rebuilt
from jitdigits.jit.slips import explained
from jitdigits.jit.stamps import Function, with_callees


def rehearse(function: Function, args: tuple[object, ...], axes: Mapping[str, str]) -> None:
    """Run edited code once in the interpreter, which knows its line, and check the calls' shapes.

    axes[kernel] names the axes of each of its arrays, as in "ji i j j". Bounds checks would miss an
    array that is too short for its purpose, but long enough for the loop.
    """

    def interpreted(callee: Function, swaps: dict[Function, Function]) -> Function:
        return rebuilt(callee, swaps, lambda _: Options(is_interpreted=True))

    def checking_shapes(callee: Function) -> Function:
        def call(*args: object) -> object:
            shapes = [arg.shape for arg in args if isinstance(arg, np.ndarray)]
            named = zip("".join(axes[callee.__name__].split()), sum(shapes, ()), strict=False)
            if len(sizes := set(named)) > len(dict(sizes)):
                raise IndexError(f"these shapes do not fit {callee.__name__}: {shapes}")
            is_slow = any(len(shape) > 1 for shape in shapes)  # and only the shapes matter here
            return None if is_slow else run(*args)

        run, vars(call)["suits_kernels"] = interpreted(callee, {}), True
        return call

    known = [f for f in with_callees(function) if f.__name__ in axes and not edits.is_edited(f)]
    try:
        with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
            interpreted(function, {f: checking_shapes(f) for f in known})(*args)
    except (IndexError, NameError, TypeError, AttributeError) as error:
        raise explained(error, edits.edited_in(function)) from None
    except Exception:  # compiled, it may well run
        pass
