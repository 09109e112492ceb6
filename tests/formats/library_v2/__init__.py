"""A model exported by tensorarray. It needs NumPy alone: call `model(...)`."""

from __future__ import annotations

import ctypes
import json
import math
import operator
import os
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_ERRORS = {1: ValueError, 2: IndexError, 3: MemoryError, 4: ValueError}
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )

    def copied(self, dtype: str) -> np.ndarray:
        result = np.empty(self.shape[: self.rank], dtype)
        ctypes.memmove(result.ctypes.data, self.data, result.nbytes)
        return result


def _described(array: np.ndarray) -> _Tensor:
    return _Tensor(array.ctypes.data, array.ndim, (ctypes.c_int64 * array.ndim)(*array.shape))


def _accepted(port: dict[str, Any], value: Any) -> np.ndarray:
    given, name, shape = np.asarray(value), port["name"], port["shape"]
    is_number = _KINDS.get(given.dtype.kind, math.inf) <= _KINDS[np.dtype(port["dtype"]).kind]
    array = np.asarray(given, port["dtype"], "C") if is_number or not given.size else None
    if array is None or (
        array is not given and array.dtype.kind in "iu" and (array != given).any()
    ):
        raise TypeError(f"{name!r} must be {port['dtype']}, which cannot hold this {given.dtype}")
    fits = shape is None or len(shape) == array.ndim
    if not fits or any(dim not in (None, own) for dim, own in zip(shape or (), array.shape)):
        raise ValueError(f"{name!r} must have the shape {shape}, but it has {list(array.shape)}")
    return array


def _held_as(port: dict[str, Any]) -> str:
    """NumPy alone has no bfloat16, so such a weight is given by its bits."""
    return "uint16" if port["dtype"] == "bfloat16" else port["dtype"]


def _accepted_weight(port: dict[str, Any], value: Any) -> np.ndarray:
    """Only Python's own numbers, which have no dtype, are cast."""
    if hasattr(value, "dtype"):
        value = np.asarray(value.detach() if hasattr(value, "detach") else value)
        if value.dtype.name not in (port["dtype"], _held_as(port)) or not value.dtype.isnative:
            raise TypeError(f"{port['name']!r} must be {port['dtype']}, but it is {value.dtype}")
        value = value.view(_held_as(port))
    return _accepted(port | {"dtype": _held_as(port)}, value)


def _unnamed(outputs: dict[str, np.ndarray]) -> Any:
    results = tuple(outputs.values())
    return results[0] if len(results) == 1 else results


def _open_library(folder: str, about: dict[str, Any]) -> ctypes.CDLL:
    """Load the file that is in the folder now, for as long as the result lives.

    The loader gives what it has already loaded under a name, even if that file was replaced. So the
    name spells out the file's inode, in path components that change nothing. Windows does not let
    a loaded file be replaced.
    """
    name = next(file for file in about["files"] if file.endswith((".so", ".dll", ".dylib")))
    folder = os.path.abspath(folder)
    path = os.path.join(folder, name)
    inode = os.stat(path).st_ino
    if sys.platform == "win32":
        close = ctypes.WinDLL("kernel32").FreeLibrary
    else:
        spelling = "".join("./" if bit == "1" else "/" for bit in f"{inode:b}")
        path, close = f"{folder}/{spelling}{name}", ctypes.CDLL(None).dlclose
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        made = f"{', '.join(about['targets'])} with the system {about['system']}"
        reason = str(error).replace(path, name)
        raise OSError(f"cannot load {name}, which was exported for {made}: {reason}") from None
    weakref.finalize(library, close, ctypes.c_void_p(library._handle)).atexit = False
    return library


