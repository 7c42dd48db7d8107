"""The file itself: an `.npz` of arrays, one of which holds a JSON header."""

import io
import json
import math
import os
import shutil
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..engine import validate

FORMAT, VERSION = "tinygrad_edu", 3
ARRAY_KINDS = "fiubUScmM"
MAX_HEADER = 2**24  # bytes
_FOREIGN = "it was not written by tinygrad_edu.save"


class Unstorable(Exception):
    """It would not come back from a file as it went in."""


def write(path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write beside the target and then rename, so that a crash at any moment leaves the old file whole."""
    text = json.dumps({"format": FORMAT, "version": VERSION} | header, default=_plain).encode()
    if len(text) > MAX_HEADER:
        raise ValueError("this model has too many separate parts to save; use Layers for Neurons, and arrays for lists")
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {os.fspath(path)}: the folder {target.parent} does not exist")
    replacing = target.is_file()
    if replacing and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"cannot save {os.fspath(path)}: the file is read-only; make it writable, or remove it")
    draft = target.with_name(f".{os.urandom(6).hex()}.saving")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if replacing else 0o666)) as file:
            np.savez(file, header=np.frombuffer(text, np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        if replacing:  # until now the draft was private, in case the old file is
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str], max_bytes: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays. Every declared size is checked before memory is spent on it."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as zipped:
                sizes = {member.filename: member.file_size for member in zipped.infolist()}
                if "header.npy" not in sizes:
                    raise ValueError(_FOREIGN)
                if any(x.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for x in zipped.infolist()):
                    raise ValueError("it is corrupted, or compressed in a way that tinygrad_edu.save never uses")
                if sum(sizes.values()) > max_bytes or sizes["header.npy"] > MAX_HEADER + 128:
                    raise ValueError(f"it declares {sum(sizes.values()):,} bytes, past the limit; see max_bytes=")
                arrays = {name.removesuffix(".npy"): _array(zipped, name, size) for name, size in sizes.items()}
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise ValueError(f"it is truncated, corrupted or not an .npz file ({error})") from None
    header = json.loads(arrays.pop("header").tobytes())
    if header.get("format") != FORMAT:
        raise ValueError(_FOREIGN)
    if (version := validate.whole("its version", header["version"])) > VERSION:
        raise ValueError(f"its format, version {version}, is newer than ours, {VERSION}; upgrade tinygrad_edu")
    return header, arrays


def _array(zipped: zipfile.ZipFile, name: str, size: int) -> np.ndarray:
    with zipped.open(name) as member:
        content = member.read(size)  # this checks the CRC, before anything is parsed
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError(f"{name} is not in the form that tinygrad_edu.save writes")
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in ARRAY_KINDS:
        raise ValueError(f"{name} holds {dtype}, not numbers")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"{name} declares the shape {shape}, which is not what it holds")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape, order="F" if by_columns else "C")


def _plain(x: Any) -> Any:
    if isinstance(x, np.generic | np.ndarray):
        return x.tolist()
    raise TypeError(f"cannot save the setting {x!r:.60}: use numbers, text and tuples, and keep arrays in state")
