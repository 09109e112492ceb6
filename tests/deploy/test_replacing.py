"""Replaceable weights, against the source framework with the same weights loaded into it."""

import copy
import mmap
import pickle
import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from torch import nn

import tensorarray
from tensorarray import ModelError, frontends
from tensorarray.cli import main
from tensorarray.frontends.request import make_request
from tensorarray.frontends.torch import exported
from tensorarray.loops.statements import Nest, walk
from tensorarray.lowering import is_claimed, is_native, lower
from tensorarray.targets import supported_targets
from tensorarray.transforms import optimize
from tests.support.compare import assert_same
from tests.support.weights import INPUTS, Tricky, X, answer, redrawn, state_of


@pytest.fixture(scope="module")
def opened():
    return tensorarray.load(Tricky(), INPUTS, replaceable=True)


@pytest.fixture
def model(opened):
    return opened.clone()


def saved_program(net, folder):
    torch.export.save(torch.export.export(net, (torch.from_numpy(X),)), folder / "net.pt2")
    return folder / "net.pt2"


def saved_trace(net, folder):
    torch.jit.trace(net, torch.from_numpy(X)).save(folder / "net.pt")
    return folder / "net.pt"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("source", [lambda net, _: net, saved_trace, saved_program])
def test_a_whole_state_dict_is_assigned(source, tmp_path):
    net = Tricky()
    made = source(net, tmp_path)
    model = tensorarray.load(made, {"x": X.shape}, trust=True, replaceable=True)
    assert model.weights.keys() == net.state_dict().keys()
    assert_same(model(X), answer(net), 1e-4)
    for name, x in model.weights.items():
        assert_same(x, state_of(net)[name], 0)
    other = redrawn(1)
    model.weights = other.state_dict()
    assert_same(model(X), answer(other), 1e-4)


@pytest.mark.filterwarnings("ignore")
def test_a_module_that_is_captured_has_its_own_names():
    net, request = Tricky(), make_request({"x": X.shape}, None, None, False, replaceable=True)
    graph = exported.read(exported.capture(net, request), request)
    assert graph.weights.keys() == net.state_dict().keys()
    assert not [x for x in graph.body.nodes if x.op.name == "constant" and x.output.rank > 1]


@pytest.mark.parametrize("jit", [True, False])
def test_each_weight_is_replaced_alone(opened, jit):
    model, net = tensorarray.load(opened, jit=jit, replaceable=True), Tricky()
    for name, x in state_of(redrawn(2)).items():
        model.weights = {name: x}
        net.load_state_dict({name: torch.from_numpy(x)}, strict=False)
        assert_same(model(X), answer(net), 1e-4)


@pytest.mark.parametrize("jit", [True, False])
def test_only_the_instance_and_its_later_clones_change(opened, jit):
    model = opened.clone() if jit else tensorarray.load(opened, jit=False, replaceable=True)
    earlier, new = model.clone(), state_of(redrawn(3))
    model.weights = new
    for x in (*new.values(), *model.weights.values()):
        x[...] = 0
    later = model.clone()
    model.reset()
    assert_same(model(X), answer(redrawn(3)), 1e-4)
    model.weights = state_of(redrawn(4))
    assert_same(model(X), answer(redrawn(4)), 1e-4)
    del model
    assert_same(later(X), answer(redrawn(3)), 1e-4)
    assert_same(earlier(X), answer(Tricky()), 1e-4)


WRONG = [
    ({"convv.bias": np.zeros(4, np.float32)}, "no replaceable weight 'convv.bias'.*'conv.bias'"),
    ({"conv.bias": np.zeros(5, np.float32)}, r"must be float32\[4\], but it is float32\[5\]"),
    ({"conv.bias": np.zeros((1, 4), np.float32)}, r"but it is float32\[1, 4\]"),
    ({"conv.bias": np.zeros(4)}, r"but it is float64\[4\]"),
    ({"conv.bias": np.zeros(4, ">f4")}, "but it is >f4"),
    ({"conv.bias": "text"}, "must be float32"),
    ({"conv.bias": None}, "must be float32"),
    ({"tied.weight": np.eye(4, dtype="f4"), "left.weight": np.ones((4, 4), "f4")}, "tied"),
]


