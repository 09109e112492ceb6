"""Turns PyTorch's own samples of each op into TorchScript functions, and compares the results."""

import contextlib
import copy
import math
from dataclasses import dataclass
from typing import Any

import hypothesis
import torch

import tensorarray
from tensorarray.frontends.torch import supported_ops
from tests.support.compare import assert_native, assert_same
from tests.support.torchscript import compiled, flattened, to_numpy


@contextlib.contextmanager
def _settings_kept():
    """PyTorch's test package changes these as it is imported, which would weaken other tests."""
    profile = hypothesis.settings.get_current_profile_name()
    calls = {kind: kind.__call__ for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod)}
    with torch.random.fork_rng(), torch.backends.__allow_nonbracketed_mutation():
        yield
    hypothesis.settings.load_profile(profile)
    for kind, call in calls.items():
        kind.__call__ = call


with _settings_kept():
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.opinfo.core import BinaryUfuncInfo, ReductionOpInfo, UnaryUfuncInfo

DTYPES = (torch.float32, torch.float16, torch.uint8, torch.int64, torch.bool)
# The body of the function that each form of case makes from a sample.
_BODIES = {
    "in place": "{in_place}\n    return x0",
    "input changed": "y = {call}\n    x0.fill_(3)\n    return y",
    "result changed": "y = {call}\n    y{first}.fill_(1)\n    return x0",
    "result reshaped": "y = {call}\n    y{first}.unsqueeze_(0)\n    return x0, y",
}
_FLOAT32_FORMS = (*_BODIES, "free dims", "empty batch")
_EXTREMES = (math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 300.0, -300.0, 1e-4)
_CLAIMED = {name.removeprefix("aten::") for name in supported_ops()}
# PyTorch writes these in Python, or as syntax, with ops that are claimed.
_COMPOSED = """T __getitem__ __rsub__ __rand__ __ror__ __rxor__ bool byte double float half int long
    interpolate upsample_bilinear upsample_nearest normalize softmin softsign tanhshrink dropout2d
    dropout3d local_response_norm multi_head_attention_forward"""
# Only the shapes and dtypes of these can be compared.
_RANDOM = """bernoulli multinomial rand_like randn randn_like randint uniform normal empty
    empty_like new_empty"""
# PyTorch rounds these ops' partial sums to float16, so its float32 result is the reference.
_ROUNDED_AT_EACH_STEP = (
    "conv_transpose",
    "adaptive_avg_pool3d",
    "interpolate.area",
    "functional.bilinear",
)


@dataclass
class Case:
    op: Any
    function: Any
    tensors: list[torch.Tensor]
    form: str
    text: str
    is_random: bool


def _aten_name(name):
    return name.removeprefix("nn.functional.").replace(".", "_")


def _is_claimed(op):
    names = {op.aten_name, *(_aten_name(x.name) for x in (op, *op.aliases))}
    return bool(names & {*_CLAIMED, *_COMPOSED.split()})


# The vectors of the first two may have either sign. The third's samples are of another function.
_APART = ("linalg.eigh", "linalg.svd", "linalg.pinv.singular")
OPS = {op.full_name: op for op in op_db if _is_claimed(op) and op.full_name not in _APART}


def _literal(item, tensors):
    """Write an argument as source text. Its tensors become the parameters x0, x1 and so on."""
    if isinstance(item, torch.Tensor):
        tensors.append(item)
        return f"x{len(tensors) - 1}"
    if isinstance(item, list | tuple):
        return f"[{', '.join(_literal(part, tensors) for part in item)}]"
    if isinstance(item, float) and not math.isfinite(item):
        return f"float('{item}')"
    return repr(str(item) if isinstance(item, torch.device) else item)


def _traced(op, sample, tensors):
    """For a sample that only Python can express."""

    def call(*given):
        rest = iter(given)
        arguments = (sample.input, sample.args, sample.kwargs)
        first, args, kwargs = torch.utils._pytree.tree_map_only(
            torch.Tensor, lambda _: next(rest), arguments
        )
        result = op.op(first, *args, **kwargs)
        return tuple(result) if isinstance(result, tuple | list) else result

    return torch.jit.trace(call, copy.deepcopy(tuple(tensors)), check_trace=False)


def _callee(name):
    if name.startswith("nn.functional."):
        return name.replace("nn.functional", "F")
    return f"torch.{name}" if "." in name else f"torch.ops.aten.{name}"


def _function(op, name, sample, form, tensors):
    """Return the function for a sample, or None, and its text. Add its inputs to `tensors`."""
    arguments = [_literal(x, tensors) for x in (sample.input, *sample.args)]
    if op.name in ("where", "einsum", "nn.functional.embedding"):  # Samples swap these two.
        arguments[:2] = arguments[1::-1]
    keywords = {key: x for key, x in sample.kwargs.items() if key != "requires_grad"}
    text = ", ".join([*arguments, *(f"{k}={_literal(x, tensors)}" for k, x in keywords.items())])
    body = _BODIES.get(form, "return {call}").format(
        call=f"{_callee(name)}({text})",
        in_place=f"torch.ops.aten.{_aten_name(op.name)}_({text})",
        first="[0]" if form in _BODIES and _gives_several(op, sample) else "",
    )
    parameters = ", ".join(f"x{i}" for i in range(len(tensors)))
    if op.name != "__getitem__":
        with contextlib.suppress(RuntimeError, torch.jit.frontend.FrontendError):
            return compiled(f"def case({parameters}):\n    {body}\n"), body
    if form == "value" and tensors:
        with contextlib.suppress(RuntimeError):
            return _traced(op, sample, tensors), body
    return None, body


