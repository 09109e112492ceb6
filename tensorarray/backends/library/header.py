"""An exported library's C header."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...base.shape import format_shape
from ...deploy.program import Port, Program
from .blocks import ALIGNMENT
from .records import STATUSES

_TYPES = {"float16": "uint16_t", "float32": "float", "float64": "double", "bool": "bool"}
_TYPES |= {"complex64": "float", "complex128": "double"}
_HELD_AS = {"float16": ", as its bits", "complex64": ", as pairs", "complex128": ", as pairs"}
# Words of C and C++, names that common headers define as macros, and the header's own.
_RESERVED = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t
    char16_t char32_t class co_await co_return co_yield compl complex concept const const_cast
    consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum
    errno explicit export extern false float for friend goto i386 if inline int linux long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast
    stderr stdin stdout struct switch template this thread_local throw true try typedef typeid
    typename typeof typeof_unqual union unix unsigned using virtual void volatile wchar_t while xor
    xor_eq axis given model outputs status taken"""
# windows.h defines these as macros. They stay the model's names, and are hidden within the header.
_WINDOWS_MACROS = ("cdecl", "environ", "far", "hyper", "interface", "near", "pascal", "small")
_MEANINGS = (
    "",
    "A tensor has the wrong shape.",
    "An index, or another number, is out of range.",
    "An allocation failed.",
    "A check of the model's own failed.",
    "A null pointer, or an instance that another thread is using.",
    "This CPU runs none of the targets.",
)


class Named(NamedTuple):
    port: Port
    name: str  # In C.

    @property
    def type(self) -> str:
        return _TYPES.get(self.port.dtype, f"{self.port.dtype}_t")

    @property
    def free(self) -> list[int]:
        return [axis for axis, dim in enumerate(self.port.shape or ()) if dim is None]

    def __str__(self) -> str:
        port = self.port
        dims = [
            f"{self.name}_dim{k}" if k in self.free else d for k, d in enumerate(port.shape or ())
        ]
        shape = f"[{', '.join(map(str, dims))}]" if port.shape is not None else ", of any rank"
        return f"{port.dtype}{shape}{_HELD_AS.get(port.dtype, '')}"


def _quoted(text: str) -> str:
    """Nothing in it can end a comment, start another, or join two lines."""
    return re.sub(r'[^ -~]|[*?\\"]', "_", text)


def named(ports: Sequence[Port], hidden: Sequence[str] = ()) -> list[Named]:
    """No name is a keyword, or starts another one with an underscore after it."""
    result, taken = [], {*_RESERVED.split(), *hidden}
    for port in ports:
        stem = re.sub(r"[^a-z0-9]+", "_", port.name.lower().removesuffix(":0")).strip("_")[:40]
        name = stem = stem if re.match("[a-z]", stem) and not stem.endswith("_t") else f"t{stem}x"
        number = 1
        while name in taken or re.search(r"_(dim\d+|shape|rank)$", name):
            name, number = f"{stem}_{number + 1}", number + 1
        taken.add(name)
        result.append(Named(port, name))
    return result


def _comment(text: str, *lines: str) -> str:
    wrapped = [*textwrap.wrap(text, 92), *([""] if lines else []), *lines]
    if len(wrapped) == 1:
        return f"/* {wrapped[0]} */"
    return "/*" + "\n *".join(f" {line}".rstrip() for line in wrapped) + "\n */"


def _origin(item: Named) -> str:
    return "" if item.name == item.port.name else f' ("{_quoted(item.port.name)}" in the model)'


def _parameters(item: Named) -> list[str]:
    data = f"const {item.type} *{item.name}"
    if item.port.shape is None:
        return [data, f"int64_t {item.name}_rank", f"const int64_t *{item.name}_shape"]
    return [data, *(f"int64_t {item.name}_dim{axis}" for axis in item.free)]


def _run(name: str, inputs: list[Named], outputs: list[Named]) -> str:
    own = [", ".join(_parameters(item)) for item in inputs]
    parameters = ",\n    ".join([f"{name}_model *model", *own, f"{name}_outputs *outputs"])
    lines, tensors = [], []
    for item in inputs:
        shape, rank = f"{item.name}_shape", len(item.port.shape or ())
        if rank:
            dims = str(item).partition("[")[2].partition("]")[0]
            lines.append(f"const int64_t {shape}[] = {{{dims}}};")
        rest = (
            f"{item.name}_rank, {shape}"
            if item.port.shape is None
            else f"{rank}, {shape if rank else 'NULL'}"
        )
        tensors.append(f"{{{item.name}, {rest}}}")
    lines.append(f"const {name}_tensor given[] = {{{', '.join(tensors) or '{NULL, 0, NULL}'}}};")
    body = _body(name, lines, f"{name}_run_tensors(model, given", outputs)
    return f"static inline int {name}_run(\n    {parameters})\n{body}"


