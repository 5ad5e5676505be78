"""Accept the textbook as it stands, so that it no longer counts as edited.

    make fingerprints
    make fingerprints ARGS="matvec sgd_update"    # once their stand-ins have the same edits

This is for whoever changes the project itself. No trial can show that a stand-in does what an
edited kernel does, so such a kernel is accepted only by name. The tests compare both with a twin.
"""

import importlib
import sys

from jitdigits import engine
from jitdigits.jit import edits
from jitdigits.jit.stamps import Function, fingerprint, with_callees
from jitdigits.methods import METHODS

LAYERS = "jitdigits.network.layers"


def functions() -> dict[str, Function]:
    """Each function and layer pass of the textbook, as "module:name"."""
    found = {}
    scripts = ["mlp_xor", *(module for module, _ in METHODS.values())]
    for module in [*edits.file_fingerprints().values(), LAYERS, *scripts]:
        members = dict(vars(importlib.import_module(module)))
        for name, kind in [item for item in members.items() if isinstance(item[1], type)]:
            members |= {f"{name}.{p}": getattr(kind, p, None) for p in ("forward", "backward")}
        for name, value in members.items():
            is_written = name != "main" and not name.startswith("__")  # as __annotate__ is not
            if is_written and edits.is_function(value) and value.__module__ == module:
                found[f"{module}:{name}"] = value
    return found


def textbook() -> dict[str, str]:
    """The owner of each fingerprint: a file of kernels, or one of those functions."""
    found = edits.file_fingerprints()
    for owner, function in functions().items():
        found.setdefault(fingerprint(function), owner)
    return found


def main() -> None:
    for function in filter(engine.has_stand_in, functions().values()):
        edited = [f.__name__ for f in with_callees(function) if edits.is_edited(f)]
        if edited and function.__name__ not in sys.argv[1:]:
            sys.exit(
                f"error: the stand-in for {function.__name__} would hide the edit to {edited[0]}, "
                "so nothing is accepted; the edit takes effect as it is, on the plain kernels"
            )
    lines = [f"{mark} {name}\n" for mark, name in sorted(textbook().items(), key=lambda i: i[1])]
    edits.FINGERPRINTS.write_text("".join(lines), "ascii")


if __name__ == "__main__":
    main()
