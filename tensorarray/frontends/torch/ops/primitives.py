"""The language's own ops: constants, tuples, attributes, strings, and questions about a tensor."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import torch

from ....base.dtypes import BOOL, FLOAT64, INT64
from ....graph.ir import Value
from ...imperative.values import (
    UNDEFINED,
    Choice,
    Dict,
    List,
    Number,
    Object,
    Raises,
    Tensor,
    View,
    known,
    number,
)
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from ..dtypes import CODES, is_floating
from . import dicts

op, on_constants = OpTable(), OpTable()
_CONTEXTS = ("no_grad", "enable_grad", "set_grad_enabled", "record_function")
_ANSWERS = {
    "prim::Print prim::AddStatValue warn set_grad_enabled "
    "_assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size": None,
    "prim::device device prim::type": "cpu",
    "prim::layout": 0,
    "prim::is_cpu is_scripting": True,
    "prim::is_cuda prim::is_nested prim::is_sparse prim::is_quantized prim::is_meta prim::is_mps "
    "prim::is_mkldnn prim::is_xpu prim::requires_grad is_grad_enabled is_autocast_enabled "
    "is_autocast_cpu_enabled has_torch_function": False,
    "prim::Uninitialized": UNDEFINED,
}


class Message(str):
    """Text with a gap for something that is known only at run time. Only errors may use it."""


def _answer(answer: Any, _c: Call, /, *_items: Any) -> Any:
    return answer


for _names, _fixed in _ANSWERS.items():
    op(_names, raw=True, reads=0)(partial(_answer, _fixed))


@op("prim::Constant", raw=True)
def constant(c: Call, /) -> Any:
    return c.run.objects.item(c.node.attributes.get("value"), c.b.origin, lasting=False)


@op("prim::TupleConstruct", raw=True, reads=0)
def make_tuple(c: Call, /, *items: Any) -> Any:
    return items


@op("prim::ListConstruct", raw=True, reads=0)
def make_list(c: Call, /, *items: Any) -> Any:
    return List(items, c.b.origin)


@op("prim::DictConstruct dict prim::CreateObject", raw=True, reads=0)
def make_dict(c: Call, /, *items: Any) -> Any:
    if len(items) % 2:
        raise Unsupported("from a list or a dict")
    return Dict(tuple(dict(zip(map(dicts.checked_key, items[::2]), items[1::2])).items()))


@op("prim::TupleUnpack", raw=True)
def unpack_tuple(c: Call, items: Any, /) -> Any:
    return items[0] if len(items) == 1 else items


@op("prim::TupleIndex", raw=True)
def tuple_item(c: Call, items: Any, index: Any, /) -> Any:
    if isinstance(index, Number):
        position = position_in(c, c.as_int(index), c.as_int(len(items)))
        return c.flow.switch(position, len(items), lambda i: (items[i],))[0]
    return items[index]


@op("prim::TupleSlice", raw=True)
def tuple_slice(c: Call, items: Any, /) -> Any:
    return items[c["beg"] : c["end"]]


def position_in(c: Call, index: Value, length: Value, what: str = "the index") -> Value:
    """Return a Python index counted from the front, once it is checked."""
    position = from_front(c, index, length)
    inside = c("and", c("greater_equal", position, 0), c("less", position, length))
    c.require(inside, f"{what} is out of range")
    return position


def from_front(c: Call, index: Value, length: Value) -> Value:
    if index.is_counter:
        return index
    if index.constant is not None:
        return c("add", length, index) if index.constant < 0 else index
    return c("where", c("less", index, 0), c("add", index, length), index)


@op("prim::GetAttr", raw=True)
def get_attribute(c: Call, owner: Any, /) -> Any:
    name = c["name"]
    if isinstance(owner, Dict):
        return dicts.item(c, owner, name)
    return c.flow.read(c.run.objects.attribute(owner, name))


@op("prim::SetAttr", raw=True, reads=1)
def set_attribute(c: Call, owner: Any, item: Any, /) -> None:
    name = c["name"]
    if isinstance(owner, Dict):
        dicts.set_item(c, owner, name, item)
    else:
        c.flow.store(c.run.objects.attribute(owner, name), item, c.node.kind)


@op("prim::ModuleContainerIndex", raw=True)
def submodule(c: Call, owner: Object, key: Any, /) -> Any:
    names = [name for name, _ in torch._C.ModuleDict(owner.source).items()]
    children = tuple(c.flow.read(c.run.objects.attribute(owner, name)) for name in names)
    if isinstance(key, Number):
        return Choice(position_in(c, key.value, c.as_int(len(names))), children)
    if key not in (names if isinstance(key, str) else range(-len(names), len(names))):
        raise Raises(f"{owner.name!r} has no submodule {key!r}")
    return children[names.index(key) if isinstance(key, str) else key]


@op("prim::CallMethod", raw=True, reads=1)
def call_method(c: Call, /, *items: Any) -> Any:
    if not isinstance(items[0], Object) or not isinstance(items[0].source, torch._C.ScriptModule):
        raise Unsupported("on an object that is not a module")
    return c.run.call(c.node, items[0].source, c["name"], items)[0]


@op("prim::fork", raw=True, reads=0)
def fork(c: Call, /, *items: Any) -> Any:
    return c.run.block(c.node.blocks[0], items, {})[0]


@op("wait", raw=True, reads=0)
def wait(c: Call, item: Any, /) -> Any:
    return item


@op("prim::Enter prim::Exit", raw=True, reads=0)
def context(c: Call, _manager: Any, /) -> None:
    if c.node.inputs[0].type.annotation_str.rpartition(".")[2] not in _CONTEXTS:
        raise Unsupported("with a context manager other than no_grad")


@op("prim::unchecked_cast prim::unchecked_unwrap_optional _unwrap_optional", raw=True, reads=0)
def narrow(c: Call, item: Any, /) -> Any:
    type_ = c.node.outputs[0].type
    if not isinstance(item, Choice):
        if item is None and not _is_instance(item, type_):
            raise Raises("a value that must not be None is None")
        return item
    fitting = [option for option in item.options if _is_instance(option, type_)]
    if len(fitting) == 1 and c.node.kind != "aten::_unwrap_optional":
        return fitting[0]
    if len(fitting) == len(item.options):
        return item
    return c.flow.switch(item.tag, len(item.options), lambda i: (narrow(c, item.options[i]),))[0]


def _is_instance(item: Any, type_: Any) -> bool:
    kind = type_.kind()
    if kind in ("OptionalType", "UnionType"):
        return item is None or any(_is_instance(item, inner) for inner in type_.containedTypes())
    if isinstance(item, Number):
        item = item.value.dtype.type().item()
    kinds = {
        **{type(None): "NoneType", bool: "BoolType", int: "IntType", float: "FloatType"},
        **{Tensor: "TensorType", View: "TensorType", tuple: "TupleType", str: "StringType"},
    }
    own = "ListType" if isinstance(item, List) else kinds.get(type(item))
    if own is None or kind not in (*kinds.values(), "ListType"):
        return item is not None or kind == "AnyType"
    return own == kind


@op("prim::isinstance", raw=True)
def is_instance(c: Call, item: Any, /) -> bool:
    types = c.node.attributes.get("types")
    if not types or isinstance(item, Object):
        raise Unsupported("on an object")
    if isinstance(item, List | Dict | tuple):  # Only its declared type tells what it may hold.
        own = c.node.inputs[0].type
        options = own.containedTypes() if own.kind() in ("OptionalType", "UnionType") else [own]
        kind = "Tuple" if isinstance(item, tuple) else "List" if isinstance(item, List) else "Dict"
        fitting = [option for option in options if option.kind() == f"{kind}Type"]
        if len(fitting) != 1:
            raise Unsupported("on a container whose type is not declared")
        return any(map(fitting[0].isSubtypeOf, types))
    return any(t.kind() not in ("DictType", "ClassType") and _is_instance(item, t) for t in types)


@op("__is__ __isnot__", raw=True)
def is_same(c: Call, a: Any, b: Any, /) -> bool:
    if a is not b and not any(x is None or isinstance(x, Object) for x in (a, b)):
        if not (isinstance(a, bool) and isinstance(b, bool)):
            raise Unsupported("on values other than None")
    return (a is b) == (c.node.kind == "aten::__is__")


@op("prim::RaiseException", raw=True)
def raise_error(c: Call, message: Any, /, *_class: Any) -> None:
    raise Raises(str(message or "the model raised an error"))


@op("_assert_scalar _assert_async _assert")
def assertion(c: Call, condition: Any, /, message: Any = None, assert_msg: Any = None) -> None:
    c.require(c.scalar(c.value(condition, BOOL)), str(message or assert_msg or "it does not hold"))


def _text(c: Call, item: Any) -> str:
    parts = c.flow.peek(item) if isinstance(item, List) else item
    if isinstance(parts, tuple):
        return Message(f"[{', '.join(_text(c, part) for part in parts)}]")
    if isinstance(item, str):
        return item
    return str(item) if item is None or isinstance(item, int) else Message("?")


@op("str", raw=True, reads=0)
def as_text(c: Call, item: Any, /) -> str:
    return _text(c, item)


@op("format percentFormat", raw=True, reads=1)
def format_text(c: Call, template: str, /, *items: Any) -> str:
    texts = [_text(c, item) for item in items]
    pieces = template.split("{}")
    result = "".join(piece + text for piece, text in zip(pieces, [*texts, *[""] * len(pieces)]))
    is_exact = c.node.kind == "aten::format" and not any(isinstance(t, Message) for t in texts)
    return result if is_exact and not isinstance(template, Message) else Message(result)


def _on_constants(function: Any, c: Call, /, *items: Any) -> Any:
    if any(isinstance(item, Message) for item in items):
        if function is operator.add:
            return Message(function(*items))
        raise Unsupported("on text that is known only at run time")
    return function(*known(items))


for _name, _function in {
    **{"eq": operator.eq, "ne": operator.ne, "add": operator.add, "len": len},
    **{"__contains__": operator.contains, "lower": str.lower, "upper": str.upper},
}.items():
    on_constants(_name, raw=True)(partial(_on_constants, _function))


@op("dim")
def rank(c: Call, x: Value, /) -> int:
    return c.rank(x)


@op("size sym_size prim::shape _shape_as_tensor")
def size(c: Call, x: Value, /, dim: Any = None) -> Any:
    if c.node.kind == "aten::_shape_as_tensor":
        return c("shape", x)
    if dim is None:
        return [number(size) for size in c.dims(x)]
    return number(c.b.dim(x, known(dim, "the dim") if not x.rank else c.axis_of(x, dim)))


@op("len")
def length(c: Call, x: Value, /) -> Any:
    return size(c, x, 0)


def count_of(c: Call, x: Value) -> Value:
    if x.rank is None:
        return c("prod", c("shape", x), axes=None, keepdims=False)
    return c.product(c.dims(x))


@op("numel sym_numel")
def count(c: Call, x: Value, /) -> Any:
    return number(count_of(c, x))


@op("prim::dtype")
def dtype(c: Call, x: Value, /) -> int:
    return CODES[x.dtype]


@op("is_floating_point")
def has_floats(c: Call, x: Value, /) -> bool:
    return is_floating(x.dtype)


@op("is_complex")
def is_complex(c: Call, x: Value, /) -> bool:
    return x.dtype.kind == "c"


@op("Int IntImplicit Float FloatImplicit Bool is_nonzero item ScalarImplicit _local_scalar_dense")
def to_number(c: Call, x: Any, /) -> Any:
    value, name = c.value(x), c.node.kind.removeprefix("aten::").removesuffix("Implicit")
    if value.dtype.kind == "c":
        raise Unsupported("on complex numbers")
    own = FLOAT64 if is_floating(value.dtype) else BOOL if value.dtype == BOOL else INT64
    wanted = {"Int": INT64, "Float": FLOAT64, "Bool": BOOL, "is_nonzero": BOOL}.get(name, own)
    return number(c.value(c.scalar(value), wanted))


@op("prim::NumToTensor")
def to_tensor(c: Call, x: Any, /) -> Value:
    return c.value(x)


@op("__range_length")
def range_length(c: Call, start: Any, stop: Any, step: Any, /) -> Any:
    start, stop, step = c.as_ints([start, stop, step])
    c.require(c("not_equal", step, 0), "the step of a range must not be zero")
    if step.as_dim == 1:
        return number(c("maximum", c("sub", stop, start), 0))
    return number(c("maximum", c("neg", c("floor_div", c("sub", start, stop), step)), 0))


@op("__derive_index")
def range_item(c: Call, index: Any, start: Any, step: Any, /) -> Any:
    index, start, step = c.as_ints([index, start, step])
    if step.as_dim == -1:
        return number(c("sub", start, index))
    return number(c("add", start, c("mul", index, step)))


@op("prim::EnumName prim::EnumValue", raw=True)
def enum_part(c: Call, member: Any, /) -> Any:
    return member[c.node.kind == "prim::EnumValue"]
