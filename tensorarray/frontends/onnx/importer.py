"""Chooses a model's inputs and outputs, and translates what lies between them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...base.errors import ModelError
from ...base.shape import without_symbols
from ...deploy.ports import unknown_name
from ...graph.builder import Builder
from ...graph.ir import Graph
from ...graph.types import ArrayType, TensorType, Type
from ...transforms.quantized import keep_integers
from ..request import Request, pinned
from ..unsupported import Unsupported
from .files import open_model, text
from .functions import check_calls, read_library, read_opsets
from .nodes import read_graph
from .optionals import nothing, optional_input, unwrap
from .protos import decode_type
from .scope import Scope
from .translator import Translator


def read(source: Any, request: Request) -> Graph:
    try:
        return Importer(source).translate(request)
    except RecursionError:
        raise ModelError("the model's graphs and calls nest deeper than Python's limit") from None


class Importer:
    def __init__(self, source: Any) -> None:
        self.model, self.path = open_model(source)
        self.opsets = read_opsets(self.model)
        self.graph = read_graph(self.model.graph, self.path)
        self.library = read_library(self.model, self.path)
        # An input that has an initializer is a weight, unless it is asked for by name.
        self.inputs = [name for name in self.graph.inputs if name not in self.graph.initializers]

    def translate(self, request: Request) -> Graph:
        if request.signature is not None:
            raise ModelError(f"an ONNX model has no signatures, but got {request.signature!r}")
        outputs = list(dict.fromkeys(request.outputs or self.graph.outputs))
        pins = request.inputs or dict.fromkeys(self.inputs)
        sides = (("input", pins, self.inputs), ("output", request.outputs, self.graph.outputs))
        for kind, names, own in sides:
            for name in names or ():
                if name not in self.graph.names:
                    raise unknown_name(kind, name, own, self.graph.names)
        check_calls(replace(self.graph, outputs=outputs), self.library)
        b = Builder(
            text(self.model.graph.name) or "model",
            fold=request.fold,
            replaceable=request.replaceable,
        )
        scope = Scope(self.graph, self.opsets)
        options = {}
        for name, shape in pins.items():
            type_ = self._input_type(name)
            type_ = replace(type_, shape=request.freed(name, pinned(name, type_.shape, shape)))
            if self.is_optional(name) and isinstance(type_, TensorType):
                scope.values[name] = optional_input(b, name, type_)
                options[name] = {"optional": True, "has_default": True}
            else:
                scope.values[name] = b.input(name, type_)
        nodes = self.graph.needed(outputs, pins)
        read = {*outputs, *(name for node in nodes for name in node.reads)}
        for name in self.inputs:
            if name in read and name not in pins:
                if not self.is_optional(name):
                    raise ModelError(
                        f"the outputs need the input {name!r}, but the inputs are {list(pins)}. "
                        "Add it to them."
                    )
                with b.at(name):
                    scope.values[name] = nothing(b, self._input_type(name))
        translator = Translator(b, self.library, list(pins), text(self.model.producer_name))
        try:
            results = translator.run(scope, nodes, outputs)
        except Unsupported as error:
            raise ModelError(f"an output has {error}, which is not supported") from None
        graph = b.finish({n: unwrap(b, x, f"the output {n!r}") for n, x in zip(outputs, results)})
        return replace(keep_integers(graph, fold=request.fold), port_options=options)

    def is_optional(self, name: str) -> bool:
        return name in self.graph.declared and self.graph.declared[name].HasField("optional_type")

    def _input_type(self, name: str) -> Type:
        try:
            if name in self.graph.inputs and name in self.graph.declared:
                return decode_type(self.graph.declared[name])
        except Unsupported as error:
            raise ModelError(f"input {name!r} has {error}, which is not supported") from None
        if name in self.inputs:
            raise ModelError(f"input {name!r} has no type; the model is damaged")
        return self._inner_type(name)

    def _inner_type(self, name: str) -> Type:
        with suppress(KeyError, Unsupported):
            if (declared := decode_type(self.graph.declared[name])).shape is not None:
                return declared
        (value,) = self.translate(Request(outputs=(name,))).body.results
        if isinstance(value.type, TensorType):
            return TensorType(value.dtype, without_symbols(value.shape))
        return ArrayType(value.dtype, without_symbols(value.shape), None)
