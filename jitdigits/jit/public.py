"""What takes the place of cache.py beside a Numba that we have not tested.

It uses Numba's public interface alone, and so keeps no machine code from one run to the next.
"""

OPTIONS: dict[str, object] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
}
INNER_OPTIONS = OPTIONS


def with_cache(compiled: object, variant: str, stamp: str) -> object:
    return compiled


def start_runtime() -> None:
    """Numba starts itself when it first compiles."""
