"""How threads that run kernels side by side wait for each other, and agree where to stop.

They share one array of `signals`. Waiting is spinning: to sleep and wake takes longer than a step.
"""

import ctypes
import functools
import sys
from collections.abc import Callable

import numpy as np
from llvmlite import ir
from llvmlite.binding import get_process_triple
from llvmlite.ir import IRBuilder, Value
from numba import config, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import intrinsic

from jitdigits.engine.buffers import aligned
from jitdigits.jit.compiler import borrowing_kernel
from jitdigits.jit.stamps import Function

# An operation is lowered in two stages. From its arguments' types comes its signature, and a
# function that emits LLVM's instructions for their values. None says that the types do not fit.
Values = tuple[Value, ...]
Lowering = tuple[Signature, Callable[[BaseContext, IRBuilder, Signature, Values], Value]] | None
RETURNED, RETURNED_NONE = 0, -2  # Numba's status codes. Any other is an exception

# Places in `signals`. ARRIVED changes all the time, so it has a cache line of its own.
END = 0  # the position at which the threads stop
PAUSE = 1  # set to ask the leader for an early END
ABORT = 2  # set to release every thread at once, with its work undone
YIELD = 3  # the address of the system's function that lets another thread run
ARRIVED = 16  # how many threads have come to a meeting, over all meetings
SPINS = 200  # polls before a waiting thread starts to offer its core to others
# LLVM's names for x86's `pause` and Arm's `isb`, with their arguments. Arm's `yield` takes no time.
SPIN_HINTS = {
    "x86_64": ("llvm.x86.sse2.pause",),
    **dict.fromkeys(["aarch64", "arm64"], ("llvm.aarch64.isb", 15)),
}


@functools.cache
def _yield_address() -> int | None:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value


def new_signals(end: int) -> np.ndarray:
    signals = aligned((2 * ARRIVED,), np.int64)
    signals[END], signals[YIELD] = end, _yield_address()
    return signals


def compiled_as(lowering: Callable[..., Lowering]) -> Callable[[Function], Function]:
    """Decorates what an operation means, which the interpreter runs. Kernels get `lowering`."""
    return lambda meaning: (
        meaning if config.DISABLE_JIT else intrinsic(prefer_literal=True)(lowering)
    )


def _atomic(array: Type, instruction: Callable[[IRBuilder, Value, Value], Value]) -> Function:
    """What emits `instruction(builder, address of array[index], value)`."""

    def emit(context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        data = context.make_array(array)(context, builder, args[0]).data
        return instruction(builder, builder.gep(data, [args[1]]), args[-1])

    return emit


def _look_at(_: object, array: Type, index: Type) -> Lowering:
    size = array.dtype.bitwidth // 8
    emit = _atomic(array, lambda builder, place, _: builder.load_atomic(place, "acquire", size))
    return array.dtype(array, types.intp), emit


@compiled_as(_look_at)
def look_at(array: np.ndarray, index: int) -> float:
    """array.flat[index], as other threads have left it."""
    return array.flat[index]


def _post(_: object, array: Type, index: Type, value: Type) -> Lowering:
    def write(builder: IRBuilder, place: Value, value: Value) -> None:
        builder.store_atomic(value, place, "release", array.dtype.bitwidth // 8)

    return types.void(array, types.intp, array.dtype), _atomic(array, write)


@compiled_as(_post)
def post(array: np.ndarray, index: int, value: float) -> None:
    """array.flat[index] = value. Whoever sees that also sees what this thread wrote before."""
    array.flat[index] = value


def _count_up(_: object, array: Type, index: Type) -> Lowering:
    def add_one(builder: IRBuilder, place: Value, _: Value) -> Value:
        return builder.atomic_rmw("add", place, ir.IntType(64)(1), "acq_rel")

    return types.int64(array, types.intp), _atomic(array, add_one)


@compiled_as(_count_up)
def count_up(array: np.ndarray, index: int) -> int:
    """Post array[index] + 1, atomically. Returns the old value."""
    array[index] += 1
    return array[index] - 1


def _raise_to(_: object, array: Type, index: Type, value: Type) -> Lowering:
    def larger(builder: IRBuilder, place: Value, value: Value) -> Value:
        return builder.atomic_rmw("max", place, value, "acq_rel")

    return types.int64(array, types.intp, types.int64), _atomic(array, larger)


@compiled_as(_raise_to)
def raise_to(array: np.ndarray, index: int, value: int) -> int:
    """Post max(array.flat[index], value), atomically. Returns the old value."""
    old, array.flat[index] = array.flat[index], max(array.flat[index], value)
    return old


def _call_address(_: object, address: Type) -> Lowering:
    def emit(_context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), [])

    return types.void(address), emit


@compiled_as(_call_address)
def call_address(address: int) -> None:
    """Call a C function that takes no arguments. The interpreter has one thread, and never does."""


def _spin_hint(_: object) -> Lowering:
    def emit(_context: BaseContext, builder: IRBuilder, _: Signature, _args: Values) -> None:
        if hint := SPIN_HINTS.get(get_process_triple().partition("-")[0]):
            name, *numbers = hint
            kind = ir.FunctionType(ir.VoidType(), [ir.IntType(32)] * len(numbers))
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            builder.call(function, list(map(ir.IntType(32), numbers)))

    return types.void(), emit


@compiled_as(_spin_hint)
def spin_hint() -> None:
    """Tell the processor that this thread only waits, so that a hyper-thread gets its core."""


@borrowing_kernel
def keeps_waiting(signals: np.ndarray, spins: int) -> bool:
    """For the condition of a loop that has polled `spins` times."""
    spin_hint()
    if spins > SPINS:
        call_address(signals[YIELD])
    return look_at(signals, ABORT) == 0


@borrowing_kernel
def meet(signals: np.ndarray, threads: int, position: int) -> None:
    """Wait for all the threads, unless they will stop before they get to this position."""
    everyone, spins = (count_up(signals, ARRIVED) // threads + 1) * threads, 0
    while look_at(signals, ARRIVED) < everyone and position < look_at(signals, END):
        if not keeps_waiting(signals, spins):
            break
        spins += 1


@borrowing_kernel
def goes_on(signals: np.ndarray, position: int, after: int, is_leader: bool) -> bool:
    """Whether to go from `position` to `after`, in which every thread awaits the leader.

    So if the leader makes this step the last, all the others learn of it before they start another.
    """
    if is_leader and look_at(signals, PAUSE) and after < signals[END]:
        post(signals, END, after)
    return position < look_at(signals, END) and look_at(signals, ABORT) == 0
