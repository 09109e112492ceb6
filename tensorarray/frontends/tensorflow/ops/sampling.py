"""Random numbers. Stateless ops are left out, since their exact stream is their meaning."""

from __future__ import annotations

import math
from functools import partial

from ....base.dtypes import FLOAT64
from ....graph.ir import Value
from ...table import OpTable
from ..call import Call

op = OpTable()


def _draw(distribution: str, c: Call, shape: Value) -> Value:
    return c("random", shape, distribution=distribution, dtype=c["dtype"])


op("RandomUniform")(partial(_draw, "uniform"))
op("RandomStandardNormal")(partial(_draw, "normal"))
op("TruncatedNormal")(partial(_draw, "truncated_normal"))
op("RandomUniformInt")(lambda c, shape, low, high: c("random_integers", shape, low, high))


@op("RandomShuffle")
def _shuffle(c: Call, x: Value) -> Value:
    if x.rank == 0:
        return x
    count = c.b.dim(x, 0)
    keys = c("random", [count], distribution="uniform", dtype=FLOAT64)
    return c("take", x, c("top_k", keys, count, axis=0, largest=False)[1], axis=0)


@op("Multinomial")
def _categorical(c: Call, logits: Value, count: Value) -> Value:
    """The largest of the logits plus Gumbel noise is a draw from their softmax.

    As in TensorFlow, a class whose logit is not finite is never drawn, and a row without any
    other gives the number of classes.
    """
    logits = c.cast(c.ranked(logits, 2), FLOAT64)
    batch, classes = c.dims(logits)
    uniform = c("random", [batch, count, classes], distribution="uniform", dtype=FLOAT64)
    noisy = c("sub", c.expand(logits, 1), c("log", c("neg", c("log", uniform))))
    noisy = c("where", c.expand(c("isfinite", logits), 1), noisy, -math.inf)
    has_class = c.reduce("any", c("isfinite", logits), 1, keepdims=True)
    return c.cast(c("where", has_class, c("argmax", noisy, axis=2), classes), c["output_dtype"])
