"""Where runs are done: here, in local processes, or on a Dask cluster.

Each yields results as they end.
"""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from jitdigits.datasets import Dataset
from jitdigits.errors import InputError
from jitdigits.sweep import code
from jitdigits.sweep.runs import Result, Run, crashed, execute

Finished = Generator[tuple[Run, Result], None, None]
ATTEMPTS = 3  # for a run whose data was lost with the last worker that had it
PATIENCE = 60  # seconds to wait for a first worker


def here(runs: list[Run], data: Dataset, threads: int) -> Finished:
    for run in runs:
        yield run, execute(run, threads, data)


def _serve(pipe: Any, threads: int) -> None:
    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent deals with Ctrl-C
    threading.Thread(target=end_with_parent, daemon=True).start()
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (progress bars would overwrite each other)
    with threadpool_limits(threads), contextlib.suppress(EOFError):
        data = pipe.recv()
        while True:
            pipe.send(execute(pipe.recv(), threads, data))


@contextlib.contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def in_processes(runs: list[Run], data: Dataset, threads: int, jobs: int) -> Finished:
    """A process that dies costs its own run only, and another takes its place."""
    context = multiprocessing.get_context("spawn")
    waiting, processes = runs[::-1], []
    busy: dict[Any, Run] = {}  # by the pipe to its process

    def start() -> Any:
        mine, theirs = context.Pipe()
        processes.append(context.Process(target=_serve, args=(theirs, threads), daemon=True))
        with _deaf_to_ctrl_c():  # which the child inherits, even while it imports
            processes[-1].start()
        theirs.close()
        return mine

    def hand_over(pipe: Any, *first: Dataset) -> None:
        busy[pipe] = waiting.pop()
        with contextlib.suppress(OSError):  # a death shows when the answer is read
            for message in (*first, busy[pipe]):
                pipe.send(message)

    try:
        for pipe in [start() for _ in range(min(jobs, len(runs)))]:
            hand_over(pipe, data)
        while busy:
            ready: list[Any] = multiprocessing.connection.wait(list(busy))
            for pipe in ready:
                run = busy.pop(pipe)
                try:
                    result = pipe.recv()
                    if waiting:
                        hand_over(pipe)
                except (EOFError, OSError):
                    result = crashed("its process died, perhaps for lack of memory")
                    if waiting:
                        hand_over(start(), data)
                yield run, result
    finally:
        for process in processes:
            process.kill()


def on_cluster(runs: list[Run], data: Dataset, threads: int, address: str) -> Finished:
    """The data goes to each worker once, and results come back over the wire."""
    try:
        import distributed
    except ImportError:
        raise InputError('--scheduler needs Dask; run pip install "dask[distributed]"') from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"--scheduler {address}: no answer; start one with `dask scheduler`"
        ) from None

    hashes = {run.cls.__module__: code.loaded(run.cls.__module__) for run in runs}
    with client:
        for attempt in range(ATTEMPTS):
            try:
                client.wait_for_workers(1, PATIENCE)
                for worker, is_same in client.run(_has_code, hashes).items():
                    if not is_same:
                        raise _other_code(worker)
                [shared] = client.scatter([data], broadcast=True, hash=False)
            except ImportError:
                raise InputError(
                    f"--scheduler {address}: install jitdigits on every worker"
                ) from None
            except (OSError, RuntimeError, distributed.client.FutureCancelledError):
                raise InputError(
                    f"--scheduler {address}: no worker answers; "
                    f"start one with `dask worker {address}`"
                ) from None
            futures = {
                client.submit(
                    partial(_execute_there, hashes, run, threads), shared, pure=False
                ): run
                for run in runs
            }
            runs = []
            for future in distributed.as_completed(futures, loop=client.loop):
                if future.cancelled() and attempt < ATTEMPTS - 1:
                    runs.append(futures[future])
                    continue
                try:
                    result = future.result()
                except InputError:
                    raise
                except Exception as error:
                    result = crashed(f"the cluster lost it ({type(error).__name__})")
                yield futures[future], result
            if not runs:
                return


def _has_code(hashes: dict[str, str]) -> bool:
    """Whether this worker runs the client's code. One that can unpickle this has the package."""
    return all(code.loaded(script) == code.on_disk(script) == h for script, h in hashes.items())


def _execute_there(hashes: dict[str, str], run: Run, threads: int, data: Dataset) -> Result:
    if not _has_code(hashes):  # it may have joined late
        import distributed

        raise _other_code(distributed.get_worker().address)
    return execute(run, threads, data)


def _other_code(worker: str) -> InputError:
    return InputError(
        f"--scheduler: the worker {worker} has other code than this machine; "
        "copy your edits to it, and restart it"
    )
