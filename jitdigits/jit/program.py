"""A program: the kernel calls that each thread makes for a batch, listed once and made many times.

A call is `partial(kernel, *arguments)`. Its arguments are fixed, but their contents change. Calls
come in blocks, and a call that returns True ends its block. Between blocks, WAIT makes a thread
wait for the others. The tuned engine hands the loop of `play` to its compiled twin in replay.py.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jitdigits.jit import engines

Calls = list[Callable[[], Any]]
WAIT: Calls = []


class Program:
    def __init__(self, blocks: list[list[Calls]], batch: list[np.ndarray], engine: str) -> None:
        """Thread t runs blocks[t], whose calls read the present batch's record from batch[t]."""
        from numba import config  # slow to import

        from jitdigits.jit.replay import Replay

        calls = {id(call): call for own in blocks for block in own for call in block}
        made = dict(zip(calls, engines.calls_on_engine(engine, list(calls.values())), strict=True))
        self.blocks = [[[made[id(call)] for call in block] for block in own] for own in blocks]
        self.batch, self.leads = batch, WAIT in blocks[0]  # threads that never wait have no leader
        is_compiled = engine == "tuned" and not config.DISABLE_JIT
        self.replay = Replay.of(self.blocks) if is_compiled else None

    def play(self, thread: int, batches: np.ndarray, signals: np.ndarray) -> None:
        """Make a thread's calls for each of these records, or until the signals say stop."""
        from jitdigits.jit.signals import ABORT, goes_on, meet

        batch, is_leader = self.batch[thread], self.leads and thread == 0
        if self.replay:
            return self.replay.play(thread, batch, batches, signals, is_leader)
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
