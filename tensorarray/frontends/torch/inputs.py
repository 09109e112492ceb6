"""Lays a method's arguments out as a graph's inputs, and puts them together again."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import torch

from ...base.errors import ModelError
from ...base.shape import Shape
from ...deploy.program import EACH
from ...graph.ir import Value
from ...graph.types import ArrayType, TensorType, Type
from ..binding import by_name
from ..imperative.flow import Flow
from ..imperative.values import GuessedList, List, Number, Rows, Tensor
from ..request import Request, pinned
from .dtypes import to_numpy
from .objects import Objects
from .stand_ins import NUMBERS

_TRACED = {"Float": "f4", "Double": "f8", "Half": "f2", "Long": "i8", "Int": "i4", "Bool": "?"}


@dataclass(frozen=True)
class Leaf:
    """A tensor, a number or a list of either, somewhere in an argument."""

    name: str
    argument: str
    path: tuple[int, ...]
    dtype: np.dtype | None  # None where it has to be guessed.
    shape: Shape
    is_number: bool = False
    is_list: bool = False
    optional: bool = False
    likely_rank: int | None = None

    def type(self, dtype: np.dtype, rank: int | None) -> Type:
        shape = self.shape if rank is None else (None,) * rank
        is_array = self.is_list or self.optional
        return ArrayType(dtype, shape, None) if is_array else TensorType(dtype, shape)


@dataclass(frozen=True)
class Group:
    """A tuple, a list of known length, a list of any length (`rows`), or an optional."""

    kind: str
    parts: tuple[Any, ...]
    name: str = ""


@dataclass(frozen=True)
class Default:
    """An argument that is no input, and keeps its default."""

    value: Any


@dataclass
class Signature:
    """`lengths` has the guessed length of each list of lists."""

    schema: list[Any]
    types: list[Any]
    request: Request
    lengths: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.arguments = [self._argument(*pair) for pair in zip(self.schema, self.types)]
        self.parameters = [argument.name for argument in self.schema]
        named = self._named()
        self.leaves = [leaf for leaf, _ in named]  # In the parameters' order.
        self.as_given = [leaf for leaf, _ in sorted(named, key=lambda pair: pair[1])]
        names = [leaf.name for leaf in self.leaves]
        if len(set(names)) < len(names):
            raise ModelError(f"the inputs must have different names, but they are {names}")

    def _argument(self, argument: Any, type_: Any) -> Any:
        try:
            return self._tree(type_, Leaf(argument.name, argument.name, (), None, None))
        except ModelError:
            if not argument.has_default_value():
                raise
            return Default(argument.default_value)

    def _tree(self, type_: Any, at: Leaf) -> Any:
        kind = type_.kind()
        if kind == "TensorType":
            traced = _TRACED.get(type_.scalarType())
            return replace(at, dtype=np.dtype(traced) if traced else None, likely_rank=type_.dim())
        if kind in NUMBERS:
            return replace(at, dtype=NUMBERS[kind], shape=(), is_number=True)
        if kind == "TupleType":
            return Group("tuple", self._parts(type_.elements(), at))
        is_plain = not at.optional and not at.is_list
        if kind == "OptionalType" and is_plain:
            inner = self._tree(type_.getElementType(), replace(at, optional=True))
            return Group("optional", (inner,))
        if kind == "ListType" and is_plain:
            inner = type_.getElementType()
            if "List[" in inner.annotation_str or "Optional[" in inner.annotation_str:
                return Group(
                    "list", self._parts([inner] * self.lengths.get(at.name, 1), at), at.name
                )
            path = (*at.path, EACH) if inner.kind() == "TupleType" else at.path
            return Group("rows", (self._tree(inner, replace(at, is_list=True, path=path)),))
        raise ModelError(
            f"input {at.argument!r} holds a {type_.annotation_str}, which is not supported. Inputs "
            "may be tensors, ints, floats, bools, and tuples, lists and optionals of those."
        )

    def _parts(self, types: list[Any], at: Leaf) -> tuple[Any, ...]:
        places = (replace(at, name=f"{at.name}.{i}", path=(*at.path, i)) for i in range(len(types)))
        return tuple(map(self._tree, types, places))

    def _named(self) -> list[tuple[Leaf, int]]:
        """Return each leaf that is an input, and its place among the user's names."""
        if self.request.inputs is None:
            return [(leaf, 0) for tree in self.arguments for leaf in leaves_of(tree)]
        names, found = list(self.request.inputs), []
        bound = self._bound(names)
        for position, tree in enumerate(self.arguments):
            own, leaves = bound.get(position, []), list(leaves_of(tree))
            if not own:
                self.arguments[position] = Default(self.schema[position].default_value)
            elif len(own) == 1 and not (len(leaves) == 1 and own[0] == leaves[0].name):
                for x in leaves:
                    x = replace(x, name=own[0] + x.name[len(x.argument) :], argument=own[0])
                    found.append((self._pinned(x, own[0]), names.index(own[0])))
            else:
                parts = by_name(own, [leaf.name for leaf in leaves])
                given = {part: name for name, part in parts.items()}
                for leaf in leaves:
                    name = given[leaf.name]
                    found.append((self._pinned(replace(leaf, name=name), name), names.index(name)))
        return found

    def _bound(self, names: list[str]) -> dict[int, list[str]]:
        """Return each argument's names. A parameter's own name, as in `state.0`, means that one."""
        heads = {name: name.partition(".")[0] for name in names}
        own = {x: self.parameters.index(heads[x]) for x in names if heads[x] in self.parameters}
        usable = [i for i, tree in enumerate(self.arguments) if not isinstance(tree, Default)]
        bound = self._in_order(names, usable)
        if bound is not None and all(name in bound.get(i, ()) for name, i in own.items()):
            return bound
        rest = [i for i in usable if i not in own.values()]
        bound = self._in_order([name for name in names if name not in own], rest)
        named = {i: [name for name in own if own[name] == i] for i in own.values()}
        if bound is not None and all(
            i in usable and len(named[i]) in (1, self._width(i)) for i in named
        ):
            return bound | named
        wanted = [self.parameters[i] for i in usable]
        raise ModelError(
            f"the model takes {len(wanted)} input(s), {wanted}, but {len(names)} were named, "
            f"{names}. Name each one that has no default."
        )

    def _in_order(self, names: list[str], positions: list[int]) -> dict[int, list[str]] | None:
        """The user names either every argument or every leaf, and may leave out the defaults."""
        least = max((n + 1 for n, i in enumerate(positions) if self._is_required(i)), default=0)
        for count in range(len(positions), least - 1, -1):
            for widths in ([1] * count, [self._width(i) for i in positions[:count]]):
                if sum(widths) == len(names):
                    rest = iter(names)
                    return {i: list(islice(rest, n)) for i, n in zip(positions, widths)}
        return None

    def _width(self, position: int) -> int:
        return len(list(leaves_of(self.arguments[position])))

    def _is_required(self, position: int) -> bool:
        return not self.schema[position].has_default_value()

    def _pinned(self, leaf: Leaf, name: str) -> Leaf:
        if leaf.is_number and (leaf.path or leaf.is_list):
            return leaf
        shape = pinned(leaf.name, leaf.shape, (self.request.inputs or {})[name])
        dtype = leaf.dtype if leaf.is_number else self.request.dtypes.get(name, leaf.dtype)
        return replace(leaf, shape=shape, dtype=dtype)

    def port_options(self) -> dict[str, dict[str, Any]]:
        owners = [a for a, tree in zip(self.schema, self.arguments) for _ in leaves_of(tree)]
        options = {}
        for leaf, owner in zip(self.leaves, owners, strict=True):
            own = {"optional": leaf.optional, "assumed": leaf.dtype is None}
            options[leaf.name] = own | (
                {"argument": leaf.argument, "path": leaf.path} if leaf.path else {}
            )
            if owner.has_default_value() and EACH not in leaf.path:
                default = owner.default_value
                for position in leaf.path:
                    default = None if default is None else default[position]
                default = (
                    to_numpy(default).tolist() if isinstance(default, torch.Tensor) else default
                )
                options[leaf.name] |= {"has_default": True, "default": default}
        return options

    def items(self, flow: Flow, objects: Objects, values: list[Value]) -> list[Any]:
        """Return the arguments as the interpreter holds them, from a value for each leaf."""
        rest = iter(values)
        return [
            objects.item(tree.value, argument.name, lasting=False)
            if isinstance(tree, Default)
            else _item(flow, tree, rest)
            for argument, tree in zip(self.schema, self.arguments)
        ]


def leaves_of(tree: Any) -> Iterator[Leaf]:
    if isinstance(tree, Leaf):
        yield tree
    for part in tree.parts if isinstance(tree, Group) else ():
        yield from leaves_of(part)


def _form(tree: Any) -> Any:
    if isinstance(tree, Leaf):
        return Number if tree.is_number else Tensor
    return tuple(map(_form, tree.parts))


def _item(flow: Flow, tree: Any, values: Iterator[Value]) -> Any:
    if isinstance(tree, Leaf):
        return _form(tree)(next(values))
    if tree.kind in ("tuple", "list"):
        parts = tuple(_item(flow, part, values) for part in tree.parts)
        return parts if tree.kind == "tuple" else GuessedList(parts, tree.name)
    b, (inner,) = flow.b, tree.parts
    arrays = [next(values) for _ in leaves_of(inner)]
    if tree.kind == "rows":
        return List(Rows(_form(inner), tuple(arrays)))

    def present() -> tuple[Any]:
        return (_item(flow, inner, (b("read", array, 0) for array in arrays)),)

    return flow.branch(b("greater", b("size", arrays[0]), 0), present, lambda: (None,))[0]
