"""From LLVM's language to code that this processor runs, by way of a cache on disk."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...extras import needs
from . import cache

with needs("fast", "The numba back end"):
    if sys.byteorder != "little" or sys.maxsize < 2**32:
        raise ImportError("it runs on 64-bit little-endian processors only")
    import llvmlite
    import llvmlite.binding as llvm
    import platformdirs
    from threadpoolctl import ThreadpoolController

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
TRIPLE, _FEATURES = llvm.get_process_triple(), llvm.get_host_cpu_features()
IS_X86 = TRIPLE.startswith("x86")
VECTOR_BYTES, REGISTERS = (64, 32) if _FEATURES.get("avx512f") else (32, 16)


def _new_locks() -> None:
    global _COMPILING, _BLAS
    _COMPILING, _BLAS = threading.Lock(), threading.Lock()


_COMPILING, _BLAS = threading.Lock(), threading.Lock()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_new_locks)  # a thread that held one does not exist in the child


@functools.lru_cache(maxsize=64)
def compiled(source: str) -> Any:
    """The engine that holds its machine code. No address is written into a source, so equal models share it."""
    with _COMPILING:
        host = {"cpu": llvm.get_host_cpu_name(), "features": _FEATURES.flatten()}
        machine = llvm.Target.from_triple(TRIPLE).create_target_machine(**host, opt=2, codemodel="jitdefault", jit=True)

        def emit() -> bytes:
            module = llvm.parse_assembly(f'target triple = "{TRIPLE}"\n{source}')
            module.data_layout = str(machine.target_data)
            module.verify()
            return machine.emit_object(module)

        root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
        folder = os.path.join(root, "tinygrad_edu") if root else platformdirs.user_cache_dir("tinygrad_edu", False)
        code = cache.fetched(folder, repr((llvmlite.__version__, llvm.llvm_version_info, TRIPLE, host, source)), emit)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(f'target triple = "{TRIPLE}"'), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine


def blas_address(dtype: np.dtype) -> int:
    """SciPy offers its BLAS to compiled code. It is slow to import, so that waits for a product that needs it."""
    with needs("fast", "The numba back end"):
        from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__["sgemm" if dtype.itemsize == 4 else "dgemm"]
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    return capsule_address(capsule, name)


def capsule_address(capsule: Any, name: bytes) -> int:
    opened = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return opened(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


_controller = functools.cache(ThreadpoolController)


@contextmanager
def blas_without_threads() -> Iterator[None]:
    """Our threads each call BLAS on a share of a product, so its own would only get in their way."""
    with _BLAS, _controller().limit(limits=1, user_api="blas"):
        yield
