"""An exported library's example program."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...deploy.program import Program
from .header import named


class Sample(NamedTuple):
    """A call, or with no inputs a flush. An output's error is how far it may be off."""

    inputs: Sequence[np.ndarray] | None
    outputs: Sequence[np.ndarray]
    errors: Sequence[float | None]  # An output with None is not compared.


_LINE = re.compile(r"(.{1,92})(?: |$)")  # `textwrap` takes far longer.


def _literal(item: Any) -> str:
    if not isinstance(item, np.floating):
        number = int(item)
        return "INT64_MIN" if number == -(2**63) else f"{number}{'u' * (number >= 2**63)}"
    if np.isfinite(item):
        return f"{item}{'f' * (item.itemsize == 4)}"
    return {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}[str(item)]


def _array(kind: str, name: str, values: np.ndarray) -> str:
    flat = np.ascontiguousarray(values).reshape(-1)
    flat = flat.view(flat.real.dtype if flat.dtype != np.float16 else np.uint16)
    items = "\n    ".join(_LINE.findall(", ".join(map(_literal, flat)) or "0"))
    return f"static const {kind} {name}[] = {{\n    {items}\n}};\n"


_HALF = """
static double widened(uint16_t bits)
{
    const int power = bits >> 10 & 31, fraction = bits & 1023;
    double size = power ? ldexp(fraction + 1024, power - 25) : ldexp(fraction, -24);
    if (power == 31) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}
"""


def _creation(name: str, program: Program) -> tuple[str, str]:
    """Return what `main` must declare first, and the call that makes `model`."""
    if program.twin:
        return (
            f"static {name}_block block;\n    ",
            f"{name}_create_in(&block, sizeof block, &model)",
        )
    return "", f"{name}_create(&model)"


def _without_a_run(name: str, block: str, create: str, usage: str) -> str:
    return f"""\
/* Makes an instance of {name}. No inputs were found that it takes, so it is not run: export it
 * with example= (--data) for a program that checks its outputs.
 *
{usage} */
#include <stdio.h>

#include "{name}.h"

int main(void)
{{
    {block}{name}_model *model;

    if ({create} != {name.upper()}_OK) {{
        fprintf(stderr, "%s\\n", {name}_error(model));
        return 2;
    }}
    puts("the model was made, and not run");
    {name}_destroy(model);
    return 0;
}}
"""


def _call(name: str, program: Program, sample: Sample, tag: str) -> tuple[list[str], list[str]]:
    """Return a call's arrays, whose names end with `tag`, and the lines that make and check it."""
    given, expected, errors = sample
    data, arguments, checks = [], ["model"], []
    for number, (item, value) in enumerate(zip(named(program.inputs), given or ())):
        data.append(f"/* {item.name} */\n" + _array(item.type, f"input{number}{tag}", value))
        own = [f"input{number}{tag}", *(str(value.shape[axis]) for axis in item.free)]
        if item.port.shape is None:
            data.append(_array("int64_t", f"shape{number}{tag}", np.array(value.shape, int)))
            own += [str(value.ndim), f"shape{number}{tag}"]
        arguments.append(", ".join(own))
    for number, (item, value, error) in enumerate(zip(named(program.outputs), expected, errors)):
        if error is None:
            continue
        if value.size:
            data.append(f"/* {item.name} */\n" + _array(item.type, f"expected{number}{tag}", value))
        field, count = f"outputs.{item.name}", value.size * (1 + (value.dtype.kind == "c"))
        dims = [f"{field}_dim{axis} == {value.shape[axis]}" for axis in item.free]
        if item.port.shape is None:
            dims = [f"{field}_rank == {value.ndim}"]
            dims += [f"{field}_shape[{axis}] == {dim}" for axis, dim in enumerate(value.shape)]
        checks += [f"matches = matches && {' && '.join(dims)};"] * bool(dims)
        pair = [f"{field}[i]", f"expected{number}{tag}[i]"]
        pair = [f"widened({x})" for x in pair] if value.dtype == np.float16 else pair
        bound = "INFINITY" if error == np.inf else f"{error:.3g}"
        test = f"agrees({', '.join(pair)}, {bound})" if error else " == ".join(pair)
        checks += [
            f"for (int64_t i = 0; matches && i < {count}; i++)\n        matches = {test};"
        ] * bool(count)
    call = f"{name}_{'flush' if given is None else 'run'}({', '.join(arguments)}, &outputs)"
    return data, [f"if ({call} != {name.upper()}_OK) return failed(model);", *checks]


def example(
    name: str, program: Program, samples: Sequence[Sample], commands: Sequence[str] = ()
) -> str:
    """Its own names have no underscore, so none can be the header's, whatever that is called."""
    usage = "".join(f" *     {command}\n" for command in commands)
    block, create = _creation(name, program)
    if not samples:
        return _without_a_run(name, block, create, usage)
    data, body, newline = [], "", "\n"
    for number, sample in enumerate(samples):
        tag = "" if not program.stream else "rest" if sample.inputs is None else f"piece{number}"
        arrays, lines = _call(name, program, sample, tag)
        data += arrays
        body += "".join(f"    {line}\n" for line in lines) + "\n"
    _, expected, errors = samples[0]
    has_half = any(x.dtype == np.float16 and e is not None for x, e in zip(expected, errors))
    what = "on a clip in pieces, flushes it" if program.stream else "on sample inputs"
    return f"""\
/* Runs {name} {what}, and exits with 0 if it gives the stored outputs.
 *
{usage} */
#include <math.h>
#include <stdio.h>

#include "{name}.h"

{newline.join(data)}{_HALF * has_half}
static inline bool agrees(double actual, double expected, double error)
{{
    if (isinf(error)) return true;
    if (isnan(expected)) return isnan(actual);
    return actual == expected || fabs(actual - expected) <= error;
}}

static int failed({name}_model *model)
{{
    fprintf(stderr, "%s\\n", {name}_error(model));
    {name}_destroy(model);
    return 2;
}}

int main(void)
{{
    {block}{name}_model *model;
    {name}_outputs outputs;
    bool matches = true;

    if ({create} != {name.upper()}_OK) return failed(model);

{body}    puts(matches ? "the outputs match" : "the outputs differ");
    {name}_destroy(model);
    return matches ? 0 : 1;
}}
"""
