"""Where runs are done: here, in local processes, or on a Dask cluster. Each yields as they end."""

import contextlib
import multiprocessing
import os
import pickle
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache, partial
from pathlib import Path
from typing import Any

from loky.backend.context import LokyContext
from loky.process_executor import ProcessPoolExecutor, TerminatedWorkerError
from threadpoolctl import threadpool_limits

from jitdigits.datasets import Dataset
from jitdigits.errors import InputError, describe
from jitdigits.support.files import scratch_folder
from jitdigits.sweep.code import code_on_disk, loaded_code
from jitdigits.sweep.runs import Result, Run, crashed, execute

Finished = Generator[tuple[Run, Result], None, None]
PATIENCE = 60  # seconds to wait for a worker of a cluster
POLL = 0.1  # seconds between two looks at whether it has one


def here(runs: list[Run], data: Dataset, threads: int) -> Finished:
    for run in runs:
        yield run, execute(run, threads, data)


def in_processes(runs: list[Run], data: Dataset, threads: int, jobs: int) -> Finished:
    """Each process is a pool of its own, so one that dies costs its own run only."""
    waiting = runs[::-1]
    busy: dict[Future, tuple[ProcessPoolExecutor, Run | None]] = {}  # None: it is starting
    with contextlib.ExitStack() as cleanup:
        file = cleanup.enter_context(scratch_folder()) / "data"
        file.write_bytes(pickle.dumps(data))
        lifeline, _ = map(cleanup.enter_context, multiprocessing.Pipe(duplex=False))

        def start_process() -> None:
            with _deaf_to_ctrl_c():  # which the process inherits, even while it imports
                pool = ProcessPoolExecutor(
                    max_workers=1,
                    context=LokyContext(),  # and not that of joblib's own copy of loky
                    initializer=_settle_in,
                    initargs=(threads, lifeline),
                )
                cleanup.callback(pool.shutdown, kill_workers=True)
                busy[pool.submit(os.getpid)] = pool, None

        for _ in range(jobs):
            start_process()
        while busy:
            future = wait(busy, return_when=FIRST_COMPLETED).done.pop()
            (pool, run), error = busy.pop(future), future.exception()
            if error and run is None:
                raise InputError(f"--jobs: a process {_fate(error)} as it started; try --jobs 1")
            if waiting and error:
                start_process()
            elif waiting:
                following = waiting.pop()
                busy[pool.submit(_execute_here, following, threads, file)] = pool, following
            if run:
                yield run, crashed(f"its process {_fate(error)}") if error else future.result()


def _fate(error: BaseException) -> str:
    if not isinstance(error, TerminatedWorkerError):
        return f"failed with {type(error).__name__} ({describe(error)})"
    status = "".join(re.findall(r"{(.*)}", str(error)))  # as in SIGSEGV(-11), but not on Windows
    if "SIGKILL" in status:
        return "was killed, perhaps for lack of memory"
    return f"died with {status}" if status else "died"


@contextlib.contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)
            )
        yield


def _settle_in(threads: int, lifeline: Any) -> None:
    """Once in each process. The lifeline is a pipe that closes when the sweep ends, however."""

    def end_with_parent() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (progress bars would overwrite each other)
    threadpool_limits(threads)


def _execute_here(run: Run, threads: int, file: Path) -> Result:
    return execute(run, threads, _data_in(file))


@cache
def _data_in(file: Path) -> Dataset:
    return pickle.loads(file.read_bytes())


def on_cluster(runs: list[Run], data: Dataset, threads: int, address: str) -> Finished:
    """The data is the result of a task, which the scheduler can always do again. Scattered data
    would be lost with one worker, since Dask's active memory manager drops its other copies."""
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

    hashes = {run.cls.__module__: loaded_code(run.cls.__module__) for run in runs}
    with client:
        with _answering(address):
            client.wait_for_workers(1, PATIENCE)
            for worker, is_same in client.run(_has_code, hashes).items():
                if not is_same:
                    raise _other_code(worker)
        with warnings.catch_warnings(action="ignore"):  # that the task is large
            shared = client.submit(pickle.loads, pickle.dumps(data), pure=False)
        tasks = [partial(_execute_there, hashes, run, threads) for run in runs]
        futures = {
            client.submit(t, shared, pure=False): r for t, r in zip(tasks, runs, strict=True)
        }
        completed = distributed.as_completed(futures, loop=client.loop)
        while not completed.is_empty():
            while not completed.has_ready():  # Dask itself would wait for a worker for ever
                with _answering(address):
                    client.wait_for_workers(1, PATIENCE)
                time.sleep(POLL)
            future = next(completed)
            try:
                result = future.result()
            except InputError:
                raise
            except Exception as error:
                result = crashed(f"the cluster lost it ({type(error).__name__})")
            yield futures[future], result


@contextlib.contextmanager
def _answering(address: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError(f"--scheduler {address}: install jitdigits on every worker") from None
    except (OSError, RuntimeError):
        raise InputError(
            f"--scheduler {address}: no worker answers; start one with `dask worker {address}`"
        ) from None


def _has_code(hashes: dict[str, str]) -> bool:
    """Whether this worker runs the client's code. One that can unpickle this has the package."""
    return all(loaded_code(script) == code_on_disk(script) == h for script, h in hashes.items())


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
