"""`stream=`, `flush` and `delay`, on each way that a model is made, stored and called."""

import pickle
import shutil

import numba
import numpy as np
import onnx
import pytest
import torch

import tensorarray
from tensorarray import ModelError, translation
from tensorarray.transforms import streaming
from tests.support.clips import CLIP, GAIN, STREAM, assert_each_same, assert_streams, echo, whole
from tests.support.compare import assert_same
from tests.support.onnx import parse


@pytest.fixture(scope="module")
def native():
    return tensorarray.load(echo(), stream=STREAM)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams") / "echo"
    tensorarray.convert(echo(), folder, stream={"x": -1}, jit=False)
    return folder


@pytest.fixture(params=["native", "numpy"])
def model(request, native, folder):
    return native.clone() if request.param == "native" else tensorarray.load(folder, trust=True)


def test_pieces_and_a_flush_give_the_whole_clip(model):
    first = model.state
    assert model.flush()[0].size == 0
    assert_streams(model)
    assert_each_same(list(model.state.values()), list(first.values()))
    with pytest.raises(ModelError, match=r"takes 2 input\(s\), \['x', 'gain'\], but got 3"):
        model(CLIP, GAIN, True)


def test_copies_go_on_from_the_middle_and_flush_to_the_start(model):
    start = model(CLIP[:, :, :7], GAIN)[0]
    for copy in (model.clone(), pickle.loads(pickle.dumps(model))):
        rest = copy(CLIP[:, :, 7:], GAIN)[0], copy.flush()[0]
        assert_same(np.concatenate([start, *rest], 2), whole()[0])
        assert_streams(copy)


def test_a_failed_flush_changes_nothing(model):
    start, good = model(CLIP, GAIN)[0], model.state
    last_piece = next(iter(good))
    model.state = bad = good | {last_piece: np.zeros((5, 3, 0), np.float32)}
    with pytest.raises(ModelError):
        model.flush()
    assert_each_same(list(model.state.values()), list(bad.values()))
    model.state = good
    assert_same(np.concatenate([start, model.flush()[0]], 2), whole()[0])


def test_a_call_needs_no_python_but_its_first_line(native, monkeypatch):
    monkeypatch.setattr(tensorarray.Model, "_bind", None)
    assert_streams(native.clone())


@numba.njit
def fed(model, clip, gain):
    first, second = model(clip[:, :, :5], gain)[0], model(clip[:, :, 5:], gain)[0]
    rest, twice = model.flush()
    return first, second, rest, twice, model.delay


def test_compiled_code_flushes(native):
    for _ in range(2):
        *ys, twice, delay = fed(native, CLIP, GAIN)
        assert_each_same([np.concatenate(ys, 2), twice], whole())
        assert delay == 1


def test_only_a_stream_flushes():
    model = tensorarray.load(echo())
    assert model.delay == 0
    with pytest.raises(ModelError, match="only a stream"):
        model.flush()
    with pytest.raises(numba.TypingError, match="only a stream"):
        numba.njit(lambda model: model.flush())(model)


def test_a_compiled_function_calls_and_flushes_a_stream(native):
    inner = native.clone()

    def clip(x):
        ys = inner(x[:, :, :4], GAIN)[0], inner(x[:, :, 4:], GAIN)[0], inner.flush()[0]
        return np.concatenate(ys, 2) * inner.delay

    model = tensorarray.compile(clip, {"x": (None, 3, None)}, jit=False)
    for x in (CLIP, CLIP[:1, :, :9]):
        assert_same(model(x), whole(x)[0])


def test_a_model_or_a_folder_becomes_a_stream(tmp_path):
    tensorarray.convert(echo(), tmp_path / "whole", jit=False)
    opened = tensorarray.load(tmp_path / "whole", trust=True)
    for source in (opened, tmp_path / "whole"):
        assert_streams(tensorarray.load(source, jit=False, trust=True, stream=STREAM))
    with pytest.raises(ModelError, match="trust"):
        tensorarray.load(tmp_path / "whole", stream=STREAM)
    fixed = tensorarray.load(opened, {"x": CLIP.shape}, jit=False)
    with pytest.raises(ModelError, match=r"\[2, 3, 23\].*axis 2 cannot take pieces"):
        tensorarray.load(fixed, stream=STREAM)


def test_a_stream_stays_one(folder, tmp_path):
    opened = tensorarray.load(folder, trust=True)
    tensorarray.convert(folder, tmp_path / "again", trust=True, jit=False, stream=STREAM)
    assert_streams(tensorarray.load(tmp_path / "again", trust=True))
    pinned = tensorarray.load(opened, jit=False, example={"x": CLIP, "gain": GAIN})
    assert pinned.flush()[0].shape == (2, 5, 0)
    assert_streams(pinned)
    alone = tensorarray.load(opened, outputs=["y"], jit=False)
    assert_same(np.concatenate([alone(CLIP, GAIN), alone.flush()], 2), whole()[0])
    with pytest.raises(ModelError, match="already a stream"):
        tensorarray.load(opened, stream={"x": 0})


