"""A program: the kernel calls that each thread makes for a batch, listed once and made many times.

A call is `partial(kernel, *arguments)`. Its arguments are fixed, but their contents change. Calls
come in blocks, and a call that returns True ends its block. Between blocks, WAIT makes a thread
wait for the others. If all are kernels, the loop of `play` goes to its compiled twin in replay.py.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jitdigits.engine.replay import Replay
from jitdigits.engine.signals import ABORT, goes_on, meet
from jitdigits.jit.compiler import recording

Calls = list[Callable[[], Any]]
WAIT: Calls = []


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
        self.replay = Replay.of(blocks)

    def play(self, thread: int, batches: np.ndarray, signals: np.ndarray) -> None:
        """Make a thread's calls for each of these records, or until the signals say stop."""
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
