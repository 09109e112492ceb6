"""A converted model as data, and its form on disk.

model.json            the format version, the ports, and digests of all but `__init__.py`
weights.safetensors   the weights and the first state
graph.json.gz         the graph as data, which makes the folder a source
graph.py              the model as plain Python
TARGET.o              the same as machine code, for each target
__init__.py           opens the others
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..base.dtypes import as_dtype
from ..base.errors import ModelError
from ..base.streams import Stream
from ..targets import TARGETS
from .machine_code import CONVENTION, MachineCode, Twin, seal
from .old_formats import OLD_WEIGHTS_FILE, has_digest, may_miss_an_edit, read_old_arrays, upgraded
from .weights_file import WEIGHTS_FILE, ChangedWeights, read_arrays, write_arrays

FORMAT = "tensorarray-model"
FORMAT_VERSION = 3
MANIFEST = "model.json"
GRAPH_FILE = "graph.json.gz"
EACH = -1  # In a port's path, every item of a list.

_INIT = '''"""A model converted by tensorarray. Call `model(...)`; its code is in graph.py."""

from tensorarray.runtime import open_model

model = open_model(__file__)
'''


@dataclass(frozen=True)
class Port:
    """An input or an output. For an array, `shape` is that of its elements."""

    name: str
    dtype: str
    shape: tuple[int | None, ...] | None
    kind: str = "tensor"  # Or "array".
    argument: str | None = None  # The tuple, list or dict that this input is a part of,
    path: tuple[int | str, ...] = ()  # and the keys that lead to it there, or in the result.
    optional: bool = False  # Takes None or one value, and holds them as an array of 0 or 1.
    has_default: bool = False
    default: Any = None  # Numbers, in lists for a tensor.
    assumed: bool = False  # The source gives no dtype, so `dtype` is the likely one.
    example_shape: tuple[int | None, ...] | None = None  # What the model is likely to accept,
    example_number: int | None = None  # for checking it.

    @cached_property
    def numpy_dtype(self) -> np.dtype:
        return as_dtype(self.dtype)


@dataclass(frozen=True)
class Program:
    source: str  # Empty if `writer` is still to write it.
    weights: dict[str, np.ndarray]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    state: tuple[np.ndarray, ...]
    on_host: tuple[tuple[str, tuple[str, ...]], ...] = ()  # Reasons, and the ops they give NumPy.
    machine: tuple[MachineCode, ...] = ()
    lost: str = ""  # Why a folder's machine code cannot be used.
    state_ports: tuple[Port, ...] = ()  # Format 1 has none.
    graph: bytes = b""  # As `graph.stored` writes it. Formats 1 and 2 have none.
    stream: Stream | None = None  # Its hidden input is not among `inputs`.
    # If it was converted so: for each weight's source name, its key in `weights`.
    replaceable: dict[str, str] | None = None
    writer: Callable[[Program], Program] | None = None
    twin: Twin | None = None
    _written: list[Program] = field(default_factory=list, init=False, repr=False)

    def with_source(self) -> Program:
        if not self.writer:
            return self
        if not self._written:
            self._written.append(self.writer(self))
        return self._written[0]

    @property
    def notes(self) -> tuple[str, ...]:
        """Tell a person which parts are compiled, and which are not."""
        if not self.machine:
            return ()
        extent = "all but the following" if self.on_host else "the whole model"
        rest = (f"NumPy: {', '.join(ops)}, because of {why}" for why, ops in self.on_host)
        return f"compiled for {', '.join(code.target for code in self.machine)}: {extent}", *rest

    def described_state(self) -> tuple[Port, ...]:
        return self.state_ports or tuple(
            Port(f"state_{k}", x.dtype.name, None) for k, x in enumerate(self.state)
        )


def _machine_entry(code: MachineCode, source: str) -> dict[str, Any]:
    return {"code": code.description(), "seal": seal(code.description(), code.code, source)}


def _read_machine(
    folder: Path, manifest: dict[str, Any], source: str, weights: dict[str, np.ndarray]
) -> dict[str, Any]:
    """Machine code is used only if nothing that it was made with has changed."""
    found, lost, shown = [], "", repr(str(folder))
    for entry in manifest["machine"]:
        fields = entry["code"]
        if fields["convention"] != CONVENTION:  # Then even its description may have other fields.
            lost = f"the machine code in {shown} was made by another release"
            continue
        path = folder / f"{TARGETS[fields['target']].name}.o"
        data = path.read_bytes() if path.is_file() else b""
        if seal(fields, data, source) != entry["seal"]:
            lost = f"{path.name} or graph.py in {shown} has changed since it was converted"
            continue
        code = MachineCode.described(fields, data)
        if manifest["version"] == 2 and may_miss_an_edit(code, source, weights, folder / MANIFEST):
            lost = f"{OLD_WEIGHTS_FILE} in {shown} seems to have changed since it was converted"
        else:
            found.append(code)
    return {"machine": tuple(found), "lost": lost}


def _digest(manifest: dict[str, Any]) -> str:
    """Of what it says, so that an editor or a formatter may save it in its own way."""
    fields = {key: value for key, value in manifest.items() if key != "digest"}
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _graph_digest(graph: bytes, source: str) -> str:
    """It covers graph.py, since the graph would miss an edit to that."""
    return hashlib.sha256(graph + source.encode()).hexdigest()


def write_program(program: Program, folder: Path) -> None:
    weights = {f"weight.{name}": data for name, data in program.weights.items()}
    state = {f"state.{position}": data for position, data in enumerate(program.state)}
    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "inputs": [asdict(port) for port in program.inputs],
        "outputs": [asdict(port) for port in program.outputs],
        "state": [asdict(port) for port in program.state_ports],
        "stream": program.stream and asdict(program.stream),
        "replaceable": program.replaceable and list(program.replaceable.items()),
        "weights": write_arrays(folder / WEIGHTS_FILE, weights, state),
        "graph": _graph_digest(program.graph, program.source),
        "on_host": program.on_host,
        "machine": [_machine_entry(code, program.source) for code in program.machine],
    }
    manifest["digest"] = _digest(manifest)
    for code in program.machine:
        (folder / f"{code.target}.o").write_bytes(code.code)
    (folder / GRAPH_FILE).write_bytes(program.graph)
    listing = json.dumps(manifest, indent=1) + "\n"
    for name, text in {"graph.py": program.source, "__init__.py": _INIT, MANIFEST: listing}.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")


def is_converted(folder: Path) -> bool:
    """Whether `convert` wrote this folder."""
    try:
        return json.loads((folder / MANIFEST).read_bytes())["format"] == FORMAT
    except (OSError, ValueError, LookupError, TypeError):
        return False


def require_trust(folder: Path, trust: bool) -> None:
    if not trust:
        raise ModelError(
            f"{str(folder)!r} is a converted model, which is a program: opening it runs its code. "
            "If you trust it, pass trust=True (--trust)."
        )


def _ports(entries: list[dict[str, Any]]) -> tuple[Port, ...]:
    def port(entry: dict[str, Any]) -> Port:
        given = (key for key in ("shape", "path", "example_shape") if entry.get(key) is not None)
        fields: dict[str, Any] = entry | {key: tuple(entry[key]) for key in given}
        return Port(**fields)

    return tuple(map(port, entries))


def read_program(folder: Path) -> Program:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["version"] > FORMAT_VERSION:
            raise ModelError(
                f"{str(folder)!r} has format version {manifest['version']}, but this release reads "
                f"up to version {FORMAT_VERSION}. Upgrade tensorarray, or convert the model again."
            )
        if has_digest(manifest) and manifest["digest"] != _digest(manifest):
            raise ValueError(f"{MANIFEST} has changed")
        if manifest["version"] == FORMAT_VERSION:
            arrays = read_arrays(folder / WEIGHTS_FILE, manifest["weights"])
        else:
            manifest, arrays = upgraded(manifest), read_old_arrays(folder, manifest)
        weights = {key[7:]: data for key, data in arrays.items() if key.startswith("weight.")}
        source = (folder / "graph.py").read_text(encoding="utf-8-sig")
        replaceable = manifest.get("replaceable")
        graph = (folder / GRAPH_FILE).read_bytes() if (folder / GRAPH_FILE).is_file() else b""
        return Program(
            source=source,
            weights=weights,
            inputs=_ports(manifest["inputs"]),
            outputs=_ports(manifest["outputs"]),
            state=tuple(data for key, data in arrays.items() if key.startswith("state.")),
            state_ports=_ports(manifest["state"]),
            stream=Stream(**manifest["stream"]) if manifest.get("stream") else None,
            replaceable=None if replaceable is None else dict(replaceable),
            on_host=tuple((why, tuple(ops)) for why, ops in manifest.get("on_host", ())),
            graph=graph if manifest.get("graph") == _graph_digest(graph, source) else b"",
            **_read_machine(folder, manifest, source, weights),
        )
    except ModelError:
        raise
    except ChangedWeights:
        raise ModelError(
            f"{WEIGHTS_FILE} in {str(folder)!r} has changed since it was converted, so it is "
            "damaged or was edited. Some weights are compiled into the code, so an edit would "
            "apply only in part. Change them in the source model, and convert that again."
        ) from None
    except Exception as error:  # The readers of JSON, zip and .npy have no common error.
        raise ModelError(
            f"the converted model in {str(folder)!r} is damaged or incomplete "
            f"({type(error).__name__}: {error}). Convert it again."
        ) from error


def holds_only_a_program(folder: Path) -> bool:
    """Whether `convert` wrote all that is in this folder, so that replacing it loses nothing."""
    ours = {MANIFEST, WEIGHTS_FILE, OLD_WEIGHTS_FILE, "graph.py", "__init__.py", "__pycache__"}
    ours.update([GRAPH_FILE], (f"{name}.o" for name in TARGETS))
    return is_converted(folder) and all(path.name in ours for path in folder.iterdir())
