"""Small models for the tests on ARM boards, each with a script of calls and what they must give.

The answers come from onnxruntime or NumPy, and only random draws from this machine's own code.
"""

import itertools
from typing import NamedTuple

import numpy as np

import tensorarray

from .compare import assert_same
from .onnx import normal, open_session, parse
from .scripts import Claimed

BAD_SHAPE, OUT_OF_RANGE, NO_MEMORY = 1, 2, 3


class Case(NamedTuple):
    source: object
    options: dict
    script: list
    check: object  # Takes the answers.
    may_refuse: bool = False  # Whether a `ModelError` is as right as the right answers.
    is_flat: bool = False  # Whether it is a stream none of whose histories may grow.


def _source_gives(source, inputs):
    session = open_session(source)
    return session.run(None, dict(zip([x.name for x in session.get_inputs()], inputs)))


def _assert_gives(answer, expected):
    assert answer.status == 0, answer.message
    for pair in zip(answer.outputs, expected, strict=True):
        assert_same(*pair)


def _calls(source, calls, **options):
    def check(answers):
        for answer, inputs in zip(answers[::2], calls, strict=True):
            _assert_gives(answer, _source_gives(source, inputs))

    return Case(source, options, [step for x in calls for step in (x, "clone")], check)


def _stream(source, clip, axis, out_axis, lengths):
    """It takes the clip twice, with a call that fails and a clone on the way."""
    ends = itertools.accumulate(itertools.islice(itertools.cycle(lengths), clip.shape[axis]))
    cuts = [end for end in ends if end < clip.shape[axis]]
    pieces = [[x] for x in np.split(clip, cuts, axis)]
    once = [*pieces[:3], [clip[..., None]], *pieces[3:5], "clone", *pieces[5:], "flush"]

    def check(answers):
        for own in (answers[: len(once)], answers[-len(once) :]):
            assert [(x.status, x.message) for x in own if x.status and x is not own[3]] == []
            assert own[3].status == BAD_SHAPE
            joined = np.concatenate([x.outputs[0] for x in own if x.outputs], out_axis)
            assert_same(joined, _source_gives(source, [clip])[0])

    return Case(source, {"stream": {"x": axis}}, [*once, *pieces[:4], "reset", *once], check)


def keyword_spotter(steps=49):
    """A second of speech as frames of 10 coefficients, a GRU of 64 units, and 12 words."""
    graph = f"""g (float[{steps},1,10] x) => (float[{steps},1,12] y) {{
        all = GRU<hidden_size = 64, linear_before_reset = 1>(x, w, r, b)
        h = Squeeze(all, one)  scores = MatMul(h, words)  y = Softmax(scores) }}"""
    weights = {"w": normal(1, 192, 10) / 3, "r": normal(1, 192, 64) / 8, "b": normal(1, 384) / 4}
    return parse(graph, one=[1], words=normal(64, 12) / 4, **weights)


def narrow_weights():
    """The GRU has 4 bits. The answers are those of `graph.py` as NumPy."""
    model = tensorarray.load(keyword_spotter(5), jit=False, weight_dtype="int4")
    x = normal(5, 1, 10)
    return Case(model, {}, [[x]], lambda answers: _assert_gives(*answers, [model(x)]))


def recurrent():
    return _calls(keyword_spotter(), [[normal(49, 1, 10, seed=k)] for k in range(2)])


def streamed_recurrent():
    return _stream(keyword_spotter("T"), normal(30, 1, 10), 0, 0, [1, 0, 4, 7, 2])


def streamed_convolution():
    graph = """g (float[1,2,T] x) => (float[1,3,U] y) {
        a = Conv<pads = [4, 0], strides = [3]>(x, w0)  b = Relu(a)
        c = Conv<pads = [4, 4], dilations = [4]>(b, w1)  d = Add(b, c)
        e = MaxPool<kernel_shape = [2], strides = [2]>(d)
        y = ConvTranspose<strides = [2]>(e, w2) }"""
    source = parse(graph, w0=normal(8, 2, 5), w1=normal(8, 8, 3) / 4, w2=normal(8, 3, 4) / 4)
    return _stream(source, normal(1, 2, 150), 2, 2, [7, 1, 0, 7, 7, 5, 2])


def convolution_and_attention():
    graph = """g (float[1,3,12,10] x) => (float[30,17] y) {
        a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w)  b = Erf(a)
        rows = Reshape(b, shape)  t = Transpose(rows)  q = MatMul(t, m)
        scores = MatMul(q, rows)  p = Softmax(scores)  mixed = MatMul(p, t)
        y = LayerNormalization(mixed, gain) }"""
    weights = {"w": normal(17, 3, 3, 3) / 5, "m": normal(17, 17) / 4, "gain": normal(17)}
    return _calls(parse(graph, shape=[17, 30], **weights), [[normal(1, 3, 12, 10)]])


