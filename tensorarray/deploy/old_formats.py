"""What differs in converted folders of formats 1 and 2.

Both keep their arrays in `weights.npz`, with no checksum in the manifest. Format 1 has no digest,
no machine code and no ports for its state, and its `graph.py` may define `prepare`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..base.dtypes import as_dtype
from .machine_code import MachineCode
from .weights_file import bytes_of, decode_strings

OLD_WEIGHTS_FILE = "weights.npz"
# A copy of a folder may write the weights last. It is taken to need no longer than this.
_COPY_SECONDS, _COPY_BYTES_PER_SECOND = 30, 1e6


def upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    """Add the entries that format 1 lacks."""
    return {"state": [], "machine": []} | manifest


def has_digest(manifest: Mapping[str, Any]) -> bool:
    return manifest["version"] != 1 or "digest" in manifest


def read_old_arrays(folder: Path, manifest: Mapping[str, Any]) -> dict[str, np.ndarray]:
    def decoded(data: np.ndarray, entry: Mapping[str, Any]) -> np.ndarray:
        if entry.get("encoding") == "bfloat16":
            return data.view(as_dtype("bfloat16"))
        return decode_strings(data, entry) if entry else data

    with np.load(folder / OLD_WEIGHTS_FILE, allow_pickle=False) as stored:
        return {key: decoded(stored[key], entry) for key, entry in manifest["arrays"].items()}


def may_miss_an_edit(
    code: MachineCode, source: str, weights: Mapping[str, np.ndarray], manifest_path: Path
) -> bool:
    """Whether there are signs that format 2's weights were edited, in a way that `code` ignores.

    Code that reads exactly the weights that `graph.py` reads follows any edit. Otherwise it has a
    weight built in, because all its items were equal, or it reads one that was derived from it.
    """
    in_source = set(re.findall(r"\bw\.(\w+)", source)) & weights.keys()
    in_code = {name for name, *_ in code.constants} | {name for _, name in code.objects}
    if in_source == in_code:
        return False
    stored = manifest_path.with_name(OLD_WEIGHTS_FILE).stat()
    allowance = _COPY_SECONDS + stored.st_size / _COPY_BYTES_PER_SECOND
    if stored.st_mtime > manifest_path.stat().st_mtime + allowance:
        return True
    # Integers may be built in whatever their values, as shapes and axes are.
    built_in = [weights[name] for name in in_source - in_code if weights[name].dtype.kind in "fc"]
    return in_code < in_source and not all(map(_is_uniform, built_in))


def _is_uniform(array: np.ndarray) -> bool:
    items = bytes_of(array).reshape(-1, array.itemsize)
    return bool((items == items[:1]).all())


def prepare_weights(namespace: Mapping[str, Any], weights: Any) -> None:
    """Let format 1's `graph.py`, whose globals these are, add the weights that it derives."""
    if "prepare" in namespace:
        namespace["prepare"](weights)
