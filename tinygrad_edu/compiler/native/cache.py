"""Machine code, kept on disk between runs. Whatever is wrong with the folder or a file in it costs only time."""

from __future__ import annotations

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 64 * 2**20
_ENDING = ".kernels"


def fetched(folder: str, key: str, make: Callable[[], bytes]) -> bytes:
    """What `make()` gave for this key, which must hold all that the result depends on."""
    name = hashlib.sha256(key.encode()).hexdigest()
    path = Path(folder, name + _ENDING)
    with suppress(OSError), open(path, "rb") as file:
        digest, code = file.read(32), file.read(MOST_BYTES)
        if digest == _digest(name, code) and _is_ours(os.fstat(file.fileno())):
            with suppress(OSError):
                path.touch()  # the longest unused go first
            return code
    code = make()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(_ENDING, dir=folder)
        with open(handle, "wb") as new:
            new.write(_digest(name, code) + code)
        os.replace(temporary, path)  # so that another process sees the whole file or none
        _trim(path.parent)
    return code


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _is_ours(status: os.stat_result) -> bool:
    """Code is run only if nobody else could have written it."""
    return sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def _trim(folder: Path) -> None:
    total = 0
    files = [(path.stat(), path) for path in folder.glob(f"*{_ENDING}")]
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        if (total := total + status.st_size) > MOST_BYTES:
            path.unlink()
