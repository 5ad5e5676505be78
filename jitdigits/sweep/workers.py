"""Where runs are done: here, in local processes, or on a Dask cluster. Each yields as they end."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import Future, as_completed
from functools import cache, partial
from pathlib import Path

from pebble import ProcessPool
from threadpoolctl import threadpool_limits

from jitdigits.datasets import Dataset
from jitdigits.errors import InputError
from jitdigits.support.files import scratch_folder
from jitdigits.sweep.runs import Result, Run, code_on_disk, crashed, execute, loaded_code

Finished = Generator[tuple[Run, Result], None, None]
PATIENCE = 60  # seconds to wait for a first worker


def here(runs: list[Run], data: Dataset, threads: int) -> Finished:
    for run in runs:
        yield run, execute(run, threads, data)


def in_processes(runs: list[Run], data: Dataset, threads: int, jobs: int) -> Finished:
    """A process that dies costs its own run only, and another takes its place."""
    pool = ProcessPool(jobs, context=multiprocessing.get_context("spawn"))
    with scratch_folder() as scratch:
        (file := scratch / "data").write_bytes(pickle.dumps(data))
        work = partial(_execute_here, threads=threads, file=file)
        try:
            with _deaf_to_ctrl_c():  # which the processes inherit, even while they import
                futures: list[Future] = [pool.schedule(work, [run]) for run in runs]
            run_of = dict(zip(futures, runs, strict=True))
            for future in as_completed(futures):
                died = crashed("its process died, perhaps for lack of memory")
                yield run_of[future], died if future.exception() else future.result()
        finally:
            pool.stop()
            pool.join()


@contextlib.contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)
            )
        yield


def _execute_here(run: Run, threads: int, file: Path) -> Result:
    return execute(run, threads, _settle_in(threads, file))


@cache
def _settle_in(threads: int, file: Path) -> Dataset:
    """Once in each process."""

    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # or stopping would wait for a kernel
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (progress bars would overwrite each other)
    threadpool_limits(threads)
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
        try:
            client.wait_for_workers(1, PATIENCE)
            for worker, is_same in client.run(_has_code, hashes).items():
                if not is_same:
                    raise _other_code(worker)
        except ImportError:
            raise InputError(f"--scheduler {address}: install jitdigits on every worker") from None
        except (OSError, RuntimeError):
            raise InputError(
                f"--scheduler {address}: no worker answers; start one with `dask worker {address}`"
            ) from None
        with warnings.catch_warnings(action="ignore"):  # that the task is large
            shared = client.submit(pickle.loads, pickle.dumps(data), pure=False)
        tasks = [partial(_execute_there, hashes, run, threads) for run in runs]
        futures = {
            client.submit(t, shared, pure=False): r for t, r in zip(tasks, runs, strict=True)
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                result = future.result()
            except InputError:
                raise
            except Exception as error:
                result = crashed(f"the cluster lost it ({type(error).__name__})")
            yield futures[future], result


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
