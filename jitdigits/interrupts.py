"""Ctrl-C stops a command within a second, with no traceback.

Python raises KeyboardInterrupt only between its own instructions, and Numba's compiler may swallow
it. So a thread listens for the signal too, and ends the process if it has not ended by itself.
It also removes the scratch files when the process is terminated.
"""

import contextlib
import os
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

GRACE_SECONDS = 0.7  # for the command to stop by itself
STATUS = 130  # what shells expect after Ctrl-C

last_words: list[str] = []  # which tell the user what is left of the run
_unfinished: set[Path] = set()
_announced, _is_watching = threading.Lock(), threading.Event()


def announce() -> None:
    if _announced.acquire(blocking=False) or not _is_watching.is_set():
        print("Interrupted.", *last_words, file=sys.stderr, flush=True)


@contextlib.contextmanager
def quiet_exits() -> Iterator[None]:
    """Around a command: Ctrl-C, or `| head`, ends it with no traceback."""
    try:
        yield
    except KeyboardInterrupt:
        announce()
        sys.exit(STATUS)
    except BrokenPipeError:  # keep Python's last flush quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        with contextlib.suppress(OSError):  # stderr may be the same pipe
            for words in last_words:
                os.write(2, os.fsencode(f"The output was closed. {words}\n"))
        sys.exit(141)
    finally:
        last_words.clear()


@contextlib.contextmanager
def leaving_nothing(path: Path) -> Iterator[Path]:
    """Remove a scratch file or folder after the block, even if the process is ended in it."""
    _unfinished.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _unfinished.discard(path)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()


def _listen(listener: socket.socket, _speaker: socket.socket) -> None:
    while (number := listener.recv(1)[0]) not in (signal.SIGINT, signal.SIGTERM):
        pass
    if number == signal.SIGINT:
        time.sleep(GRACE_SECONDS)
        announce()
    for path in 2 * list(_unfinished):  # twice, for the command may still have been writing
        _remove(path)
    os._exit(128 + number)


def watch() -> None:
    """For a process that is one of our commands. Another program's Ctrl-C is its own affair."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if _is_watching.is_set() or not (is_main_thread and is_default):
        return
    _is_watching.set()
    sys.unraisablehook = lambda fault: (
        None if fault.exc_type is KeyboardInterrupt else sys.__unraisablehook__(fault)
    )
    listener, speaker = socket.socketpair()
    speaker.setblocking(False)
    signal.set_wakeup_fd(speaker.fileno())  # Python writes each signal's number there at once
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:  # wait until `_listen` has tidied
        signal.signal(signal.SIGTERM, lambda *_: threading.Event().wait())
    threading.Thread(target=_listen, args=(listener, speaker), daemon=True).start()