def _gives_several(op, sample):
    args, kwargs = copy.deepcopy(((sample.input, *sample.args), sample.kwargs))
    return isinstance(op.op(*args, **kwargs), tuple | list)


def _with_extremes(x, generator):
    if not x.is_floating_point():
        return x
    picks = torch.randint(len(_EXTREMES), x.shape, generator=generator)
    return torch.tensor(_EXTREMES, dtype=x.dtype)[picks]


def _varied(tensors, form):
    first, *rest = tensors
    if form == "empty batch" and first.ndim:
        batched = (x.ndim == first.ndim and len(x) == len(first) for x in tensors)
        return [x[:0] if is_batched else x for x, is_batched in zip(tensors, batched)]
    if form == "extremes":
        generator = torch.Generator().manual_seed(first.numel())
        return [_with_extremes(x, generator) for x in tensors]
    if form in DTYPES:
        return [first, *(x.abs().to(form) if x.is_signed() else x.to(form) for x in rest)]
    return tensors


def _case(op, name, sample, form):
    """Return None if TorchScript cannot express the sample in this form."""
    tensors = []
    function, body = _function(op, name, sample, form, tensors)
    if function is None or (form != "value" and not tensors):
        return None
    tensors = [x.detach().clone(memory_format=torch.contiguous_format) for x in tensors]
    tensors = tensors and _varied(tensors, form)
    drops = "dropout" in op.name and sample.kwargs.get("training", True)
    drops = drops or (op.name.endswith("attention_forward") and sample.args[9])
    is_random = op.name in _RANDOM.split() or drops or sample.kwargs.get("dropout_p")
    types = ", ".join(f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" for x in tensors)
    return Case(op, function, tensors, form, f"{form}: {body!r} on {types}", bool(is_random))


def _forms(op, dtype):
    yield "value"
    if dtype == torch.float32:
        yield from _FLOAT32_FORMS
    if dtype.is_floating_point and isinstance(
        op, UnaryUfuncInfo | BinaryUfuncInfo | ReductionOpInfo
    ):
        if (
            op.name != "prod" or dtype != torch.float16
        ):  # Where that overflows depends on the order.
            yield "extremes"
    if isinstance(op, BinaryUfuncInfo):  # The second operand in each other dtype.
        yield from (other for other in DTYPES if other != dtype)


def cases(op, choose=list):
    """Yield the cases of an op. `choose` picks from a list of all their descriptions."""
    names = [op.name, *(x.name for x in op.aliases if _aten_name(x.name) in _CLAIMED)]
    found = []
    for dtype in filter(lambda dtype: op.supports_dtype(dtype, "cpu"), DTYPES):
        torch.manual_seed(0)
        # `op.sample_inputs` would walk the stack for each one, which takes most of the time.
        for position, sample in enumerate(op.sample_inputs_func(op, "cpu", dtype, False)):
            found += [(names[position % len(names)], sample, form) for form in _forms(op, dtype)]
    return filter(None, (_case(op, *description) for description in choose(found)))


def expected(case):
    """Return PyTorch's results, or None if it raises an error."""
    is_half = any(x.dtype == torch.float16 for x in case.tensors)
    widens = is_half and any(word in case.op.full_name for word in _ROUNDED_AT_EACH_STEP)
    tensors = [x.float() if widens else x.clone() for x in case.tensors]
    try:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            results = flattened(case.function(*tensors))
    except (RuntimeError, IndexError, ValueError, TypeError, torch.jit.Error):
        return None
    return [x.astype("float16") for x in results] if widens else results


def _pin(x, free):
    dims = ("?" if axis < free else str(size) for axis, size in enumerate(x.shape))
    return f"{x.dtype}[{', '.join(dims)}]"


def check(case, wanted):
    """Convert and run a case. Its results must be `wanted`."""
    given = to_numpy(case.tensors)
    free = {"free dims": math.inf, "empty batch": 1}.get(case.form, 0)
    pins = {f"given_{i}": _pin(x, free) for i, x in enumerate(given)}
    for jit in (False, True):
        model = tensorarray.load(case.function, inputs=pins or None, jit=jit)
        _compare(case, given, flattened(model(*given)), wanted)
    assert_native(model)


def _compare(case, given, results, wanted):
    for position, (result, want) in enumerate(zip(results, wanted, strict=True)):
        # Which of several equal values `topk` picks is left open by PyTorch.
        may_tie = case.op.name == "topk" and position == 1 and given[0].dtype != "float32"
        if case.is_random or may_tie:
            assert (result.dtype, result.shape) == (want.dtype, want.shape)
        elif "sort" in case.op.name and want.shape == (8000,) and "stable=True" not in case.text:
            # On the one long sample PyTorch's sort is not stable, so compare what positions pick.
            is_position = want.dtype == "int64" and position == len(wanted) - 1
            assert_same(*(given[0][x] if is_position else x for x in (result, want)))
        else:
            # These sum hundreds of products that mostly cancel, in an order of their own.
            is_long_sum = want.dtype == "float32" and "conv" in case.op.name
            assert_same(result, want, 1e-3 if is_long_sum else None)
