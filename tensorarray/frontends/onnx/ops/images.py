"""Resizing, and the choice among overlapping boxes."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

from ....base.dtypes import FLOAT32, INT64
from ....base.errors import ShapeError
from ....graph.ir import Value
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call

op = OpTable()

_GRIDS = """asymmetric align_corners half_pixel pytorch_half_pixel half_pixel_symmetric
    tf_half_pixel_for_nn"""


def _positions(c: Call, old: Value, new: Value, scale: Value) -> Value:
    """Return where along the input each sample of the output lies."""
    names = {name: name for name in _GRIDS.split()}
    grid = c.choice("coordinate_transformation_mode", names | {None: "asymmetric"})
    places, old, new = (c.cast(value, FLOAT32) for value in (c.arange(new), old, new))
    if grid == "asymmetric":
        return c("div", places, scale)
    if grid == "align_corners":
        return c("div", c("mul", places, c("sub", old, 1)), c("maximum", c("sub", new, 1), 1))
    centres = c("div", c("add", places, 0.5), scale)
    if grid == "tf_half_pixel_for_nn":
        return centres
    positions = c("sub", centres, 0.5)
    if grid == "half_pixel_symmetric":
        return c("add", positions, c("mul", c("sub", old, c("div", new, scale)), 0.5))
    return c("where", c("greater", new, 1), positions, 0) if "pytorch" in grid else positions


def _nearest(c: Call, positions: Value, scale: Value) -> Value:
    down, up = c("floor", positions), c("ceil", positions)
    if c.opset < 11:
        return c("where", c("less", scale, 1), up, down)
    meanings = {
        "floor": down,
        "ceil": up,
        "round_prefer_floor": c("ceil", c("sub", positions, 0.5)),
        "round_prefer_ceil": c("floor", c("add", positions, 0.5)),
    }
    return c.choice("nearest_mode", meanings)


def _cubic_weight(c: Call, distance: Value) -> Value:
    def polynomial(*coefficients: float) -> Value:
        return reduce(
            lambda y, k: c("add", c("mul", y, distance), k), coefficients, c.like(distance, 0)
        )

    a = c["cubic_coeff_a"]
    near, far = polynomial(a + 2, -a - 3, 0, 1), polynomial(a, -5 * a, 8 * a, -4 * a)
    return c("where", c("less_equal", distance, 1), near, far)


def _resample(c: Call, x: Value, axis: int, new: Value, scale: Value) -> Value:
    old = c.b.dim(x, axis)
    positions, last = _positions(c, old, new, scale), c("sub", old, 1)

    def samples(places: Value) -> Value:
        return c("take", x, c.clamp(c.cast(places), 0, last), axis=axis)

    offsets = c.choice("mode", {"nearest": (), "linear": (0, 1), "cubic": (-1, 0, 1, 2)})
    if not offsets:
        return samples(_nearest(c, positions, scale))
    if x.dtype.kind in "biuO":
        raise Unsupported(f"interpolating {x.dtype.name}")
    taps = [c("add", c("floor", positions), offset) for offset in offsets]
    distances = [c("abs", c("sub", tap, positions)) for tap in taps]
    weights = [_cubic_weight(c, d) if len(taps) > 2 else c("sub", 1, d) for d in distances]
    if c["exclude_outside"]:
        inside = [c("equal", c.clamp(c.cast(tap), 0, last), c.cast(tap)) for tap in taps]
        weights = [c("where", flag, weight, 0) for flag, weight in zip(inside, weights)]
        weights = [c("div", weight, reduce(partial(c, "add"), weights)) for weight in weights]
    factors = [c.along(c.cast(weight, x.dtype), axis, c.rank(x)) for weight in weights]
    return reduce(partial(c, "add"), [c("mul", samples(t), f) for t, f in zip(taps, factors)])


_UNUSED_BY_SOME_MODES = """cubic_coeff_a exclude_outside extrapolation_value nearest_mode mode
    keep_aspect_ratio_policy coordinate_transformation_mode"""


@op("Resize Upsample", ignores=_UNUSED_BY_SOME_MODES)
def _resize(c: Call, x: Value, *operands: Any) -> Value:
    if c["coordinate_transformation_mode"] == "tf_crop_and_resize":
        raise Unsupported("coordinate_transformation_mode='tf_crop_and_resize'")
    given = [v if v and v.shape != (0,) else None for v in (*operands, None, None, None)]
    scales, sizes = given[1:3] if c.opset >= 11 else (c.operand(given[0], "scales", FLOAT32), None)
    if not scales and not sizes:
        raise ShapeError(f"{c.node.op} needs either scales or sizes")
    axes = [c.axis(x, axis) for axis in c["axes"] or range(c.rank(x))]
    olds = [c.cast(c.b.dim(x, axis), FLOAT32) for axis in axes]
    if sizes:
        news = c.items(sizes, len(axes))
        factors = [c("div", c.cast(new, FLOAT32), old) for new, old in zip(news, olds)]
        policies = {None: None, "stretch": None, "not_larger": "minimum", "not_smaller": "maximum"}
        if policy := c.choice("keep_aspect_ratio_policy", policies):
            factors = [reduce(partial(c, policy), factors)] * len(axes)
            news = [c.cast(c("add", c("mul", *pair), 0.5)) for pair in zip(olds, factors)]
    else:
        assert scales is not None
        c.b.fix(scales)  # They decide the result's shape, so they are no weight.
        factors = c.items(scales, len(axes))
        news = [c.cast(c("mul", *pair)) for pair in zip(olds, factors)]
    y = x if c["mode"] == "nearest" else c.full_precision(x)
    for axis, new, scale in zip(axes, news, factors):
        is_kept = new is c.b.dim(x, axis) if sizes else scale is c.like(scale, 1)
        y = y if is_kept else _resample(c, y, axis, new, scale)
    return c.cast(y, x.dtype)


@op("NonMaxSuppression")
def _suppress(c: Call, boxes: Value, scores: Value, *optional: Any) -> Value:
    defaults = (c.b.constant(0), c.like(boxes, 0), c.like(boxes, -float("inf")))
    limits = [c.scalar(x) if x else d for x, d in zip([*optional, None, None, None], defaults)]
    boxes, scores = c.ranked(boxes, 3), c.ranked(scores, 3)
    if c["center_point_box"]:
        centres, sides = c("split", boxes, 2, 2, axis=2)
        reach = c("mul", sides, 0.5)
        boxes = c("concat", c("sub", centres, reach), c("add", centres, reach), axis=2)
    batch, classes, _ = c.dims(scores)

    def body(step: Value, found: Value) -> list[Any]:
        image, kind = c("floor_div", step, classes), c("mod", step, classes)
        own = c.b.index(boxes, image), c.b.index(scores, image, kind)
        kept, _ = c("suppress_boxes", *own, *limits, c.like(boxes, 0))
        columns = [c("fill", c("shape", kept), number) for number in (image, kind)]
        return [True, c("append", found, c("stack", *columns, kept, axis=1))]

    (found,) = c.b.loop(body, [c("new_array", 0, dtype=INT64)], trips=c("mul", batch, classes))
    return c("concat_array", found, axis=0)
