"""Reads a transformers model's `generate`: its forward pass as a stream, inside a search."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ....base.dtypes import INT64
from ....base.errors import ModelError
from ....base.shape import Dims
from ....deploy.ports import unknown_name
from ....generation.calls import COUNT, MASK, TEXT, Plan, generate
from ....generation.settings import Settings, read_settings
from ....generation.transcribing import Transcription, read_transcription
from ....graph.ir import Graph
from ....graph.types import TensorType
from ....transforms import simplify
from ....transforms.streaming import Unstreamable, stream_graph
from ....transforms.streaming.tables import with_fixed_tables
from ...imperative.values import Tensor
from ...original import Capture, Named, Original, Timing
from ...python.calls import invoke
from ...python.decoding import Stepper
from ...python.function import output_of
from ...python.numpy import Array
from ...python.reading import Subject, read
from ...request import Leaf, Request, pinned
from .. import eager, oracle
from ..dtypes import to_numpy, to_torch, usual_dtype
from .plain import decode

_OUTPUT = "sequences"
_CHECKED_TOKENS = 3  # The prompt's, a first step's, and one that reads what a step has cached.


def is_asked_for(module: Any, request: Request) -> bool:
    """Any other module's `generate` is a method like the rest."""
    kinds = {kind.__name__ for kind in type(module).__mro__}
    return request.signature == "generate" and "GenerationMixin" in kinds


def capture(module: Any, request: Request) -> Capture:
    """A network in 16 bits is read, and compared, as it runs in float32 from the same weights.

    In 16 bits the best scores often tie, so that the order of a sum would choose the token.
    """
    with _in_float32(module) as half_dtypes:
        graph, settings = _read(module, request)
    graph = replace(graph, half_dtypes=graph.half_dtypes | half_dtypes)
    return Capture(
        graph, partial(_original, module), is_live=not settings.do_sample, is_search=True
    )


@contextmanager
def _in_float32(module: Any) -> Iterator[frozenset[str]]:
    """Widen the module's 16-bit tensors for a while, and yield the names of their dtypes."""
    tensors = (*module.parameters(), *module.buffers())
    halves = [(x, x.data) for x in tensors if x.dtype in (torch.float16, torch.bfloat16)]
    try:
        for tensor, data in halves:
            with torch.inference_mode(data.is_inference()):
                tensor.data = data.float()
        yield frozenset(str(data.dtype).removeprefix("torch.") for _, data in halves)
    finally:
        for tensor, data in halves:
            tensor.data = data


def _read(module: Any, request: Request) -> tuple[Graph, Settings]:
    if request.stream:
        raise ModelError('signature="generate" makes its own stream; leave out stream= (--stream)')
    for name in set(request.outputs or ()) - {_OUTPUT}:
        raise unknown_name("output", name, [_OUTPUT])
    settings, transcription = _settings(module)
    inputs = _inputs(module, request, is_transcription=transcription is not None)
    plan = _plan(module, settings, transcription, MASK in inputs)
    step = _step(module, plan, inputs, request)

    def run(given: dict[str, Tensor]) -> dict[str, Any]:
        arrays = {name: Array(x) for name, x in given.items()}
        count = arrays.pop(COUNT).item()
        return {
            _OUTPUT: output_of(invoke(generate, partial(Stepper.of, step), plan, arrays, count))
        }

    subject = Subject(f"{type(module).__name__}.generate", generate, inputs, run, Array)
    graph = read(subject, fold=request.fold, replaceable=request.replaceable)
    options = {COUNT: {"example_number": _CHECKED_TOKENS}, MASK: {"example_number": 1}}
    options = {name: x for name, x in options.items() if name in inputs}
    graph = replace(graph, name="generate", port_options=options, half_dtypes=step.half_dtypes)
    return graph, settings


def _original(module: Any, timing: Timing | None) -> Original:
    def run(given: Named) -> Named:
        with nullcontext() if timing else _in_float32(module):
            return _generated(module, given)

    return oracle.of_call(run, [], set(), timing)


def _generated(module: Any, given: Named) -> Named:
    tensors = {name: to_torch(x) for name, x in given.items() if name != COUNT}
    inputs = {
        name: x.to(module.dtype) if x.is_floating_point() else x for name, x in tensors.items()
    }
    inputs[COUNT] = int(given[COUNT])
    logging = sys.modules["transformers"].logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # Its advice is about inputs that the user never gave.
    try:
        return {_OUTPUT: to_numpy(module.generate(**inputs))}
    finally:
        logging.set_verbosity(verbosity)


