"""Calls an exported npm package under node, so that it can be compared with its source."""

from __future__ import annotations

import base64
import json
import shutil
import subprocess
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ....base.errors import ModelError
from ....deploy.program import MANIFEST
from ..package import _ERRORS, _accepted
from ..records import STATUSES
from .package import ARRAYS


def find_node() -> str:
    if node := shutil.which("node"):
        return node
    raise ModelError("checking a wasm32 export needs node. Install it, or leave out --check.")


def _end(child: subprocess.Popen[bytes]) -> None:
    child.kill()  # It may be in a long run.
    with suppress(OSError):
        child.communicate()


class InNode:
    """It has the methods of an exported Python package that a check uses."""

    def __init__(self, folder: Path) -> None:
        about = json.loads((folder / MANIFEST).read_bytes())
        self._ports = {port["name"]: port for port in about["inputs"]}
        script = (folder / f"{about['name']}.mjs").absolute().as_uri()
        command = [find_node(), str(Path(__file__).with_name("serve.mjs")), script]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        weakref.finalize(self, _end, self._child)

    def _call(self, method: str, **arguments: Any) -> dict[str, np.ndarray]:
        assert self._child.stdin and self._child.stdout
        with suppress(BrokenPipeError):
            self._child.stdin.write(json.dumps({"method": method, **arguments}).encode() + b"\n")
            self._child.stdin.flush()
        if not (line := self._child.stdout.readline()):
            raise ModelError("node could not run the exported model. It needs version 18 or later.")
        answer = json.loads(line)
        if "error" in answer:
            status = STATUSES.index(answer.get("status", "OK"))
            raise _ERRORS.get(status, RuntimeError)(answer["error"])
        return {
            name: np.frombuffer(bytearray(base64.b64decode(data)), dtype).reshape(dims)
            for name, dtype, data, dims in answer["outputs"]
        }

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        arrays = {name: _accepted(self._ports[name], value) for name, value in inputs.items()}
        tensors = [
            [name, ARRAYS[x.dtype.name][0], base64.b64encode(x.tobytes()).decode(), x.shape]
            for name, x in arrays.items()
        ]
        return self._call("run", inputs=tensors)

    def reset(self) -> None:
        self._call("reset")

    def _flush_named(self) -> dict[str, np.ndarray]:
        return self._call("flush")