@pytest.mark.parametrize(("wrong", "message"), WRONG)
def test_a_wrong_weight_changes_nothing(model, wrong, message):
    with pytest.raises(ModelError, match=message):
        model.weights = {"gain": 3.0} | wrong
    assert model.weights["gain"] == 1
    assert_same(model(X), answer(Tricky()), 1e-4)


def test_fixed_weights_are_refused(model, tmp_path):
    with pytest.raises(ModelError, match="must be a dict"):
        model.weights = [1.0]
    with pytest.raises(ModelError, match="True or False"):
        tensorarray.load(model, replaceable=["gain"])
    tensorarray.convert(model, tmp_path / "fixed", jit=False)
    fixed = tensorarray.load(tmp_path / "fixed", trust=True)
    for use in (
        lambda: fixed.weights,
        lambda: setattr(fixed, "weights", {}),
        lambda: tensorarray.load(tmp_path / "fixed", trust=True, replaceable=True),
        lambda: tensorarray.load(fixed, replaceable=True),
    ):
        with pytest.raises(ModelError, match="replaceable"):
            use()


def test_the_present_weights_go_with_the_model(model, tmp_path):
    model.weights = state_of(redrawn(5))
    tensorarray.convert(
        model, tmp_path / "net", targets=supported_targets()[0].name, replaceable=True
    )
    folder = tensorarray.load(tmp_path / "net", trust=True)
    for path in (tmp_path / "net").glob("*.o"):
        path.unlink()
    compiled_again = tensorarray.load(tmp_path / "net", trust=True)
    for other in (folder, compiled_again, pickle.loads(pickle.dumps(model)), copy.copy(model)):
        assert_same(other(X), answer(redrawn(5)), 1e-4)
        other.weights = state_of(redrawn(6))
        assert_same(other(X), answer(redrawn(6)), 1e-4)
    assert_same(tensorarray.load(model, jit=False)(X), answer(redrawn(5)), 1e-4)


def test_a_function_names_its_arrays_and_the_weights_of_its_models(model):
    table, sizes = {"shift": np.zeros(4, np.float32)}, np.array([-1, 4])
    model.weights = state_of(redrawn(7))

    def function(x):
        return (model(x) + np.exp(table["shift"])).reshape(sizes)

    whole = tensorarray.compile(function, INPUTS, jit=False, replaceable=True)
    assert whole.weights.keys() == {"table.shift", *(f"model.{x}" for x in model.weights)}
    assert_same(whole(X), answer(redrawn(7)).reshape(-1, 4) + 1, 1e-4)
    new = {f"model.{name}": x for name, x in state_of(redrawn(8)).items()}
    whole.weights = new | {"table.shift": [1, 1, 1, 1]}
    assert_same(whole(X), answer(redrawn(8)).reshape(-1, 4) + np.float32(np.e), 1e-4)


def test_what_would_miss_a_replacement_is_refused():
    scope = {"w": np.ones((2, 2), np.float32)}
    exec("def function(x): return x @ w.T", scope)
    with pytest.raises(ModelError, match="has no source"):
        tensorarray.compile(scope["function"], {"x": (2,)}, replaceable=True)

    class Viewing(nn.Linear):
        def forward(self, x):
            return x @ self.turned

    net = Viewing(2, 3)
    net.turned = net.weight.detach().t()
    with pytest.raises(ModelError, match="a view of the weight 'weight'"):
        tensorarray.load(net, {"x": (2,)}, replaceable=True)


@pytest.mark.parametrize("jit", [True, False])
def test_a_stream_takes_new_weights(opened, jit):
    stream = tensorarray.load(opened, jit=jit, stream={"x": 2}, replaceable=True)
    for seed in (1, 2):
        stream.weights = state_of(redrawn(seed))
        pieces = [*map(stream, np.split(X, [0, 1, 4], axis=2)), stream.flush()]
        assert_same(np.concatenate(pieces, axis=1), answer(redrawn(seed)), 1e-4)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.step = nn.Parameter(torch.ones(3))
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.total += self.step.detach() * x
        return self.total.clone()


