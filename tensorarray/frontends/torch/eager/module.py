"""Runs a module's method on stand-ins, with PyTorch's own functions translated."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, SimpleNamespace
from typing import Any

import torch
import torch.utils.checkpoint
from torch.utils import _pytree as pytree

from ....base.errors import ModelError
from ....deploy.ports import unknown_name
from ....graph.types import TensorType
from ...binding import Binding
from ...imperative.values import NotConstant, Tensor
from ...original import Capture, Mismatch, Named
from ...python.calls import invoke, reaches_weights
from ...python.function import NUMBERS, output_of
from ...python.reading import Subject, read
from ...python.sequences import is_open
from ...python.stand_ins import (
    Partial,
    Run,
    Scalar,
    holds_stand_ins,
    index_of,
    narrowed,
    present,
    value_of,
)
from ...python.trace import current
from ...request import Request
from ...unsupported import Unsupported
from .. import oracle, outputs
from ..dtypes import to_numpy, to_torch, usual_dtype
from ..weights import Weights, of_module
from .schemas import overloads
from .tensor import TorchTensor, apply, from_data, size_of

# The parts of PyTorch whose Python code is run on stand-ins. The rest needs real tensors.
_READABLE = (
    *("torch.nn.", "torch.functional", "torch.distributions.", "torch._tensor", "torch.amp."),
    *("torch._jit_internal", "torch.utils._contextlib", "torch.utils._pytree", "torch.signal."),
)


def _as_tensor(data: Any, dtype: Any = None, *_: Any, **__: Any) -> Any:
    data = current().adopt(data)
    return data.to(dtype) if isinstance(data, TorchTensor) else from_data(data, dtype)


def _check(condition: Any, message: Any = None) -> None:
    t, text = current(), message if isinstance(message, str) else "a check fails"
    t.flow.require(t.cast(value_of(condition), NUMBERS["bool"]), f"{text} (at {t.line})")


def _of_tensor(name: str, x: Any, *args: Any, **kwargs: Any) -> Any:
    return invoke(getattr(present(current().adopt(x)), name), *args, **kwargs)


def _is_tensor(item: Any) -> Any:
    return invoke(isinstance, item, torch.Tensor)


def _custom(kind: Any, *args: Any, **kwargs: Any) -> Any:
    """Run the forward pass of a `torch.autograd.Function`."""
    if kind.setup_context is not torch.autograd.Function.setup_context:
        return invoke(kind.forward, *args, **kwargs)
    names = ("save_for_backward", "mark_dirty", "mark_non_differentiable", "set_materialize_grads")
    context = SimpleNamespace(needs_input_grad=(False,) * len(args))
    vars(context).update(dict.fromkeys(names, _nothing))
    return invoke(kind.forward, context, *args, **kwargs)


def _nothing(*_: Any, **__: Any) -> bool:
    return False


_SPECIAL: dict[int, Any] = {
    id(function): own
    for function, own in {
        **{torch.tensor: from_data, torch.as_tensor: _as_tensor, torch.asarray: _as_tensor},
        **{torch._is_all_true: partial(apply, "all"), torch._is_any_true: partial(apply, "any")},
        **{torch.Size: size_of, torch.is_tensor: _is_tensor},
        torch.overrides.is_tensor_like: _is_tensor,
        **dict.fromkeys((torch._check, torch._assert, torch._check_value), _check),
        torch.from_numpy: lambda x: TorchTensor(current().adopt(x).item_),
        torch.utils.checkpoint.checkpoint: lambda f, *args, use_reentrant=None, **kwargs: invoke(
            f, *args, **kwargs
        ),
        torch._C._has_torch_function: _nothing,
        torch._C._has_torch_function_unary: _nothing,
        torch._C._has_torch_function_variadic: _nothing,
        **{
            getattr(torch, x): partial(_of_tensor, x)
            for x in ("numel", "is_floating_point", "is_complex")
        },
    }.items()
}


class Torch:
    def __init__(self, weights: Weights, *, is_exported: bool) -> None:
        """Code that hears that it `is_exported` leaves out shortcuts that look at all the data."""
        self._weights, self._is_exported = weights, is_exported
        self._storages: dict[int, Tensor] = {}

    def owns(self, item: Any) -> bool:
        return issubclass(type(item), torch.Tensor)

    def adopt(self, item: Any) -> TorchTensor:
        t = current()
        if type(item) not in (torch.Tensor, torch.nn.Parameter):
            raise Unsupported(f"a weight is a {type(item).__name__}, which may compute in any way")
        name = t.lasting.get(id(item))
        value = self._weights.value(t.b, item) or t.b.constant(to_numpy(item), name=name or "")
        place = Tensor(value, name or "", name is not None)
        if item.numel():
            t.flow.link(place, self._storages.setdefault(item.untyped_storage().data_ptr(), place))
        adopted = TorchTensor(place)
        adopted.source = item
        return adopted

    def translation(self, function: Any) -> Callable[..., Any] | None:
        kind, name = type(function), getattr(function, "__name__", "")
        if own := _SPECIAL.get(id(function)):
            return own
        if function is torch.compiler.is_compiling or function is torch.compiler.is_exporting:
            return lambda: self._is_exported
        if function is torch.manual_seed:  # PyTorch replaces it as its compiler is imported.
            return lambda seed: current()("seed", value_of(index_of(seed)))
        if kind is MethodDescriptorType and function.__objclass__ is torch._C.TensorBase:
            return partial(_of_tensor, name)
        if kind is torch._ops.OpOverloadPacket or kind is torch._ops.OpOverload:
            space, _, op = str(function).partition(".")
            name = op.partition(".")[0]
            if space == "aten":
                return partial(apply, name)
            function = torch._library.custom_ops.OPDEFS.get(f"{space}::{name}")
        if isinstance(function, torch.library.CustomOpDef):
            return partial(invoke, function._init_fn)
        if isinstance(owner := getattr(function, "__self__", None), type):
            if name == "apply" and issubclass(owner, torch.autograd.Function):
                return partial(_custom, owner)
        if issubclass(
            kind, torch.jit.ScriptFunction | torch.ScriptMethod | torch._ops.HigherOrderOperator
        ):
            raise Unsupported("it calls TorchScript, or one of torch.export's control ops")
        module = str(getattr(function, "__module__", ""))
        if kind is BuiltinFunctionType and module.startswith("torch") and overloads(name):
            has_tensors = any("Tensor" in str(x) for x in overloads(name))
            return partial(apply, name) if has_tensors else None
        if kind is FunctionType and (module := function.__globals__.get("__name__") or ""):
            if module.partition(".")[0] == "torch" and not module.startswith(_READABLE):
                return partial(_natively, function)
        return None


def _natively(function: Any, *args: Any, **kwargs: Any) -> Any:
    if function.__globals__["__name__"].startswith("torch._dynamo"):  # Hints for its compiler.
        if "mark_" in function.__name__:
            return None
        if hasattr(function, "__wrapped__"):
            return invoke(function.__wrapped__, *args, **kwargs)
    given = [*args, *kwargs.values()]
    if holds_stand_ins(given) or reaches_weights(given):
        raise Unsupported("", f"{function.__module__}.{function.__name__}")
    return function(*args, **kwargs)


Path = tuple[Any, ...]


def _leaves(
    item: Any, is_leaf: Callable[[Any, Path], bool], path: Path = ()
) -> Iterator[tuple[Path, Any]]:
    """Yield each tensor and number of a result. Any other object, as a cache, gives its tensors."""
    item = present(item)
    if is_leaf(item, path) or isinstance(item, Scalar | int | float):
        yield path, item
        return
    if isinstance(item, tuple | list):
        parts: Any = enumerate(item)
    elif isinstance(item, Mapping):
        parts = ((str(key), part) for key, part in item.items())
    elif is_dataclass(item):
        parts = ((x.name, getattr(item, x.name)) for x in fields(item))
    else:
        held = {} if callable(item) else getattr(item, "__dict__", {})
        found = _leaves(held, is_leaf, path) if held else ()
        yield from (pair for pair in found if is_leaf(*pair[::-1]))
        return
    for key, part in parts:
        yield from _leaves(part, is_leaf, (*path, key))


def _key(path: Path) -> str:
    """Only what lies in a dict or an object has a name."""
    return ".".join(map(str, itertools.dropwhile(lambda step: isinstance(step, int), path)))


def _is_plain(item: Any) -> bool:
    """Whether a result holds no list and nothing that may be None."""
    if isinstance(item, tuple | Mapping):
        return all(map(_is_plain, item.values() if isinstance(item, Mapping) else item))
    return not isinstance(narrowed(item), list | Partial | Run)


def capture(
    module: Any,
    request: Request,
    *,
    only_plain: bool = False,
    through: Callable[..., Any] | None = None,
) -> Capture:
    """With `only_plain` it leaves out a method whose interface TorchScript would make otherwise.

    The model must then also take each input that the comparison finds the module to take.
    `through` is a function that calls the module, to be read in place of the method.
    """
    method = request.signature or "forward"
    if not callable(getattr(module, method, None)):
        raise unknown_name("method", method, ["forward"])
    binding = Binding(through or getattr(module, method), request.arguments)
    if only_plain and not binding.is_plain:
        raise ModelError("it has inputs that are not declared as tensors or numbers")
    function = through or (module if method == "forward" else getattr(module, method))
    usual = usual_dtype([*module.parameters(), *module.buffers()])
    numbers = {x.name for x in binding.leaves if binding.annotation(x) in NUMBERS and not x.shape}
    if any(x.shape is None and x.name not in numbers for x in binding.leaves):
        raise ModelError(
            "it needs each input's shape, as in inputs={'x': (None, 8), 'ids': 'int64[?, ?]'}"
        )
    inputs = {
        x.name: TensorType(x.dtype or NUMBERS.get(binding.annotation(x), usual), x.shape or ())
        for x in binding.leaves
    }
    weights = Weights(of_module(module) if request.replaceable else ())
    names: list[str] = []
    lists: set[Path] = set()  # The results that are one array each.
    kinds: set[str] = set()

    def run(given: dict[str, Tensor]) -> dict[str, Any]:
        t = current()
        weights.declare(t.b)
        items = {
            k: TorchTensor(x).item() if k in numbers else TorchTensor(x) for k, x in given.items()
        }
        args, kwargs = binding.arguments(items)
        result = invoke(function, *args, **kwargs)
        if only_plain and not _is_plain(result):
            raise ModelError("it returns a list or an optional value")
        found = list(
            _leaves(result, lambda x, _: is_open(x) or isinstance(t.adopt(x), TorchTensor))
        )
        if t.has_rolled and not t.unrolls_all and any(is_open(x) for _, x in found):
            raise NotConstant("a list of known length is one output for each of its items")
        names[:] = outputs.output_names([_key(path) for path, _ in found])
        lists.clear()
        lists.update(path for path, x in found if is_open(x))
        kinds.update(t.called)
        return outputs.picked({name: output_of(x) for name, (_, x) in zip(names, found)}, request)

    subject = Subject(
        type(module).__name__,
        function,
        inputs,
        run,
        TorchTensor,
        lambda: [Torch(weights, is_exported=bool(request.stream))],
    )
    with oracle.left_as_it_was(module), torch.no_grad(), oracle.attention_in_full():
        graph = read(subject, fold=request.fold, replaceable=request.replaceable)
    graph.name, graph.port_options = method, binding.port_options()

    def call(given: Named) -> Named:
        items = {k: x.item() if k in numbers else to_torch(x) for k, x in given.items()}
        args, kwargs = binding.arguments(items)
        result = function(*args, **kwargs)
        found = [x for _, x in _leaves(result, lambda x, path: torch.is_tensor(x) or path in lists)]
        if len(found) != len(names):
            raise Mismatch(f"the source gives {len(found)} output(s), not {len(names)}")
        plain = pytree.tree_map_only(
            torch.Tensor, to_numpy, [list(x) if isinstance(x, tuple) else x for x in found]
        )
        return outputs.picked(dict(zip(names, plain)), request)

    return Capture(graph, partial(oracle.of_call, call, [module], kinds), True, only_plain)
