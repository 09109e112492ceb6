"""A model's machine code as data: what it is for, and all that the host must know to call it."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from ..kernels.frames import FIRST_FAULT
from ..targets import SYSTEM, Target

__all__ = ["CONVENTION", "FIRST_FAULT", "HostStep", "MachineCode", "Place", "Target", "Twin"]

# Numbers the layouts in `kernels.frames` and the arguments of the kernels that models call. Code
# made for another convention is never run.
CONVENTION = 1


class Place(NamedTuple):
    """Where a value lies: a tensor or dims in a port, an array in a handle, or a host's object."""

    kind: str
    number: int
    dtype: str


class HostStep(NamedTuple):
    """A Python expression of `_0`, `_1` and so on, which gives a sequence of results."""

    source: str
    operands: tuple[Place, ...]
    results: tuple[Place, ...]


@dataclass(frozen=True)
class MachineCode:
    target: str
    code: bytes  # Object files, with the functions `prepare` and `run` of a frame.
    frame_bytes: int
    variables_start: int
    clocks: tuple[tuple[str, int], ...]  # If it is timed: where in the frame each node's ticks are.
    partners: tuple[int, ...]  # For each slot, the first of those that it trades memory with.
    prepared_bytes: int
    regions: dict[str, tuple[int, int]]  # The ports, slots and handles: their offset and number.
    inputs: tuple[Place, ...]  # The state follows the inputs, and the outputs.
    outputs: tuple[Place, ...]
    constants: tuple[tuple[str, str, tuple[int, ...]], ...]  # Each weight's name, dtype and shape.
    objects: tuple[tuple[int, str], ...]  # The weights that are the host's objects, by number.
    steps: tuple[HostStep, ...]
    faults: tuple[tuple[str, str], ...]  # The kind and the template of each status.
    weight_count: int = 0  # The first constants are the replaceable weights.
    system: str = SYSTEM
    convention: int = CONVENTION

    def layout(self, states: int, is_stream: bool) -> dict[str, int]:
        """Return the numbers in a `kernels.frames.Code`, for a model with this many variables."""
        given, taken = (
            [place for place in side if place.kind == "tensor"]
            for side in (self.inputs, self.outputs)
        )
        tensors = sum(place.kind == "tensor" for place in self.inputs[len(self.inputs) - states :])
        return {
            "constant_count": len(self.constants),
            "weight_count": self.weight_count,
            "prepared_bytes": self.prepared_bytes,
            "frame_bytes": self.frame_bytes,
            "variables": self.variables_start,
            "ports": self.regions["ports"][0],
            "inputs": len(given) - tensors - is_stream,
            "is_stream": int(is_stream),
            "first_output": taken[0].number if taken else 0,
            "outputs": len(taken) - tensors,
            "states": tensors,
            "slots": self.regions["slots"][0],
            "slot_count": self.regions["slots"][1],
            "handles": self.regions["handles"][0],
            "handle_count": self.regions["handles"][1],
        }

    def description(self) -> dict[str, Any]:
        """Return all but the code, for JSON."""
        fields = asdict(replace(self, code=b""))
        del fields["code"]
        return fields

    @classmethod
    def described(cls, fields: dict[str, Any], code: bytes) -> MachineCode:
        def places(entries: Any) -> tuple[Place, ...]:
            return tuple(Place(*entry) for entry in entries)

        typed: dict[str, Any] = {
            "inputs": places(fields["inputs"]),
            "outputs": places(fields["outputs"]),
            "steps": tuple(HostStep(text, *map(places, rest)) for text, *rest in fields["steps"]),
        }
        return cls(code=code, **fields | typed)


class Twin(NamedTuple):
    """For a target with no system: the same statements for this machine, which export runs."""

    code: MachineCode
    slot_bytes: tuple[int | None, ...]  # What each slot is known to need at most.
    sized_by_data: str | None  # The name of a node whose size the data decides.


def seal(description: dict[str, Any], code: bytes, source: str) -> str:
    """Return a digest that changes if the code, its description or the program's source does."""
    return hashlib.sha256(
        json.dumps([description, source], sort_keys=True).encode() + code
    ).hexdigest()
