"""An exported library's example program."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...deploy.program import Program
from .header import named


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
    items = textwrap.fill(", ".join(map(_literal, flat)) or "0", 96, subsequent_indent="    ")
    return f"static const {kind} {name}[] = {{\n    {items}\n}};\n"


_HALF = """
static double from_half(uint16_t bits)
{
    const int power = bits >> 10 & 31, fraction = bits & 1023;
    double size = power ? ldexp(fraction + 1024, power - 25) : ldexp(fraction, -24);
    if (power == 31) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}
"""


def example(
    name: str, program: Program, given: Sequence[Any], expected: Sequence[Any], errors: list[float]
) -> str:
    """`errors` says how far each output may be off."""
    data, arguments, checks = [], ["model"], []
    for item, value in zip(named(program.inputs), map(np.asarray, given)):
        data.append(_array(item.type, f"sample_{item.name}", value))
        own = [f"sample_{item.name}", *(str(value.shape[axis]) for axis in item.free)]
        if item.port.shape is None:
            data.append(_array("int64_t", f"sample_{item.name}_shape", np.array(value.shape, int)))
            own += [str(value.ndim), f"sample_{item.name}_shape"]
        arguments.append(", ".join(own))
    for item, value, error in zip(named(program.outputs), expected, errors):
        data.append(_array(item.type, f"expected_{item.name}", value))
        field, count = f"outputs.{item.name}", value.size * (1 + (value.dtype.kind == "c"))
        dims = [f"{field}_dim{axis} == {value.shape[axis]}" for axis in item.free]
        if item.port.shape is None:
            dims = [f"{field}_rank == {value.ndim}"]
            dims += [f"{field}_shape[{axis}] == {dim}" for axis, dim in enumerate(value.shape)]
        checks += [f"matches = matches && {' && '.join(dims)};"] * bool(dims)
        pair = [f"{field}[i]", f"expected_{item.name}[i]"]
        pair = [f"from_half({x})" for x in pair] if value.dtype == np.float16 else pair
        bound = "INFINITY" if error == np.inf else f"{error:.3g}"
        test = f"is_near({', '.join(pair)}, {bound})" if error else " == ".join(pair)
        checks.append(
            f"for (int64_t i = 0; matches && i < {count}; i++)\n        matches = {test};"
        )
    has_half = any(value.dtype == np.float16 for value in expected)
    body, newline = "".join(f"    {line}\n" for line in checks), "\n"
    return f"""\
/* Runs {name} on sample inputs, and exits with 0 if it gives the stored outputs.
 *
 *     cc example.c lib{name}.a -lm -pthread -o example && ./example
 */
#include <math.h>
#include <stdio.h>

#include "{name}.h"

{newline.join(data)}{_HALF * has_half}
static inline bool is_near(double actual, double expected, double error)
{{
    if (isnan(expected)) return isnan(actual);
    return actual == expected || fabs(actual - expected) <= error;
}}

int main(void)
{{
    {name}_model *model;
    {name}_outputs outputs;
    bool matches = true;

    if ({name}_create(&model) != {name.upper()}_OK
        || {name}_run({", ".join(arguments)}, &outputs) != {name.upper()}_OK) {{
        fprintf(stderr, "%s\\n", {name}_error(model));
        {name}_destroy(model);
        return 2;
    }}
{body}    puts(matches ? "the outputs match" : "the outputs differ");
    {name}_destroy(model);
    return matches ? 0 : 1;
}}
"""
