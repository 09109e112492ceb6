"""A folder's arrays, in one file in the layout of safetensors.

That is the length of a JSON header, the header, and the arrays' bytes with no gap between them. The
manifest has an entry for each array, which says what the header cannot: a dtype that safetensors
lacks, where strings end, or that the array is all zeros and so is not in the file.
"""

from __future__ import annotations

import json
import mmap
import zlib
from collections.abc import Iterable, Mapping
from io import BufferedReader
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..base.dtypes import as_dtype
from ..base.memory import CACHE_LINE, aligned_zeros

WEIGHTS_FILE = "weights.safetensors"
_ALIGNED_BYTES = 4096  # From here an array is worth the padding that starts it on a cache line.
_MAPPED_BYTES = 2**25  # A smaller file is read, so that nothing depends on it afterwards.
_CHUNK_BYTES = 2**18  # It stays in a core's cache between being read and being summed.
_CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


class ChangedWeights(ValueError):
    """The file is not the one that the manifest was written with."""


def bytes_of(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def is_all_zeros(array: np.ndarray) -> bool:
    """By its bytes, since -0.0 is another value."""
    return not array.dtype.hasobject and not bytes_of(array).any()


def _encoded(array: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """Return numbers, and the array's entry."""
    if not array.dtype.hasobject:
        return array, {"dtype": array.dtype.name, "shape": array.shape}
    is_text = any(isinstance(item, str) for item in array.flat)
    items = [item.encode() if is_text else item for item in array.flat]
    entry = {"encoding": "str" if is_text else "bytes", "shape": array.shape}
    return np.frombuffer(b"".join(items), np.uint8), entry | {"lengths": list(map(len, items))}


def decode_strings(data: np.ndarray, entry: Mapping[str, Any]) -> np.ndarray:
    raw, stops = data.tobytes(), np.cumsum([0, *entry["lengths"]])
    items = [raw[start:stop] for start, stop in pairwise(stops)]
    texts = [item.decode() for item in items] if entry["encoding"] == "str" else items
    return np.array(texts, object).reshape(entry["shape"])


def _laid_out(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Put the widest items first, which aligns each array, and pad ahead of the large ones."""
    result, offset = dict[str, np.ndarray](), 0
    for key, array in sorted(arrays.items(), key=lambda pair: -pair[1].itemsize):
        gap = -offset % CACHE_LINE if array.nbytes >= _ALIGNED_BYTES else 0
        if gap:
            result[f"padding.{len(result)}"] = np.zeros(gap, np.uint8)
        result[key] = array if array.dtype.name in _CODES else bytes_of(array)
        offset += gap + array.nbytes
    return result


def write_arrays(
    path: Path, weights: Mapping[str, np.ndarray], state: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """Write both under their keys, and return what the manifest must hold to read them."""
    stored, entries = {}, {}
    for key, array in {**weights, **state}.items():
        numbers, entries[key] = _encoded(array)
        if key in state and is_all_zeros(array):
            entries[key]["encoding"] = "zeros"
        else:
            stored[key] = numbers
    stored, header, offset = _laid_out(stored), {}, 0
    for key, array in stored.items():
        span = [offset, offset := offset + array.nbytes]
        header[key] = {
            "dtype": _CODES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": span,
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % CACHE_LINE)
    head, checksum = len(text).to_bytes(8, "little") + text, 0
    with path.open("wb") as file:
        for array in (np.frombuffer(head, np.uint8), *stored.values()):
            data = bytes_of(array).data
            checksum = zlib.crc32(data, checksum)
            file.write(data)
    return {"bytes": len(head) + offset, "crc32": checksum, "arrays": entries}


def _contents(file: BufferedReader, size: int) -> tuple[np.ndarray | mmap.mmap, int]:
    """Return the file's bytes, from the start of a cache line, and their checksum."""
    if size < _MAPPED_BYTES:
        data = aligned_zeros(size)
        file.readinto(data.data)
        return data, zlib.crc32(data.data)
    # Summing through the map would make all of it resident.
    checksum, chunk = 0, memoryview(bytearray(_CHUNK_BYTES))
    while count := file.readinto(chunk):
        checksum = zlib.crc32(chunk[:count], checksum)
    return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ), checksum


def read_arrays(path: Path, about: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """`about` is what `write_arrays` returned."""
    if path.stat().st_size != about["bytes"]:
        raise ChangedWeights
    with path.open("rb") as file:
        contents, checksum = _contents(file, about["bytes"])
    if checksum != about["crc32"]:
        raise ChangedWeights
    base = 8 + int.from_bytes(bytes(contents[:8]), "little")
    header = json.loads(bytes(contents[8:base]))

    def read(key: str, entry: Mapping[str, Any]) -> np.ndarray:
        if entry.get("encoding") == "zeros":
            return np.zeros(entry["shape"], as_dtype(entry["dtype"]))
        start, stop = header[key]["data_offsets"]
        if "encoding" in entry:
            return decode_strings(np.ndarray(stop - start, np.uint8, contents, base + start), entry)
        return np.ndarray(entry["shape"], as_dtype(entry["dtype"]), contents, base + start)

    return {key: read(key, entry) for key, entry in about["arrays"].items()}


def maps_of(arrays: Iterable[np.ndarray]) -> set[mmap.mmap]:
    """Return the mapped files that these arrays lie in."""
    bases: Iterable[object] = (array.base for array in arrays)
    return {base for base in bases if isinstance(base, mmap.mmap)}
