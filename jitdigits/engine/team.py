"""Threads that work in step, and how many of them the machine has room for.

They spin while they wait for each other, so one that loses its core to another program holds up
the rest. The work therefore goes in rounds, after which each thread says for how long it really
ran. If one was kept waiting, fewer go on, and all try again later. Results never depend on it.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import numpy as np
from numba import config

from jitdigits.engine.signals import ABORT, END, PAUSE, new_signals
from jitdigits.support.stopwatch import Stopwatch
from jitdigits.support.threads import core_count, progress_bar

Job = Callable[[], object]

LEAST_SHARE = 0.72  # of a core, which every thread must get
SHORTEST_ROUND, LONGEST_ROUND = 0.05, 0.4  # seconds. Windows counts a thread's time in 16 ms ticks
SHORTEST_REST, LONGEST_REST = 0.6, 5.0  # seconds on fewer threads, before all try again
POLL = 0.1  # seconds. Windows cannot interrupt a wait that has no limit


def run_together(jobs: list[Job], signals: np.ndarray, seconds: float = math.inf) -> list[float]:
    """Run each job on a thread, and ask them to pause after `seconds`. Returns their CPU times.

    This thread only waits, so that it gets Ctrl-C. Whatever happens, no job outlives the call.
    """

    def timed(job: Job) -> float:
        all_started.wait()  # or this thread could take the core from the one that starts them
        start = time.thread_time()
        job()
        return time.thread_time() - start

    if config.DISABLE_JIT and len(jobs) == 1:  # where a debugger can follow
        jobs[0]()
        return [0.0]
    deadline, all_started = time.perf_counter() + seconds, threading.Event()
    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            futures = [pool.submit(timed, job) for job in jobs]
            all_started.set()
            while True:
                left = deadline - time.perf_counter()
                signals[PAUSE] = left <= 0
                done, running = wait(
                    futures, min(left, POLL) if left > 0 else POLL, FIRST_EXCEPTION
                )
                times = [future.result() for future in futures if future in done]  # or raises
                if not running:
                    return times
        finally:
            signals[ABORT] = 1
            all_started.set()


class Team:
    def __init__(self) -> None:
        self.most, self.rest, self.retry_at = 1, SHORTEST_REST, 0.0
        self.seconds: float
        self.busy: np.ndarray
        self._resize(1)

    def limit(self, threads: int) -> None:
        """Use this many threads if there is room, but never more than there are cores."""
        if (most := min(threads, core_count())) != self.most:
            self.most = most
            self._resize(most)

    def run(self, count: int, deal: Callable[[int, int, np.ndarray], list[Job]]) -> None:
        """Go from position 0 to `count`. `deal(threads, first, signals)` gives a round's jobs."""
        position = 0
        with progress_bar("Training", count) as advance:
            while position < count:
                signals = new_signals(count)
                jobs = deal(self.size, position, signals)
                with Stopwatch() as watch:
                    busy = run_together(jobs, signals, self.round)
                if not watch.compile_seconds:  # for which the other threads sleep
                    self.judge(watch.seconds, busy)
                advance(int(signals[END]) - position)
                position = int(signals[END])

    def judge(self, seconds: float, busy: list[float]) -> None:
        """Choose the next round's size, after one in which each thread ran for `busy` seconds."""
        self.seconds += seconds
        self.busy = np.add(self.busy, busy)
        if self.seconds < SHORTEST_ROUND:  # too short to tell, so it counts with the next
            return
        shares, now = self.busy / self.seconds, time.perf_counter()
        if self.size > 1 and shares.min() < LEAST_SHARE:
            self.retry_at, self.rest = now + self.rest, min(2 * self.rest, LONGEST_REST)
            self._resize(max(1, min(self.size - 1, round(shares.sum()))))
        elif self.size < self.most and now > self.retry_at:
            self._resize(self.most)
        else:
            self._resize(self.size, min(4 * self.round, LONGEST_ROUND))
            if self.size == self.most:
                self.rest = SHORTEST_REST

    def _resize(self, size: int, round_seconds: float = SHORTEST_ROUND) -> None:
        self.size, self.round = size, round_seconds
        self.seconds, self.busy = 0.0, np.zeros(1)
