"""Write down the textbook as it stands, so that it no longer counts as edited: make fingerprints

Do so only when each stand-in does the same as its kernel, and no kernel of a step makes one hidden
unit depend on another, draws random numbers, or makes a new array.
"""

import importlib
import pkgutil

from jitdigits import kernels
from jitdigits.jit import edits
from jitdigits.jit.compiler import Kernel
from jitdigits.jit.stamps import fingerprint
from jitdigits.methods import METHODS


def listing() -> str:
    names = [module.name for module in pkgutil.iter_modules(kernels.__path__, "jitdigits.kernels.")]
    names += [script for script, _ in METHODS.values()]
    names += ["jitdigits.network.stepper"]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    lines = {f"{edits.full_name(k)} {fingerprint(k)}\n" for k in values if isinstance(k, Kernel)}
    return "".join(sorted(lines))


if __name__ == "__main__":
    edits.FINGERPRINTS.write_text(listing(), "ascii")
