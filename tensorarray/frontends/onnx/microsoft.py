"""The signatures of those ops of onnxruntime's own that have a translation."""

from __future__ import annotations

import ast

from onnx import defs, helper

DOMAIN = "com.microsoft"
_FLOATS = "float16 bfloat16 float double"
_TYPES = {
    "T": _FLOATS,
    "byte": "int8 uint8",
    "whole": "int8 uint8 int16 uint16 int32",
    "i32": "int32",
    "index": "int32 int64",
    "flag": "bool",
    "any": f"{_FLOATS} int8 uint8",
}
_SLIDING = "auto_pad='NOTSET' kernel_shape:INTS pads:INTS strides:INTS"
_CONV = f"{_SLIDING} dilations:INTS group=1"
_PRODUCT = "alpha=1.0 transA=0 transB=0"
_HEADS = "num_heads:INT! scale=0.0"
_MASKING = f"{_HEADS} unidirectional=0 mask_filter_value=-10000.0"
_PROJECTED = f"{_MASKING} do_rotary=0 past_present_share_buffer=0"
_SKIP_OUTPUTS = "output mean? inv_std_var? input_skip_bias_sum?"


def _bytes(*names: str) -> str:
    return " ".join(f"{x}:byte {x}_scale {x}_zero_point:byte?" for x in names)


_RESULT = "Y_scale Y_zero_point:byte?"
# The inputs, the outputs and the attributes. A parameter is `name:type`, or a float's bare name,
# with `?` if it may be left out and `*` if it repeats. An attribute is `name=default`, or
# `name:TYPE` with `!` if it is required.
_SIGNATURES = {
    "Inverse": ("X", "Y", ""),
    "Gelu": ("X", "Y", ""),
    "FastGelu": ("X bias?", "Y", ""),
    "BiasGelu": ("A B", "C", ""),
    "QuickGelu": ("X", "Y", "alpha=1.702"),
    "FusedMatMul": ("A B", "Y", f"{_PRODUCT} transBatchA=0 transBatchB=0"),
    "TransposeMatMul": ("A B", "Y", _PRODUCT),
    "FusedGemm": (
        "A B C?",
        "Y",
        f"{_PRODUCT} beta=1.0 activation='' activation_alpha:FLOAT activation_beta:FLOAT "
        "activation_gamma:FLOAT",
    ),
    "FusedConv": ("X W B? Z?", "Y", f"{_CONV} activation='' activation_params:FLOATS"),
    "NhwcMaxPool": ("x:byte", "y:byte", f"{_SLIDING} dilations:INTS ceil_mode=0"),
    "SkipLayerNormalization": ("input skip gamma beta? bias?", _SKIP_OUTPUTS, "epsilon=1e-12"),
    "SkipSimplifiedLayerNormalization": ("input skip gamma bias?", _SKIP_OUTPUTS, "epsilon=1e-12"),
    "EmbedLayerNormalization": (
        "input_ids:i32 segment_ids:i32? word_embedding position_embedding segment_embedding? "
        "gamma beta mask:i32? position_ids:i32?",
        "output mask_index:i32? embedding_sum?",
        "epsilon=1e-12 mask_index_type:INT",
    ),
    "QEmbedLayerNormalization": (
        "input_ids:i32 segment_ids:i32? word_embedding:byte position_embedding:byte "
        "segment_embedding:byte? gamma:byte beta:byte mask:i32? word_scale position_scale "
        "segment_scale? gamma_scale beta_scale word_zero_point:byte position_zero_point:byte "
        "segment_zero_point:byte? gamma_zero_point:byte beta_zero_point:byte",
        "output mask_index:i32",
        "epsilon=1e-12",
    ),
    "Attention": (
        "input weights bias? mask_index:i32? past? attention_bias? past_sequence_length:i32?",
        "output present?",
        f"{_PROJECTED} qkv_hidden_sizes:INTS rotary_embedding_dim=0",
    ),
    "QAttention": (
        "input:byte weight:byte bias input_scale weight_scale mask_index:i32? "
        "input_zero_point:byte? weight_zero_point:byte? past?",
        "output present?",
        _PROJECTED,
    ),
    "MultiHeadAttention": (
        "query key? value? bias? key_padding_mask:i32? attention_bias? past_key? past_value? "
        "past_sequence_length:i32? cache_indirection:i32?",
        "output present_key? present_value? qk?",
        _MASKING,
    ),
    "GroupQueryAttention": (
        "query key? value? past_key:any? past_value:any? seqlens_k:i32 total_sequence_length:i32 "
        "cos_cache? sin_cache? position_ids:index? attention_bias? head_sink? k_scale? v_scale? "
        "q_norm_weight? k_norm_weight? query_seqlens:i32?",
        "output present_key? present_value? output_qk?",
        f"{_HEADS} kv_num_heads:INT! causal=1 local_window_size=-1 softcap=0.0 smooth_softmax=-1 "
        "do_rotary=0 rotary_interleaved=0 qk_output=0 sliding_window_cache=0 k_quant_type='NONE' "
        "v_quant_type='NONE' kv_cache_bit_width=0 qk_norm_epsilon=1e-6 q_norm_epsilon:FLOAT "
        "k_norm_epsilon:FLOAT",
    ),
    "RotaryEmbedding": (
        "input position_ids:index cos_cache sin_cache",
        "output",
        "num_heads=0 rotary_embedding_dim=0 interleaved=0 is_packed_batching=0 scale=1.0",
    ),
    "MatMulNBits": (
        "A B:byte scales zero_points:any? g_idx:i32? bias?",
        "Y",
        "K:INT! N:INT! block_size:INT! bits=4 accuracy_level=0 weight_prepacked=0",
    ),
    "GatherBlockQuantized": (
        "data:byte indices:index scales zero_points:byte?",
        "output",
        "bits=4 block_size=128 gather_axis=0 quantize_axis=1",
    ),
    "QuantizeLinear": ("x y_scale y_zero_point:whole?", "y:whole", "axis=1"),
    "DequantizeLinear": ("x:whole x_scale x_zero_point:whole?", "y", "axis=1"),
    "DynamicQuantizeMatMul": (f"A {_bytes('B')} bias?", "Y", ""),
    "MatMulIntegerToFloat": (
        "A:byte B:byte a_scale b_scale a_zero_point:byte? b_zero_point:byte? bias?",
        "Y",
        "",
    ),
    "DynamicQuantizeLSTM": (
        "X W:byte R:byte B? sequence_lens:i32? initial_h? initial_c? P? "
        "W_scale W_zero_point:byte R_scale R_zero_point:byte",
        "Y? Y_h? Y_c?",
        "activations:STRINGS activation_alpha:FLOATS activation_beta:FLOATS clip:FLOAT "
        "direction='forward' hidden_size:INT input_forget=0",
    ),
    "QGemm": (f"{_bytes('A', 'B')} C:i32? y_scale? y_zero_point:byte?", "Y:any", _PRODUCT),
    "QLinearConv": (
        f"{_bytes('x', 'w')} y_scale y_zero_point:byte B:i32?",
        "y:byte",
        f"{_CONV} channels_last=0",
    ),
    "QLinearAdd": (f"{_bytes('A', 'B')} {_RESULT}", "Y:byte", ""),
    "QLinearMul": (f"{_bytes('A', 'B')} {_RESULT}", "Y:byte", ""),
    "QLinearWhere": (f"condition:flag {_bytes('A', 'B')} {_RESULT}", "Y:byte", ""),
    "QLinearConcat": ("Y_scale Y_zero_point:byte inputs:any*", "Y:byte", "axis:INT!"),
    "QLinearSigmoid": (f"{_bytes('X')} {_RESULT}", "Y:byte", ""),
    "QLinearLeakyRelu": (f"{_bytes('X')} {_RESULT}", "Y:byte", "alpha=0.01"),
    "QLinearSoftmax": (f"{_bytes('X')} {_RESULT}", "Y:byte", "axis=-1 opset:INT!"),
    "QLinearGlobalAveragePool": (f"{_bytes('X')} {_RESULT}", "Y:byte", "channels_last=0"),
    "QLinearAveragePool": (
        f"{_bytes('X')} {_RESULT}",
        "Y:byte",
        f"{_SLIDING} ceil_mode=0 count_include_pad=0 channels_last=0",
    ),
}
# onnxruntime puts these in the standard's domain, in any opset.
_NORM = "axis=-1 epsilon=1e-5 stash_type=1"
_BESIDE_THE_STANDARD = {
    "LayerNormalization": ("X Scale B?", "Y Mean? InvStdDev?", _NORM),
    "SimplifiedLayerNormalization": ("X scale", "Y inv_std_var?", _NORM),
}


