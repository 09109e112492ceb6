"""The text of an npm package: the JavaScript, its types, and package.json."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from ....base.shape import format_shape
from ....deploy.program import Port, Program
from ..records import STATUSES

# The arrays that each dtype is taken in. It is given in the first, which every engine has.
ARRAYS = {
    "bool": ["Uint8Array"],
    "int8": ["Int8Array"],
    "int16": ["Int16Array"],
    "int32": ["Int32Array"],
    "int64": ["BigInt64Array"],
    "uint8": ["Uint8Array", "Uint8ClampedArray"],
    "uint16": ["Uint16Array"],
    "uint32": ["Uint32Array"],
    "uint64": ["BigUint64Array"],
    "float16": ["Uint16Array", "Float16Array"],
    "bfloat16": ["Uint16Array"],
    "float32": ["Float32Array"],
    "float64": ["Float64Array"],
    "complex64": ["Float32Array"],
    "complex128": ["Float64Array"],
}
# Older versions of TypeScript do not know this class.
_TYPES = {"Float16Array": '(ArrayBufferView & { [Symbol.toStringTag]: "Float16Array" })'}


def source_of(filename: str) -> str:
    return files(__package__).joinpath(filename).read_text(encoding="utf-8")


def _filled(filename: str, **fields: str) -> str:
    """In one pass, so that a name from the model is never taken for a field."""
    return re.sub(r"__([A-Z]+)__", lambda found: fields[found[1].lower()], source_of(filename))


def _weight_ports(program: Program) -> list[Port]:
    arrays = {name: program.weights[key] for name, key in (program.replaceable or {}).items()}
    return [Port(name, x.dtype.name, x.shape) for name, x in arrays.items()]


def _entry(port: Port) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": port.name, "dtype": port.dtype, "shape": port.shape}
    if port.has_default:  # As bytes, since JSON has no NaN and no 64-bit integers.
        default = np.asarray(port.default, port.numpy_dtype)
        entry["default"] = {"bytes": list(default.tobytes()), "dims": default.shape}
    return entry


def _interface(name: str, program: Program) -> dict[str, Any]:
    weights = None if program.replaceable is None else list(map(_entry, _weight_ports(program)))
    return {
        "name": name,
        "inputs": list(map(_entry, program.inputs)),
        "outputs": list(map(_entry, program.outputs)),
        "state": list(map(_entry, program.state_ports)),
        "weights": weights,
        "delay": program.stream and program.stream.delay,
        "statuses": STATUSES,
    }


def interface_mark(name: str, program: Program) -> str:
    """Return the name of a section by which the JavaScript knows a module that it can call."""
    digest = hashlib.sha256(json.dumps(_interface(name, program)).encode())
    return f"tensorarray.{digest.hexdigest()[:16]}"


def _literal(entries: Mapping[str, Any]) -> str:
    """JSON in ASCII is JavaScript too. The model's names are only ever values in it."""
    return "{\n" + "".join(f"  {key}: {json.dumps(x)},\n" for key, x in entries.items()) + "}"


def _members(ports: Sequence[Port], axes: Mapping[str, int | None], *, is_given: bool) -> str:
    lines = []
    for port in ports:
        shape = ", of any rank" if port.shape is None else format_shape(port.shape)
        axis, arrays = axes.get(port.name), [_TYPES.get(x, x) for x in ARRAYS[port.dtype]]
        along = "" if axis is None else f", in pieces along axis {axis}"
        kind = f"Given<{' | '.join(arrays)}>" if is_given else f"Tensor<{arrays[0]}>"
        key = json.dumps(port.name) + "?" * (is_given and port.has_default)
        lines.append(f"\n  /** {port.dtype}{shape}{along} */\n  {key}: {kind};")
    return "".join(lines) + "\n" * bool(lines)


def package_files(name: str, program: Program) -> dict[str, str]:
    about = _interface(name, program) | {"mark": interface_mark(name, program)}
    stream, script, types = program.stream, f"./{name}.mjs", f"./{name}.d.ts"
    given, taken = (stream.inputs, stream.outputs) if stream else ({}, {})
    package = {
        "name": name,
        "version": "1.0.0",
        "description": "A model exported by tensorarray",
        "type": "module",
        "main": script,
        "types": types,
        "exports": {".": {"types": types, "default": script}, "./*": "./*"},
        "files": [f"{name}.{suffix}" for suffix in ("mjs", "d.ts", "wasm")],
    }
    members = {
        "inputs": _members(program.inputs, given, is_given=True),
        "outputs": _members(program.outputs, taken, is_given=False),
        "state": _members(program.state_ports, {}, is_given=False),
        "weights": _members(_weight_ports(program), {}, is_given=False),
    }
    return {
        script[2:]: _filled("model.mjs", name=name, about=_literal(about), arrays=_literal(ARRAYS)),
        types[2:]: _filled("model.d.ts", name=name, **members),
        "package.json": json.dumps(package, indent=2) + "\n",
    }
