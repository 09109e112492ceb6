"""Runs a source in PyTorch, to check a conversion against."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ..original import Mismatch, Named, Original, Timing
from ..request import Request
from ..snapshot import Saved, Undo, package_of
from . import exported
from .dtypes import to_numpy, to_torch
from .importer import Importer
from .inputs import Default, Leaf, leaves_of
from .outputs import picked

_MANY = (tuple, list, dict)


def of_script(importer: Importer, source: Any, timing: Timing | None) -> Original:
    """`source` is what the user gave: the one that `importer` has read, or its plain form."""
    signature, function = importer.signature, importer.method.function
    schema = signature.schema
    if isinstance(source, torch.nn.Module):  # Its own call, which runs its hooks.
        name = function.name.partition("__0")[0]
        is_overloaded = isinstance(source, torch.jit.ScriptModule) and name != function.name
        if not is_overloaded:
            function = source if name == "forward" else getattr(source, name)

    def run(given: Named) -> Named:
        values = iter([given[leaf.name] for leaf in signature.leaves])
        items = [(own, x, _argument(x, values)) for own, x in zip(schema, signature.arguments)]
        while items and isinstance(items[-1][1], Default):
            items.pop()
        named = {own.name: x for own, _, x in items if own.kwarg_only}
        result = function(*(x for own, _, x in items if not own.kwarg_only), **named)
        return picked(_results(importer, result), importer.request)

    kinds = {node.kind for node in importer.body.walk()}
    return of_call(run, [source, importer.method.owner], kinds, timing)


def of_program(source: Any, request: Request, timing: Timing | None) -> Original:
    run, module = exported.runner(source, request)
    programs = source.programs if isinstance(source, exported.Captured) else [source]
    modules = (x for program in programs for x in program.graph_module.modules())
    parts = (x for x in modules if isinstance(x, torch.fx.GraphModule))
    kinds = {str(node.target) for part in parts for node in part.graph.nodes}
    return of_call(run, [module], kinds, timing)


def of_call(
    call: Callable[[Named], Named], root: list[Any], kinds: set[str], timing: Timing | None
) -> Original:
    allocates = any("empty" in kind for kind in kinds)
    # A judge uses one thread, since a process that has started OpenMP's pool cannot safely fork.
    before = torch.get_num_threads()
    threads = 1 if timing is None else timing.threads or before
    _use_threads(1)
    undo = Undo(root, _save).restore
    _use_threads(threads if timing else before)

    def restore() -> None:
        _use_threads(1)
        undo()
        _use_threads(before)

    def run(given: Named) -> Named:
        _use_threads(threads)
        with torch.no_grad(), ExitStack() as modes:
            if timing is None:  # The optimising executor would profile, and then compile.
                modes.enter_context(torch.jit.optimized_execution(False))
                modes.enter_context(attention_in_full())
            if timing is None and allocates:
                modes.enter_context(_Zeroed())
            return call(given)

    return Original(run, restore)


@contextmanager
def left_as_it_was(module: Any) -> Iterator[None]:
    """A trace never writes to a real tensor, so none is copied."""
    undo = Undo(module, lambda item: Saved() if torch.is_tensor(item) else _save(item))
    try:
        yield
    finally:
        undo.restore()


def _use_threads(count: int) -> None:
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)


@contextmanager
def attention_in_full() -> Iterator[None]:
    """Keep transformers off their fast path, which leaves out the steps that are padding."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