def _body(name: str, start: list[str], call: str, outputs: list[Named]) -> str:
    """Return a function's body, which ends `call` with the tensors and fills in `outputs`."""
    lines = [*start, f"{name}_tensor taken[{max(len(outputs), 1)}];"]
    lines.append(f"const int status = {call}, outputs ? taken : NULL);")
    lines.append(f"if (status != {name.upper()}_OK) return status;")
    for number, item in enumerate(outputs):
        field, tensor = f"outputs->{item.name}", f"taken[{number}]"
        lines.append(f"{field} = (const {item.type} *){tensor}.data;")
        lines += [f"{field}_dim{axis} = {tensor}.shape[{axis}];" for axis in item.free]
        if item.port.shape is None:
            lines += [f"{field}_rank = {tensor}.rank;", f"{field}_shape = {tensor}.shape;"]
    body = "".join(f"    {line}\n" for line in [*lines, "return status;"])
    return f"{{\n{body}}}"


def _along(item: Named, axes: Mapping[str, int | None]) -> str:
    axis = axes.get(item.port.name)
    return "" if axis is None else f", in pieces along axis {axis}"


def _flush(name: str, outputs: list[Named]) -> str:
    about = _comment(
        "Ends the stream: gives the outputs that are still due, as a run does, and puts the state "
        "back to what it was at first. Inputs that do not come in pieces are those of the last "
        "run. A failed flush changes nothing. After one stream and its flush, another of the same "
        "shapes makes no allocation."
    )
    return f"""
/* As {name}_flush, with the outputs in an array. */
int {name}_flush_tensors({name}_model *model, {name}_tensor *outputs);

{about}
static inline int {name}_flush({name}_model *model, {name}_outputs *outputs)
{_body(name, [], f"{name}_flush_tensors(model", outputs)}
"""


def _weights(name: str, program: Program) -> str:
    if program.replaceable is None:
        return ""
    arrays = {own: program.weights[key] for own, key in program.replaceable.items()}
    listing = _comment(
        f"The name of a weight, or NULL unless 0 <= number < {name.upper()}_WEIGHTS.",
        *(
            f'  {number}: "{_quoted(own)}", {x.dtype.name}{format_shape(x.shape)}'
            for number, (own, x) in enumerate(arrays.items())
        ),
    )
    return f"""
#define {name.upper()}_WEIGHTS {len(arrays)}

{listing}
const char *{name}_weight_name(int number);

/* Gives a weight's shape and present data, which is good until this instance's weights are set. */
int {name}_get_weight({name}_model *model, const char *name, {name}_tensor *weight);

/* Replaces a weight by a copy of a tensor of its dtype and shape, in this instance and its later
 * clones. It allocates, and packs all the weights again. A failed call changes nothing. */
int {name}_set_weight({name}_model *model, const char *name, const {name}_tensor *weight);

/* Replaces several weights for the cost of one: all of them, or none if the call fails. */
int {name}_set_weights(
    {name}_model *model, int count, const char *const *names, const {name}_tensor *weights);
"""


class Footprint(NamedTuple):
    """What a library needs where there is no heap."""

    block_bytes: int
    stack_bytes: int
    max_piece: int | None


def _on_a_heap(name: str) -> str:
    return f"""\
/* Makes an instance with the first state and one thread. */
int {name}_create({name}_model **model);

/* Makes another instance with copies of the state and the generator. It shares the weights. */
int {name}_clone({name}_model *model, {name}_model **copy);

/* Frees an instance, which may be NULL. */"""


def _in_a_block(name: str, needs: Footprint) -> str:
    upper = name.upper()
    longest = f"""
/* The most steps in one piece. A longer one may fail with {upper}_NO_MEMORY. */
#define {upper}_MAX_PIECE {needs.max_piece}"""
    return f"""\
/* An instance lives in one block of this size and alignment, and writes to no other memory. */
#define {upper}_BLOCK_BYTES {needs.block_bytes}
#define {upper}_BLOCK_ALIGNMENT {ALIGNMENT}
/* The most stack that any of these functions uses, apart from the arrays that you see here. */
#define {upper}_STACK_BYTES {needs.stack_bytes}{longest * bool(needs.max_piece)}

/* Memory that is such a block, for a static variable. */
typedef struct {name}_block {{
    uint64_t words[{upper}_BLOCK_BYTES / 8];
}} {name}_block;

/* Makes an instance with the first state, in a block that must then stay where it is. It gives
 * {upper}_NO_MEMORY if the block is too small, and {upper}_MISUSED if it is misaligned. */
int {name}_create_in(void *block, size_t bytes, {name}_model **model);

/* Makes another instance in another block, with copies of the state and the generator. */
int {name}_clone_in({name}_model *model, void *block, size_t bytes, {name}_model **copy);

/* Ends an instance, which may be NULL. Its block is then yours again. */"""


