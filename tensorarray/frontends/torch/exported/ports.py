"""Names a program's inputs and outputs, which it holds as flattened trees."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ....base.errors import ModelError
from ....base.shape import Dims
from ....deploy.ports import unknown_name
from ...binding import by_name
from ...request import Request, pinned
from ..dtypes import code_of, dtype_of
from ..stand_ins import NUMBERS
from .fx import type_of


@dataclass(frozen=True)
class Input:
    name: str
    position: int  # Among the program's flat arguments, some of which may be constants.
    example: Any
    dtype: np.dtype
    shape: Dims
    sources: tuple[str, ...]  # The ways in which guards may spell it.

    @property
    def options(self) -> dict[str, Any]:
        """The fields of its port. A tuple may be passed whole."""
        argument, *path = self.name.split(".")
        is_part = path and all(step.isdecimal() for step in path)
        options = {"argument": argument, "path": tuple(map(int, path))} if is_part else {}
        if isinstance(self.example, torch.Tensor):
            # Guards may rule out other sizes than those that it was exported at.
            sizes = zip(self.shape, self.example.shape)
            hints = (own if own is not None else _hint(size) for own, size in sizes)
            return options | {"example_shape": tuple(hints)}
        return options | {"example_number": _hint(self.example)}


def _hint(size: Any) -> int | None:
    return size.node.hint if isinstance(size, torch.SymInt) else None


def _paths(spec: Any) -> list[tuple[Any, ...]]:
    tree = pytree.tree_unflatten([0] * spec.num_leaves, spec)
    return [path for path, _ in pytree.tree_leaves_with_path(tree)]


def _step(key: Any) -> str:
    return str(next(getattr(key, field) for field in ("idx", "key", "name") if hasattr(key, field)))


def user_arguments(program: Any) -> list[Any]:
    """Return what FX recorded of each flat argument. One that export fixed is a plain value."""
    pairs = zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"))
    return [
        getattr(spec.arg, "value", node.meta.get("val"))
        for spec, node in pairs
        if spec.kind.name == "USER_INPUT"
    ]


def inputs_of(program: Any, request: Request, *, by_position: bool) -> list[Input]:
    names = program.module_call_graph[0].signature.forward_arg_names or []
    found = []
    pairs = zip(_paths(program.call_spec.in_spec), user_arguments(program), strict=True)
    for position, ((side, first, *rest), x) in enumerate(pairs):
        if isinstance(x, torch.Tensor):
            shape = tuple(dim if isinstance(dim, int) else _fixed(dim) for dim in x.shape)
            dtype = dtype_of(code_of(x.dtype))
        elif isinstance(x, torch.SymInt | torch.SymFloat | torch.SymBool):
            shape, dtype = (), NUMBERS[type_of(x).kind()]
        else:
            continue
        name = _step(first)
        if side.idx == 0:
            name = names[first.idx] if first.idx < len(names) else f"args_{name}"
        starred = re.sub(r"^L\['(\w+)_(\d+)'\]", r"L['\1'][\2]", f"L[{name!r}]")
        roots = (starred, f"L['kwargs'][{name!r}]", f"L[{name!r}]")
        sources = (f"L['flat_args'][{position}]", *(r + pytree.keystr(tuple(rest)) for r in roots))
        name = ".".join([name, *map(_step, rest)])
        found.append(Input(name, position, x, dtype, shape, sources))
    return _as_asked(found, request, by_position)


def _fixed(size: Any) -> int | None:
    return int(size.node.expr) if size.node.expr.is_number else None


def _as_asked(inputs: list[Input], request: Request, by_position: bool) -> list[Input]:
    """The user pins some inputs by their own names, or names them all."""
    asked, own = request.inputs or {}, [x.name for x in inputs]
    if by_position or not asked.keys() <= set(own):
        if len(asked) != len(own):
            error = unknown_name("input", next(name for name in asked if name not in own), own)
            raise ModelError(f"{error} To rename them, give {len(own)} names, not {len(asked)}.")
        bound = dict(zip(asked, own)) if by_position else by_name(asked, own)
        inputs = [replace(inputs[own.index(bound[name])], name=name) for name in asked]
    for x in inputs:
        if request.dtypes.get(x.name, x.dtype) != x.dtype:
            raise ModelError(
                f"input {x.name!r} was exported as {x.dtype}, not {request.dtypes[x.name]}"
            )
    return [replace(x, shape=pinned(x.name, x.shape, asked.get(x.name)) or ()) for x in inputs]


def output_keys(program: Any) -> list[str]:
    """Return a name for each flat result that lies in a dict, and "" for the others."""
    keys = []
    for path in _paths(program.call_spec.out_spec):
        while path and not isinstance(path[0], pytree.MappingKey):
            path = path[1:]
        keys.append(".".join(map(_step, path)))
    return keys
