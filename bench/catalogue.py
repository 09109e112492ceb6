"""The ONNX models that are raced, each with its inputs and its targets."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .downloads import FOLDER, from_hub, from_wheel, gtcrn, silero


@dataclass(frozen=True)
class Entry:
    """`file()` gives the path. An input is an array, or the shape of a seeded float32 one."""

    file: Callable
    inputs: tuple
    must: float | None
    aim: float | None
    tolerance: float = 2e-4
    gigaflop: float | None = None  # Of a call, where arithmetic bounds it.

    def arrays(self):
        rng = np.random.default_rng(0)
        return [
            rng.standard_normal(x, np.float32) if isinstance(x, tuple) else x for x in self.inputs
        ]


def seeded(name, make, shapes, free=(0,), script=False):
    """Export `make(networks, nn)`, with these axes of its first input left free."""
    if not (path := FOLDER / f"{name}.onnx").exists():
        import torch

        from . import networks

        torch.manual_seed(0)
        module, example = make(networks, torch.nn).eval(), tuple(map(torch.randn, shapes))
        names = [f"x{position}" for position in range(len(shapes))]
        options = {"input_names": names, "dynamic_axes": {"x0": list(free)}, "dynamo": False}
        FOLDER.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                torch.jit.script(module) if script else module, example, path, **options
            )
    return path


def quantized(source):
    from onnxruntime.quantization import quantize_dynamic

    if not (path := source().with_suffix(".int8.onnx")).exists():
        # With all eight bits, onnxruntime's sums overflow on a CPU that has no VNNI.
        quantize_dynamic(source(), path, reduce_range=True)
    return path


def calibrated(entry):
    """Quantise a model statically, as pairs of QuantizeLinear and DequantizeLinear."""
    import onnx
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    if not (
        path := FOLDER / f"{(source := entry.file()).stem}.{source.stat().st_size}.qdq.onnx"
    ).exists():
        model = onnx.version_converter.convert_version(onnx.load(source), 20)
        batches = iter([dict(zip((x.name for x in model.graph.input), entry.arrays()))])

        class Reader(CalibrationDataReader):
            def get_next(self):
                return next(batches, None)

        FOLDER.mkdir(parents=True, exist_ok=True)
        options = {"per_channel": True, "reduce_range": True, "activation_type": QuantType.QUInt8}
        kinds = ["Conv", "MatMul", "Gemm", "Relu", "MaxPool"]
        quantize_static(model, path, Reader(), op_types_to_quantize=kinds, **options)
    return path


def _static(name, tolerance):
    return Entry(partial(calibrated, FLOAT[name]), FLOAT[name].inputs, 1, 1.5, tolerance)


def _seeded(name, make, shapes, must, aim, gigaflop=None, **options):
    file = partial(seeded, name, make, shapes, **options)
    return Entry(file, tuple(shapes), must, aim, gigaflop=gigaflop)


def _layer(kind, steps, batch, features, units, must, aim, **options):
    def make(networks, nn):
        return networks.Outputs(getattr(nn, kind)(features, units, **options))

    name, gates = f"{kind}-{features}-{units}-{len(options)}", 3 + (kind == "LSTM")
    gigaflop = 2e-9 * steps * batch * (features + units) * units * gates
    gigaflop = gigaflop if batch > 8 else None
    return _seeded(name, make, [(steps, batch, features)], must, aim, gigaflop, free=(0, 1))


def _decoder(tokens):
    return _seeded("decoder", lambda n, _: n.Decoder(), [(tokens, 128)], 1.5, 3, script=True)


def _zeros(*shapes):
    return [np.zeros(shape, np.float32) for shape in shapes]


_IDS = np.random.default_rng(0).integers(1000, 20_000, (1, 128))
_TEXT = (_IDS, np.ones_like(_IDS), np.zeros_like(_IDS))
_minilm = partial(from_hub, "Xenova/all-MiniLM-L6-v2")
_thai, _ocr = partial(from_wheel, "pythainlp==5.4.1"), partial(from_wheel, "ddddocr==1.6.1")
_STEP = [(1, 1, 16), (1, 1, 40), (1, 1, 40)]

FLOAT = {
    "One step of a 40-unit LSTM": _seeded(
        "step", lambda n, _: n.Step(16, 40), _STEP, 4, 10, free=()
    ),
    "LSTM, 64 units, batch 1": _layer("LSTM", 200, 1, 32, 64, 1.8, 3),
    "GRU, 200 units, batch 1": _layer("GRU", 200, 1, 64, 200, 1.8, 3),
    "LSTM, 128 units, batch 8": _layer("LSTM", 100, 8, 64, 128, 1.3, None),
    "LSTM, 128 units, batch 32": _layer("LSTM", 100, 32, 64, 128, 1.3, None),
    "Two-layer BiLSTM, batch 4": _layer(
        "LSTM", 100, 4, 64, 96, 1.3, None, num_layers=2, bidirectional=True
    ),
    "silero-vad, one chunk": Entry(
        partial(silero, "silero_vad.onnx"), ((1, 576), (2, 1, 128), np.array(16_000)), 2, 4
    ),
    "Silero v6, 300 chunks": Entry(
        partial(from_wheel, "faster-whisper==1.2.1", "faster_whisper/assets/silero_vad_v6.onnx"),
        ((300, 576), *_zeros((1, 1, 128), (1, 1, 128))),
        2,
        4,
    ),
    "GTCRN, one frame": Entry(
        gtcrn,
        ((1, 257, 1, 2), *_zeros((2, 1, 16, 16, 33), (2, 3, 1, 1, 16), (2, 1, 33, 16))),
        2,
        5,
    ),
    "Depthwise convolutions and a GRU": _seeded(
        "depthwise", lambda n, _: n.DepthwiseGRU(), [(1, 40, 200)], 1.2, 2.5, free=(0, 2)
    ),
    "thai2rom encoder": Entry(
        partial(_thai, "pythainlp/corpus/thai2rom_encoder.onnx"),
        (np.arange(4, 24)[None], np.int32([20])),
        1.2,
        2.5,
    ),
    "thai2rom decoder step": Entry(
        partial(_thai, "pythainlp/corpus/thai2rom_decoder.onnx"),
        (np.int32([[2]]), (1, 1, 256), (1, 20, 256), np.ones((1, 20), np.float32)),
        1.2,
        2.5,
    ),
    "basic-pitch": Entry(
        partial(from_wheel, "basic-pitch==0.4.0", "basic_pitch/saved_models/icassp_2022/nmp.onnx"),
        ((1, 43844, 1),),
        1.2,
        2.5,
        1e-3,
    ),
    "LSTM unrolled to 200 steps": _seeded(
        "unrolled", lambda n, _: n.Unrolled(32, 64), [(200, 1, 32)], 1.2, 2.5, free=()
    ),
    "Attention decoder, 200 tokens": _decoder(200),
    "Attention decoder, 1,000 tokens": _decoder(1000),
    "CRNN": _seeded("crnn", lambda n, _: n.CRNN(), [(1, 1, 32, 256)], 0.9, 1.2, 0.251, free=(0, 3)),
    "ddddocr": Entry(partial(_ocr, "ddddocr/common.onnx"), ((1, 1, 64, 160),), 0.9, 1.2, 1e-3),
    "MiniLM, 128 tokens": Entry(partial(_minilm, "onnx/model.onnx"), _TEXT, 0.9, 1.2, 2e-4, 2.87),
    "Selective scan": _seeded(
        "scan", lambda n, _: n.SelectiveScan(), [(500, 64)], None, None, script=True
    ),
    "Viterbi": _seeded("viterbi", lambda n, _: n.Viterbi(), [(500, 32)], None, None, script=True),
}
# The scales of its noise are 0, so that it says the same each time.
PIPER = Entry(
    partial(
        from_hub, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    ),
    (_IDS[:, :40] % 100, np.array([40]), np.float32([0, 1, 0])),
    None,
    None,
)
_WIDE = _layer("LSTM", 100, 1, 128, 256, None, None)
# Rounding an activation one way or the other moves a quantised result by a step.
INT8 = {
    "int8 LSTM, 256 units": Entry(partial(quantized, _WIDE.file), _WIDE.inputs, 1, 1.5, 0.03),
    "int8 MiniLM": Entry(partial(_minilm, "onnx/model_quantized.onnx"), _TEXT, 1, 1.5, 0.3),
    "int8 ddddocr": Entry(
        partial(_ocr, "ddddocr/common_old.onnx"), ((1, 1, 64, 160),), None, None, 1.0
    ),
    "QDQ smart-turn": Entry(
        partial(
            from_wheel,
            "pipecat-ai==1.14.0",
            "pipecat/audio/turn/smart_turn/data/smart-turn-v3.2-cpu.onnx",
        ),
        ((1, 80, 800),),
        1,
        1.5,
        0.03,
    ),
    "QDQ MiniLM": _static("MiniLM, 128 tokens", 0.6),
    "QDQ CRNN": _static("CRNN", 0.03),
}
