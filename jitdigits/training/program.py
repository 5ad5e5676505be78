"""A program: the kernel calls that each thread makes for a batch, listed once and made many times.

A call is `partial(kernel, *arguments)`. Its arguments are fixed, but their contents change. Calls
come in blocks, and a call that returns True ends its block. Between blocks, WAIT makes a thread
wait for the others.

The plain engine makes the calls in a Python loop. The tuned one puts the stand-ins in, and hands
the list to the same loop in compiled form (kernels/tuned/replay.py).
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any

import numpy as np

from jitdigits import engines

Calls = list[Callable[[], Any]]
WAIT: Calls = []


class Program:
    def __init__(self, blocks: list[list[Calls]], batch: list[np.ndarray], engine: str) -> None:
        """Thread t runs blocks[t], whose calls read the present batch's record from batch[t]."""
        self.blocks, self.batch, self.compiled = blocks, batch, None
        if engine == "tuned":
            calls = {id(call): call for own in blocks for block in own for call in block}
            tuned = dict(zip(calls, engines.tuned_calls(list(calls.values())), strict=True))
            self.blocks = [
                [block and [tuned[id(call)] for call in block] for block in own] for own in blocks
            ]
            if os.environ.get("NUMBA_DISABLE_JIT", "0") == "0":
                from jitdigits.kernels.tuned.replay import Replay

                self.compiled = Replay.of(self.blocks)

    def run(self, job: Callable[[int, Callable[[np.ndarray], None]], None]) -> None:
        """Call `job(thread, play)` on each thread. `play(batches)` does the calls for each record.

        This thread only waits, so that it gets Ctrl-C and can stop the others.
        """
        threads = len(self.blocks)
        loop: Any = self.compiled or _PythonLoop(self.blocks)
        loop.reset()
        with ThreadPoolExecutor(threads) as pool:
            try:
                plays = [partial(loop.play, t, self.batch[t]) for t in range(threads)]
                for done in as_completed([pool.submit(job, *work) for work in enumerate(plays)]):
                    done.result()
            finally:
                loop.stop()


class _PythonLoop:
    def __init__(self, blocks: list[list[Calls]]) -> None:
        self.blocks, self.barrier = blocks, threading.Barrier(len(blocks))
        self.reset, self.stop = self.barrier.reset, self.barrier.abort

    def play(self, thread: int, batch: np.ndarray, batches: np.ndarray) -> None:
        for record in batches:
            batch[0] = record
            for block in self.blocks[thread]:
                if block == WAIT:
                    self.barrier.wait()
                for call in block:
                    if self.barrier.broken:
                        raise CancelledError
                    if call() is True:
                        break
