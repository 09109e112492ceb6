"""Finds the public models, which live beside the repository and are never copied into it."""

import json
from pathlib import Path

import numpy as np
import pytest

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason=f"there is no corpus at {CORPUS}")


def case_names(*patterns):
    """Return the cases that hold a file that matches one of `patterns`."""
    return sorted(
        {path.parent.name for pattern in patterns for path in CORPUS.glob(f"*/{pattern}")}
    )


def load_case(name):
    """Return a case's model, the arguments for `load`, its inputs and its expected outputs."""
    folder = CORPUS / name
    case = json.loads((folder / "case.json").read_text())
    with np.load(folder / "io.npz") as data:
        inputs, outputs = (
            [_stored(data, f"{side}_{i}") for i in range(len(case[f"{side}puts"]))]
            for side in ("in", "out")
        )
    choices = {
        "inputs": case.get("input_keys", case["inputs"]),
        "outputs": case.get("output_keys", case["outputs"]),
    }
    path = next(path for path in folder.iterdir() if path.stem in ("model", "saved_model"))
    return path, choices, inputs, outputs


def _stored(data, key):
    """Return a tensor, or a sequence whose elements are numbered after its key."""
    if key in data:
        return data[key]
    return [data[f"{key}_{i}"] for i in range(sum(name.startswith(f"{key}_") for name in data))]
