"""Compiling a kernel with Numba, and keeping the machine code on disk.

Numba's own `cache=True` notices edits to a function's own file only, so a caller would keep running
the old `relu` from another file. Our cache stores a hash of all the code used.
This leans on private parts of Numba, so pyproject.toml allows only the version that we test.
"""

import contextlib
import gc
import hashlib
import pickle
import sys
import uuid
from functools import partial
from pathlib import Path

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import config
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl
from numba.core.codegen import Codegen, CodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.environment import Environment
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from jitdigits.jit import public
from jitdigits.jit.stamps import Function

OPTIONS = public.OPTIONS | {
    "forceinline": True,  # so that small kernels with good names cost nothing to call
    "no_cfunc_wrapper": True,
}
# Numba's settings that change the machine code. Each has a variable such as NUMBA_OPT.
SHAPING_THE_CODE = (
    *("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "LLVM_REFPRUNE_PASS", "LLVM_REFPRUNE_FLAGS"),
    *("DISABLE_INTEL_SVML", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "EXTEND_VARIABLE_LIFETIMES"),
    *("DEBUG_JIT", "DEBUG_NRT", "ENABLE_PROFILING"),
)


class _Compiler(Compiler):
    """Numba optimises each function four times, and makes machine code even for one that is only
    built into its callers. This optimises a kernel once, together with all that it calls."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        library = self.state.library = self.state.targetctx.codegen().create_library("kernel")
        finish = _keep_for_callers if self.state.flags.no_cpython_wrapper else _optimise
        library._optimize_functions = partial(_set_layout, library._codegen._data_layout)
        library._optimize_final_module = partial(finish, library)
        library.enable_object_caching()

    def compile_extra(self, function: Function) -> object:
        """Python's collector would search the compiler's many objects again and again."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def _set_layout(layout: str, module: ir.Module) -> None:
    module.data_layout = layout


def _optimise(library: CodeLibrary) -> None:
    passes, builder = library._codegen._module_pass_manager()
    first = llvm.create_new_module_pass_manager()  # a loop that counts references gets no vectors
    first.add_always_inliner_pass()
    first.add_global_dead_code_eliminate_pass()
    first.add_sroa_pass()
    first.add_instruction_combine_pass()
    first.add_simplify_cfg_pass()
    first.add_refprune_pass()
    first.run(library._final_module, builder)
    passes.run(library._final_module, builder)


def _keep_for_callers(library: CodeLibrary) -> None:
    """Callers link to a copy of the code as it is. The library itself keeps only its variables."""
    library._shared_module = library._final_module.clone()
    for module, linkage in [
        (library._shared_module, "linkonce_odr"),
        (library._final_module, "available_externally"),
    ]:
        for function in module.functions:
            if not function.is_declaration and function.linkage.name != "internal":
                function.linkage = linkage


OPTIONS["pipeline_class"] = _Compiler
INNER_OPTIONS = OPTIONS | {"no_cpython_wrapper": True}  # for code that only kernels call
FAILED = b"failed"  # in the place of machine code
_COMPILER = Path(__file__).read_bytes() + f"{numba.__version__} {llvm.llvm_version_info}".encode()


def with_cache(compiled: Dispatcher, variant: str, stamp: str) -> Dispatcher:
    """Numba's function, kept on disk: in a file for each variant, which is good for one stamp."""
    with contextlib.suppress(RuntimeError):  # with no file or no writable folder, each run compiles
        compiled._cache = _DiskCache(compiled.py_func, variant, stamp)
    return compiled


def has_file(compiled: Dispatcher, signature: object) -> bool:
    """Whether there is code on disk, which may be stale. Without a cache, it is no use to ask."""
    if not isinstance(disk := getattr(compiled, "_cache", None), _DiskCache):
        return True
    return disk.path(signature, compiled.targetctx.codegen()).exists()


def note_failure(compiled: Dispatcher, signature: object) -> None:
    if isinstance(disk := compiled._cache, _DiskCache):
        disk.write(signature, compiled.targetctx.codegen(), FAILED)


def has_failed(compiled: Dispatcher, signature: object) -> bool:
    """Whether this very code is known not to compile for these types."""
    disk = compiled._cache
    return isinstance(disk, _DiskCache) and (
        disk.read(signature, compiled.targetctx.codegen()) == FAILED
    )


def start_runtime() -> None:
    """All that loading a kernel needs. Numba would set up its whole compiler, which takes 0.4 s."""
    if not config.DISABLE_JIT:
        rtsys.initialize(cpu_target.target_context)


def _without_its_module(environment: Environment) -> Environment:
    """Numba would import a callee's module when it loads the code. That may be a copy of a script
    that has gone since, and whose unedited functions share their code with the original's."""
    if environment.globals["__name__"].startswith("numba."):
        return environment  # whose import makes known the symbols that the code links to
    neutral = Environment(globals())
    neutral.consts[:], neutral.env_name = environment.consts, environment.env_name
    return neutral


class _DiskCache:
    """One file for each compiled signature. With no shared index, first runs cannot race."""

    def __init__(self, function: Function, variant: str, stamp: str) -> None:
        self.function, self.packer = function, CompileResultCacheImpl(function)
        self.variant, self.stamp = variant, stamp
        self.cache_path = self.packer.locator.get_cache_path()

    def path(self, signature: object, codegen: Codegen) -> Path:
        choices = [getattr(config, name) for name in SHAPING_THE_CODE]
        target = repr((signature, codegen.magic_tuple(), choices, sys.version))
        name = f"{self.function.__module__}.{self.function.__name__}"
        digest = hashlib.sha256((self.variant + target).encode()).hexdigest()
        return Path(self.cache_path, f"{name}.{digest[:16]}.nbc")

    def _seal(self, code: bytes) -> bytes:
        return hashlib.sha256(_COMPILER + self.stamp.encode() + code).digest()

    def read(self, signature: object, codegen: Codegen) -> bytes | None:
        with contextlib.suppress(OSError):
            content = self.path(signature, codegen).read_bytes()
            seal, code = content[:32], content[32:]
            if seal == self._seal(code):  # neither stale nor damaged
                return code
        return None

    def write(self, signature: object, codegen: Codegen, code: bytes) -> None:
        draft = Path(self.cache_path, f"{uuid.uuid4().hex}.tmp")
        with contextlib.suppress(OSError):  # on a full disk, the next run just compiles again
            draft.write_bytes(self._seal(code) + code)
            draft.replace(self.path(signature, codegen))

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        if (code := self.read(signature, context.codegen())) in (None, FAILED):
            return None
        start_runtime()
        return self.packer.rebuild(context, pickle.loads(code or b""))

    def save_overload(self, signature: object, result: CompileResult) -> None:
        if self.packer.check_cachable(result):
            *parts, of_callees = self.packer.reduce(result)
            parts.append(tuple(map(_without_its_module, of_callees)))
            self.write(signature, result.codegen, dumps(tuple(parts)))

    def flush(self) -> None:
        """Numba calls this before it recompiles. The hash already rules out what is stale."""
