"""Constants, calls, loops, branches and assertions."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ....base.dtypes import BOOL, INT32
from ....base.errors import ModelError
from ....graph.ir import Value
from ....graph.types import STRING, TensorType
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call

op = OpTable()
_TEXT = TensorType(STRING, ())


@op("Const HostConst")
def _constant(c: Call) -> Value:
    contents, b = c["value"], c.b
    is_frozen = b.weights is not None and not c.context.resources.variables
    if is_frozen and contents.ndim and contents.dtype.kind == "f":  # It was a variable once.
        return b.weight(b.origin, (b.weights or {}).get(b.origin, np.array(contents)))
    if contents.size > 1 and not any(contents.strides):
        return c("fill", contents.shape, c.b.constant(contents.flat[0]))
    return c.b.constant(contents)


@op("Placeholder PlaceholderV2")
def _placeholder(c: Call) -> None:
    raise ModelError(f"the placeholder {c.b.origin!r} is needed, but is not among the inputs")


@op(
    "Identity IdentityN RefIdentity Snapshot DeepCopy StopGradient PreventGradient GuaranteeConst "
    "PlaceholderWithDefault DebugGradientIdentity Enter RefEnter NextIteration RefNextIteration "
    "LoopCond"
)
def _identity(c: Call, x: Any) -> Any:
    return x


@op("Switch RefSwitch")
def _switch(c: Call, x: Any, _predicate: Value) -> list[Any]:
    return [x, x]  # The schedule runs each side's users only on that side.


op("NoOp ControlTrigger")(lambda c: None)
op("Print")(lambda c, x, _data: x)


@op("PrintV2")
def _print(c: Call, _text: Value) -> None:
    if c["output_stream"].startswith("file:"):
        raise Unsupported("refused: it touches files")


@op("Assert")
def _assert(c: Call, condition: Value, data: list[Value]) -> None:
    texts = [x.constant.item() for x in data if x.constant is not None and x.type == _TEXT]
    details = " ".join(text.decode(errors="replace") for text in texts)
    c("assert", condition, message=f"assertion {c.b.origin!r} failed. {details}".strip())


@op("CheckNumerics CheckNumericsV2")
def _check_numerics(c: Call, x: Value) -> Value:
    c("assert", c("isfinite", x), message=f"{c['message']}: {c.b.origin!r} holds NaN or infinity")
    return x


@op("EnsureShape")
def _ensure_shape(c: Call, x: Value) -> Value:
    return x if x.is_array else c("ensure_shape", x, c.b.shape_of_dims(c["shape"]))


def _inline(c: Call, name: str, arguments: Any, part: str = "") -> list[Any]:
    return c.context.call(c.context.library[name], arguments, f"{c.b.origin}/{part}")


@op("PartitionedCall StatefulPartitionedCall")
def _call(c: Call, arguments: list[Any]) -> list[Any]:
    return _inline(c, c["f"], arguments)


@op("ToBool")
def _truth(c: Call, x: Value) -> Value:
    """A scalar is true unless it is zero or empty text; any other tensor unless it is empty."""
    if x.rank == 0 or (x.rank is None and x.dtype == BOOL and c.node.op.endswith("While")):
        return x if x.dtype == BOOL else c("not_equal", x, c.like(x, 0))
    filled = c("greater", c.reduce("prod", c("shape", x), 0), 0)
    if x.rank is not None:
        return filled
    is_scalar = c("equal", c.b.dim(c("shape", x), 0), 0)
    has_nonzero = c("any", c("not_equal", x, c.like(x, 0)), axes=None, keepdims=False)
    return c("where", is_scalar, has_nonzero, filled)


@op("If StatelessIf")
def _if(c: Call, condition: Value, arguments: list[Any]) -> list[Any]:
    sides = (partial(_inline, c, c[f"{s}_branch"], arguments, f"{s}/") for s in ("then", "else"))
    return c.b.branch(_truth(c, condition), *sides)


@op("Case StatelessCase")
def _case(c: Call, index: Value, arguments: list[Any]) -> list[Any]:
    names, index = c["branches"], c.scalar(index)
    index = c("where", c("less", index, 0), c.like(index, len(names) - 1), index)

    def among(start: int, stop: int) -> list[Any]:
        if stop - start < 2:
            return _inline(c, names[start], arguments, f"case_{start}/")
        middle = (start + stop) // 2
        sides = partial(among, start, middle), partial(among, middle, stop)
        return c.b.branch(c("less", index, middle), *sides)

    return among(0, len(names))


@op("DeviceIndex")
def _device_index(c: Call) -> Value:
    return c.b.constant([*c["device_names"], "CPU"].index("CPU"), INT32)


@op("While StatelessWhile")
def _while(c: Call, initial: list[Any]) -> list[Any]:
    def test(values: list[Any]) -> Value:
        (result,) = _inline(c, c["cond"], values, "cond/")
        return _truth(c, result)

    def body(_index: Value, *carried: Any) -> list[Any]:
        results = _inline(c, c["body"], carried)
        if len(results) != len(carried):
            raise ModelError(
                f"the body of {c.b.origin!r} takes {len(carried)} values but gives {len(results)}"
            )
        return [test(results), *results]

    return c.b.loop(body, initial, proceed=test(initial))


@op("For")
def _for(c: Call, start: Value, stop: Value, step: Value, initial: list[Any]) -> list[Any]:
    counters = c("range", start, stop, step)

    def body(index: Value, *carried: Any) -> list[Any]:
        return [True, *_inline(c, c["body"], [c.b.index(counters, index), *carried])]

    return c.b.loop(body, initial, trips=c.b.dim(counters, 0))


@op("FakeParam")
def _fake_parameter(c: Call) -> Value:
    """Stands for what the other side of a branch computes, and is never read."""
    return c("fill", [dim or 0 for dim in c["shape"] or ()], c.b.constant(0, c["dtype"]))
