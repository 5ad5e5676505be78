"""Making a list of kernel calls again and again on several threads, without going back to Python.

A small network needs some fifty calls for each batch, and the batch takes a third of a millisecond.
Python threads would spend as long on handing the GIL and the results to each other. So each call is
written down once, as a row of 64-bit words: the kernel's address, then its arguments as Numba
passes them. `replay` is the compiled twin of the loop in program.py.
"""

import ctypes
from typing import Any, Self

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from jitdigits.engine.signals import ABORT, goes_on, look_at, meet
from jitdigits.jit.compiler import Kernel, kernel
from jitdigits.jit.helper import compile_together

WORDS = 80  # for a call's arguments. Those that a kernel lacks are passed all the same, and ignored
I32, I64 = ir.IntType(32), ir.IntType(64)
RETURNED, RETURNED_NONE = 0, -2  # Numba's status codes. Any other is an exception
WAIT = -1  # in place of a call's number: wait here for the other threads


def encode(call: Any) -> list[int] | None:
    """A kernel's call as a row of words. None, unless it has only arrays and ints."""
    words: list[int] = []
    for arg in call.args:
        if isinstance(arg, np.ndarray):  # no owner, no parent, and then the array's description
            words += [0, 0, arg.size, arg.itemsize, arg.ctypes.data, *arg.shape, *arg.strides]
        elif type(arg) is int:
            words.append(arg)
        else:
            return None
    address = _address(call.func, tuple(map(numba.typeof, call.args)), len(words))
    return [address, *words, *[0] * (WORDS - len(words))] if address else None


def _address(callee: Kernel, signature: tuple[Any, ...], words: int) -> int | None:
    """Where a kernel's machine code is, if Numba calls it in the way that `encode` assumes."""
    key = callee, signature
    if key not in _addresses:
        callee.for_types(signature)
        try:
            result = callee.overloads[signature]
            expected = result.target_context.get_arg_packer(signature).argument_types
            fits = len(expected) == words <= WORDS and ctypes.sizeof(ctypes.c_void_p) == 8
            fits &= result.signature.return_type in (types.none, types.boolean)
            address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
            _addresses[key] = address if fits else None
        except AttributeError:  # another Numba: Python will make the calls
            _addresses[key] = None
    return _addresses[key]


_addresses: dict[tuple[Kernel, tuple[Any, ...]], int | None] = {}


@intrinsic
def make_call(_: Any, row: Any) -> Any:
    """Make the call in a row of words. Gives Numba's status, and whether the kernel said True."""
    answer = types.Tuple([types.int32, types.boolean])

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(row)(context, builder, args[0]).data
        address, *words = [builder.load(builder.gep(data, [I64(k)])) for k in range(1 + WORDS)]
        result, exception = (cgutils.alloca_once(builder, I64) for _ in range(2))
        builder.store(I64(0), result)
        kind = ir.FunctionType(I32, [result.type, exception.type, *[I64] * WORDS])
        status = builder.call(
            builder.inttoptr(address, kind.as_pointer()), [result, exception, *words]
        )
        said = builder.icmp_unsigned("==", builder.load(result), I64(1))
        return context.make_tuple(builder, answer, [status, said])

    return answer(row), emit


@kernel
def replay(
    calls: np.ndarray,
    order: np.ndarray,
    batches: np.ndarray,
    batch: np.ndarray,
    signals: np.ndarray,
    threads: int,
    is_leader: bool,
) -> int:
    """For each of the `batches`: copy it into `batch`, and make the calls in `order`.

    order[k] is the number of a call, or WAIT, and then where to go on if that call returns True.
    Returns the number of a call that raised an exception, or else -1.
    """
    for turn in range(len(batches)):
        first = batches[turn]["first"]
        if not goes_on(signals, first, first + batches[turn]["size"], is_leader):
            break
        batch[0] = batches[turn]
        k = 0
        while k < len(order) and not look_at(signals, ABORT):
            if order[k, 0] == WAIT:
                meet(signals, threads, first)
                k += 1
            else:
                status, is_done = make_call(calls[order[k, 0]])
                if status != RETURNED and status != RETURNED_NONE:
                    return order[k, 0]
                k = order[k, 1] if is_done else k + 1
    return -1


class Replay:
    """The blocks of calls of each thread, encoded. An empty block waits for the other threads."""

    def __init__(self, blocks: list[list[list[Any]]], calls: list[Any], rows: list[Any]) -> None:
        self.calls, self.rows = calls, np.array(rows, np.int64)  # the calls keep their arrays alive
        numbers = {id(call): number for number, call in enumerate(calls)}
        self.orders = []
        for own in blocks:
            order: list[tuple[int, int]] = []
            for block in own:
                end = len(order) + len(block)
                order += [(numbers[id(call)], end) for call in block] or [(WAIT, 0)]
            self.orders.append(np.array(order, np.int64))

    @classmethod
    def of(cls, blocks: list[list[list[Any]]]) -> Self | None:
        """None if some call cannot be made without Python."""
        calls = list({id(call): call for own in blocks for block in own for call in block}.values())
        if not all(isinstance(getattr(call, "func", None), Kernel) for call in calls):
            return None
        if len(blocks) > 1:  # there is a core to spare
            compile_together(list({(c.func, tuple(map(numba.typeof, c.args))): 0 for c in calls}))
        rows = list(map(encode, calls))
        return None if None in rows else cls(blocks, calls, rows)

    def play(
        self, thread: int, batch: np.ndarray, batches: np.ndarray, signals: np.ndarray, leads: bool
    ) -> None:
        order, threads = self.orders[thread], len(self.orders)
        failed = replay(self.rows, order, batches, batch, signals, threads, leads)
        if failed >= 0:
            self.calls[failed]()  # again from Python, which can raise its exception
            raise RuntimeError(f"{self.calls[failed].func.__name__} raised an exception")
