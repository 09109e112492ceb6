"""A module means the same once it is captured: its hooks, its state and its paths for each size."""

import collections
import copy
import functools
import time
import types

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import tensorarray
from tensorarray import ModelError
from tensorarray.frontends.snapshot import Snapshot
from tests.support.compare import assert_native, assert_same
from tests.support.torchscript import flattened, script, to_numpy

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning"
)
cases = pytest.mark.parametrize
ROWS = [[(2, 4)]] * 5


class Module(nn.Module):
    """Calls `function(self, ...)`, in a way that TorchScript cannot compile."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args):
        return self.function(self, *args)


def assert_means_the_same(make, inputs=None, calls=ROWS, jit=False):
    """Each call is a list of shapes or tensors, in the order of `inputs`."""
    torch.manual_seed(0)
    module = make()
    torch.manual_seed(0)
    original, before = make(), Snapshot(module)
    tensors = [(x, x.detach().clone()) for x in before if isinstance(x, Tensor)]
    model = tensorarray.load(module, inputs or {"x": (2, 4)}, jit=jit)
    assert not before.changes()
    assert all(torch.equal(*pair) for pair in tensors)
    if jit:
        assert_native(model)
    for call in calls:
        given = [x if torch.is_tensor(x) else torch.randn(x) for x in call]
        with torch.no_grad():
            expected = flattened(original(*copy.deepcopy(given)))
        for pair in zip(flattened(model(*to_numpy(given))), expected, strict=True):
            assert_same(*pair)
    return model


class Encoder(nn.Module):
    def forward(self, ids, mask: Tensor | None = None, kinds: Tensor | None = None):
        ids = ids if kinds is None else ids - kinds
        return ids if mask is None else ids * mask


class UnscriptedEncoder(Encoder):
    def forward(self, ids, mask=None, kinds=None, **_):
        return super().forward(ids, mask, kinds)


@cases("make", [Encoder, UnscriptedEncoder, lambda: script(Encoder())])
@cases("names", ["ids kinds", "kinds ids", "kinds mask ids", "tokens kinds", "kinds tokens other"])
def test_a_name_means_its_parameter(make, names):
    given = {name: torch.randn(3) for name in names.split()}
    model = tensorarray.load(make(), dict.fromkeys(given, (3,)), jit=False)
    meant = {{"tokens": "ids", "other": "mask"}.get(name, name): x for name, x in given.items()}
    assert model.inputs == tuple(given)
    assert_same(model(*to_numpy(list(given.values()))), Encoder()(**meant).numpy())


class Paired(nn.Module):
    def forward(self, x, h: tuple[Tensor, Tensor]):
        return x - h[0] * 2 + h[1] * 3


@cases(
    ("names", "total"),
    [("x h c", 281), ("h.1 x h.0", -187), ("h.0 h.1 first", 128), ("a b c", 281)],
)
def test_the_parts_of_a_tuple_are_named(names, total):
    model = tensorarray.load(Paired(), dict.fromkeys(names.split(), ()), jit=False)
    assert model.run(dict(zip(names.split(), (1, 10, 100))))["output_0"] == total


def test_a_program_keeps_its_own_names_among_new_ones():
    program = torch.export.export(Encoder(), tuple(torch.randn(3, 1)))
    model = tensorarray.load(program, ["kinds", "tokens", "other"], jit=False)
    assert model(kinds=[1], tokens=[5], other=[3]) == 12


def shifted(module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0] - 1


def scaled(module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output * inputs[0].sum()


def watching(module, inputs: tuple[Tensor], output: Tensor) -> None:
    pass


def hooked(*hooks):
    module = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 3))
    for part in (module, module[0]):
        part.register_forward_pre_hook(shifted)
        for hook in hooks:
            part.register_forward_hook(hook)
    return module


def hooked_after_scripting():
    module = script(nn.Linear(4, 3))
    nn.Module.register_forward_hook(module, scaled)
    return module


def negated(self, x):
    return -F.linear(x, self.weight)


def patched(replace):
    module = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    module[1].forward = replace(module)
    return module


def clamping(function):
    @functools.wraps(function)
    def wrapper(*args):
        result = function(*args)
        return result.clamp(max=0.5) if isinstance(result, Tensor) else result

    return wrapper


@clamping
def doubled(x):
    return x * 2


class Decorated(nn.Module):
    @torch.no_grad()
    @clamping
    def forward(self, x):
        return x + 1


class CallsDecorated(nn.Module):
    def forward(self, x):
        return doubled(x)


class OwnCall(nn.Tanh):
    def __call__(self, x):
        return super().__call__(x) + 1


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.count = 0

    def forward(self, x):
        self.count += 1
        return x * self.count


@cases(
    "make",
    [
        lambda: hooked(scaled, watching),
        lambda: script(hooked(scaled, watching)),
        lambda: hooked(lambda module, inputs, output: output + inputs[0].mean()),
        hooked_after_scripting,
        lambda: patched(lambda module: types.MethodType(negated, module[1])),
        lambda: patched(lambda module: module[0].forward),
        lambda: patched(lambda module: torch.tanh),
        Decorated,
        CallsDecorated,
        lambda: nn.Sequential(OwnCall()),
        lambda: nn.Sequential(*[Counter()] * 2),
    ],
)
def test_all_that_a_call_runs_is_kept(make):
    assert_means_the_same(make)


def test_global_hooks_run_once_for_each_module():
    hooks = nn.modules.module
    with (
        hooks.register_module_forward_hook(scaled),
        hooks.register_module_forward_pre_hook(shifted),
    ):
        assert_means_the_same(lambda: nn.Sequential(nn.Linear(4, 3)))


def timed(function):
    @functools.wraps(function)
    def wrapper(*args, **named):
        start = time.monotonic()
        result = function(*args, **named)
        assert time.monotonic() >= start
        return result

    return wrapper


class Numbers(nn.Module):
    """Only scripting can keep its loop."""

    def __init__(self):
        super().__init__()
        self.scale, self.shift, self.bits = 0.25, 0.0, 3

    @timed
    @torch.inference_mode()
    def forward(self, x):
        while x.abs().max() < 99 or self.shift:
            x = x * 2
        whole = x.long() % (2**self.bits - 1) + round(self.scale * 7)
        return x * (self.scale or 1.0) + (self.shift or 2.0) + (self.scale and 3.0), whole


def test_a_scripted_module_keeps_pythons_numbers_and_idle_decorators():
    assert_means_the_same(Numbers)


def streaming(self, x):
    y, self.h = self.rnn(x, self.h)
    return y


@cases("jit", [False, True])
@cases(
    "parts",
    [
        lambda: {"rnn": nn.GRU(3, 4), "h": nn.Buffer(torch.randn(1, 2, 4))},
        lambda: {"rnn": nn.LSTM(3, 4), "h": (torch.randn(1, 2, 4), torch.randn(1, 2, 4))},
        lambda: {"rnn": nn.LSTM(3, 4), "h": None},
    ],
)
def test_a_reassigned_attribute_is_state(parts, jit):
    def make():
        return nn.Sequential(Module(streaming, **parts()), nn.Tanh())

    calls = [[(steps, 2, 3)] for steps in (2, 1, 5)]
    model = assert_means_the_same(make, {"x": (None, 2, 3)}, calls, jit)
    model.reset()
    first = model(x := np.ones((2, 2, 3)))
    assert not np.array_equal(model(x), first)
    model.reset()
    assert_same(model(x), first)


def delayed(self, x):
    y, self.a, self.b = self.a, self.b, x
    return y


def in_a_dict(self, x):
    y, self.cache["last"] = x + self.cache.get("last", 0), x * 2
    return y


def in_an_object(self, x):
    self.inner.steps += 1
    self.inner.rate *= 0.5
    return x * self.inner.steps + self.inner.rate


def in_a_window(self, x):
    self.recent.append(x)
    return sum(self.recent) / len(self.recent)


def growing(self, x):
    self.keys = x if self.keys is None else torch.cat([self.keys, x])
    return x @ self.keys.T


def at_a_position(self, x):
    self.start += 2
    return x + self.table[self.start - 2 : self.start]


def toggling(self, x):
    self.is_odd = not self.is_odd
    return x if self.is_odd else -x


def adding(self, x):
    self.total += x
    self.calls.add_(1)
    return self.total / self.calls


def on_first_use(self, x):
    if not hasattr(self, "table"):
        self.table, self.settings = torch.arange(4.0), types.SimpleNamespace(scale=3)
    return x * self.table * self.settings.scale


@cases(
    ("function", "parts"),
    [
        (delayed, {"a": nn.Buffer(torch.ones(2, 4)), "b": torch.zeros(2, 4)}),
        (in_a_dict, {"cache": {}}),
        (in_an_object, {"inner": types.SimpleNamespace(steps=0, rate=1.0)}),
        (in_a_window, {"recent": collections.deque(maxlen=2)}),
        (growing, {"keys": None}),
        (growing, {"keys": torch.zeros(0, 4)}),
        (at_a_position, {"start": 0, "table": torch.arange(40.0).view(10, 4)}),
        (toggling, {"is_odd": False}),
        (adding, {"total": torch.zeros(2, 4), "calls": torch.zeros(())}),
        (on_first_use, {}),
    ],
)
def test_state_is_kept_wherever_it_lies(function, parts):
    assert_means_the_same(lambda: Module(function, **copy.deepcopy(parts)))


@cases(("function", "parts"), [(growing, {"keys": None}), (in_a_dict, {"cache": {}})])
def test_state_takes_the_sizes_of_the_inputs(function, parts):
    calls = [[(rows, 4)] for rows in (1, 3, 3, 1)]
    assert_means_the_same(lambda: Module(function, **copy.deepcopy(parts)), {"x": (None, 4)}, calls)


def test_what_a_call_only_writes_is_no_state():
    def noting(self, x):
        self.last, self.noise = x.exp(), torch.distributions.Normal(x, 1, validate_args=False)
        return self.layer(x) + self.noise.mean

    def make():
        return Module(noting, layer=nn.utils.weight_norm(nn.Linear(4, 4)))

    assert not assert_means_the_same(make).state


def logging(self, x):
    self.log.append(x)
    return x * len(self.log)


def warming_up(self, x):
    self.steps += 1
    return x if self.steps > 100 else -x


def in_numpy(self, x):
    self.counts[0] += 1
    return x * float(self.counts[0])


def in_a_new_object(self, x):
    y, self.held = x if self.held is None else self.held.x, types.SimpleNamespace(x=x)
    return y


@cases(
    ("function", "name", "start"),
    [
        (logging, "log", []),
        (warming_up, "steps", 0),
        (in_numpy, "counts", np.zeros(1)),
        (in_a_new_object, "held", None),
    ],
)
def test_state_in_lists_counters_and_objects(function, name, start):
    calls = [[(2, 4)]] * 103
    assert_means_the_same(lambda: Module(function, **{name: copy.deepcopy(start)}), calls=calls)


class Fills(nn.Module):
    def forward(self, x, cache):
        cache[0] += x[0]
        return cache * 2


@cases("form", ["plain", "exported", "functional"])
def test_an_input_cannot_hold_state(form):
    source = Fills() if form == "plain" else torch.export.export(Fills(), tuple(torch.ones(2, 3)))
    with pytest.raises(ModelError, match="changes its input 'cache' in place"):
        source = source.run_decompositions() if form == "functional" else source
        tensorarray.load(source, {"x": (3,), "cache": (3,)})


def test_a_first_layer_may_work_in_place():
    assert_means_the_same(lambda: nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 2)))


@cases(
    "function",
    [
        lambda _, x: x * x.squeeze().dim(),
        lambda _, x: x * x.squeeze(-1).dim(),
        lambda _, x: x + int(x.shape[0] > 1) + 2 * int(x.shape[1] == 1),
        lambda _, x: x + float(bool(x.shape[0] > 1)) if x.shape[1] - 1 else x,
    ],
)
def test_a_size_of_one_takes_its_own_path(function):
    calls = [[shape] for shape in ((3, 2), (1, 2), (2, 1), (1, 1))]
    assert_means_the_same(lambda: Module(function), {"x": (None, None)}, calls)


@cases(
    "function",
    [lambda _, a, b: torch.where(a > 0, a, b).sum(0), lambda _, a, b: (a * b) / (a + b).size(0)],
)
def test_a_free_dim_of_one_broadcasts(function):
    calls = [[(m, 4), (n, 4)] for m, n in ((3, 3), (3, 1), (1, 2), (1, 1))]
    assert_means_the_same(lambda: Module(function), {"a": (None, 4), "b": (None, 4)}, calls)


def test_an_embedding_limits_the_norms_in_its_table():
    def tied(self, ids):
        return self.table(ids) @ self.table.weight.T

    calls = [[torch.tensor(ids)] for ids in ([1, 1, 4], [0, 4, 2])]
    for make in (lambda: table(), lambda: Module(tied, table=table())):
        assert_means_the_same(make, {"ids": "int64[3]"}, calls)


def table():
    return nn.Embedding(6, 4, max_norm=1.5)


class Reformats(nn.Module):
    def __init__(self, reads_both):
        super().__init__()
        self.reads_both = reads_both

    def forward(self, x):
        x = x * 2
        y = x.to(memory_format=torch.channels_last).add_(1)
        return x + y if self.reads_both else y


@cases("reads_both", [False, True])
def test_another_memory_format_is_a_copy(reads_both):
    assert_means_the_same(lambda: Reformats(reads_both), {"x": (1, 2, 2, 2)}, [[(1, 2, 2, 2)]])


class Resizes(nn.Module):
    def __init__(self, factor, permutes):
        super().__init__()
        self.factor, self.permutes = factor, permutes

    def forward(self, x):
        return F.interpolate(
            x.permute(0, 3, 1, 2) if self.permutes else x, scale_factor=self.factor
        )


@cases("factor", [1.1, 2.1])
@cases("shape", [(1, 5, 130, 4), (1, 5, 130, 3), (1, 4, 5, 130)])
def test_nearest_upsampling_follows_the_memory_format(factor, shape):
    assert_means_the_same(lambda: Resizes(factor, shape[-1] < 9), {"x": shape}, [[shape]])


def test_a_parameter_that_is_left_out_does_not_call_for_torchscript(monkeypatch):
    class Masked(torch.nn.Module):
        def forward(self, x, mask=None):
            return x * 2 if mask is None else x * mask

    monkeypatch.setattr(torch.jit, "script", lambda _: pytest.fail("it was scripted"))
    assert tensorarray.load(Masked(), {"x": (None,)}, jit=False)([3.0])[0] == 6