def header(name: str, program: Program, version: int, needs: Footprint | None = None) -> str:
    used = [f"{name}_{own}" for own in ("tensor", "outputs", "run_tensors")]  # In `run`.
    inputs, outputs, upper = named(program.inputs, used), named(program.outputs), name.upper()
    stream = program.stream
    given, taken = (stream.inputs, stream.outputs) if stream else ({}, {})
    statuses = "".join(
        f"    {upper}_{status} = {number},{f' /* {meaning} */' * bool(meaning)}\n"
        for number, (status, meaning) in enumerate(zip(STATUSES, _MEANINGS))
    )
    fields = "".join(
        f"    /* {item}{_along(item, taken)}{_origin(item)} */\n"
        + "".join(f"    {x};\n" for x in _parameters(item))
        for item in outputs
    )
    states = [
        f'  {number}: "{_quoted(port.name)}", {port.dtype}{format_shape(port.shape)}'
        for number, port in enumerate(program.state_ports)
    ]
    targets = ", ".join(code.target for code in program.machine)
    about = _comment(
        f"The model {name}, exported by tensorarray for {targets}. The first lines of example.c "
        "say how to link with it.",
        "Tensors are packed in row-major order. An instance serves one thread at a time, and any",
        "number of instances may run at once. After one call at the largest shapes, an instance",
        "with one thread makes no allocation, lock or system call.",
    )
    running = _comment(
        (
            "Takes the next piece, and gives the steps that are now determined."
            if stream
            else "Runs the model."
        )
        + " The outputs belong to the instance. They are good until its next run has "
        "ended, so they may be that run's inputs. A failed run changes nothing.",
        *(f"  {item.name}: {item}{_along(item, given)}{_origin(item)}" for item in inputs),
    )
    state = _comment(
        "What the model keeps from one run to the next. The tensor that you get is good until the "
        "instance's next call, and one that you set is copied."
        + " This model keeps nothing."
        * (not states),
        *states,
    )
    macros = sorted({item.name for item in (*inputs, *outputs)}.intersection(_WINDOWS_MACROS))
    hide = "".join(f'#pragma push_macro("{macro}")\n#undef {macro}\n' for macro in macros)
    restore = "".join(f'#pragma pop_macro("{macro}")\n' for macro in macros)
    return f"""\
{about}
#ifndef {upper}_H
#define {upper}_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
{hide}
#ifdef __cplusplus
extern "C" {{
#endif

#define {upper}_FORMAT {version}
#define {upper}_STATES {len(states)}
/* The most input steps by which a stream's output lags. */
#define {upper}_DELAY {stream.delay if stream else 0}

/* What each function returns. {name}_error gives the reason in words. */
enum {name}_status {{
{statuses}}};

typedef struct {name}_model {name}_model;

typedef struct {name}_tensor {{
    const void *data;
    int64_t rank;
    const int64_t *shape;
}} {name}_tensor;

typedef struct {name}_outputs {{
{fields or "    char nothing;" + chr(10)}}} {name}_outputs;

{_in_a_block(name, needs) if needs else _on_a_heap(name)}
void {name}_destroy({name}_model *model);

/* Why the instance's last call failed, or "" if it did not. */
const char *{name}_error(const {name}_model *model);

/* Sets the most threads that one run uses. */
int {name}_set_threads({name}_model *model, int count);

/* Puts the state back to what it was at first, and lets the system take back the pages of the
 * large buffers. The outputs stay good, and the generator goes on from where it is. */
int {name}_reset({name}_model *model);

/* Lets the system take back the pages of the large buffers. The outputs are then no longer good. */
int {name}_trim({name}_model *model);

/* Makes the random draws from here on repeatable. */
int {name}_seed({name}_model *model, uint64_t seed);

/* Saves and restores the point that the random draws have reached. */
int {name}_get_generator({name}_model *model, uint64_t *generator);
int {name}_set_generator({name}_model *model, uint64_t generator);

{state}
int {name}_get_state({name}_model *model, int number, {name}_tensor *state);
int {name}_set_state({name}_model *model, int number, const {name}_tensor *state);
{_weights(name, program)}
/* As {name}_run, with the inputs and the outputs in arrays, in the same order. */
int {name}_run_tensors({name}_model *model, const {name}_tensor *inputs, {name}_tensor *outputs);

{running}
{_run(name, inputs, outputs)}
{_flush(name, outputs) if stream else ""}
#ifdef __cplusplus
}}
#endif
{restore}
#endif
"""
