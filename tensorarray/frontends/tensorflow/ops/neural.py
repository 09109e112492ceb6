"""Activations, biases, normalisation and losses, with the gradients that loops need."""

from __future__ import annotations

import math

from ....base.dtypes import INT32
from ....graph.composites.activations import SELU_ALPHA, SELU_SCALE
from ....graph.ir import Value
from ...matrices import conjugate
from ...table import OpTable
from ..call import Call
from .arithmetic import unless_zero

op = OpTable()
_LRN_PRODUCT_DEPTH = 384  # Up to here TensorFlow always sums by a product with a band matrix.


op("Relu")(lambda c, x: c("relu", x))
op("Relu6")(lambda c, x: c("minimum", c("relu", x), 6))
op("LeakyRelu")(lambda c, x: c("leaky_relu", x, c["alpha"]))
op("Elu")(lambda c, x: c("elu", x))
op("Selu")(lambda c, x: c("selu", x))
op("Softsign")(lambda c, x: c("softsign", x))
op("Softmax")(lambda c, x: c("softmax", x, axis=-1))
op("LogSoftmax")(lambda c, x: c("log_softmax", x, axis=-1))


def _masked(c: Call, dy: Value, passes: Value) -> Value:
    """TensorFlow multiplies by the mask, so a gradient that is not finite gives NaN."""
    return c("mul", dy, c.cast(passes, dy.dtype))


# These take the function's result `y`, or its operand `x`, and the gradient `dy` of the result.
op("TanhGrad")(lambda c, y, dy: c("mul", dy, c("sub", 1, c("square", y))))
op("SigmoidGrad")(lambda c, y, dy: c("mul", dy, c("mul", y, c("sub", 1, y))))
op("SqrtGrad")(lambda c, y, dy: unless_zero(c, dy, c("div", c("mul", dy, 0.5), conjugate(c, y))))
op("ReluGrad")(lambda c, dy, x: _masked(c, dy, c("greater", x, 0)))
op("Relu6Grad")(lambda c, dy, x: _masked(c, dy, c("and", c("greater", x, 0), c("less", x, 6))))
op("LeakyReluGrad")(lambda c, dy, x: c("where", c("greater", x, 0), dy, c("mul", dy, c["alpha"])))
op("EluGrad")(lambda c, dy, y: c("where", c("less", y, 0), c("mul", dy, c("add", y, 1)), dy))
op("SoftplusGrad")(lambda c, dy, x: c("mul", dy, c("sigmoid", x)))
op("SoftsignGrad")(lambda c, dy, x: c("div", dy, c("square", c("add", c("abs", x), 1))))


@op("ReciprocalGrad InvGrad")
def _reciprocal_gradient(c: Call, y: Value, dy: Value) -> Value:
    return unless_zero(c, dy, c("mul", c("neg", dy), c("square", conjugate(c, y))))


@op("RsqrtGrad")
def _inverse_root_gradient(c: Call, y: Value, dy: Value) -> Value:
    y = conjugate(c, y)
    return unless_zero(c, dy, c("mul", c("mul", dy, y), c("mul", c("square", y), -0.5)))


@op("SeluGrad")
def _selu_gradient(c: Call, dy: Value, y: Value) -> Value:
    below = c("add", y, SELU_SCALE * SELU_ALPHA)
    return c("mul", dy, c("where", c("greater_equal", y, 0), SELU_SCALE, below))


def channels_first(c: Call) -> bool:
    if c.node.get("data_format") is None:
        return False
    return c.choice("data_format", {"NHWC": False, "NDHWC": False, "NCHW": True, "NCDHW": True})


def _per_channel(c: Call, vector: Value, x: Value) -> Value:
    return c.along(vector, 1, c.rank(x)) if channels_first(c) else vector


def _other_axes(c: Call, x: Value) -> list[int]:
    channel = 1 if channels_first(c) else c.rank(x) - 1
    return [axis for axis in range(c.rank(x)) if axis != channel]


op("BiasAdd BiasAddV1")(lambda c, x, bias: c("add", x, _per_channel(c, c.ranked(bias, 1), x)))
op("BiasAddGrad")(lambda c, dy: c.reduce("sum", dy, *_other_axes(c, dy)))