class _Zeroed(TorchDispatchMode):
    """Fills uninitialised memory with zeros, as a converted model does."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if "empty" in str(op) and torch.is_tensor(result) and not result.is_quantized:
            result.zero_()
        return result


def _save(item: Any) -> Saved | None:
    kind = type(item)
    if issubclass(kind, torch.Tensor):
        return _save_tensor(item)
    if kind is torch.Generator:
        return Saved(partial(item.set_state, item.get_state()))
    if kind is torch._C.ScriptModule:
        return _save_scripted(item)
    is_ours = package_of(item) == "torch" and not issubclass(kind, torch.nn.Module | dict | list)
    return Saved() if is_ours else None


def _save_tensor(tensor: Any) -> Saved:
    is_special = torch.nn.parameter.is_lazy(tensor) or is_fake(tensor) or tensor.is_nested
    if is_special or tensor.layout != torch.strided or tensor.is_meta:
        return Saved()
    data = tensor.data  # It keeps its place in memory, if the tensor is given another.
    contents = data.clone()

    def place(x: Any) -> tuple[Any, ...]:
        return x.data_ptr(), x.shape, x.stride(), x.dtype

    def restore() -> None:
        if place(tensor) != place(data):
            tensor.data = data
        if not torch.equal(data, contents):
            with torch.inference_mode(data.is_inference()):
                data.copy_(contents)

    return Saved(restore)


def _save_scripted(module: Any) -> Saved:
    """Its attributes live in C++, and reading a list or a dict gives a copy."""
    attributes = {}
    with suppress(RuntimeError):  # A class of its own that Python cannot see.
        attributes = dict(torch._C._jit_debug_module_iterators(module)["named_attributes"])

    def restore() -> None:
        for name, value in attributes.items():
            with suppress(RuntimeError, AttributeError):
                module.setattr(name, value)

    children = [child for _, child in torch._C.ModuleDict(module).items()]
    return Saved(restore, [*attributes.values(), *children])


def _results(importer: Importer, result: Any) -> Named:
    """Code may return its tensors in another structure when it is not scripted."""
    arrays = [value.is_array for value in importer.own_outputs.values()]
    found: list[Any] = []
    try:
        _flattened(result, importer.body.results[0].type, arrays, found)
    except (TypeError, ValueError, AttributeError):
        found = [_plain(x) for x in pytree.tree_leaves(result) if x is not None]
    if len(found) != len(arrays):
        raise Mismatch(f"the source gives {len(found)} output(s), not {len(arrays)}")
    return dict(zip(importer.own_outputs, found))


def _plain(item: Any) -> Any:
    return to_numpy(item) if isinstance(item, torch.Tensor) else item


def _argument(tree: Any, values: Iterator[Any]) -> Any:
    if isinstance(tree, Default):
        return tree.value
    if isinstance(tree, Leaf):
        return np.asarray(next(values)).item() if tree.is_number else to_torch(next(values))
    if tree.kind in ("tuple", "list"):
        parts = [_argument(part, values) for part in tree.parts]
        return tuple(parts) if tree.kind == "tuple" else parts
    columns = [next(values) for _ in leaves_of(tree)]
    if tree.kind == "rows":
        return [_argument(tree.parts[0], iter(row)) for row in zip(*columns)]
    return None if columns[0] is None else _argument(tree.parts[0], iter(columns))


def _flattened(item: Any, type_: Any, arrays: list[bool], found: list[Any]) -> None:
    """Add `item` to `found` as the graph lays it out. `arrays` tells which outputs are arrays."""
    kind, is_array = type_.kind(), arrays[len(found) :][:1] == [True]
    is_sequence = kind in ("ListType", "OptionalType")
    inner = type_.getElementType() if is_sequence else None
    is_many = kind in ("TupleType", "ListType", "DictType")
    if kind != "OptionalType" and item is not None and is_many != isinstance(item, _MANY):
        raise TypeError(kind)
    if is_sequence and is_array and "List[" not in inner.annotation_str:  # type: ignore[union-attr]
        rows: list[list[Any]] = []
        for element in item if kind == "ListType" else [item] * (item is not None):
            rows.append([])
            _flattened(element, inner, [], rows[-1])
        found += [[row[column] for row in rows] for column in range(_width(inner))]
    elif item is None:
        return
    elif kind == "OptionalType":
        _flattened(item, inner, arrays, found)
    elif is_many:
        parts = list(item.values() if kind == "DictType" else item)
        inner = type_.getValueType() if kind == "DictType" else inner
        types = type_.elements() if inner is None else [inner] * len(parts)
        for pair in zip(parts, types, strict=True):
            _flattened(*pair, arrays, found)
    else:
        found.append(_plain(item))


def _width(type_: Any) -> int:
    return sum(map(_width, type_.elements())) if type_.kind() == "TupleType" else 1
