"""The `@kernel` decorator: compile with Numba on first use, and keep the result on disk.

Numba's own `cache=True` notices edits to a function's own file only, so a caller would keep running
the old `relu` from another file. Our cache is stamped with a hash of every kernel file instead.
This leans on private parts of Numba; tests/test_cache.py watches them.
"""

import contextlib
import hashlib
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, config, serialize
from numba.core.runtime import rtsys

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_STAMP = hashlib.sha256(_SOURCES + numba.__version__.encode()).digest()


class _Files:
    """One file per compiled signature. With no shared index, first runs cannot race."""

    def __init__(self, folder: str, name: str) -> None:
        self.folder, self.name = Path(folder), name

    def path(self, key: Any) -> Path:
        signature, processor, _bytecode = key
        variant = repr((signature, processor, config.BOUNDSCHECK)).encode()
        return self.folder / f"{self.name}.{hashlib.sha256(variant).hexdigest()[:16]}.nbc"

    def load(self, key: Any) -> Any:
        with contextlib.suppress(OSError):
            content = self.path(key).read_bytes()
            seal, code = content[:32], content[32:]
            if seal == hashlib.sha256(_STAMP + code).digest():  # neither stale nor damaged
                return pickle.loads(code)
        return None

    def save(self, key: Any, compiled: Any) -> None:
        code = serialize.dumps(compiled)
        draft = self.folder / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):  # a full disk only costs the next run its head start
            draft.write_bytes(hashlib.sha256(_STAMP + code).digest() + code)
            draft.replace(self.path(key))


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(self.cache_path, f"{function.__module__}.{function.__name__}")

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first set up its whole compiler (0.4 s). Loading needs only its runtime."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` so that it releases the GIL and may reorder sums (NaN stays NaN)."""
    if config.DISABLE_JIT:
        return function
    compiled: Any = numba.njit(
        function,
        nogil=True,
        fastmath={"reassoc", "contract"},
        error_model="numpy",
        forceinline=True,  # so that small kernels with good names cost nothing to call
    )
    with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in every run
        compiled._cache = _Cache(function)
    return compiled