class Model:
    """Call it with the inputs by position or by name. It gives one array, or a tuple of them."""

    def __init__(self, folder: str = _FOLDER, original: Model | None = None) -> None:
        self._handle, self._folder = ctypes.c_void_p(), folder
        self._locks: dict[int, threading.Lock] = {}
        self._is_seeded: bool = original is not None and original._is_seeded
        self._has_new_weights: bool = original is not None and original._has_new_weights
        if original is None:
            with open(os.path.join(folder, "model.json"), encoding="utf-8") as file:
                self._about = json.load(file)
            self._library = _open_library(folder, self._about)
            self._function("error").restype = ctypes.c_char_p
            self._check(self._function("create")(ctypes.byref(self._handle)))
        else:
            self._about, self._library = original._about, original._library
            with original._lock:
                original._call("clone", ctypes.byref(self._handle))
        weakref.finalize(self, self._function("destroy"), self._handle).atexit = False
        self.inputs, self.outputs = (
            tuple(port["name"] for port in self._about[side]) for side in ("inputs", "outputs")
        )
        self._stream = self._about.get("stream")
        self.delay: int = self._stream["delay"] if self._stream else 0

    @property
    def _lock(self) -> threading.Lock:
        """Each process has its own, since a thread may hold the parent's during a `fork`."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _function(self, name: str) -> Any:
        return getattr(self._library, f"{self._about['name']}_{name}")

    def _check(self, status: int) -> None:
        if status:
            message = self._function("error")(self._handle).decode(errors="replace")
            raise _ERRORS.get(status, RuntimeError)(message)

    def _call(self, name: str, *arguments: Any) -> None:
        self._check(self._function(name)(self._handle, *arguments))

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        if len(args) > len(self.inputs) or not named.keys().isdisjoint(self.inputs[: len(args)]):
            raise TypeError(f"the model takes each of {list(self.inputs)} once")
        return _unnamed(self.run(dict(zip(self.inputs, args)) | named))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Run on a dict of inputs, and return a dict keyed by `outputs`."""
        ports = self._about["inputs"]
        given = {port["name"]: port["default"] for port in ports if "default" in port} | dict(
            inputs
        )
        if given.keys() != set(self.inputs):
            raise TypeError(f"the model takes {list(self.inputs)}, but got {list(inputs)}")
        arrays = [_accepted(port, given[port["name"]]) for port in ports]
        return self._outputs("run_tensors", (_Tensor * len(ports))(*map(_described, arrays)))

    def flush(self) -> Any:
        """End a stream: return the outputs that are still due, as a call does, and reset it."""
        return _unnamed(self._flush_named())

    def _flush_named(self) -> dict[str, np.ndarray]:
        if not self._stream:
            raise ValueError("only a stream can be flushed; export the model with --stream")
        return self._outputs("flush_tensors")

    def _outputs(self, function: str, *arguments: Any) -> dict[str, np.ndarray]:
        results = self._about["outputs"]
        taken = (_Tensor * len(results))()
        with self._lock:
            self._call(function, *arguments, taken)
            return {port["name"]: x.copied(port["dtype"]) for port, x in zip(results, taken)}

    def clone(self) -> Model:
        """Return another instance, with a copy of the state and generator, sharing the weights."""
        return Model(self._folder, self)

    def reset(self) -> None:
        """Put the state back to what it was at first, and release the memory of large buffers."""
        with self._lock:
            self._call("reset")
            self._call("trim")

    def seed(self, number: int) -> None:
        """Make the random draws from here on repeatable."""
        with self._lock:
            self._call("seed", ctypes.c_uint64(operator.index(number) % 2**64))
            self._is_seeded = True

    def set_threads(self, count: int) -> None:
        """Set the most threads that one call uses, which is 1 at first."""
        with self._lock:
            self._call("set_threads", ctypes.c_int(min(count, 1024)))

    @property
    def state(self) -> dict[str, np.ndarray]:
        """Copies of what the model keeps between calls. Assigning such a dict restores it."""
        result, tensor = {}, _Tensor()
        with self._lock:
            for number, port in enumerate(self._about["state"]):
                self._call("get_state", number, ctypes.byref(tensor))
                result[port["name"]] = tensor.copied(port["dtype"])
        return result

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        ports = self._about["state"]
        if state.keys() != {port["name"] for port in ports}:
            raise ValueError(f"expected the state {[x['name'] for x in ports]}, not {list(state)}")
        arrays = [_accepted(port, state[port["name"]]) for port in ports]
        with self._lock:
            for number, array in enumerate(arrays):
                self._call("set_state", number, ctypes.byref(_described(array)))

    def _weight_ports(self) -> dict[str, dict[str, Any]]:
        """Each has its name as the library spells it, in `text`."""
        if self._about["weights"] is None:
            raise ValueError("the weights are compiled in; export the model with --replaceable")
        (name_of := self._function("weight_name")).restype = ctypes.c_char_p
        return {x["name"]: x | {"text": name_of(k)} for k, x in enumerate(self._about["weights"])}

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """Copies of the weights. Assigning a dict replaces those that it names, or else none."""
        ports, copies, tensor = self._weight_ports(), {}, _Tensor()
        with self._lock:
            for port in ports.values():
                self._call("get_weight", port["text"], ctypes.byref(tensor))
                copies[port["key"]] = tensor.copied(_held_as(port))
        return {name: copies[port["key"]] for name, port in ports.items()}

    @weights.setter
    def weights(self, weights: Mapping[str, Any]) -> None:
        ports = self._weight_ports()
        if not isinstance(weights, Mapping):
            raise TypeError(f"the weights must be a dict, but got {type(weights).__name__}")
        if unknown := [name for name in weights if name not in ports]:
            raise ValueError(f"the model has no weight {unknown[0]!r}. It has {list(ports)}")
        arrays = [_accepted_weight(ports[name], x) for name, x in weights.items()]
        names = (ctypes.c_char_p * len(arrays))(*(ports[name]["text"] for name in weights))
        tensors = (_Tensor * len(arrays))(*map(_described, arrays))
        with self._lock:
            self._call("set_weights", len(arrays), names, tensors)
            self._has_new_weights = True

    def __reduce__(self) -> tuple[Any, ...]:
        generator, weights = ctypes.c_uint64(), self.weights if self._has_new_weights else None
        with self._lock:
            self._call("get_generator", ctypes.byref(generator))
        return _seeded_model, (generator.value if self._is_seeded else None, weights), self.state

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.state = state


def _seeded_model(generator: int | None, weights: Mapping[str, Any] | None = None) -> Model:
    """Pickles name this function."""
    result = Model()
    if generator is not None:
        result._call("set_generator", ctypes.c_uint64(generator))
        result._is_seeded = True
    if weights is not None:
        result.weights = weights
    return result


model = Model()
