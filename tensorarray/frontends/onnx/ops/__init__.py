"""The translation of each ONNX op, by family."""

from ...table import Entry
from . import (
    activations,
    arithmetic,
    attention,
    constants,
    control,
    fused,
    fused_attention,
    images,
    indexing,
    layout,
    linalg,
    normalization,
    packed_weights,
    quantization,
    quantized_layers,
    recurrent,
    reductions,
    sequences,
    windows,
)

FAMILIES = (
    control,
    sequences,
    recurrent,
    constants,
    arithmetic,
    activations,
    reductions,
    layout,
    indexing,
    linalg,
    normalization,
    attention,
    windows,
    images,
    quantization,
    quantized_layers,
    packed_weights,
    fused,
    fused_attention,
)
OPS: dict[str, Entry] = {name: op for family in FAMILIES for name, op in family.op.items()}
