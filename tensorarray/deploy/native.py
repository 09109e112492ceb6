"""A model's machine code and weights, loaded into this process. All its instances share them."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..array.storage import handles
from ..base.dtypes import as_dtype
from ..base.errors import ModelError
from ..base.memory import aligned_zeros
from ..kernels import calling, histories, regions, serving, threads
from ..kernels.cpython import Entry, builtin
from ..kernels.frames import Code, Engine
from ..kernels.instances import Instance
from ..kernels.native import Pointer
from ..kernels.objects import Loaded, link
from ..kernels.serving import Server
from ..kernels.system import drop_pages
from ..kernels.weights import copy_weights
from ..targets import has_byte_dots
from .failures import Failures
from .host import Host, packed
from .machine_code import MachineCode
from .weights_file import maps_of

# What a model's code calls.
LINKED = (threads.share_parts, regions.run_region, histories.lay_out, *handles.LINKED)
_drop_frames, _copy_weights = Entry(serving.drop_frames), Entry(copy_weights)


@functools.cache
def _link_kernels() -> None:
    for kernel in LINKED:
        link(f"tensorarray_{kernel.__name__}", kernel.resolve())


def set_fields(words: np.ndarray, layout: type[Pointer], **fields: int) -> None:
    for name, value in fields.items():
        words[layout.offsets[name]] = value


class Native:
    """`address` is that of its `Server`, and `call` and `call_locked` are in `kernels.calling`."""

    def __init__(
        self, code: MachineCode, weights: Mapping[str, np.ndarray], states: int, is_stream: bool
    ) -> None:
        self.code, self.host = code, Host(code, weights)
        self.layout = code.layout(states, is_stream)
        self.variables = code.inputs[len(code.inputs) - states :]
        # None stands for a variable that Python holds.
        self.state_dtypes = [
            as_dtype(x.dtype) if x.kind == "tensor" else None for x in self.variables
        ]
        for name, dtype, shape in code.constants:  # The code trusts these.
            if (weights[name].dtype, weights[name].shape) != (as_dtype(dtype), tuple(shape)):
                raise ModelError(f"the weight {name!r} must be {dtype}{list(shape)}; convert again")
        self._constants = [packed(weights[name], as_dtype(d)) for name, d, _ in code.constants]
        self._table = np.array([x.ctypes.data for x in self._constants], np.int64)
        self.weight_keys = [name for name, _, _ in code.constants[: code.weight_count]]
        self._sizes = np.array([x.nbytes for x in self._constants[: code.weight_count]], np.int64)
        self._prepared = aligned_zeros(code.prepared_bytes)
        self.given = code.inputs[: len(code.inputs) - states - is_stream]  # By a caller.
        places = (*self.given, *code.outputs[: -states or None])
        self.dtypes = [as_dtype(place.dtype) for place in places if place.kind == "tensor"]
        self._dtype_table = np.array(list(map(id, self.dtypes)), np.int64)
        failures = Failures(code.faults)
        self._raise_error, self._note_error = failures.raise_error, failures.note_error
        _link_kernels()
        self._loaded = Loaded(code.code)
        layout, self._server = np.zeros(Code.words, np.int64), np.zeros(Server.words, np.int64)
        self.address = self._server.ctypes.data
        set_fields(
            layout,
            Code,
            entry=self._loaded.address("run"),
            prepare=self._loaded.address("prepare"),
            constants=self._table.ctypes.data,
            weight_sizes=self._sizes.ctypes.data,
            **self.layout,
        )
        set_fields(
            self._server,
            Engine,
            code=layout.ctypes.data,
            prepared=self._prepared.ctypes.data,
            has_dots=has_byte_dots(),
            poll=calling.poll.resolve(),
            host=calling.run_step.resolve(),
            release=handles.release_all.resolve(),
        )
        set_fields(
            self._server,
            Server,
            dtypes=self._dtype_table.ctypes.data,
            raise_error=id(self._raise_error),
            note_error=id(self._note_error),
        )
        weakref.finalize(self, _free, self._server, layout).atexit = False
        self.call, self.call_locked = map(builtin, (calling.call_from_python, calling.call_locked))
        maps = maps_of(self._constants)  # Once a weight is packed, its file's pages are a copy.
        builtin(calling.prepare)(self.address, lambda _frame, _step: drop_pages(maps))

    def replace_weights(self, instance: int, arrays: Mapping[str, np.ndarray]) -> None:
        """The arrays have their weights' dtypes and shapes, in C order. They are copied."""
        given = [arrays[key].ctypes.data if key in arrays else 0 for key in self.weight_keys]
        table = np.array(given, np.int64)
        builtin(calling.prepare)(self.address, lambda *_: None, instance, table.ctypes.data)

    def copy_weights(self, instance: int) -> dict[str, np.ndarray]:
        copies = {key: np.empty_like(x) for key, x in zip(self.weight_keys, self._constants)}
        table = np.array([x.ctypes.data for x in copies.values()], np.int64)
        holder = instance + 8 * Instance.offsets["weights"]
        _copy_weights.call(holder, int(self._server[Engine.offsets["code"]]), table.ctypes.data)
        return copies

    def packed_weights(self) -> np.ndarray:
        return self._prepared

    def idle_frame(self) -> int:
        """Return the address of the frame that calls use for as long as none overlap."""
        return int(self._server[Server.offsets["idle"]])

    def ticks(self) -> dict[str, int]:
        """Return the time of each node so far, where the code is timed."""
        frame, read = self.idle_frame(), ctypes.c_int64.from_address
        return {name: read(frame + offset).value for name, offset in self.code.clocks}


def _free(server: np.ndarray, _layout: Any) -> None:
    _drop_frames.call(server.ctypes.data, 0, -1)
