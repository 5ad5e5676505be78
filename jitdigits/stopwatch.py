"""Wall time with Numba's compilation (and its loading of cached kernels) counted apart."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from time import perf_counter
from typing import Any, Self

from numba.core import event


class Stopwatch(event.Listener):
    """Inside `with Stopwatch() as watch`, `watch.seconds` stands still while any thread
    compiles."""

    def __enter__(self) -> Self:
        self.compile_seconds = 0.0
        self._depth = 0
        self._lock = threading.Lock()
        self._start = perf_counter()
        event.register("numba:compiler_lock", self)
        return self

    def __exit__(self, *_error: object) -> None:
        event.unregister("numba:compiler_lock", self)

    @property
    def seconds(self) -> float:
        with self._lock:
            now = self._paused if self._depth else perf_counter()
            return now - self._start - self.compile_seconds

    def on_start(self, event: Any) -> None:
        with self._lock:
            if self._depth == 0:
                self._paused: float = perf_counter()
            self._depth += 1

    def on_end(self, event: Any) -> None:
        with self._lock:
            if self._depth == 1:
                self.compile_seconds += perf_counter() - self._paused
            self._depth = max(self._depth - 1, 0)  # another thread may have begun before we did


class _Announcer(event.Listener):
    said = False

    def on_start(self, event: Any) -> None:
        if not self.said:
            self.said = True
            print("Compiling kernels (a few seconds, not counted in the times)...", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        pass


@contextlib.contextmanager
def announcing_compilation() -> Iterator[None]:
    """Say so on stderr, once, if the block has to compile."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