@op("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _batch_norm(
    c: Call, x: Value, scale: Value, offset: Value, mean: Value, variance: Value
) -> list[Value]:
    x = c.ranked(x, x.rank or len(c["data_format"]))
    running = [mean, variance]
    if c["is_training"]:
        axes = tuple(_other_axes(c, x))
        moments = c("moments", c.cast(x, scale.dtype), axes=axes)
        mean, variance = (c("squeeze", moment, axes=axes) for moment in moments)
        count = c.cast(c.product([c.b.dim(x, axis) for axis in axes]), scale.dtype)
        unbiased = c("mul", variance, c("div", count, c("maximum", c("sub", count, 1), 1)))
        rate = c["exponential_avg_factor"]
        running = [
            new if rate == 1 else c("add", c("mul", old, 1 - rate), c("mul", new, rate))
            for old, new in zip(running, (mean, unbiased))
        ]
    is_empty = c("equal", c.product(c.dims(x)), 0)
    running = [c("where", is_empty, math.nan, statistic) for statistic in running]
    vectors = [_per_channel(c, vector, x) for vector in (mean, variance, scale, offset)]
    y = c("batch_norm", x, *vectors[:2], c["epsilon"], *vectors[2:])
    return [y, *running, mean, variance, c.like(scale, 0)]


@op("LRN")
def _local_response_norm(c: Call, x: Value) -> Value:
    """A value that is not finite makes NaN of the channels whose window it lies outside."""
    x, radius = c.ranked(x, 4), c["depth_radius"]
    settings = c["alpha"], c["beta"], c["bias"]
    y = c("local_response_norm", x, *settings, axis=3, before=radius, after=radius)
    depth = c.b.dim(x, 3)
    channels, is_finite = c.cast(c.arange(depth), INT32), c("isfinite", x)
    first = c.reduce("min", c("where", is_finite, 2**30, channels), 3, keepdims=True)
    last = c.reduce("max", c("where", is_finite, -1, channels), 3, keepdims=True)
    is_after = c("less", first, c("sub", channels, radius))
    is_before = c("greater", last, c("add", channels, radius))
    if c["beta"] in (0.5, 1):  # A deep image then has a running sum, which spoils what follows.
        is_before = c("and", is_before, c("less_equal", depth, _LRN_PRODUCT_DEPTH))
    return c("where", c("or", is_after, is_before), math.nan, y)


@op("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(c: Call, logits: Value, labels: Value) -> list[Value]:
    logits = c("add", logits, c.full_like(labels, 0))  # One logit may stand for every class.
    logs = c("log_softmax", logits, axis=-1)
    loss = c("neg", c.reduce("sum", c("mul", labels, logs), -1))
    return [loss, c("sub", c("softmax", logits, axis=-1), labels)]


@op("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(c: Call, logits: Value, labels: Value) -> list[Value]:
    logits = c.ranked(logits, 2)
    logs = c("log_softmax", logits, axis=-1)
    labels = c.expand(c.cast(c.ranked(labels, 1)), 1)
    own = c.b.index(c("take_along", logs, labels, axis=1, wrap=False), slice(None), 0)
    hot = c.cast(c("equal", labels, c.arange(c.b.dim(logs, 1))), logits.dtype)
    return [c("neg", own), c("sub", c("softmax", logits, axis=-1), hot)]


@op("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def _fake_quantize(c: Call, x: Value, *limits: Value) -> Value:
    """Round to evenly spaced levels, moved so that zero is one of them."""
    low, high = limits or (c.like(x, c["min"]), c.like(x, c["max"]))
    steps = 2 ** min(c["num_bits"], 32) - 1 - c["narrow_range"]
    scale = c("div", c("sub", high, low), steps)

    def rounded(value: Value) -> Value:
        return c("floor", c("add", value, 0.5))

    lowest = int(c["narrow_range"])
    zero = c(
        "sub",
        c.clamp(rounded(c("sub", lowest, c("div", low, scale))), lowest, lowest + steps),
        lowest,
    )
    start, stop = c("mul", c("neg", zero), scale), c("mul", c("sub", steps, zero), scale)
    inside = c("sub", c("maximum", c("minimum", x, stop), start), start)
    if c.node.op.endswith("Vars"):
        levels = c("div", inside, scale)
    else:  # These kernels multiply by the inverse, so values halfway round differently.
        levels = c("mul", inside, c("div", steps, c("sub", high, low)))
    result = c("mul", rounded(c("sub", levels, zero)), scale)
    return c("where", c("and", c("equal", low, 0), c("equal", high, 0)), 0, result)
