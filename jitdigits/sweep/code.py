"""A hash of the source that a run depends on, to tell results of different code apart."""

import hashlib
import importlib
import inspect
from functools import cache
from pathlib import Path


def on_disk(script: str) -> str:
    """Of the package, a method's script and the scripts that it imports, with any line endings."""
    package, module = Path(__file__).parents[1], importlib.import_module(script)
    files = [f for f in package.rglob("*.py") if f.stem.isidentifier()]  # not an editor's locks
    files.sort(key=lambda file: file.relative_to(package).parts)
    for used in (module, *filter(inspect.ismodule, vars(module).values())):
        file = Path(getattr(used, "__file__", None) or "")
        if used is module or file.parent == package.parent:
            files.append(file)
    source = b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return hashlib.sha256(source).hexdigest()[:16]


@cache
def loaded(script: str) -> str:
    """The same, as it was when this process first asked. Python does not load later edits."""
    return on_disk(script)
