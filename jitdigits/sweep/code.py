"""A hash of the code that a run depends on, to tell results of different code apart."""

import ast
import importlib
from functools import cache
from pathlib import Path

from jitdigits.engine import STAND_INS
from jitdigits.jit.stamps import digest, meaning

ROOT = Path(__file__).parents[2]
# A run is handed its images, whose own hash is kept, and it has no flags, files or plots.
NOT_USED = "command", "datasets", "plots", "network.onnx_file", "classifier_file"


def code_on_disk(script: str) -> str:
    """Of a method's script and all that it imports of ours. Comments do not count."""
    files = [
        Path(importlib.import_module(script).__file__ or ""),
        Path(__file__).with_name("runs.py"),
    ]
    digests = []
    for file in files:  # the list grows
        own, modules = _parsed(file.read_text("utf-8"))
        digests.append(own)
        for module in modules:
            path = ROOT.joinpath(*module.split("."))
            for found in (path.with_suffix(".py"), path / "__init__.py"):
                if found not in files and found.is_file():
                    files.append(found)
    return digest(digests)[:16]


@cache
def _parsed(source: str) -> tuple[str, list[str]]:
    """Its hash, and the modules that it may import, even in a function or as a stand-in."""
    tree, names = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.FunctionDef) and node.name in STAND_INS:
            names.append(f"jitdigits.engine.{STAND_INS[node.name]}")
    used = [name for name in names if not name.removeprefix("jitdigits.").startswith(NOT_USED)]
    return digest(meaning(tree)), used


@cache
def loaded_code(script: str) -> str:
    """The same, as it was when this process first asked. Python does not load later edits."""
    return code_on_disk(script)