def test_state_is_no_weight_and_outlasts_a_replacement():
    model, x = tensorarray.load(Counting(), {"x": (3,)}, replaceable=True), np.ones(3, np.float32)
    assert list(model.weights) == ["step"]
    model(x)
    model.weights = {"step": [1, 2, 3]}
    assert model(x).tolist() == [2, 3, 4]
    model.reset()
    assert model(x).tolist() == [1, 2, 3]


def test_a_weight_that_a_hook_keeps_an_alias_of_stays_one():
    first, net = (nn.utils.spectral_norm(nn.Linear(7, 2)).eval() for _ in range(2))
    model = tensorarray.load(first, {"input": X.shape}, jit=False, replaceable=True)
    model.weights = net.requires_grad_(False).state_dict()
    assert_same(model(X), answer(net), 1e-4)


class Smoothed(nn.Conv1d):
    def forward(self, x):
        kernel = nn.functional.conv1d(self.weight, self.weight[:, :, :1], self.bias).tanh()
        return x @ (kernel @ kernel.transpose(1, 2))[:, :1, :1] + kernel.sum((0, 1))


def test_products_of_weights_alone_are_taken_as_they_are_set():
    first, net = (Smoothed(3, 3, 40).requires_grad_(False) for _ in range(2))
    model, x = tensorarray.load(first, {"x": (3, 3, 1)}, replaceable=True), X[:, :, :3].T.copy()
    model.weights = net.state_dict()
    assert_same(model(x), answer(net, x), 1e-4)


@numba.njit(nogil=True)
def call_often(model, x, results):
    for number in range(len(results)):
        results[number] = model(x)


def test_each_call_on_another_thread_has_one_whole_set(model):
    sets = [state_of(redrawn(seed)) for seed in (1, 2)]
    model.weights = sets[0]
    results = np.zeros((2, 3000, *model(X).shape), np.float32)
    call_often(model, X, results[0, :1])
    threads = [threading.Thread(target=call_often, args=(model, X, own)) for own in results]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        sets.reverse()
        model.weights = sets[0]
    errors = [abs(results - answer(redrawn(seed))).max((2, 3, 4)) for seed in (1, 2)]
    assert np.minimum(*errors).max() < 1e-4


def test_replacements_on_two_threads_both_count(model):
    def count(name):
        for number in range(300):
            model.weights = {name: np.full(4, number, np.float32)}
            if model.weights[name][0] != number:
                lost.append(name)

    lost, threads = [], [threading.Thread(target=count, args=(x,)) for x in ("conv.bias", "h0")]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert not lost


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_replaced_weights_are_freed():
    model = tensorarray.load(nn.Linear(1024, 512), {"input": (None, 1024)}, replaceable=True)
    weights, x, sizes = model.weights, np.ones((1, 1024), np.float32), []
    for _ in range(40):
        other = model.clone()
        other.weights = model.weights = weights
        other(x), model(x)
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE)
    assert sizes[-1] - sizes[5] < 2**25  # Each round makes sets of 8 MiB.


def test_a_call_does_no_more_than_with_fixed_weights():
    def nests(replaceable):
        request = make_request(INPUTS, None, None, False, replaceable=replaceable)
        graph = optimize(frontends.read(redrawn(1), request), is_claimed, is_native)
        body = lower(graph, supported_targets()[0], lambda _: None).body
        ops = [x.op.name for x in graph.body.walk() if x.inputs]
        return sorted(ops), sum(isinstance(x, Nest) for x in walk(body))

    assert nests(True) == nests(False)


def test_the_command_takes_the_flag(tmp_path):
    torch.jit.script(nn.Linear(2, 3)).save(tmp_path / "net.pt")
    options = ["--input", "input=?,2", "--trust", "--replaceable", "--no-jit", "--check"]
    assert not main(["convert", str(tmp_path / "net.pt"), "-o", str(tmp_path / "net"), *options])
    assert list(tensorarray.load(tmp_path / "net", trust=True).weights) == ["weight", "bias"]
