"""Keeps the program that `load` made of a file, so that the next process need not read the file.

An entry is named by the source's contents, the options and this library's code. It holds a pickle
of the digests of the other files that the source names, a pickle of the program, and a digest of
both. A weight that lies in the source byte for byte is stored as its place there.
"""

from __future__ import annotations

import functools
import hashlib
import os
import pickle
import re
import stat
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numpy as np

from . import frontends, kernels
from .base.importing import IMPORTED_AT
from .deploy import cache
from .deploy.program import Program
from .deploy.weights_file import bytes_of
from .frontends.request import Request
from .targets import SYSTEM, supported_targets

_DIGEST_BYTES = hashlib.sha256().digest_size
_PIECE_BYTES = 2**23  # A thread's share of a file.
_CHUNK_BYTES = 2**18  # It stays in a core's cache between being read and being hashed.
_STRIDE = 2**12  # Between the words of a file by which weights are found in it.
_CLOCK_SECONDS = 2  # The coarsest step of a file system's times.


def _digest(path: Path, size: int) -> bytes:
    """Of a file's first `size` bytes."""

    def piece(start: int) -> bytes:
        digest, left = hashlib.sha256(), min(size - start, _PIECE_BYTES)
        chunk = memoryview(bytearray(min(left, _CHUNK_BYTES)))
        with path.open("rb", buffering=0) as file:
            file.seek(start)
            while count := file.readinto(chunk[:left]):
                digest.update(chunk[:count])
                left -= count
        return digest.digest()

    starts = range(0, size, _PIECE_BYTES)
    if len(starts) < 2:
        return piece(0)
    from concurrent.futures import ThreadPoolExecutor  # Slower to import than a piece is to hash.

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return hashlib.sha256(b"".join(pool.map(piece, starts))).digest()


def _changed_at(status: os.stat_result) -> float:
    """On Windows the ctime is when the file was made. An mtime may have been set to the future."""
    return max(status.st_ctime, status.st_mtime if status.st_mtime <= time.time() else 0)


class _File:
    """A file's contents at one moment."""

    def __init__(self, path: Path) -> None:
        self.path, self._status = path, path.stat()
        if not stat.S_ISREG(self._status.st_mode):
            raise OSError(f"{path} is not a regular file")
        self.size = self._status.st_size
        self._is_new = time.time() - _changed_at(self._status) < _CLOCK_SECONDS
        self.digest = _digest(path, self.size)

    def is_unchanged(self) -> bool:
        """Any write sets a file's times, but one that closely follows another may set the same."""
        fields, now = (
            ("st_dev", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns"),
            self.path.stat(),
        )
        if any(getattr(now, name) != getattr(self._status, name) for name in fields):
            return False
        return not self._is_new or _digest(self.path, self.size) == self.digest


class _Span(NamedTuple):
    """Where a weight lies in the source."""

    file: str
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]


