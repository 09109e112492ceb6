"""Reads a model's inputs from a file of arrays."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import ModelError


def read_arrays(path: Path) -> dict[str, Any]:
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}
        with loaded:
            return dict(loaded)
    except OSError as error:
        raise ModelError(f"cannot read {str(path)!r}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ModelError(f"{str(path)!r} is not a .npz or .npy file of plain arrays") from error


def by_position(data: dict[str, Any], inputs: Sequence[str]) -> dict[str, Any]:
    """Arrays that were saved with no names, or as in_0, in_1 and so on, go by position."""
    for stem in ("arr", "in"):
        names = [f"{stem}_{i}" for i in range(len(data))]
        if set(names) == set(data) and not set(names) & set(inputs):
            return dict(zip([*inputs, *names[len(inputs) :]], map(data.get, names)))
    return data
