"""Wall time with Numba's compilation (and its loading of cached kernels) counted apart."""

import contextlib
import sys
import threading
from time import perf_counter
from typing import Any, Self

from numba.core import event

COMPILING = "Compiling kernels (a few seconds, not counted in the times)..."


def _listening(kind: str, on_start: Any, on_end: Any) -> Any:
    """A context in which Numba calls these two around each event of a kind."""
    methods = {"on_start": staticmethod(on_start), "on_end": staticmethod(on_end)}
    return event.install_listener(kind, type("Listener", (event.Listener,), methods)())


class Stopwatch:
    """Inside `with Stopwatch() as watch`, `watch.seconds` stands still while any thread compiles.

    With `announce`, it also says so on stderr, once.
    """

    def __init__(self, announce: bool = False) -> None:
        self.compile_seconds = 0.0
        self._must_announce = announce
        self._depth, self._lock = 0, threading.Lock()
        self._listeners = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._listeners.enter_context(_listening("numba:compiler_lock", self._pause, self._go_on))
        self._listeners.enter_context(_listening("numba:compile", self._announce, lambda _: None))
        self._start = perf_counter()
        return self

    def __exit__(self, *_error: object) -> None:
        self._listeners.close()

    @property
    def seconds(self) -> float:
        with self._lock:
            now = self._paused if self._depth else perf_counter()
            return now - self._start - self.compile_seconds

    def _pause(self, _event: Any) -> None:
        with self._lock:
            if self._depth == 0:
                self._paused: float = perf_counter()
            self._depth += 1

    def _go_on(self, _event: Any) -> None:
        with self._lock:
            if self._depth == 1:
                self.compile_seconds += perf_counter() - self._paused
            self._depth = max(self._depth - 1, 0)  # another thread may have begun before we did

    def _announce(self, _event: Any) -> None:
        if self._must_announce:
            self._must_announce = False
            print(COMPILING, file=sys.stderr)