def test_a_flush_goes_back_to_the_state_that_the_source_had(native):
    source = native.clone()
    source(CLIP[:, :, :7], GAIN)
    primed = tensorarray.load(source)
    for _ in range(2):
        ys = primed(CLIP[:, :, 7:], GAIN)[0], primed.flush()[0]
        assert_same(np.concatenate(ys, 2), whole()[0][:, :, 6:])


def test_an_edited_folder_keeps_its_histories(folder, tmp_path):
    edited = shutil.copytree(folder, tmp_path / "edited")
    text = (folder / "graph.py").read_text()
    assert "TensorArray(maxlen=" in text
    (edited / "graph.py").write_text(f"{text}\n# Edited.\n")
    before, after = (tensorarray.inspect(x, trust=True) for x in (folder, edited))
    assert after.histories == before.histories != []
    for op in ("recall(", "remember(", "loop "):
        assert after.listing().count(op) == before.listing().count(op)
    assert_streams(tensorarray.load(tensorarray.load(edited, trust=True)))


def test_the_cache_tells_a_stream_from_its_whole_model(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    onnx.save(echo(), path := tmp_path / "echo.onnx")
    tensorarray.load(path, jit=False)
    assert_streams(tensorarray.load(path, jit=False, stream=STREAM))
    monkeypatch.setattr(translation, "translate", None)
    assert_streams(tensorarray.load(path, jit=False, stream=STREAM))
    assert_each_same(tensorarray.load(path, jit=False)(CLIP, GAIN), whole())


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ("N,3,T", {"inputs": {"x": CLIP.shape, "gain": None}, "stream": {"x:0": -1}}),
        ("N,3,T", {"example": {"x": CLIP, "gain": GAIN}, "stream": {"x": np.int64(2)}}),
        ("2,3,16", {"stream": STREAM}),
    ],
)
def test_the_time_axis_is_freed(shape, options):
    assert_streams(tensorarray.load(echo(shape), jit=False, **options))


@pytest.mark.parametrize(
    ("stream", "text"),
    [
        ({"gian": 0}, "no input 'gian'. Did you mean 'gain'"),
        ({"x": 3}, "3 dims, so it cannot be streamed along axis 3"),
        ({"x": -4}, "along axis -4"),
        ({"x": 2.0}, "must be an integer"),
        ({"x": True}, "must be an integer"),
        ({"x": 2, "x:0": 2}, "twice"),
        ({0: 2}, "must be names"),
        ({}, "must be a dict"),
        ("x", "must be a dict"),
    ],
)
def test_a_wrong_option_is_explained(stream, text):
    with pytest.raises(ModelError, match=text):
        tensorarray.load(echo(), stream=stream)


def test_a_list_cannot_be_streamed():
    source = parse("g (seq(float[T]) x) => (float[N] y) { y = ConcatFromSequence<axis=0>(x) }")
    with pytest.raises(ModelError, match="is a list"):
        tensorarray.load(source, stream={"x": 0})


def test_a_live_source_is_compared_on_clips_past_its_delay(monkeypatch):
    torch.manual_seed(0)
    source, inputs = torch.nn.Conv1d(1, 2, 3, dilation=2500), {"input": (1, 1, None)}
    assert tensorarray.load(source, inputs, jit=False, stream={"input": 2}).delay == 5000

    def forgetful(graph, axes, *, fold):
        made = right(graph, axes, fold=fold)
        body, first = made.body, len(made.inputs)
        for number, name in enumerate(made.state):
            if name in made.stream.histories:
                body.results[len(made.outputs) + number] = body.parameters[first + number]
        return made

    right = streaming.stream_graph
    monkeypatch.setattr(streaming, "stream_graph", forgetful)
    with pytest.raises(ModelError, match="does not match its source"):
        tensorarray.load(source, inputs, jit=False, stream={"input": 2})


def test_inputs_at_two_rates_are_compared_in_step():
    def mix(samples, frames):
        return samples * np.repeat(frames, 4)

    inputs, stream = {"samples": (None,), "frames": (None,)}, {"samples": 0, "frames": 0}
    model = tensorarray.compile(mix, inputs, jit=False, stream=stream)
    samples, frames = np.arange(12, dtype=np.float32), np.float32([1, 2, 3])
    ys = model(samples[:4], frames[:1]), model(samples[4:], frames[1:]), model.flush()
    assert_same(np.concatenate(ys).astype(np.float32), mix(samples, frames))


@pytest.mark.parametrize("is_live", [True, False])
def test_a_way_of_its_own_for_short_clips_must_agree(is_live):
    def source(scale):
        def doubled(x):
            return x * scale if len(x) < 4 else x + x

        inputs, options = {"x": (None,)}, {"jit": False, "stream": {"x": 0}}
        if is_live:
            return tensorarray.compile(doubled, inputs, **options)
        return tensorarray.load(tensorarray.compile(doubled, inputs, jit=False), **options)

    assert source(2)([3.0]).tolist() == [6]
    with pytest.raises(ModelError, match="a clip this short"):
        source(3)
