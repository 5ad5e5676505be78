"""Sharing a round's tasks between threads.

The *leader* is the thread that runs the script. The tasks are cut into one lot for each thread, and
the leader does any lot that no helper has claimed. So a helper that has lost its core is not waited
for, and since each task has its own sums, the result is the same whoever does it.
"""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import intrinsic

from jitdigits.engine.buffers import SUMS
from jitdigits.engine.group import GROUP, ZERO, Group, do_tasks
from jitdigits.engine.signals import (
    ABORT,
    RETURNED,
    RETURNED_NONE,
    YIELD,
    Lowering,
    Values,
    call_address,
    keeps_waiting,
    look_at,
    post,
    raise_to,
    spin_hint,
)
from jitdigits.engine.simd import bits, fill, load, store
from jitdigits.jit.compiler import borrowing_kernel

# Group.turns has a row for each lot, with the number of a round in each of two places.
CLAIMED, DONE = range(2)
LEADER = 0  # its number among the threads
PATIENCE = 2000  # polls, which outlast a usual group's steps
MOST_MISSED = 16  # rounds in a row. A helper that has missed more has no core to itself
STEADY = 0.02  # seconds of keeping up, which is longer than a turn on a shared core
SHORTEST_NAP, LONGEST_NAP = 0.0005, 0.03  # seconds. The longest is shorter than most epochs


@borrowing_kernel
def take_part(group: Group, thread: int) -> None:
    """In one round, which applies the noted steps and starts on the images that `group` holds."""
    turns, tasks, lots = group.turns, len(group.tasks), group.threads
    if thread == LEADER:
        post(turns[-1], 0, turns[-1, 0] + 1)
    turn = look_at(turns[-1], 0)
    for lot in range(thread, lots if thread == LEADER else thread + 1):
        if look_at(turns[lot], CLAIMED) < turn and raise_to(turns[lot], CLAIMED, turn) < turn:
            do_tasks(group, lot * tasks // lots, (lot + 1) * tasks // lots)
            post(turns[lot], DONE, turn)
    if thread != LEADER:
        return

    for lot in range(1, lots):
        spins = 0
        while look_at(turns[lot], DONE) < turn:
            assert keeps_waiting(group.signals, spins), "a helper has failed"
            spins += 1
    status, shares = group.status, group.shares
    status.has_sums |= bits(load(shares, SUMS * GROUP, GROUP) != ZERO) != 0
    status.has_sums &= not status.must_descend
    for row in range(len(shares)):
        store(shares, row * GROUP, fill(ZERO, GROUP))
    status.now, status.keep, status.push, status.left = 0, 1, 0, 1
    status.is_spent = status.must_descend = False


@intrinsic
def call_round(_: object, address: Type, group: Type, thread: Type) -> Lowering:
    """take_part(group, thread), by its address, so that no script compiles it anew. Gives whether
    it raised no exception."""

    def emit(context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        kind = context.call_conv.get_function_type(types.none, (group, types.intp))
        result, exception = (cgutils.alloca_once(builder, arg.pointee) for arg in kind.args[:2])
        function = builder.inttoptr(args[0], kind.as_pointer())
        status = builder.call(function, [result, exception, *args[1:]])
        codes = RETURNED, RETURNED_NONE
        returned = [builder.icmp_signed("==", status, status.type(code)) for code in codes]
        return builder.or_(*returned)

    return types.boolean(types.intp, group, types.intp), emit


@borrowing_kernel
def help_with_rounds(group: Group, lot: int) -> int:
    """Until the signals say stop, or it falls behind. Returns in how many rounds it took part."""
    latest, signals, rounds, spins = group.turns[-1], group.signals, 0, 0
    seen = look_at(latest, 0)
    while look_at(signals, ABORT) == 0:
        turn = look_at(latest, 0)
        if turn > seen + MOST_MISSED:
            break
        if turn > seen:
            assert call_round(group.kernel, group, lot)
            seen, rounds, spins = turn, rounds + 1, 0
        # If another program wants this core, let it have it now, and not in the middle of a lot.
        if spins == 0 or spins > PATIENCE:
            call_address(signals[YIELD])
        spin_hint()
        spins += 1
    return rounds


@contextlib.contextmanager
def helpers(group: Group, naps: dict[int, float]) -> Iterator[None]:
    """Threads that help while the block runs. None outlives it.

    One that keeps falling behind naps for longer and longer. `naps` keeps that for the next block.
    """
    serve, has_ended = help_with_rounds.for_arguments_like(group, 1), threading.Event()

    def help_and_nap(lot: int) -> None:
        try:
            while not has_ended.wait(naps.get(lot, 0)):
                start, rounds = perf_counter(), serve(group, lot)
                if rounds and perf_counter() - start > STEADY:
                    naps[lot] = 0
                elif not has_ended.is_set():
                    naps[lot] = min(max(4 * naps.get(lot, 0), SHORTEST_NAP), LONGEST_NAP)
        finally:
            group.signals[ABORT] = 1

    group.signals[ABORT] = 0
    with ThreadPoolExecutor(group.threads - 1) as pool:
        try:
            for lot in range(1, group.threads):
                pool.submit(help_and_nap, lot)
            yield
        finally:
            has_ended.set()
            group.signals[ABORT] = 1
