"""What an exported library keeps in memory. `description` fills in the constant part."""

from __future__ import annotations

from ...kernels.faults import Shape, define
from ...kernels.frames import Code, Engine, Frame
from ...kernels.instances import Instance, Tensor
from ...kernels.kept import Kept
from ...kernels.native import Pointer, Words, inline, inlined
from .heap import CLASSES
from .messages import MESSAGE_WORDS

STATUSES = ("OK", "BAD_SHAPE", "OUT_OF_RANGE", "NO_MEMORY", "MODEL_FAILED", "MISUSED", "OLD_CPU")
OUT_OF_MEMORY, MISUSED, OLD_CPU = map(STATUSES.index, ("NO_MEMORY", "MISUSED", "OLD_CPU"))
NULL = define("misuse", "an argument is a null pointer")


class Message(Pointer):
    code: int
    status: int
    template: int


class Variant(Pointer):
    """The model as it was compiled for one target."""

    level: int
    code: Code
    partners: Words  # For each slot, the first of those that it trades memory with.
    messages: Words  # From FIRST_FAULT on.
    packed: int  # With no system: the weights, packed at export,
    rooms: Words  # and the most bytes of each slot, variable and output.


class Process(Pointer):
    forks: int  # How many lie between the process that loaded the library and this one.
    salt: int  # Differs between processes, for the generators that were not seeded.


class NamedWeight(Pointer):
    name: int
    number: int  # Among the constants. Tied names have the same.
    shape: Shape


class Library(Pointer):
    variants: Words  # The best first, and then a null.
    first_state: Words  # A `FirstValue` for each variable,
    state_shapes: Words  # the `Shape` that it must fit,
    itemsizes: Words  # and the bytes of its items.
    input_itemsizes: Words
    weights: Words  # A `NamedWeight` for each name.
    weight_count: int
    messages: Words  # The kernels', and then a null.
    no_instance: int
    cpu: int  # cpu() gives twice its level, plus 1 if it multiplies bytes.
    release: int  # Null, or release(handles, count).
    heap: int  # Whether the model has tensor arrays, and so a heap for them.
    process: Process
    block_bytes: int  # With no system: what an instance needs.


class Shared(Pointer):
    """What an instance and its clones have in common. The packed weights follow it."""

    engine: Engine = inline(Engine.words)
    variant: Variant
    users: Words = inline(1)


class Model(Pointer):
    """It has a frame of its own, so that a run needs no allocation and meets no other thread."""

    instance: Instance = inline(Instance.words)
    library: Library
    frame: Frame  # Null until it is needed.
    outputs: Words  # A `Kept` for each of the last run's outputs, which may be the next one's
    next_outputs: Words  # inputs. So that run writes these, and then the tables change places.
    is_trim_due: int  # Whether the outputs from before a reset still hold their pages.
    is_seeded: int
    forks: int  # The process's, when the model was last used.
    block: int  # With no system: the one that it lives in.
    heap: Words = inline(CLASSES)
    message: Words = inline(MESSAGE_WORDS)


@inlined
def shared_by(model: Model) -> Shared:
    return Shared(model.instance.engine)


@inlined
def point_at(tensor: Tensor, kept: Kept) -> None:
    tensor.data, tensor.rank, tensor.shape = kept.data, kept.shape.rank, kept.shape.dims