def _spans(name: str, path: Path, weights: dict[str, np.ndarray]) -> Iterator[tuple[str, _Span]]:
    """Find weights in a file of any format: a long one covers one of its sampled words."""
    data = np.asarray(np.memmap(path, mode="r"))
    sampled = np.ndarray(len(data) // _STRIDE, np.uint64, data, strides=(_STRIDE,))
    words, places, counts = np.unique(sampled, return_index=True, return_counts=True)
    words, places = words[counts == 1], places[counts == 1]
    for key, array in weights.items() if len(words) else ():
        own = bytes_of(array)
        starts = np.ndarray(_STRIDE, np.uint64, own, strides=(1,))  # The word at each byte.
        nearest = np.searchsorted(words, starts) % len(words)
        (hits,) = np.nonzero(words[nearest] == starts)
        for offset in (places[nearest[hits]] * _STRIDE - hits).tolist():
            there = data[max(offset, 0) : offset + len(own)]
            chunks = (slice(k, k + _CHUNK_BYTES) for k in range(0, len(own), _CHUNK_BYTES))
            if len(there) == len(own) and all(np.array_equal(there[k], own[k]) for k in chunks):
                yield key, _Span(name, offset, array.dtype, array.shape)
                break


def _own_files() -> list[str]:
    """As strings, since making hundreds of `Path`s takes longer than reading the files."""
    own, found = Path(__file__).parent, []
    apart = [x for x in map(Path, kernels.__path__) if x.parent != own]  # As in a checkout.
    for folder, folders, names in (entry for root in (own, *apart) for entry in os.walk(root)):
        folders[:] = sorted(set(folders) - {"__pycache__", "built"})
        found += [f"{folder}/{name}" for name in sorted(names) if name.endswith((".py", ".pyc"))]
    return found


@functools.cache
def _own_code() -> bytes:
    if not (files := _own_files()):
        raise OSError("the library is not installed as files")
    digest = hashlib.sha256()
    for path in files:
        with open(path, "rb", buffering=0) as file:
            digest.update(file.readall() + b"\0")
    return digest.digest()


def _was_edited() -> bool:
    """If so, the code that this process runs may not be the code that it took the digest of."""
    return any(IMPORTED_AT <= _changed_at(os.stat(path)) <= time.time() for path in _own_files())


def _keras_code(path: Path) -> list[tuple[str, int]]:
    """Identify the installed Keras, which has the layers' code. Raise if it may not have all."""
    if path.is_dir():
        config = (path / "config.json").read_text("utf-8")
    else:  # HDF5 is refused here, as it does not say where a layer is from.
        config = zipfile.Path(path, "config.json").read_text("utf-8")
    if re.search(r'"module":\s*(?!\s|"keras[."])|Lambda|__lambda__|TFSMLayer|>', config):
        raise OSError("the model has code of its own")
    specs = map(PathFinder.find_spec, ("keras", "tf_keras"))
    return [(x.origin, os.stat(x.origin).st_ctime_ns) for x in specs if x and x.origin]


class Entry:
    """Whatever fails in here only costs time: the source is then read, and says what is wrong."""

    def __init__(self, kind: str, source: object, request: Request, jit: bool) -> None:
        self._path: Path | None = None
        if not isinstance(source, Path) or kind == "script":
            return
        self._source, self._folder = source, source if source.is_dir() else source.parent
        self._files: dict[str, _File] = {}
        with suppress(Exception):
            code = _own_code(), kind == "keras" and _keras_code(source)
            own = frontends.files_of(source) if source.is_dir() else {source}
            self._files = self._taken(own)
            contents = [(name, file.digest) for name, file in self._files.items()]
            # `trust` is among the options, so an entry that needed it is found only with it.
            example = hashlib.sha256(pickle.dumps(request.example)).digest()
            options = replace(request, example=None), example, bool(jit)
            versions = np.__version__, llvmlite.__version__, sys.implementation.cache_tag
            name = kind != "onnx" and source.resolve().name  # It names the graph.
            key = kind, name, contents, options, code, versions, SYSTEM, supported_targets()[:1]
            digest = hashlib.sha256(repr(key).encode(errors="backslashreplace")).hexdigest()
            self._path = cache.cache_folder() / f"{digest[:32]}.model"

    def _name(self, path: Path) -> str:
        """The source's own file may be renamed, so it has none."""
        return "" if path == self._source else str(path.relative_to(self._folder))

    def _taken(self, paths: set[Path]) -> dict[str, _File]:
        return {self._name(path): _File(path) for path in sorted(paths) if path.is_file()}

    def _seal(self, path: Path, size: int) -> bytes:
        assert self._path
        return hashlib.sha256(self._path.name.encode() + _digest(path, size)).digest()

    def read(self) -> Program | None:
        """On a miss, note the files that the source names, as they are before it is converted."""
        if self._path:
            with suppress(Exception):
                return self._read(self._path)
            try:
                known = {file.path for file in self._files.values()}
                self._files |= self._taken(frontends.files_of(self._source) - known)
            except Exception:
                self._path = None
        return None

    def _read(self, path: Path) -> Program:
        with path.open("rb") as stored:
            size = stored.seek(-_DIGEST_BYTES, os.SEEK_END)
            if stored.read() != self._seal(path, size):
                raise ValueError("the entry is damaged")
            stored.seek(0)
            digests = pickle.load(stored)
            files = {x: self._files.get(x) or _File(self._folder / x) for x in digests}
            if any(files[name].digest != digest for name, digest in digests.items()):
                raise ValueError("a file that the source names has changed")
            program, spans = pickle.load(stored)
        for key, (name, offset, dtype, shape) in spans.items():
            program.weights[key] = array = np.empty(shape, dtype)
            with files[name].path.open("rb") as file:
                file.seek(offset)
                file.readinto(bytes_of(array).data)
        if not all(files[name].is_unchanged() for name in {span.file for span in spans.values()}):
            raise ValueError("the source changed while its weights were read")
        cache.mark_used(path)
        return program

    def write(self, program: Program) -> None:
        if self._path:
            with suppress(Exception):
                cache.store(self._path, functools.partial(self._write, program))

    def _write(self, program: Program, path: Path) -> None:
        rest, spans = dict(program.weights), dict[str, _Span]()
        for name, file in self._files.items():
            long = {k: x for k, x in rest.items() if x.nbytes >= 2 * _STRIDE and x.dtype != object}
            if long and file.size >= 2 * _STRIDE:
                spans.update(_spans(name, file.path, long))
                rest = {key: array for key, array in rest.items() if key not in spans}
        if sum(array.nbytes for array in (*rest.values(), *program.state)) > cache.MOST_BYTES / 2:
            raise OSError("the entry would push all others out")
        if _was_edited() or not all(file.is_unchanged() for file in self._files.values()):
            raise OSError("the program may not be that of the files as they were hashed")
        with path.open("wb") as stored:
            pickle.dump({name: file.digest for name, file in self._files.items()}, stored)
            pickle.dump((replace(program, weights=rest), spans), stored, protocol=5)
            stored.flush()
            stored.write(self._seal(path, stored.tell()))