def _settings(module: Any) -> tuple[Settings, Transcription | None]:
    owner = next(kind for kind in type(module).__mro__ if "generate" in vars(kind))
    config = dict(vars(module.generation_config))
    if owner.__name__ == "WhisperGenerationMixin":
        if config.get("forced_decoder_ids") is None:
            config["forced_decoder_ids"] = getattr(module.config, "forced_decoder_ids", None)
        codes = sys.modules[owner.__module__].TO_LANGUAGE_CODE
        return read_transcription(config, codes, module.config.max_target_positions)
    if owner.__name__ != "GenerationMixin" or "generate" in vars(module):
        raise ModelError(
            f"{type(module).__name__} has a `generate` of its own, whose rules are not known. "
            "Convert its parts, and write the search with `tensorarray.compile`."
        )
    # `generate` reads no entry that a model's authors have added.
    standard = vars(type(module.generation_config)())
    return read_settings({name: x for name, x in config.items() if name in standard}), None


def _inputs(module: Any, request: Request, *, is_transcription: bool) -> dict[str, TensorType]:
    main, config = module.main_input_name, module.config
    asked = request.inputs or {}
    for name in asked.keys() - {main, MASK, COUNT}:
        raise unknown_name("input", name, [main, MASK, COUNT])
    if main != TEXT and not config.is_encoder_decoder:
        raise ModelError(f"a model with no encoder must take {TEXT!r}, but this takes {main!r}")
    usual: Dims | None = (None, None) if main in (TEXT, "input_values") else None
    if is_transcription:
        usual = (None, config.num_mel_bins, 2 * config.max_source_positions)
    elif features := getattr(config, "input_feat_per_channel", None):
        usual = (None, None, features * config.input_channels)
    if (shape := pinned(main, usual, asked.get(main))) is None:
        raise ModelError(f"give the input's shape, as in inputs={{{main!r}: (None, 3, 224, 224)}}")
    floats = usual_dtype(module.parameters())
    types = {main: TensorType(INT64 if main == TEXT else floats, shape)}
    if MASK in asked:
        like = shape if main == TEXT else (shape[0], None)
        types[MASK] = TensorType(INT64, pinned(MASK, like, asked[MASK]))
    types[COUNT] = TensorType(INT64, pinned(COUNT, (), asked.get(COUNT)))
    for name, dtype in request.dtypes.items():
        if not np.can_cast(dtype, types[name].dtype, "same_kind"):
            raise ModelError(f"input {name!r} must be {types[name].dtype}, but it is {dtype}")
        types[name] = TensorType(dtype, types[name].shape)
    return types


def _plan(
    module: Any, settings: Settings, transcription: Transcription | None, has_mask: bool
) -> Plan:
    config, takes = module.config, inspect.signature(module.forward).parameters
    has_encoder = bool(config.is_encoder_decoder)
    if has_encoder and not settings.decoder_start_token_id + settings.bos_token_id:
        raise ModelError("generation_config needs a decoder_start_token_id or a bos_token_id")

    def limit(own: Any, *names: str) -> int | None:
        found = (getattr(own, name, None) for name in (*names, "max_position_embeddings"))
        return next((x for x in found if isinstance(x, int) and x > 0), None)

    return Plan(
        settings,
        transcription,
        has_encoder,
        is_masked=has_mask or (not has_encoder and MASK in takes and settings.masks_padding),
        longest=limit(config.get_text_config(decoder=True), "max_target_positions"),
        longest_source=limit(getattr(config, "encoder", config), "max_encoder_position_embeddings"),
    )


def _step(module: Any, plan: Plan, inputs: dict[str, TensorType], request: Request) -> Graph:
    """Return the stream of the forward pass. The inputs that arrive in pieces come last."""
    (main, first), *_ = inputs.items()
    is_widened = plan.settings.num_beams * plan.settings.num_return_sequences > 1
    rows = None if is_widened else (first.shape or ())[0]
    types = {}
    if plan.has_encoder:
        dtype = INT64 if main == TEXT else usual_dtype(module.parameters())
        types = {name: (dtype if name == main else INT64, x.shape) for name, x in inputs.items()}
        del types[COUNT]
    pieces = [TEXT, MASK, "position_ids"] if plan.is_masked else [TEXT]
    axes = dict.fromkeys(["decoder_input_ids"] if plan.has_encoder else pieces, 1)
    types |= dict.fromkeys(axes, (INT64, (rows, None)))
    leaves = {
        name: Leaf(name, name, (), (rows, *(shape or ())[1:]), dtype, {})
        for name, (dtype, shape) in types.items()
    }
    own = Request(fold=request.fold, arguments=leaves, stream=axes, replaceable=request.replaceable)
    takes = tuple(inspect.signature(module.forward).parameters)
    forward: Callable[..., Any] = partial(decode, module, takes)
    whole = simplify(eager.capture(module, own, through=forward).graph, fold=request.fold)
    if missing := whole.unsupported(reasons=True):
        raise ModelError(f"the model needs ops that are not supported: {', '.join(missing)}")
    try:
        step = stream_graph(
            with_fixed_tables(whole, fold=request.fold), axes, fold=request.fold, is_decoding=True
        )
    except Unstreamable as error:
        reason = str(error).partition("\n")[0]
        raise ModelError(f"cannot generate a token at a time: {reason}") from None
    if step.stream and step.stream.delay:
        raise ModelError("cannot generate a token at a time: the model looks at later tokens")
    return step
