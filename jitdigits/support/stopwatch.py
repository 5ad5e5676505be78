"""Wall time with Numba's compilation (and its loading of cached kernels) counted apart."""

import sys
import threading
from collections.abc import Callable
from time import perf_counter
from typing import Self

from numba.core import event

COMPILING = "Compiling kernels (a few seconds, not counted in the times)..."


class _Listener(event.Listener):
    """Numba calls the two around each event of a kind."""

    def __init__(self, start: Callable[[], object], end: Callable[[], object]) -> None:
        self.start, self.end = start, end

    def on_start(self, _: event.Event) -> None:
        self.start()

    def on_end(self, _: event.Event) -> None:
        self.end()


class Stopwatch:
    """Inside `with Stopwatch() as watch`, `watch.seconds` stands still while any thread compiles.

    With `announce`, it also says so on stderr, once.
    """

    def __init__(self, announce: bool = False) -> None:
        self.compile_seconds = 0.0
        self._must_announce = announce
        self._depth, self._lock = 0, threading.Lock()
        self._listeners = {
            "numba:compiler_lock": _Listener(self._pause, self._go_on),
            "numba:compile": _Listener(self._announce, lambda: None),
        }

    def __enter__(self) -> Self:
        for kind, listener in self._listeners.items():
            event.register(kind, listener)
        self._start = perf_counter()
        return self

    def __exit__(self, *_error: object) -> None:
        for kind, listener in self._listeners.items():
            event.unregister(kind, listener)

    @property
    def seconds(self) -> float:
        with self._lock:
            now = self._paused if self._depth else perf_counter()
            return now - self._start - self.compile_seconds

    def _pause(self) -> None:
        with self._lock:
            if self._depth == 0:
                self._paused: float = perf_counter()
            self._depth += 1

    def _go_on(self) -> None:
        with self._lock:
            if self._depth == 1:
                self.compile_seconds += perf_counter() - self._paused
            self._depth = max(self._depth - 1, 0)  # another thread may have begun before we did

    def _announce(self) -> None:
        if self._must_announce:
            self._must_announce = False
            print(COMPILING, file=sys.stderr)