def _parameter(word: str) -> defs.OpSchema.FormalParameter:
    options = defs.OpSchema.FormalParameterOption
    option = {"?": options.Optional, "*": options.Variadic}.get(word[-1], options.Single)
    name, _, type_ = word.rstrip("?*").partition(":")
    return defs.OpSchema.FormalParameter(name, type_ or "T", param_option=option)


def _attribute(word: str) -> defs.OpSchema.Attribute:
    name, _, default = word.partition("=")
    if default:
        return defs.OpSchema.Attribute(name, helper.make_attribute(name, ast.literal_eval(default)))
    name, _, type_ = word.rstrip("!").partition(":")
    kind = getattr(defs.OpSchema.AttrType, type_)
    return defs.OpSchema.Attribute(name, kind, required=word.endswith("!"))


def definition_of(domain: str, op: str) -> defs.OpSchema | None:
    signatures = {DOMAIN: _SIGNATURES, "": _BESIDE_THE_STANDARD}.get(domain, {})
    if op not in signatures:
        return None
    inputs, outputs, attributes = (text.split() for text in signatures[op])
    return defs.OpSchema(
        op,
        domain,
        1,
        inputs=list(map(_parameter, inputs)),
        outputs=list(map(_parameter, outputs)),
        type_constraints=[
            (name, [f"tensor({x})" for x in own.split()], "") for name, own in _TYPES.items()
        ],
        attributes=list(map(_attribute, attributes)),
    )
