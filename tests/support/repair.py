"""Saves models, repairs them, and runs the result in the real LiteRT interpreter and under XLA."""

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import tensorarray

SIGNATURE = "serving_default"


def save(folder, function, *specs, **attributes):
    """Save `function`, with inputs `x0`, `x1` and so on. A spec may be a float32 shape."""
    specs = [spec if isinstance(spec, tf.TensorSpec) else tf.TensorSpec(spec) for spec in specs]
    specs = [tf.TensorSpec(spec.shape, spec.dtype, f"x{i}") for i, spec in enumerate(specs)]
    module = tf.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    module.function = tf.function(function, input_signature=specs)
    tf.saved_model.save(module, str(folder), {SIGNATURE: module.function})
    return folder


def named(*inputs):
    return {f"x{i}": np.asarray(x) for i, x in enumerate(inputs)}


def in_tensorflow(folder, signature=SIGNATURE, xla=False):
    loaded = tf.saved_model.load(str(folder))
    call = tf.function(lambda inputs: loaded.signatures[signature](**inputs), jit_compile=xla)
    return lambda inputs: {key: value.numpy() for key, value in call(inputs).items()}


def in_xla(folder, signature=SIGNATURE):
    return in_tensorflow(folder, signature, xla=True)


def in_litert(folder, signature=SIGNATURE):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder), [signature])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    interpreter = Interpreter(model_content=converter.convert())
    return lambda inputs: interpreter.get_signature_runner(signature)(**inputs)


TARGETS = (in_tensorflow, in_litert, in_xla)


def assert_repairs(original, *input_sets, targets=TARGETS, **options):
    """Repair a model, compare each target with the original, and repair it again to no effect."""
    fixed, again = (original.with_name(f"{original.name}-{word}") for word in ("fixed", "again"))
    repair = tensorarray.fix(original, fixed, **options)
    assert repair.changes
    expected = list(map(in_tensorflow(original), input_sets))
    for target in targets:
        for wanted, actual in zip(expected, map(target(fixed), input_sets)):
            assert set(actual) == set(wanted)
            for key, value in wanted.items():
                message = f"{key} {target.__name__}"
                np.testing.assert_allclose(
                    actual[key], value, 1e-4, 1e-5, err_msg=message, strict=True
                )
    assert tensorarray.fix(fixed, again, **options).changes == []
    assert (fixed / "saved_model.pb").read_bytes() == (again / "saved_model.pb").read_bytes()
    assert tensorarray.inspect(fixed).to_dict()["findings"] == []
    return fixed
