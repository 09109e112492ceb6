"""What Python does for machine code: the nodes that run as NumPy, and values other than tensors."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..array.elements import elements_of
from ..array.handle import HANDLE
from ..array.storage import handles
from ..array.storage.layout import Handle
from ..array.tensor_array import TensorArray, from_words
from ..base.dtypes import as_dtype
from ..base.errors import ModelError
from ..base.generator import drawing_from
from ..kernels.calling import GET_OUTPUTS, PUT_INPUTS
from ..kernels.cpython import Entry
from ..kernels.frames import Frame, Packed
from .machine_code import HostStep, MachineCode, Place

_DATA, _SHAPE = Packed.offsets["data"], Packed.offsets["shape"]
_STEP_IMPORTS = (
    "import numpy as np; from tensorarray import TensorArray, runtime as rt, split, unstack"
)
_copy = Entry(handles.copy)


def packed(value: Any, dtype: np.dtype) -> np.ndarray:
    array = np.asarray(value, dtype, "C")
    return array if array.flags.aligned else array.copy()


def _step_function(step: HostStep) -> Callable[..., Any]:
    parameters = ", ".join(f"_{position}" for position in range(len(step.operands)))
    names: dict[str, Any] = {}
    exec(
        compile(f"{_STEP_IMPORTS}\nstep = lambda {parameters}: {step.source}", "<step>", "exec"),
        names,
    )
    return names["step"]


@functools.lru_cache(64)
def _words_at(address: int, count: int) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_int64 * count).from_address(address))


class Host:
    def __init__(self, code: MachineCode, weights: Mapping[str, np.ndarray]) -> None:
        self.code, self.steps = code, list(map(_step_function, code.steps))
        # Views, so that an output that is a weight gets copied.
        self.objects = {number: weights[name].view() for number, name in code.objects}
        self.inputs, self.outputs = (
            [place for place in side if place.kind != "tensor"]
            for side in (code.inputs, code.outputs)
        )
        self.is_needed = bool(code.steps or self.inputs or self.outputs)


class HostCall:
    """Python's part in one call. The kernel calls it, with the instance locked, for each event.

    `give` returns the inputs and the state that are not tensors, and `take` gets such outputs and
    the next such state. Nothing can fail after that.
    """

    def __init__(
        self, host: Host, give: Callable[[], Sequence[Any]], take: Callable[[list[Any]], None]
    ) -> None:
        self._host, self._give, self._take = host, give, take
        self._objects: dict[Any, Any] = dict(host.objects)

    def __call__(self, frame: int, event: int) -> None:
        if event == PUT_INPUTS:
            self._frame, self._words = frame, _words_at(frame, self._host.code.frame_bytes // 8)
            for place, value in zip(self._host.inputs, self._give()):
                self._put(place, value)
        elif event == GET_OUTPUTS:
            self._take(list(map(self._get, self._host.outputs)))
        else:
            step = self._host.code.steps[event]
            with drawing_from(self._words[Frame.offsets["random"] :][:1]):
                results = self._host.steps[event](*map(self._get, step.operands))
            for place, value in zip(step.results, results):
                self._put(place, value)

    def _port(self, place: Place) -> np.ndarray:
        start = self._host.code.regions["ports"][0] // 8 + Packed.words * place.number
        return self._words[start : start + Packed.words]

    def _handle_start(self, place: Place) -> int:
        return self._host.code.regions["handles"][0] // 8 + Handle.words * place.number

    def _get(self, place: Place) -> Any:
        if place.kind == "object":
            return self._objects[place.number]
        dtype = as_dtype(place.dtype)
        if place.kind == "array":
            words = self._words[self._handle_start(place) :][: Handle.offsets["owns"]]
            return from_words(elements_of(dtype, None), *words.tolist(), shares=True)
        port = self._port(place)
        value = np.empty(port[_SHAPE + 1 :][: port[_SHAPE]], dtype)
        ctypes.memmove(value.ctypes.data, int(port[_DATA]), value.nbytes)
        if place.kind == "dims":
            return tuple(value.tolist())
        return value if value.ndim else value[()]

    def _put(self, place: Place, value: Any) -> None:
        if place.kind == "object":
            self._objects[place.number] = value
        elif place.kind == "array":
            self._put_array(place, value)
        else:
            array = self._objects[place] = packed(value, as_dtype(place.dtype))
            port = self._port(place)
            port[_DATA], port[_SHAPE] = array.ctypes.data, array.ndim
            port[_SHAPE + 1 :][: array.ndim] = array.shape

    def _put_array(self, place: Place, array: TensorArray) -> None:
        if array.dtype not in (None, as_dtype(place.dtype)):  # The code trusts the item size.
            raise ModelError(f"expected an array of {place.dtype}, but got {array!r}")
        _copy.call(self._frame + 8 * self._handle_start(place), id(array) + HANDLE)