def dtypes():
    """Each needs a compiler's helper, or is a number that NEON would flush to zero on its way."""
    count, generator = 48, np.random.default_rng(0)
    wide = generator.integers(-(2**63), 2**63, (2, count)) >> generator.integers(0, 60, (2, count))
    wide[0, :2] = 2**60 + 2**36 + 1, -(2**60) - 2**36 - 1  # Rounded twice, these would be even.
    halves = (np.arange(count, dtype=np.uint16) ** 2 * 13 + 1).view(np.float16)
    doubles = normal(count).astype(float) * 10.0 ** np.linspace(-1, 17, count)

    def function(a, b, half, x):
        short, other = a.astype(np.int32), b.astype(np.int32) | 1
        plain, divisor = a.astype(np.uint64), b.astype(np.uint64)
        integers = [a // b, a % b, short // other, short % other, plain // divisor]
        integers += [short.astype(np.uint32) // other.astype(np.uint32), x, x.astype(np.float32)]
        integers += [abs(x).astype(np.uint64), abs(x).astype(np.float32).astype(np.uint64)]
        singles = [a.astype(np.float32), plain.astype(np.float32), half.astype(np.float32)]
        return (
            np.stack([y.astype(np.int64) for y in integers]),
            np.stack(singles),
            np.stack([a.astype(np.float64), plain.astype(np.float64), np.sqrt(abs(x)) / 3]),
            half * half + half,
            np.stack([np.sin(x / 1e17), np.exp(x / 1e17), np.floor(x)]),
        )

    inputs = [wide[0], wide[1] | 1, np.minimum(halves, 100), doubles]

    def check(answers):
        *exact, close = function(*inputs)
        for pair in zip(answers[0].outputs, exact):
            np.testing.assert_array_equal(*pair)
        assert_same(answers[0].outputs[-1], close)

    example = dict(zip(["a", "b", "half", "x"], inputs))
    return Case(_compiled(function, example), {}, [inputs], check)


def activations():
    """Near the ends of their ranges, where a step on the way might be subnormal."""
    names = ["Exp", "Sigmoid", "Tanh", "Softplus", "Erf", "Reciprocal"]
    graph = f"""g (float[64] x) => ({", ".join(f"float[64] y{x}" for x in [*names, "Log"])}) {{
        {" ".join(f"y{x} = {x}(x)" for x in names)}  size = Abs(x)  yLog = Log(size) }}"""
    sizes = np.float32([*np.geomspace(2e-38, 1, 16), *np.linspace(2, 88, 16)])
    return _calls(parse(graph), [[np.concatenate([sizes, -sizes])]])


def _compiled(function, example):
    inputs = {name: f"{x.dtype}{list(x.shape)}" for name, x in example.items()}
    return tensorarray.compile(function, inputs, jit=False)


class _Tally:
    def __init__(self):
        self.counts = np.zeros(1024, np.int64)

    def __call__(self, place):
        self.counts[place] += 2**33
        return self.counts[place], np.random.normal(size=5) + np.random.randint(0, 9, 5)


def state_and_draws():
    places = [np.int64(k) for k in (5, 5, 2**32 + 5, 5)]
    source = _compiled(_Tally(), {"place": places[0]})

    def check(answers):
        model = tensorarray.load(source)
        model.seed(7)
        failed = answers.pop(3)
        assert failed.status == OUT_OF_RANGE and "4294967301" in failed.message
        for turn, answer in enumerate(answers[1:], 1):
            _assert_gives(answer, [np.int64(turn * 2**33), model(5)[1]])

    return Case(source, {}, ["seed", *([x] for x in places)], check)


def growing_arrays():
    graph = """g (float[N] x, int64[K] lengths, int64 at) => (float[M] y, int64[1,P] places) {
        parts = SplitToSequence(x, lengths)  part = SequenceAt(parts, at)
        more = SequenceInsert(parts, part)  y = ConcatFromSequence<axis = 0>(more)
        r = Relu(y)  places = NonZero(r) }"""
    lengths = [np.array(x) for x in ([2, 5], [300, 1, 0, 40])]
    return _calls(parse(graph), [[normal(x.sum()), x, np.array(1)] for x in lengths])


def huge_sizes():
    """Modulo 2**32, each of the sizes that must fail is a small one."""
    graph = """g (float[N,M] x, int64[2] dims, int64[1] times) => (float[A,B] y, float[C] z) {
        total = ReduceSum(x)  y = Expand(total, dims)
        flat = Reshape(total, one)  z = Tile(flat, times) }"""
    source, x, one = parse(graph, one=[1]), normal(2, 3), np.array([1])
    fine = [x, np.array([2, 2]), one + 2]
    claimed = [(2**32 + 1, 1), (2**16, 2**16), (2**30, 1), (2**31, 2**31), (2**62, 4)]
    dims = [(2**32 + 1, 1), (2**16, 2**16), (2**30, 1), (2**15, 2**15 + 1), (2**32, 2**32)]
    script = [[Claimed(shape), *fine[1:]] for shape in claimed]
    script += [[x, np.array(own), one] for own in dims]
    script += [[x, fine[1], one * count] for count in (2**30 + 1, 2**32, 2**30 - 1, 2**62)]

    def check(answers):
        assert [x.status for x in answers[:-1]] == [BAD_SHAPE] * 5 + [NO_MEMORY] * 9
        assert "[4294967297, 1]" in answers[0].message
        _assert_gives(answers[-1], _source_gives(source, fine))

    return Case(source, {}, [*script, fine], check)
