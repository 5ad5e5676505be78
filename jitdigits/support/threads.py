"""Threads and progress bars. Kernels release the GIL, so plain Python threads use every core.

Work is cut into pieces whose size never depends on the thread count, so neither do results; and
each piece is short, because Ctrl-C has to wait for a running kernel.
"""

import contextlib
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from operator import length_hint
from typing import TypeVar

import joblib
import numpy as np
from numba import config

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()
_chosen: list[int] = []  # by `using`


@functools.cache
def core_count() -> int:
    """The cores that this process may use, within any container's quota."""
    if "NUMBA_NUM_THREADS" in os.environ:
        return int(config.NUMBA_NUM_THREADS)
    return joblib.cpu_count()


def default_threads() -> int:
    """One for each core, or as few as OMP_NUM_THREADS says, which schedulers of jobs set."""
    if _chosen:
        return _chosen[-1]
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(core_count(), int(limit)) if limit.isdecimal() and int(limit) else core_count()


@contextlib.contextmanager
def using(threads: int | None) -> Iterator[None]:
    """Within the block, this is the default number of threads."""
    _chosen.append(threads or default_threads())
    try:
        yield
    finally:
        _chosen.pop()


def pieces(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@contextlib.contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """Gives `advance(count)`. The bar shows on stderr, on a terminal or in a notebook only, once
    the work has taken a second."""
    if "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty()):
        from tqdm import tqdm  # slow to import

        with tqdm(desc=label, total=total, leave=False, delay=1) as bar:
            yield bar.update
    else:
        yield lambda count: None


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    with progress_bar(label, total or length_hint(items)) as advance:
        for item in items:
            yield item
            advance(1)


@contextlib.contextmanager
def _pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that drop their work when the block is left early."""
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=lambda: setattr(_worker, "abandoned", abandoned))
    try:
        yield pool
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def in_background(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, prefetch: int = 2
) -> Iterator[Result]:
    """Like `map`, but `workers` threads (none: the caller) each `prefetch` so many items."""
    if workers == 0:
        yield from map(function, items)
        return
    with _pool(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > prefetch * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def checkpoint() -> None:
    """Call this between kernels in a long piece of work: after Ctrl-C, it ends the piece."""
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise CancelledError


def in_parallel(
    function: Callable[[Item], Result], items: list[Item], threads: int, label: str
) -> list[Result]:
    """`[function(item) for item in items]` on `threads` threads, with a progress bar."""
    if len(items) == 1:
        return [function(items[0])]
    workers = threads if threads > 1 else 0
    return list(progress(in_background(function, items, workers, len(items)), label, len(items)))


def in_pieces(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, size: int, threads: int
) -> np.ndarray:
    """`function(rows)`, computed `size` rows at a time on every thread."""
    parts = [rows[part] for part in pieces(len(rows), size)]
    return np.concatenate(in_parallel(function, parts, threads, "Testing"))
