"""A small whole-clip model to make a stream of, and a way to feed one."""

import itertools

import numpy as np

from .compare import assert_same
from .onnx import normal, open_session, parse

STREAM = {"x": 2}
CLIP, GAIN = normal(2, 3, 23), np.float32([0.5])


def echo(shape="N,3,T"):
    """It looks two steps back and one ahead. `twice` has no time axis."""
    graph = f"""echo (float[{shape}] x, float[1] gain) => (float[N,5,T] y, float[1] twice) {{
        c = Conv<pads=[2,1]>(x, w)  y = Mul(c, gain)  twice = Add(gain, gain) }}"""
    return parse(graph, w=normal(5, 3, 4))


def whole(clip=CLIP):
    return open_session(echo()).run(None, {"x": clip, "gain": GAIN})


def assert_each_same(actual, expected):
    for pair in zip(actual, expected, strict=True):
        assert_same(*pair)


def cut(clip=CLIP):
    bounds = [0, 0, 1, 2, 2, 9, 10, None]
    return [clip[:, :, start:stop].copy() for start, stop in itertools.pairwise(bounds)]


def assert_streams(model, clip=CLIP):
    """A second clip shows that the flush left nothing of the first."""
    assert (model.inputs, model.delay) == (("x", "gain"), 1)
    for x in (clip, -clip[:, :, :12]):
        ys, twices = zip(*(model(piece, GAIN) for piece in cut(x)), model.flush())
        assert_each_same([np.concatenate(ys, 2), twices[-1]], whole(x))
        assert ys[-1].shape[2] == 1
