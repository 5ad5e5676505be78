"""Sharing a round's tasks between threads.

The *leader* is the thread that runs the script. The tasks are cut into one lot for each thread, and
the leader does any lot that no helper has claimed. So a helper that has lost its core is not waited
for, and since each task has its own sums, the result is the same whoever does it.
"""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import intrinsic

from jitdigits.engine.group import GROUP, SUMS, Group
from jitdigits.engine.signals import (
    ABORT,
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
from jitdigits.jit.compiler import borrowing_kernel

# Group.turns has a row for each lot, with the number of a round in each of two places.
CLAIMED, DONE = range(2)
PATIENCE = 2000  # polls, which outlast a usual group's steps
MOST_MISSED = 16  # rounds in a row. A helper that has missed more has no core to itself
SHORTEST_NAP, LONGEST_NAP = 0.001, 0.1  # seconds, for which such a helper leaves the cores alone


@intrinsic
def call_tasks(_: object, address: Type, group: Type, first: Type, end: Type) -> Lowering:
    """do_tasks(group, first, end), by its address, so that it is not compiled anew into every
    script. Gives whether it raised no exception."""

    def emit(context: BaseContext, builder: IRBuilder, _: Signature, args: Values) -> Value:
        kinds = group, types.intp, types.intp
        pointer = context.call_conv.get_function_type(types.none, kinds).as_pointer()
        function = builder.inttoptr(args[0], pointer)
        result, exception = (
            cgutils.alloca_once(builder, k.pointee) for k in pointer.pointee.args[:2]
        )
        status = builder.call(function, [result, exception, *args[1:]])
        returned = [builder.icmp_signed("==", status, ir.IntType(32)(code)) for code in (0, -2)]
        return builder.or_(*returned)

    return types.boolean(types.intp, group, types.intp, types.intp), emit


@borrowing_kernel
def do_lot(group: Group, lot: int, turn: int) -> None:
    """Unless another thread has claimed it for this round."""
    turns, tasks, lots = group.turns[lot], len(group.tasks), group.threads
    if look_at(turns, CLAIMED) < turn and raise_to(turns, CLAIMED, turn) < turn:
        assert call_tasks(group.kernel, group, lot * tasks // lots, (lot + 1) * tasks // lots)
        post(turns, DONE, turn)


@borrowing_kernel
def lead_round(group: Group) -> None:
    """Apply the steps that have been noted, and start on the images that `group` now holds."""
    turns, status, shares = group.turns, group.status, group.shares
    turn = turns[-1, 0] + 1
    post(turns[-1], 0, turn)
    for lot in range(group.threads):
        do_lot(group, lot, turn)
    for lot in range(1, group.threads):
        spins = 0
        while look_at(turns[lot], DONE) < turn:
            assert keeps_waiting(group.signals, spins), "a helper has failed"
            spins += 1

    for n in range(GROUP):
        status.has_sums |= shares[SUMS, n] != 0
        for row in range(len(shares)):
            shares[row, n] = 0
    status.has_sums &= not status.must_descend
    status.now, status.keep, status.push, status.left = 0, 1, 0, 1
    status.is_spent = status.must_descend = False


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
            do_lot(group, lot, turn)
            seen, rounds, spins = turn, rounds + 1, 0
        # If another program wants this core, let it have it now, and not in the middle of a lot.
        if spins == 0 or spins > PATIENCE:
            call_address(signals[YIELD])
        spin_hint()
        spins += 1
    return rounds


@contextlib.contextmanager
def helpers(group: Group) -> Iterator[None]:
    """Threads that help while the block runs. None outlives it."""
    serve, has_ended = help_with_rounds.for_arguments_like(group, 1), threading.Event()

    def help_and_nap(lot: int) -> None:
        nap = SHORTEST_NAP
        try:
            while not has_ended.is_set():
                has_kept_up = serve(group, lot) > 8 * MOST_MISSED
                nap = SHORTEST_NAP if has_kept_up else min(2 * nap, LONGEST_NAP)
                has_ended.wait(nap)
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
