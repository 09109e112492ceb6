"""Works out the one block in which an instance lives, where there is no heap.

Sizes that the code does not spell out are read from its twin, which runs here. They depend on no
data, so it is enough to run a stream's longest piece from each point of the stream's cycle.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ...base.errors import ModelError
from ...base.memory import CACHE_LINE
from ...base.shape import format_shape
from ...deploy.machine_code import MachineCode, Twin
from ...deploy.model import Model
from ...deploy.program import Port, Program
from ...kernels import frames, instances
from ...kernels.frames import Frame, Slot
from ...kernels.kept import Kept, head_bytes
from . import records
from .blocks import ALIGNMENT, FIRST_FREE

_MOST_BYTES = 2**28  # Far past any board, and what this machine can safely try.
_FEW = 16  # Short pieces may have loops of their own, so each length up to this is run.
_words = (ctypes.c_int64 * 2**24).from_address
_GROW = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)


@dataclass(frozen=True)
class BlockPlan:
    size: int
    rooms: list[int]  # The bytes of each slot, and then of each variable's and output's `Kept`.
    packed: np.ndarray  # The weights, as `prepare` leaves them.
    max_piece: int | None


def _refusal(reason: str) -> ModelError:
    return ModelError(f"with no heap a model's memory must have a bound, but {reason}")


def _check_ports(program: Program) -> None:
    streamed = program.stream.inputs if program.stream else {}
    for port in program.inputs:
        dims = [x for k, x in enumerate(port.shape or ()) if k != streamed.get(port.name)]
        if port.shape is None or None in dims:
            raise _refusal(
                f"the input {port.name!r} has the shape {format_shape(port.shape)}. Fix its dims "
                "with inputs= (--input), or take a time axis in pieces with stream= (--stream)."
            )
    for port in program.state_ports:
        if program.stream and port.name in program.stream.histories:
            if (port.shape or ())[program.stream.histories[port.name]] is None:
                raise _refusal(
                    f"the history {port.name!r} keeps every step of the stream. Let the model look "
                    "back a fixed number of steps, as attention with a sliding window does."
                )
        elif not program.stream and (port.shape is None or None in port.shape):
            raise _refusal(
                f"the state {port.name!r}, of the shape {format_shape(port.shape)}, may grow. "
                "Give it a fixed shape, such as that of a ring of the last steps."
            )


def _check_code(program: Program, twin: Twin) -> None:
    if program.replaceable is not None:
        raise ModelError(
            "with no heap the weights stay in flash, so they cannot be replaceable. Leave out "
            "replaceable= (--replaceable), or make those that change inputs of the model."
        )
    if twin.sized_by_data is not None:
        raise _refusal(
            f"the data decides a size at node {twin.sized_by_data!r}. Let the model give a result "
            "of a fixed size, such as a padded one with a count."
        )
    if twin.code.regions["handles"][1]:
        raise _refusal(
            "it has a tensor array or a list whose shape is not known ahead. Give its elements "
            "one shape, and its loop a fixed number of steps; `inspect` lists the arrays."
        )


def _units(program: Program, max_piece: int | None) -> int:
    """Return the longest piece, in the units by which all the streamed inputs keep pace."""
    if not (stream := program.stream):
        if max_piece is not None:
            raise ModelError("max_piece= (--max-piece) is for a stream; give stream= (--stream)")
        return 0
    if max_piece is None:
        raise _refusal(
            "a stream's pieces may have any length. Give the most steps that one call will take, "
            "with max_piece= (--max-piece)."
        )
    if not stream.cycle:
        raise _refusal("this stream does not say when its sizes repeat. Export it from its source.")
    unit = stream.units[next(iter(stream.inputs))]
    if isinstance(max_piece, bool) or not isinstance(max_piece, int | np.integer):
        raise ModelError(f"max_piece must be a whole number of steps, but it is {max_piece!r}")
    if max_piece < unit or max_piece % unit:
        raise ModelError(f"max_piece must be a positive multiple of {unit}, but it is {max_piece}")
    return int(max_piece) // unit


def _check_size(what: str, size: int) -> None:
    if size > _MOST_BYTES:
        raise ModelError(
            f"{what} would take {size:,} bytes, but the limit for a board is {_MOST_BYTES:,}. "
            "Use smaller shapes, or shorter pieces."
        )


def _dims(program: Program, port: Port, units: int) -> list[int]:
    steps = units * program.stream.units.get(port.name, 0) if program.stream else 0
    return [steps if dim is None else dim for dim in port.shape or ()]


def _kept_bytes(port: Port) -> int | None:
    if port.shape is None or None in port.shape:
        return None
    return (
        head_bytes(len(port.shape))
        + math.prod(filter(None, port.shape)) * port.numpy_dtype.itemsize
    )


class _Gauge:
    """Calls the twin, and notes the most that each of its buffers has held."""

    def __init__(self, program: Program, twin: Twin, example: Mapping[str, np.ndarray]) -> None:
        self._program, self._code, self._example = program, twin.code, example
        self.model = Model(replace(program, machine=(twin.code,)), None, 1)
        assert self.model._native
        self.native = self.model._native
        grow = _GROW(frames.grow.resolve())

        @_GROW
        def grow_exactly(frame: int, slot: int, count: int, _keeps: int) -> int:
            return grow(frame, slot, count if count <= _MOST_BYTES else -1, frames.EXACTLY)

        self._grow = grow_exactly
        ports = (*program.state_ports, *program.outputs)
        self.rooms = [x or 0 for x in (*twin.slot_bytes, *map(_kept_bytes, ports))]
        self.is_sure = None not in (*twin.slot_bytes, *map(_kept_bytes, ports))

    def inputs(self, units: int) -> dict[str, np.ndarray]:
        stream, inputs = self._program.stream, {}
        for port in self._program.inputs:
            dims, x = _dims(self._program, port, units), self._example.get(port.name)
            if x is None or not x.size:
                x = np.zeros(dims, port.numpy_dtype)
            elif stream and port.name in stream.inputs:
                axis = stream.inputs[port.name]
                x = x.take(np.arange(dims[axis]), axis, mode="wrap")
            inputs[port.name] = x
        return inputs

    def call(self, model: Model, inputs: Mapping[str, np.ndarray] | None) -> None:
        """With no inputs it is a flush."""
        frame = _words(self.native.idle_frame())
        frame[Frame.offsets["grow"]] = ctypes.cast(self._grow, ctypes.c_void_p).value or 0
        outputs = model._flush_named() if inputs is None else model.run(inputs)
        start, count = self._code.regions["slots"]
        slots = frame[start // 8 + Slot.offsets["capacity"] : start // 8 + count * Slot.words]
        sizes = slots[:: Slot.words]
        table = _words(model._instance.address)[instances.Instance.offsets["state"]]
        for block in _words(table)[: len(self._program.state)]:
            kept = dict(zip(Kept.offsets, _words(block)[: Kept.words]))
            sizes.append(head_bytes(kept["shape"] * (2 if kept["room"] else 1)) + kept["size"])
        sizes += [head_bytes(x.ndim) + x.nbytes for x in outputs.values()]
        self.rooms = [max(pair) for pair in zip(self.rooms, sizes, strict=True)]

    def stream(self, cycle: int, most: int) -> None:
        halves = (most >> k for k in range(most.bit_length()))
        for units in {*range(min(most, _FEW)), *halves}:
            model, inputs = self.model.clone(), self.inputs(units)
            for _ in range(cycle // units + 2 if units else 1):
                self.call(model, inputs)
        model, longest, shortest = self.model.clone(), self.inputs(most), self.inputs(1)
        for _ in range(cycle + 1):
            self.call(model.clone(), longest)
            with suppress(ModelError, ValueError, IndexError):  # The input may be too short.
                self.call(model.clone(), None)
            self.call(model, shortest)


def _block_bytes(code: MachineCode, states: int, rooms: list[int]) -> int:
    """Add up what `lifetime.create` allocates."""
    slots = len(code.partners)
    tables = [8 * max(count, 1) for count in (states, len(rooms) - slots - states)]
    # Each allocation adds a cache line, so that its data can start on one.
    heads = [
        8 * records.Shared.words + CACHE_LINE,
        8 * records.Model.words,
        code.frame_bytes + CACHE_LINE,
    ]
    sizes = [
        *heads,
        *tables * 2,
        *(room + CACHE_LINE for room in rooms[:slots]),
        *rooms[slots:] * 2,
    ]
    return FIRST_FREE + sum(size + -size % ALIGNMENT for size in sizes)


def plan_block(
    program: Program, example: Mapping[str, np.ndarray] | None, max_piece: int | None
) -> BlockPlan:
    (code,), twin = program.machine, program.twin
    assert twin
    _check_ports(program)
    _check_code(program, twin)
    most = _units(program, max_piece)
    for port in program.inputs:
        count = math.prod(_dims(program, port, most))
        _check_size(f"the input {port.name!r}", count * port.numpy_dtype.itemsize)
    gauge = _Gauge(program, twin, example or {})
    _check_size("an instance", _block_bytes(code, len(program.state), gauge.rooms))
    try:
        if program.stream:
            gauge.stream(program.stream.cycle, most)
        elif not gauge.is_sure:
            gauge.call(gauge.model, gauge.inputs(0))
    except (ModelError, ValueError, IndexError, MemoryError) as error:
        raise ModelError(
            f"the model is run to find its block's size, but that failed: {error}\n"
            "  Give inputs that it takes, with example= (--data)."
        ) from None
    rooms, shared = gauge.rooms, dict[int, int]()
    for first, room in zip(code.partners, rooms):  # These trade their memory.
        shared[first] = max(shared.get(first, 0), room)
    rooms[: len(code.partners)] = map(shared.__getitem__, code.partners)
    size = _block_bytes(code, len(program.state), rooms)
    _check_size("an instance", size)
    return BlockPlan(size, rooms, gauge.native.packed_weights(), max_piece)
