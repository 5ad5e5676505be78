"""A program: the kernel calls that each thread makes for a batch, listed once and made many times.

A call is `partial(kernel, *arguments)`. Its arguments are fixed, but their contents change. Calls
come in blocks, and a call that returns True ends its block. Between blocks, WAIT makes a thread
wait for the others.

A small network needs some fifty calls for each batch, and the batch takes a third of a millisecond.
Python threads would spend as long on handing the GIL and the results to each other. So if all calls
are kernels, each is written down once, as a row of 64-bit words: the kernel's address, then its
arguments as Numba passes them. `replay` is then the compiled twin of the loop in `Program.play`.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial

import numba
import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import intrinsic

from jitdigits.engine.signals import (
    ABORT,
    RETURNED,
    RETURNED_NONE,
    Lowering,
    Values,
    goes_on,
    look_at,
    meet,
)
from jitdigits.jit.compiler import HAS_TESTED_NUMBA, Kernel, kernel, recording
from jitdigits.jit.helper import compile_together

WORDS = 80  # for a call's arguments. Those that a kernel lacks are passed all the same, and ignored
I32, I64 = ir.IntType(32), ir.IntType(64)
MEET = -1  # in place of a call's number: wait here for the other threads

Calls = list[partial]
WAIT: Calls = []


def encode(call: partial) -> list[int] | None:
    """A kernel's call as a row of words. None, unless it has only arrays and ints."""
    words: list[int] = []
    for arg in call.args:
        if isinstance(arg, np.ndarray):  # no owner, no parent, and then the array's description
            words += [0, 0, arg.size, arg.itemsize, arg.ctypes.data, *arg.shape, *arg.strides]
        elif type(arg) is int:
            words.append(arg)
        else:
            return None
    address = _address(*_kernel_and_types(call), len(words))
    return [address, *words, *[0] * (WORDS - len(words))] if address else None


def _kernel_and_types(call: partial) -> tuple[Kernel, tuple[Type, ...]]:
    assert isinstance(call.func, Kernel)
    return call.func, tuple(map(numba.typeof, call.args))


@cache
def _address(callee: Kernel, signature: tuple[Type, ...], words: int) -> int | None:
    """Where a kernel's machine code is, if Numba calls it in the way that `encode` assumes."""
    callee.for_types(signature)
    result = callee.overloads[signature]
    expected = result.target_context.get_arg_packer(signature).argument_types
    fits = len(expected) == words <= WORDS and ctypes.sizeof(ctypes.c_void_p) == 8
    fits &= result.signature.return_type in (types.none, types.boolean)
    return callee.address(signature) if fits else None


@intrinsic
def make_call(_: object, row: Type) -> Lowering:
    """Make the call in a row of words. Gives Numba's status, and whether the kernel said True."""
    answer = types.Tuple([types.int32, types.boolean])

    def emit(context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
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

    order[k] is the number of a call, or MEET, and then where to go on if that call returns True.
    Returns the number of a call that raised an exception, or else -1.
    """
    for turn in range(len(batches)):
        first = batches[turn]["first"]
        if not goes_on(signals, first, first + batches[turn]["size"], is_leader):
            break
        batch[0] = batches[turn]
        k = 0
        while k < len(order) and not look_at(signals, ABORT):
            if order[k, 0] == MEET:
                meet(signals, threads, first)
                k += 1
            else:
                status, is_done = make_call(calls[order[k, 0]])
                if status != RETURNED and status != RETURNED_NONE:
                    return order[k, 0]
                k = order[k, 1] if is_done else k + 1
    return -1


def _encoded(blocks: list[list[Calls]]) -> tuple[Calls, np.ndarray, list[np.ndarray]] | None:
    """The distinct calls, their rows of words, and each thread's `order` for `replay`. None if
    some call cannot be made without Python."""
    calls = list(dict.fromkeys(call for own in blocks for block in own for call in block))
    if not HAS_TESTED_NUMBA or not all(isinstance(call.func, Kernel) for call in calls):
        return None
    if len(blocks) > 1:  # there is a core to spare
        compile_together(list(dict.fromkeys(map(_kernel_and_types, calls))))
    if None in (rows := list(map(encode, calls))):
        return None
    numbers, orders = {call: number for number, call in enumerate(calls)}, []
    for own in blocks:
        order: list[tuple[int, int]] = []
        for block in own:
            end = len(order) + len(block)
            order += [(numbers[call], end) for call in block] or [(MEET, 0)]
        orders.append(np.array(order, np.int64))
    return calls, np.array(rows, np.int64), orders


def recorded(function: Callable[[], object]) -> Calls:
    """The kernel calls that a Python function makes. None of them runs."""
    calls: Calls = []
    token = recording.set(calls)
    try:
        function()
    finally:
        recording.reset(token)
    return calls


class Program:
    def __init__(self, blocks: list[list[Calls]], batch: list[np.ndarray]) -> None:
        """Thread t runs blocks[t], whose calls read the present batch's record from batch[t]."""
        self.blocks, self.batch = blocks, batch
        self.leads = WAIT in blocks[0]  # threads that never wait have no leader
        self.encoded = _encoded(blocks)  # whose calls keep their arrays alive

    def play(self, thread: int, batches: np.ndarray, signals: np.ndarray) -> None:
        """Make a thread's calls for each of these records, or until the signals say stop."""
        batch, is_leader = self.batch[thread], self.leads and thread == 0
        if self.encoded:
            calls, rows, orders = self.encoded
            failed = replay(rows, orders[thread], batches, batch, signals, len(orders), is_leader)
            if failed >= 0:
                calls[failed]()  # again from Python, which can raise its exception
                raise RuntimeError(f"{calls[failed].func.__name__} raised an exception")
            return
        for record in batches:
            if not goes_on(signals, record["first"], record["first"] + record["size"], is_leader):
                return
            batch[0] = record
            for block in self.blocks[thread]:
                if block == WAIT:
                    meet(signals, len(self.blocks), record["first"])
                for call in block:
                    if signals[ABORT] or call() is True:
                        break
