"""A hash of the source that a run depends on, to tell results of different code apart."""

import hashlib
import importlib
from functools import cache
from pathlib import Path


def on_disk(script: str) -> str:
    """Of the package and a method's script, with any line endings."""
    package, module = Path(__file__).parents[1], importlib.import_module(script)
    files = [f for f in package.rglob("*.py") if f.stem.isidentifier()]  # not an editor's locks
    files.sort(key=lambda file: file.relative_to(package).parts)
    files.append(Path(module.__file__ or ""))
    source = b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return hashlib.sha256(source).hexdigest()[:16]


@cache
def loaded(script: str) -> str:
    """The same, as it was when this process first asked. Python does not load later edits."""
    return on_disk(script)
