"""Threads that work together, and how many of them are fastest.

They spin while they wait for each other, so the slowest sets the pace: one on an efficiency core,
on half a core, or on a core that another program wants. The work therefore goes in rounds. Now and
then a short round tries another number of threads, and the one that does more images in a second
goes on. Results never depend on it.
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

SHORTEST_ROUND, LONGEST_ROUND = 0.008, 0.25  # seconds
SHORTEST_REST, LONGEST_REST = 0.6, 5.0  # seconds of work from one series of trials to the next
POLL = 0.1  # seconds. Windows cannot interrupt a wait that has no limit


def run_together(jobs: list[Job], signals: np.ndarray, seconds: float, is_brief: bool) -> None:
    """Run each job on a thread, and ask them to pause after `seconds`.

    This thread only waits, so that it gets Ctrl-C. Whatever happens, no job outlives the call.
    """

    def when_all_started(job: Job) -> None:
        all_started.wait()  # or this thread could take the core from the one that starts them
        job()

    if len(jobs) == 1 and (is_brief or config.DISABLE_JIT):  # here, a debugger can follow it
        jobs[0]()
        return
    deadline, all_started = time.perf_counter() + seconds, threading.Event()
    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            running = {pool.submit(when_all_started, job) for job in jobs}
            all_started.set()
            while running:
                left = deadline - time.perf_counter()
                signals[PAUSE] = left <= 0
                timeout = min(left, POLL) if left > 0 else POLL
                done, running = wait(running, timeout, FIRST_EXCEPTION)
                for future in done:
                    future.result()  # which raises the job's exception
        finally:
            signals[ABORT] = 1
            all_started.set()


class Team:
    def __init__(self) -> None:
        self.most = 0
        self.limit(1)

    def limit(self, threads: int) -> None:
        """Use up to this many threads, but never more than there are cores."""
        if (most := min(threads, core_count())) != self.most:
            self.most = self.best = self.size = most  # `size` is `best`, or else on trial
            self.speed = self.rival_speed = 0.0  # in images a second
            self.trials: list[int] = []
            self.rest, self.until_trials = SHORTEST_REST, 0.0
            self.round, self.seconds, self.images = SHORTEST_ROUND, 0.0, 0

    def run(self, count: int, deal: Callable[[int, int, np.ndarray], list[Job]]) -> None:
        """Go from position 0 to `count`. `deal(threads, first, signals)` gives a round's jobs."""
        position = 0
        with progress_bar("Training", count) as advance:
            while position < count:
                signals = new_signals(count)
                jobs = deal(self.size, position, signals)
                is_brief = count - position < self.speed * SHORTEST_ROUND
                with Stopwatch() as watch:
                    run_together(jobs, signals, self.round, is_brief)
                done = int(signals[END]) - position
                if not watch.compile_seconds:  # for which the other threads sleep
                    self.judge(watch.seconds, done)
                advance(done)
                position += done

    def judge(self, seconds: float, images: int) -> None:
        """Choose the next round's size and length."""
        self.seconds, self.images = self.seconds + seconds, self.images + images
        if self.seconds < SHORTEST_ROUND:  # too short to tell, so it counts with the next
            return
        speed, self.until_trials = self.images / self.seconds, self.until_trials - self.seconds
        self.seconds, self.images = 0.0, 0
        if self.size == self.best:
            self.speed, self.round = speed, min(4 * self.round, LONGEST_ROUND)
            if self.until_trials <= 0 or speed < self.rival_speed:
                rivals = {1, 2 * self.best // 3, math.ceil(1.5 * self.best), self.most}
                self.trials = sorted({min(max(n, 1), self.most) for n in rivals} - {self.best})
                self.until_trials, self.rest = self.rest, min(2 * self.rest, LONGEST_REST)
                self.rival_speed = 0.0
        else:
            self.rival_speed = max(self.rival_speed, min(speed, self.speed))
            if speed > self.speed:
                self.best, self.speed = self.size, speed
                self.until_trials = min(self.until_trials, self.rest / 8)  # it may have been luck
        if self.trials:
            self.size, self.round = self.trials.pop(), SHORTEST_ROUND
        else:
            self.size = self.best
