"""Activations, biases, normalisation and losses, with the gradients that loops need."""

from __future__ import annotations

from typing import Any

from ....graph.ir import Value
from ..call import Call, OpTable
from .arithmetic import conjugate

op = OpTable()
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _if_positive(c: Call, x: Value, then: Any, otherwise: Any) -> Value:
    return c("where", c("greater", x, 0), then, otherwise)


def _softsign_divisor(c: Call, x: Value) -> Value:
    return c("add", c("abs", x), 1)


op("Relu")(lambda c, x: c("maximum", x, 0))
op("Relu6")(lambda c, x: c("minimum", c("maximum", x, 0), 6))
op("LeakyRelu")(lambda c, x: _if_positive(c, x, x, c("mul", x, c["alpha"])))
op("Elu")(lambda c, x: _if_positive(c, x, x, c("expm1", x)))
op("Softsign")(lambda c, x: c("div", x, _softsign_divisor(c, x)))
op("Softmax")(lambda c, x: c("softmax", x, axis=-1))
op("LogSoftmax")(lambda c, x: c("log_softmax", x, axis=-1))


@op("Selu")
def _selu(c: Call, x: Value) -> Value:
    return c("mul", _if_positive(c, x, x, c("mul", c("expm1", x), _SELU_ALPHA)), _SELU_SCALE)


def _slope(names: str, slope: Any) -> None:
    """Enter the gradient of a function whose slope follows from its result `y`."""
    op(names)(lambda c, y, dy: c("mul", dy, conjugate(c, slope(c, y))))


_slope("TanhGrad", lambda c, y: c("sub", 1, c("square", y)))
_slope("SigmoidGrad", lambda c, y: c("mul", y, c("sub", 1, y)))
_slope("SqrtGrad", lambda c, y: c("div", 0.5, y))
_slope("RsqrtGrad", lambda c, y: c("mul", c("mul", y, c("square", y)), -0.5))
_slope("ReciprocalGrad InvGrad", lambda c, y: c("neg", c("square", y)))
op("ReluGrad")(lambda c, dy, x: _if_positive(c, x, dy, 0))
op("Relu6Grad")(lambda c, dy, x: _if_positive(c, x, c("where", c("less", x, 6), dy, 0), 0))
op("LeakyReluGrad")(lambda c, dy, x: _if_positive(c, x, dy, c("mul", dy, c["alpha"])))
op("EluGrad")(lambda c, dy, y: c("where", c("less", y, 0), c("mul", dy, c("add", y, 1)), dy))
op("SoftplusGrad")(lambda c, dy, x: c("mul", dy, c("sigmoid", x)))
op("SoftsignGrad")(lambda c, dy, x: c("div", dy, c("square", _softsign_divisor(c, x))))


@op("SeluGrad")
def _selu_gradient(c: Call, dy: Value, y: Value) -> Value:
    below = c("add", y, _SELU_SCALE * _SELU_ALPHA)
    return c("mul", dy, c("where", c("less", y, 0), below, _SELU_SCALE))


def channels_first(c: Call) -> bool:
    if c.node.get("data_format") is None:
        return False
    return c.choice("data_format", {"NHWC": False, "NDHWC": False, "NCHW": True, "NCDHW": True})


def _per_channel(c: Call, vector: Value, x: Value) -> Value:
    return c.expand(vector, *[1] * (c.rank(x) - 2)) if channels_first(c) else vector


def _other_axes(c: Call, x: Value) -> list[int]:
    channel = 1 if channels_first(c) else c.rank(x) - 1
    return [axis for axis in range(c.rank(x)) if axis != channel]


op("BiasAdd BiasAddV1")(lambda c, x, bias: c("add", x, _per_channel(c, c.ranked(bias, 1), x)))
op("BiasAddGrad")(lambda c, dy: c("sum", dy, axes=tuple(_other_axes(c, dy)), keepdims=False))


@op("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _batch_norm(
    c: Call, x: Value, scale: Value, offset: Value, mean: Value, variance: Value
) -> list[Value]:
    x = c.ranked(x, x.rank or len(c["data_format"]))
    wide, running = c.cast(x, scale.dtype), [mean, variance]
    if c["is_training"]:
        axes = _other_axes(c, x)
        mean = c.reduce("mean", wide, *axes)
        variance = c.reduce("mean", c("square", c("sub", wide, _per_channel(c, mean, x))), *axes)
        count = c.cast(c.reduce("prod", c.vector(*(c.b.dim(x, a) for a in axes))), scale.dtype)
        unbiased = c("mul", variance, c("div", count, c("maximum", c("sub", count, 1), 1)))
        rate = c["exponential_avg_factor"]
        running = [
            new if rate == 1 else c("add", c("mul", old, 1 - rate), c("mul", new, rate))
            for old, new in zip(running, (mean, unbiased))
        ]
    factor = c("div", scale, c("sqrt", c("add", variance, c["epsilon"])))
    centred = c("sub", wide, _per_channel(c, mean, x))
    y = c("add", c("mul", centred, _per_channel(c, factor, x)), _per_channel(c, offset, x))
    return [c.cast(y, x.dtype), *running, mean, variance, c.like(scale, 0)]


@op("LRN")
def _local_response_norm(c: Call, x: Value) -> Value:
    x, radius = c.ranked(x, 4), c["depth_radius"]
    settings = {"window": (1, 1, 2 * radius + 1), "strides": (1,) * 3, "dilations": (1,) * 3}
    total = c("pool", c.expand(c("square", x), 4), kind="sum", padding="same", **settings)
    scale = c("add", c("mul", c.b.index(total, ..., 0), c["alpha"]), c["bias"])
    return c("div", x, c("pow", scale, c["beta"]))


@op("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(c: Call, logits: Value, labels: Value) -> list[Value]:
    logs = c("log_softmax", logits, axis=-1)
    loss = c("neg", c.reduce("sum", c("mul", labels, logs), -1))
    return [loss, c("sub", c("exp", logs), labels)]


@op("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(c: Call, logits: Value, labels: Value) -> list[Value]:
    logs = c("log_softmax", c.ranked(logits, 2), axis=-1)
    labels = c.expand(c.cast(c.ranked(labels, 1)), 1)
    own = c.b.index(c("take_along", logs, labels, axis=1, wrap=False), slice(None), 0)
    hot = c.cast(c("equal", labels, c.arange(c.b.dim(logs, 1))), logits.dtype)
    return [c("neg", own), c("sub", c("exp", logs), hot)]


@op("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def _fake_quantize(c: Call, x: Value, *limits: Value) -> Value:
    """Round to evenly spaced levels, moved so that zero is one of them."""
    low, high = limits or (c.like(x, c["min"]), c.like(x, c["max"]))
    steps = 2 ** min(c["num_bits"], 32) - 1 - c["narrow_range"]
    scale = c("div", c("sub", high, low), steps)

    def rounded(value: Value) -> Value:
        return c("floor", c("add", value, 0.5))

    zero = c("maximum", c("minimum", rounded(c("neg", c("div", low, scale))), steps), 0)
    start, stop = c("mul", c("neg", zero), scale), c("mul", c("sub", steps, zero), scale)
    inside = c("sub", c("maximum", c("minimum", x, stop), start), start)
    result = c("add", c("mul", rounded(c("div", inside, scale)), scale), start)
    return c("where", c("and", c("equal", low, 0), c("equal", high, 0)), 0, result)
